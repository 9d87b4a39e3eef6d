"""Predictions for held-out rows. Each fold's model is built from nothing, and is never handed a held-out reading."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hazemap.errors import InputError
from hazemap.grid import to_points
from hazemap_pipelines.models.base import DERIVED_MARK, SENSORS
from hazemap_pipelines.models.evaluation.folds import Fold
from hazemap_pipelines.models.evaluation.sources import estimates_by_source, tested_sources
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.geometry import Floats
from hazemap_pipelines.models.spatial.network import day_numbers, groups_of
from hazemap_pipelines.models.trained import BOUNDED, stacked
from hazemap_pipelines.workers import Workers

logger = logging.getLogger(__name__)


def _run_fold(
    table: pd.DataFrame, predictors: Sequence[str], job: tuple[int, ModelSettings, Fold]
) -> tuple[int, Floats | InputError]:
    place, settings, fold = job
    try:
        model = ScreenedModel.fit(table[fold.train].reset_index(drop=True), predictors, settings)
    except InputError as error:
        return place, error
    rows, monitors = table[fold.test].drop(columns="value"), table[fold.given]
    if sources := tested_sources(predictors, settings, [fold]):
        by_source = estimates_by_source(model, rows, monitors, sources)
        return place, np.hstack([stacked(model.predict_rows(rows, monitors)), by_source])
    if fold.past is None:
        return place, stacked(model.predict_rows(rows, monitors))
    found, days = np.empty((len(rows), 3), np.float32), day_numbers(monitors["date"])
    for day, places in groups_of(day_numbers(rows["date"])):
        known = (days <= day) & (days >= day + min(model.context_days, default=0))
        found[places] = stacked(model.predict_rows(rows.iloc[places], monitors[known]))
    return place, found


def cross_validate_each(
    table: pd.DataFrame,
    predictors: Sequence[str],
    trials: Sequence[tuple[ModelSettings, Sequence[Fold]]],
    workers: Workers,
) -> list[pd.DataFrame]:
    """`cross_validate` for several models or schemes, whose folds then share the workers.

    Where sources are tested, the columns of `estimates_by_source` follow.
    """
    needed = ["station", "date", "lon", "lat", "value", *predictors, *table.columns.intersection(["inside", SENSORS])]
    needed += [name for name in table.columns if DERIVED_MARK in name and name not in needed]
    runs = [(trial, settings, fold) for trial, (settings, folds) in enumerate(trials) for fold in folds]
    jobs = [(place, settings, fold) for place, (_, settings, fold) in enumerate(runs)]
    sources = [tested_sources(predictors, *trial) for trial in trials]
    columns = [[*BOUNDED, *range(len(each) and 1 + len(each))] for each in sources]
    found = [np.full((len(table), len(each)), np.nan, np.float32) for each in columns]
    failures: Counter[tuple[str, str]] = Counter()
    for place, result in workers.map(partial(_run_fold, table[needed], predictors), jobs, "Cross-validating"):
        trial, settings, fold = runs[place]
        if isinstance(result, InputError):
            failures[settings.preset, str(result)] += 1
        else:
            found[trial][fold.test] = result
    for (preset, cause), count in sorted(failures.items()):
        total = sum(len(folds) for settings, folds in trials if settings.preset == preset)
        logger.warning("In %d of %d folds, too little is left to fit %s. %s", count, total, preset, cause)
    return [pd.DataFrame(each, index=table.index, columns=names) for each, names in zip(found, columns, strict=True)]


def cross_validate(
    table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings, folds: Sequence[Fold], workers: Workers
) -> pd.DataFrame:
    """`predicted`, `lower` and `upper` for each row of the table; NaN where it was not tested or has no estimate.

    A fold that leaves too little to train on is logged and stays NaN.
    """
    return cross_validate_each(table, predictors, [(settings, folds)], workers)[0][BOUNDED]


def monitor_distances(table: pd.DataFrame, folds: Sequence[Fold]) -> Floats:
    """Km from each tested row to the nearest reading of that day that its fold was given; infinite without one."""
    points, distances = to_points(table["lon"], table["lat"]), np.full(len(table), np.nan)
    for _, rows in groups_of(day_numbers(table["date"])):
        for fold in folds:
            if len(tested := rows[fold.test[rows]]):
                distances[tested] = KDTree(points[rows[fold.given[rows]]]).query(points[tested])[0]
    return distances
