"""Sources whose files are series of model hours, reduced to local days."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hazemap.errors import InputError, SettingError
from hazemap.periods import utc_window
from hazemap.settings import Patterns, suggestion
from hazemap.storage import StoredFile
from hazemap_pipelines.sources.base import Delivery, Field, Layers, Predictor, SourceSettings, Survey
from hazemap_pipelines.sources.files.access import Files, GriddedFile
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.files.formats import GRIB_SUFFIXES, NETCDF_SUFFIXES
from hazemap_pipelines.sources.gridded import GriddedSource, Plane, bands_of, delivery, layers_of, one_level
from hazemap_pipelines.sources.naming import DAY, HOUR, LandProduct, has_word, midnight, seconds_of, words
from hazemap_pipelines.sources.predictors import PREDICTORS, conversion
from hazemap_pipelines.sources.regrid import Piece, mosaic, pieces, regridded
from hazemap_pipelines.sources.series import Excerpt, Moment, Part, Series, cadence_of

Terms = list[tuple[float, tuple[Moment, ...]]]
"""A day as weights, each with the moments of a recipe's inputs."""


@dataclass(frozen=True)
class Parameter:
    """A variable of the provider's."""

    spellings: str
    native_units: str
    """Assumed where a file states none."""
    units: str
    """What recipes get."""


@dataclass(frozen=True)
class Recipe:
    """One way to a predictor. It is worked out at each time, and then averaged or summed over the day."""

    predictor: str
    inputs: tuple[str, ...]
    formula: Callable[..., Field] = np.asarray
    origin: str = ""
    cadence: int | None = None
    """In seconds; by default, that of the files."""
    summed: bool = False
    stands_in: bool = False
    """Whether it takes forecasts for the hours that lack anything better."""

    def stamps(self, begin: int, end: int) -> range:
        """The times that make up a day. A total is stamped at the end of its step."""
        step = self.cadence or HOUR
        return (
            range(begin - begin % step + step, end + step, step)
            if self.summed
            else range(begin + -begin % step, end, step)
        )


class _Reduction(NamedTuple):
    recipe: Recipe
    inputs: list[Excerpt]
    begin: int
    end: int

    def terms(self) -> Terms:
        """The terms of the whole day, or none if any is missing."""
        recipe, inputs, begin, end = self
        terms: Terms
        if recipe.summed:  # a step that straddles midnight is shared out
            stamps = recipe.stamps(begin, end)
            shares = ((min(time, end) - max(time - stamps.step, begin)) / stamps.step for time in stamps)
            terms = [(share, (inputs[0].gain(time, stamps.step),)) for share, time in zip(shares, stamps, strict=True)]
        else:
            times = inputs[0].times(begin, end, recipe.cadence)
            terms = [(1 / len(times), tuple(each.at(time) for each in inputs)) for time in times]
        return terms if all(all(moments) for _, moments in terms) else []


class TimelineSettings(SourceSettings):
    variables: Patterns | None = None


