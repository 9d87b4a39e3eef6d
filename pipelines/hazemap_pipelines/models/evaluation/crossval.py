"""Predictions for held-out rows. Each fold's model is built from nothing, and is never handed a held-out reading."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hazemap.errors import InputError
from hazemap.grid import to_points
from hazemap_pipelines.models.base import DERIVED_MARK, SENSORS
from hazemap_pipelines.models.evaluation.folds import Fold
from hazemap_pipelines.models.evaluation.sources import estimates_by_source, tested_sources
from hazemap_pipelines.models.screened import ScreenedModel, ScreenedTable
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.geometry import Floats
from hazemap_pipelines.models.spatial.network import day_numbers, groups_of
from hazemap_pipelines.models.trained import BOUNDED, stacked
from hazemap_pipelines.workers import Workers

logger = logging.getLogger(__name__)


def _held_out(
    model: ScreenedModel,
    rows: pd.DataFrame,
    monitors: pd.DataFrame,
    checks: pd.DataFrame,
    sources: Mapping[str, Sequence[str]],
    forward: bool,
) -> Floats:
    if sources:
        by_source = estimates_by_source(model, rows, monitors, checks, sources)
        return np.hstack([stacked(model.predict_rows(rows, monitors, checks)), by_source])
    if not forward:
        return stacked(model.predict_rows(rows, monitors, checks))
    found, days = np.empty((len(rows), 3), np.float32), day_numbers(monitors["date"])
    for day, places in groups_of(day_numbers(rows["date"])):
        known = (days <= day) & (days >= day + min(model.context_days, default=0))
        found[places] = stacked(model.predict_rows(rows.iloc[places], monitors[known], checks[known]))
    return found


def _run_fold(
    table: pd.DataFrame, predictors: Sequence[str], models: Sequence[ModelSettings], job: tuple[int, Fold]
) -> tuple[int, list[Floats | InputError]]:
    """The models share the check of the fold's readings."""
    (place, fold), found = job, list[Floats | InputError]()
    screened = ScreenedTable.of(table[fold.train].reset_index(drop=True), models[0].transform)
    rows = table[fold.test].drop(columns="value")
    for settings in models:
        try:
            model = screened.fit(predictors, settings)
        except InputError as error:
            found.append(error)
            continue
        same_days = np.array_equal(fold.train, fold.given)
        given = (screened.monitors, screened.checks) if same_days else model.screened(table[fold.given])
        sources = tested_sources(predictors, settings, [fold])
        found.append(_held_out(model, rows, *given, sources, forward=fold.past is not None))
    return place, found


def cross_validate_each(
    table: pd.DataFrame,
    predictors: Sequence[str],
    models: Sequence[ModelSettings],
    schemes: Sequence[Sequence[Fold]],
    workers: Workers,
) -> list[list[pd.DataFrame]]:
    """`cross_validate` for each scheme and each model. All folds share the workers.

    Where sources are tested, the columns of `estimates_by_source` follow.
    """

    def blank(settings: ModelSettings, folds: Sequence[Fold]) -> pd.DataFrame:
        sources = len(tested_sources(predictors, settings, folds))
        return pd.DataFrame(np.float32("nan"), table.index, [*BOUNDED, *range(sources and 1 + sources)])

    needed = ["station", "date", "lon", "lat", "value", *predictors, *table.columns.intersection(["inside", SENSORS])]
    needed += [name for name in table.columns if DERIVED_MARK in name and name not in needed]
    found = [[blank(settings, folds) for settings in models] for folds in schemes]
    runs = [(frames, fold) for frames, folds in zip(found, schemes, strict=True) for fold in folds]
    jobs, run = [*enumerate(fold for _, fold in runs)], partial(_run_fold, table[needed], predictors, models)
    failures: Counter[tuple[str, str]] = Counter()
    for place, results in workers.map(run, jobs, "Cross-validating"):
        frames, fold = runs[place]
        for settings, frame, result in zip(models, frames, results, strict=True):
            if isinstance(result, InputError):
                failures[settings.preset, str(result)] += 1
            else:
                frame.iloc[np.flatnonzero(fold.test)] = result
    for (preset, cause), count in sorted(failures.items()):
        logger.warning("In %d of %d folds, too little is left to fit %s. %s", count, len(runs), preset, cause)
    return found


def cross_validate(
    table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings, folds: Sequence[Fold], workers: Workers
) -> pd.DataFrame:
    """`predicted`, `lower` and `upper` for each row of the table; NaN where it was not tested or has no estimate.

    A fold that leaves too little to train on is logged and stays NaN.
    """
    return cross_validate_each(table, predictors, [settings], [folds], workers)[0][0][BOUNDED]


def monitor_distances(table: pd.DataFrame, folds: Sequence[Fold]) -> Floats:
    """Km from each tested row to the nearest reading of that day that its fold was given; infinite without one."""
    points, distances = to_points(table["lon"], table["lat"]), np.full(len(table), np.nan)
    for _, rows in groups_of(day_numbers(table["date"])):
        for fold in folds:
            if len(tested := rows[fold.test[rows]]):
                distances[tested] = KDTree(points[rows[fold.given[rows]]]).query(points[tested])[0]
    return distances
