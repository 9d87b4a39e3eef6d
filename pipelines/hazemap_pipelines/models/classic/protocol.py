"""The `classic` protocol on arrays, for the preset and for studies.

To resume, or to mix several protocols in one pool, run `make_tasks` through `run_task` and `combine` the results.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hazemap.errors import InputError
from hazemap_pipelines.models.blend import Blend
from hazemap_pipelines.models.classic.search import GRIDS, Hyperparameters, SearchGrid, shuffled_folds, tune
from hazemap_pipelines.models.learners import CompiledLearner

STACK_FOLDS = 5
FEWEST_ROWS = 10
MOST_TRAINING_ROWS = 100_000


class Split(NamedTuple):
    """Row numbers of three sets that share none."""

    train: NDArray[np.intp]
    validation: NDArray[np.intp]
    test: NDArray[np.intp]


def split_by_year(years: ArrayLike, seed: int) -> Split:
    """A random 80:10:10 split in which each set has the years in the same proportions."""
    years = np.asarray(years)
    if len(years) < FEWEST_ROWS:
        raise InputError(f"The classic protocol needs at least {FEWEST_ROWS} rows, but there are {len(years)}.")
    order = np.lexsort((np.random.default_rng(seed).random(len(years)), years))
    turn = np.arange(len(order)) % 10
    return Split(np.sort(order[turn % 5 != 4]), np.sort(order[turn == 4]), np.sort(order[turn == 9]))


@dataclass(frozen=True)
class Task:
    """The tuning of one learner, without one fold of the training set, or with all of it if `fold` is None."""

    learner: str
    fold: int | None
    settings: list[Hyperparameters]
    X: NDArray[np.float32]
    y: NDArray[np.float64]
    split: Split
    seed: int


@dataclass(frozen=True)
class TaskResult:
    learner: str
    fold: int | None
    setting: Hyperparameters
    predicted: NDArray[np.float32]
    """For every row of `X`. A fold predicts only the rows that it held out, and leaves the others NaN."""
    model: CompiledLearner | None = None


@dataclass(frozen=True)
class Outcome:
    split: Split
    predictions: dict[str, NDArray[np.float32]]
    """By learner and for "stack", one value for each row of `X`. They are not clipped at zero."""
    settings: dict[str, Hyperparameters]
    weights: dict[str, float]
    intercept: float


def make_tasks(X: ArrayLike, y: ArrayLike, split: Split, grid: SearchGrid, seed: int) -> list[Task]:
    """Independent tasks, the longest first. `X` is (rows, features), and no value may be missing."""
    X, y = np.asarray(X, np.float32), np.array(y, np.float64)
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise InputError("The classic protocol takes complete rows only. Drop the rows with missing values.")
    if len(split.train) < STACK_FOLDS or not len(split.validation):
        raise InputError(f"The classic protocol needs {STACK_FOLDS} training rows and a validation row, or more.")
    if len(split.train) > MOST_TRAINING_ROWS:
        raise InputError(
            f"The classic protocol would train on {len(split.train):,} rows, but its limit is {MOST_TRAINING_ROWS:,}: "
            "its SVRs take time with the square of the rows. Shorten the period, or choose the preset `stack`."
        )
    y[split.test] = np.nan  # no task can learn from the test set
    return [
        Task(learner, fold, settings, X, y, split, seed)
        for fold in (None, *range(STACK_FOLDS))
        for learner, settings in grid.settings().items()
    ]


def run_task(task: Task) -> TaskResult:
    X, y, (train, validation, _) = task.X, task.y, task.split
    wanted = np.arange(len(y))
    if task.fold is not None:
        train, wanted = (train[part] for part in shuffled_folds(len(train), STACK_FOLDS, task.seed)[task.fold])
    setting, fitted = tune(task.learner, task.settings, (X[train], y[train]), (X[validation], y[validation]), task.seed)
    predicted = np.full(len(y), np.nan, np.float32)
    predicted[wanted] = fitted.predict(X[wanted])
    return TaskResult(task.learner, task.fold, setting, predicted, fitted if task.fold is None else None)


def combine(results: Iterable[TaskResult], y: ArrayLike, split: Split) -> Outcome:
    """Fit the meta-learner on the out-of-fold predictions. The results may come in any order."""
    from sklearn.linear_model import LinearRegression

    found = {(result.learner, result.fold): result for result in results}
    final = {learner: found[learner, None] for learner in GRIDS}
    held_out = np.nansum([[found[name, fold].predicted for name in final] for fold in range(STACK_FOLDS)], axis=0)
    meta = LinearRegression().fit(held_out.T[split.train].astype(np.float64), np.asarray(y)[split.train])
    predictions = {name: result.predicted for name, result in final.items()}
    predictions["stack"] = meta.predict(np.column_stack(list(predictions.values()))).astype(np.float32)
    return Outcome(
        split,
        predictions,
        {name: result.setting for name, result in final.items()},
        dict(zip(final, meta.coef_.tolist(), strict=True)),
        float(meta.intercept_),
    )


def run_protocol(X: ArrayLike, y: ArrayLike, split: Split, grid: SearchGrid, seed: int) -> tuple[Outcome, Blend]:
    """Tune and stack the three learners."""
    results = [run_task(task) for task in make_tasks(X, y, split, grid, seed)]
    outcome, members = combine(results, y, split), {each.learner: each.model for each in results if each.model}
    return outcome, Blend(members, np.array([outcome.weights[name] for name in members]), outcome.intercept, None)
