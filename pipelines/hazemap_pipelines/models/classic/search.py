"""The grid of settings, and the tuning of one learner."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, create_model

from hazemap.pollutants import PM25, Pollutant
from hazemap.settings import Settings
from hazemap_pipelines.models.kernels.rbf import RbfExpansion
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.learners import CompiledLearner, Fraction, RandomForest, Svr, Xgboost
from hazemap_pipelines.models.metrics import scores

Hyperparameters = dict[str, Any]
Rows = tuple[NDArray[np.float32], NDArray[np.float64]]

SEARCH_FOLDS = 3
FINALISTS = 3
_FEATURE_FRACTION = 0.8

Value = TypeVar("Value")
Choices = Annotated[
    tuple[Value, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(min_length=1),
]


class LearnerGrid(Settings):
    model_config = Settings.model_config | {"allow_inf_nan": False}

    def settings(self) -> list[Hyperparameters]:
        """Every combination of the values."""
        axes = {name: dict.fromkeys(value) if isinstance(value, tuple) else [value] for name, value in self}
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


class ForestGrid(LearnerGrid):
    trees: PositiveInt = 200
    depth: Choices[PositiveInt | Literal["unlimited"]] = ("unlimited", 12)
    leaf: Choices[PositiveInt] = (1, 3, 6)


class SvrGrid(LearnerGrid):
    c: Choices[PositiveFloat] = (10, 100, 500)
    epsilon: Choices[NonNegativeFloat] = (0.1, 1)
    gamma: Choices[PositiveFloat | Literal["scale"]] = ("scale", 0.03)


def svr_in_units(svr: Mapping[str, Any], pollutant: Pollutant) -> dict[str, Any]:
    """`c` and `epsilon` are concentrations. Those given suit PM2.5, and CO's numbers are a hundred times smaller."""
    divisor = 10 ** (pollutant.decimals - PM25.decimals)
    return dict(svr) | {key: np.divide(svr[key], divisor).tolist() for key in ("c", "epsilon") if divisor > 1}


class XgboostGrid(LearnerGrid):
    rounds: PositiveInt = 300
    depth: Choices[PositiveInt] = (2, 4, 6)
    rate: Choices[Fraction] = (0.03, 0.1)


class _Grids(Settings):
    """The settings that `classic` tries, by learner. The defaults are the whole protocol."""

    def settings(self) -> dict[str, list[Hyperparameters]]:
        """Each learner's settings."""
        return {learner: grid.settings() for learner, grid in self}


GRIDS = {"random-forest": ForestGrid, "svr": SvrGrid, "xgboost": XgboostGrid}
if TYPE_CHECKING:
    SearchGrid = _Grids
else:  # a class body cannot name a field `random-forest`
    SearchGrid = create_model("SearchGrid", __base__=_Grids, **{name: (kind, kind()) for name, kind in GRIDS.items()})


def _fit(learner: str, setting: Hyperparameters, rows: Rows, seed: int) -> Any:
    """Trees stay their library's own until they win: compiling costs more than it saves on a single fold."""
    if learner == "svr":
        return Svr(**setting, max_rows=len(rows[1])).fit(*rows, seed)
    if learner == "xgboost":
        return Xgboost(**setting).regressor(len(rows[1]), seed).fit(*rows)
    depth = None if setting["depth"] == "unlimited" else setting["depth"]
    forest = RandomForest(**setting | {"depth": depth}, feature_fraction=_FEATURE_FRACTION)
    # Threads would add up the trees in any order, and rounding would then decide between equal settings.
    return forest.regressor(len(rows[1]), seed).fit(*rows).set_params(n_jobs=1)


def shuffled_folds(rows: int, folds: int, seed: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    from sklearn.model_selection import KFold

    return list(KFold(folds, shuffle=True, random_state=seed).split(np.arange(rows)))


def tune(
    learner: str, settings: Sequence[Hyperparameters], train: Rows, validation: Rows, seed: int
) -> tuple[Hyperparameters, CompiledLearner]:
    """Rank the settings by cross-validated RMSE, fit the best three, and keep the best on the validation rows."""
    X, y = train

    def rmse(fitted: Any, rows: Rows) -> float:
        return scores(rows[1], fitted.predict(rows[0]))["rmse"]

    def cross_validated(setting: Hyperparameters) -> float:
        folds = shuffled_folds(len(y), SEARCH_FOLDS, seed)
        return sum(
            rmse(_fit(learner, setting, (X[known], y[known]), seed), (X[held], y[held])) for known, held in folds
        )

    finalists = sorted(settings, key=cross_validated)[:FINALISTS] if len(settings) > FINALISTS else settings
    fits = ((setting, _fit(learner, setting, train, seed)) for setting in finalists)
    setting, fitted = min(fits, key=lambda entry: rmse(entry[1], validation))
    return setting, fitted if isinstance(fitted, RbfExpansion) else Trees.from_estimator(fitted)
