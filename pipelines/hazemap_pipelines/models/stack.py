"""The presets made of learners: each by itself, or a `stack` under a meta-learner fitted on held-out stations."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, create_model, field_validator

from hazemap.errors import InputError
from hazemap.settings import Settings, suggestion, validate
from hazemap_pipelines.models.base import Preset
from hazemap_pipelines.models.blend import Blend, BlendModel, stand_ins, table_matrix, training_rows, with_stand_ins
from hazemap_pipelines.models.learners import LEARNERS, Learner
from hazemap_pipelines.models.settings import ModelSettings


class StackOptions(Settings):
    learners: tuple[str, ...] = Field(("random-forest", "svr", "xgboost", "lightgbm"), min_length=1)
    folds: int = Field(5, ge=2)

    @field_validator("learners")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in LEARNERS:
                raise ValueError(f"there is no learner {name!r}. {suggestion(name, LEARNERS)}")
        return names


_TABLES: dict[str, Any] = {name: (kind, Field(default_factory=kind)) for name, kind in LEARNERS.items()}
_WITH_LEARNERS = create_model("StackOptions", __base__=StackOptions, **_TABLES)


def read_options(options: Mapping[str, Any]) -> tuple[dict[str, Learner], int]:
    """The learners with their settings, and the number of folds. Each learner has a table under its own name."""
    stack = validate(_WITH_LEARNERS, options, "model.options")
    return {name: getattr(stack, name) for name in stack.learners}, stack.folds


def stack_learners(
    learners: Mapping[str, Learner],
    X: NDArray[np.float32],
    y: NDArray[np.float64],
    *,
    groups: NDArray[Any],
    folds: int,
    seed: int,
) -> Blend:
    """Fit the weights on predictions for groups that the learners did not see, then the learners on all rows."""
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GroupKFold

    names, groups = np.unique(groups, return_inverse=True)
    if len(names) < 2 or len(y) < 4:
        raise InputError(
            f"A stack needs at least four readings from two stations, but has {len(y)} from {len(names)}. "
            "Add stations, or choose a single learner as the preset."
        )
    fill = stand_ins(X)
    X = with_stand_ins(X, fill)
    held_out = np.full((len(y), len(learners)), np.nan)
    for train, test in GroupKFold(min(folds, len(names)), shuffle=True, random_state=seed).split(X, y, groups):
        for column, learner in zip(held_out.T, learners.values(), strict=True):
            column[test] = learner.fit(X[train], y[train], seed).predict(X[test]) if len(train) > 1 else y[train]
    # The learners agree closely, so free weights could be large and opposed, and wild on unusual days.
    meta = LinearRegression(positive=True).fit(held_out, y)
    members = {name: learner.fit(X, y, seed) for name, learner in learners.items()}
    return Blend(members, meta.coef_, float(meta.intercept_), fill)


def _fit(table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings) -> BlendModel:
    learners, folds = read_options(settings.options)
    rows = training_rows(table, predictors)
    X, y = table_matrix(rows, predictors), rows["value"].to_numpy(np.float64)
    blend = stack_learners(learners, X, y, groups=rows["station"].to_numpy(str), folds=folds, seed=settings.seed)
    chosen = {name: learner.model_dump() for name, learner in learners.items()}
    return BlendModel(tuple(predictors), blend, {"settings": chosen, "folds": folds})


def fit_single(name: str, learner: Learner, X: NDArray[np.float32], y: NDArray[np.float64], seed: int) -> Blend:
    fill = stand_ins(X)
    return Blend({name: learner.fit(with_stand_ins(X, fill), y, seed)}, np.ones(1), 0.0, fill)


def _fit_single(name: str, table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings) -> BlendModel:
    learner = validate(LEARNERS[name], settings.options, "model.options")
    rows = training_rows(table, predictors)
    blend = fit_single(name, learner, table_matrix(rows, predictors), rows["value"].to_numpy(np.float64), settings.seed)
    return BlendModel(tuple(predictors), blend, {"settings": {name: learner.model_dump()}})


def single_preset(name: str) -> Preset:
    return Preset(partial(_fit_single, name), BlendModel, LEARNERS[name])


PRESET = Preset(_fit, BlendModel, _WITH_LEARNERS)
