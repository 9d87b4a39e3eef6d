"""What every model preset provides to training, evaluation and inference.

A *matched table* has one row per station and day: `station`, `date` (datetime64), `lon`, `lat`, `value` and one
float column per predictor, NaN where missing. An optional boolean column `inside` is False for monitors in the
margin around the region: they have no predictors and are never training or test rows, but their readings inform
their neighbours. In training, an optional column `SCREENED` has each reading as it would anchor a map.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hazemap.grid import Grid
from hazemap.settings import Settings, validate
from hazemap_pipelines.models.settings import ModelSettings

if TYPE_CHECKING:
    import pandas as pd

SCREENED = "screened reading"
SENSORS, NOISE = "sensor network", "nugget factor"
"""Optional columns: see `sensors.py`."""
DERIVED_MARK = "@"
"""A column such as `lights@4km` is derived from the predictor `lights`, and comes with it."""

Arrays = dict[str, NDArray[Any]]


def origin_of(predictor: str) -> str:
    """The predictor that this one is derived from, or else itself."""
    return predictor.partition(DERIVED_MARK)[0]


@dataclass(frozen=True)
class Estimate:
    """In the pollutant's units, never negative, NaN where the model gives none. The bounds are a 90% interval."""

    value: NDArray[np.float32]
    lower: NDArray[np.float32] | None = None
    upper: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class Scene:
    """All that is known about one day."""

    day: date
    grid: Grid
    mask: NDArray[np.bool_]
    """The cells to estimate. Others may hold anything in the result."""
    fields: Mapping[str, NDArray[np.float32]]
    """Every predictor of the model on the grid; all NaN for one that is absent."""
    monitors: "pd.DataFrame"
    """The matched table of this day and of the model's `context_days`. It may be empty."""


class Model(Protocol):
    """A fitted model in its stored form. Predicting needs numba, but none of the training libraries."""

    @property
    def predictors(self) -> tuple[str, ...]: ...

    @property
    def context_days(self) -> tuple[int, ...]:
        """Offsets of the days whose readings an estimate uses: `(0,)` for the same day, `()` for none."""

    def predict_rows(self, rows: "pd.DataFrame", monitors: "pd.DataFrame") -> Estimate:
        """Estimate at `rows`, a matched table without `value`. A row never uses monitors with its own station id."""

    def predict_scene(self, scene: Scene) -> Estimate:
        """Estimate a map. It equals `predict_rows` at the cell centres."""

    def details(self) -> dict[str, Any]:
        """JSON for the model card: chosen settings, weights, fitted covariance."""


@dataclass(frozen=True)
class Preset:
    """A way to fit a model. `models/registry.py` names each one's module, which has it as `PRESET`."""

    fit: Callable[["pd.DataFrame", Sequence[str], ModelSettings], Model]
    """From a matched table and its predictors. The same seed gives the same model."""
    model: type[Model]
    """A dataclass, or a class with `to_arrays` and `from_arrays`: see `arrays.py`."""
    options: type[Settings]
    """What `[model.options]` may hold."""

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise what `fit` would find wrong in them, before there are any data."""
        validate(self.options, options, "model.options")
