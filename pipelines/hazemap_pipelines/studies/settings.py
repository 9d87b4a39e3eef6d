"""The project file's `[studies]` table, and what the command line lays over it."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from hazemap.errors import SettingError
from hazemap.pollutants import PM25, Pollutant
from hazemap.settings import Settings, validate
from hazemap_pipelines.models.classic.search import Choices, SearchGrid, SvrGrid, svr_in_units
from hazemap_pipelines.models.learners import Fraction
from hazemap_pipelines.models.settings import ModelSettings

FEWEST_ROWS = 50
_WEATHER = ("temperature", "humidity", "wind_speed", "pblh")
_SATELLITE = ("lst", "ndvi", "no2")
GROUPS = {
    "AOD": ("aod",),
    "AOD + weather": ("aod", *_WEATHER),
    "AOD + satellite": ("aod", *_SATELLITE),
    "All": ("aod", *_WEATHER, *_SATELLITE),
}

DensityModel = Literal["random-forest", "extra-trees", "xgboost", "lightgbm", "default"]


class Seeded(Settings):
    seed: int = Field(0, ge=0, lt=2**31)
    rows: int | None = Field(None, ge=FEWEST_ROWS)
    """A larger table is cut to a random sample of this size."""
    _pollutant: Pollutant = PrivateAttr(PM25)

    def for_preset(self, preset: str) -> ModelSettings:
        return ModelSettings(preset=preset, seed=self.seed).of(self._pollutant)


class PredictorsSettings(Seeded):
    groups: dict[Annotated[str, Field(min_length=1, max_length=100)], Choices[str]] = Field(
        GROUPS, min_length=1, max_length=20
    )
    without_aod: bool = True
    """Whether the largest group with AOD is also tried without it, which shows what AOD itself is worth."""
    station_rounds: int = Field(3, ge=1, le=10)
    """How many tenths of the stations are the test set in turn."""
    grid: SearchGrid = SearchGrid()


class DensitySettings(Seeded):
    predictors: Choices[str] | None = None
    models: Choices[DensityModel] = ("random-forest", "extra-trees", "xgboost", "lightgbm")
    cv: Choices[Literal["sample", "station", "block"]] = ("sample", "station")
    levels: int = Field(12, ge=3, le=40)
    draws: int = Field(1, ge=1, le=1000)
    folds: int = Field(10, ge=2, le=100)
    shuffles: int = Field(5, ge=1, le=100)
    trees: int = Field(100, ge=1, le=10_000)
    rounds: int = Field(300, ge=1, le=100_000)
    rate: Fraction = 0.1


class GapsSettings(Seeded):
    """Only a table needs them: a project's archive holds its held-out estimates."""

    model: str = "default"
    folds: int = Field(10, ge=2, le=100)


class StudySettings(Settings):
    predictors: PredictorsSettings = PredictorsSettings()
    density: DensitySettings = DensitySettings()


_SETTINGS: dict[str, type[Seeded]] = {
    "predictors": PredictorsSettings,
    "density": DensitySettings,
    "gaps": GapsSettings,
}
_QUICK: dict[str, dict[str, Any]] = {
    "predictors": {
        "rows": 3000,
        "station_rounds": 1,
        "grid": {
            "random-forest": {"trees": 50, "depth": "unlimited", "leaf": 3},
            "svr": {"c": 100, "epsilon": 1, "gamma": "scale"},
            "xgboost": {"rounds": 100, "depth": 4, "rate": 0.1},
        },
    },
    "density": {"rows": 3000, "draws": 1, "folds": 3, "shuffles": 2, "trees": 20, "rounds": 30, "rate": 0.25},
    "gaps": {"rows": 3000, "folds": 3},
}


def study_settings(
    table: Mapping[str, Any],
    study: str,
    quick: bool,
    assignments: Sequence[str],
    options: Mapping[str, Any],
    pollutant: Pollutant = PM25,
) -> Seeded:
    """The project's table, then `--quick`, then each `--set`, then the named options that were given."""
    validate(StudySettings, table, "studies")
    own = _merged(table.get(study, {}), _QUICK[study] if quick else {})
    if study == "predictors":
        svr = {"grid": {"svr": svr_in_units(own["grid"]["svr"] if quick else SvrGrid().model_dump(), pollutant)}}
        own = _merged(own, svr) if quick else _merged(svr, own)
    for assignment in assignments:
        own = _merged(own, _parsed(assignment))
    own |= {name: value for name, value in options.items() if value is not None}
    try:
        settings = validate(_SETTINGS[study], own)
    except SettingError as error:
        raise SettingError(str(error).replace("hazemap.toml: ", "The option ")) from None
    settings._pollutant = pollutant
    return settings


def _parsed(assignment: str) -> dict[str, Any]:
    key, _, value = assignment.partition("=")
    for text in (assignment, f"{key}='{value.strip()}'" if value else assignment):  # a shell drops a word's quotes
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            continue
    raise SettingError(f"--set {assignment!r} is not KEY=VALUE. Write it as in hazemap.toml, such as --set rows=5000.")


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = (name for name in over if isinstance(over[name], dict) and isinstance(base.get(name), dict))
    return {**base, **over} | {name: _merged(base[name], over[name]) for name in both}