class TimelineSource(GriddedSource[TimelineSettings]):
    settings_type = TimelineSettings
    suffixes = (*NETCDF_SUFFIXES, *GRIB_SUFFIXES)
    inputs: ClassVar[Mapping[str, Parameter]]
    recipes: ClassVar[Sequence[Recipe]]
    """For each predictor, best first."""
    expected: ClassVar[str]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        known = list(dict.fromkeys(recipe.predictor for recipe in self.recipes))
        for name in self.settings.variables or ():
            if name not in known:
                raise SettingError(
                    f"hazemap.toml: sources.{self.name}.variables has {name!r}. {suggestion(name, known)}"
                )

    def accepts(self, file: StoredFile) -> bool:
        return not (file.name.startswith("S5P_") or LandProduct.named_in(file.name)) and super().accepts(file)

    @classmethod
    def recognised(cls, band: Band) -> tuple[str, Band] | None:
        """Which input a band is, and the band in that input's units."""
        for name, wanted in cls.inputs.items():
            if re.fullmatch(wanted.spellings, words(band.name)):
                if not (converted := conversion(band.units or wanted.native_units, wanted.units)):
                    raise UnusableError(f"{band.name} is in {band.units!r}; {wanted.native_units!r} is expected.")
                return name, one_level(band).converted(*converted)
        return None

    def facts(self, file: GriddedFile) -> dict[str, Any]:
        layers = []
        for name, band in filter(None, map(self.recognised, file.bands)):
            if not band.times:
                raise UnusableError(f"{band.name} has no time coordinate. Use the file as it was delivered.")
            band = self.examined(name, band, file)
            cadence = cadence_of(band.times or ())
            # Downloads split by the hour of the day add up to an hourly series.
            hour = min(band.times or ()) % DAY if cadence > HOUR else None
            band = band if file.format == "GRIB" else _without_empty_planes(band, file)
            layers.append({"input": name, "cadence": cadence, "hour": hour, "band": band.to_json()})
        if not layers:
            self.pass_over(file.stored_file, self.expected.rstrip("."))
        return {"layers": layers, "held": [band.name for band in file.bands[:20]]}

    def examined(self, name: str, band: Band, file: GriddedFile) -> Band:
        """An input's band, with when its totals start. The days ahead that `fetch` brings are mere stand-ins."""
        return replace(band, forecast=has_word("open_forecast", file.attributes.get("source", "")))

    def _usable(self, surveys: Sequence[Survey]) -> list[Recipe]:
        steps = defaultdict(set)
        for layer in layers_of(surveys):
            steps[layer["input"], layer["band"].get("forecast", False)].add(layer["cadence"])

        def suits(recipe: Recipe, held: set[int]) -> bool:
            """Steps of three hours are for files that have them, and not for an hourly day with gaps."""
            if recipe.stands_in or not recipe.cadence:
                return bool(held)
            return bool(held - {3 * HOUR}) if recipe.cadence == HOUR else recipe.cadence in held

        return [
            recipe
            for recipe in self.recipes
            if all(suits(recipe, steps[name, recipe.stands_in]) for name in recipe.inputs)
            and recipe.predictor in (self.settings.variables or [recipe.predictor])
        ]

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        usable = self._usable(surveys)
        if surveys and not usable:
            held = ", ".join(surveys[0].facts["held"]) or "no grid"
            raise InputError(f"sources.{self.name}: {surveys[0].file.location} holds {held}. {self.expected}")
        layers = layers_of(surveys)
        steps = [layer["cadence"] for layer in layers]
        if between_files := cadence_of([layer["hour"] for layer in layers if layer.get("hour") is not None]):
            steps.append(between_files)
        if usable and min(steps) > max(recipe.cadence or DAY for recipe in usable):
            raise InputError(
                f"sources.{self.name}: its files, such as {surveys[0].file.location}, have a step only every "
                f"{min(steps) / HOUR:g} hours. Download every hour or every third, or read daily or monthly means as "
                "kind = 'raster'."
            )
        return {name: PREDICTORS[name] for name in self.settings.variables or [recipe.predictor for recipe in usable]}

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        recipes, layers = self._usable(surveys), defaultdict(list)
        for survey, band, layer in bands_of(surveys):
            layers[layer["input"]].append((survey, band, layer["cadence"]))
        series = {
            (name, stands_in): Series((each for each in layers[name] if stands_in or not each[1].forecast), self.grid)
            for name, stands_in in {(name, recipe.stands_in) for recipe in recipes for name in recipe.inputs}
        }
        best = {recipe.predictor: recipe for recipe in reversed(recipes)}

        found = {}
        for day in days:
            window = tuple(map(seconds_of, utc_window(day, self.timezone)))
            plan: dict[str, _Reduction] = {}
            used = []
            for recipe in (recipe for recipe in recipes if recipe.predictor not in plan):
                inputs = [series[name, recipe.stands_in] for name in recipe.inputs]
                is_daily = not recipe.cadence and inputs[0].cadence >= DAY  # such means carry their own date
                begin, end = (midnight(day), midnight(day) + DAY) if is_daily else window
                reduction, needed = _planned(recipe, inputs, begin, end)
                if needed:
                    plan[recipe.predictor] = reduction
                    used += needed
            if plan:
                chosen = [reduction.recipe for reduction in plan.values()]
                settled = len(chosen) == len(self.settings.variables or best) and all(
                    recipe is best[recipe.predictor] and not recipe.stands_in for recipe in chosen
                )
                origins = (recipe.origin for recipe in chosen)
                found[day] = delivery(used, plan, provisional=not settled, sensors=origins)
        return found

    def read(self, day: date, delivery: Delivery) -> Layers:
        with Files() as files:
            decoded: dict[tuple[int, int, Piece], Field] = {}

            def values(plane: Plane, piece: Piece) -> Field:
                if (key := (id(plane.band), plane.step, piece)) not in decoded:
                    decoded[key] = plane.values(files, piece)
                return decoded[key]

            return Layers(
                {name: self._reduced(each.recipe, each.terms(), values) for name, each in delivery.plan.items()}
            )

    def _reduced(self, recipe: Recipe, terms: Terms, values: Callable[[Plane, Piece], Field]) -> Field:
        def gain(part: Part, piece: Piece) -> Field:
            return values(part[0], piece) if part[1] is None else values(part[0], piece) - values(part[1], piece)

        def on_grid(moment: Moment) -> Field:
            located = ((part, pieces(part[0].band.geometry, self.grid, "bilinear")) for part in moment)
            return mosaic(self.grid, ((piece, gain(part, piece)) for part, found in located for piece in found))

        geometry, *others = {plane.band.geometry for plane, _ in _parts(terms)}
        shared = pieces(geometry, self.grid, "bilinear")
        if others or len(shared) != 1:
            hours = (weight * recipe.formula(*map(on_grid, moments)) for weight, moments in terms)
            return np.asarray(sum(hours), np.float32)
        weights, moments = zip(*terms, strict=True)
        stacks = [np.stack([gain(moment[0], shared[0]) for moment in each]) for each in zip(*moments, strict=True)]
        daily = np.einsum("t,t...->...", np.array(weights), recipe.formula(*stacks)).astype(np.float32)
        return regridded(self.grid, shared[0], daily)


def _parts(terms: Terms) -> list[Part]:
    return [part for _, moments in terms for moment in moments for part in moment]


def _planned(recipe: Recipe, inputs: Sequence[Series], begin: int, end: int) -> tuple[_Reduction, list[Survey]]:
    """How to reduce a day, and the files that it needs; none if the day is incomplete."""
    stamps = recipe.stamps(begin, end)
    if recipe.cadence:
        # The usual case is settled without going through its hours, since years of days are planned at a time.
        excerpts = [each.within(stamps[0], stamps[-1] + 1) for each in inputs]
        if all(each.is_exactly(stamps, summed=recipe.summed) for each in excerpts):
            return _Reduction(recipe, excerpts, begin, end), [survey for each in excerpts for survey in each.surveys]
    span = (stamps[0] - stamps.step, stamps[-1] + 1) if recipe.summed else (begin, end)
    reduction = _Reduction(recipe, [each.within(*span) for each in inputs], begin, end)
    return reduction, [plane.survey for part in _parts(reduction.terms()) for plane in part if plane]


def _without_empty_planes(band: Band, file: GriddedFile) -> Band:
    """Drop the hours that hold only fill values, so that another file or a stand-in can supply them."""
    filled = np.zeros(len(band.steps), np.bool_)
    for first, stored in file.scan(band):
        filled[first : first + len(stored)] |= ~band.is_missing(stored).all(axis=(1, 2))

    def kept(values: Sequence[int]) -> list[int]:
        return [int(each) for each in np.compress(filled, values)]

    return replace(band, steps=kept(band.steps), times=kept(band.times or ()), starts=band.starts and kept(band.starts))
