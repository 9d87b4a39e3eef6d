"""Fit a model, cross-validate it, and write its card."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
import pandas as pd

from hazemap.errors import InputError
from hazemap_pipelines.models.evaluation.figures import evaluate
from hazemap_pipelines.models.evaluation.folds import block_degrees, block_folds, station_folds
from hazemap_pipelines.models.screened import ScreenedModel, ScreenedTable
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.network import inside
from hazemap_pipelines.models.trained import TrainedModel, held_out_arrays
from hazemap_pipelines.workers import Workers

logger = logging.getLogger(__name__)


def train_model(
    table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings, workers: Workers, extra: Mapping[str, Any]
) -> TrainedModel:
    """Train on a matched table. `extra` goes on the card as it is."""
    table = table[table["value"].notna()].sort_values(["date", "station"], ignore_index=True)
    rows = table[within := inside(table)]
    if rows.empty:
        raise InputError("No station inside the region has a reading in the period. Check [stations] and [period].")
    if table["station"].nunique() < 2:
        raise InputError(
            f"Only the station {rows['station'].iloc[0]} has readings in the period, and no model can be fitted and "
            "tested on one. Add stations, or widen the region or region.margin_km."
        )
    logger.info("Training %s on %d readings from %d stations", settings.preset, len(rows), rows["station"].nunique())
    fitted = workers.begin(partial(_fit, table, predictors, settings))
    count = settings.validation_folds
    schemes = {"station": station_folds(table, count, settings.seed)}
    with suppress(InputError):  # the stations are too few or too close
        schemes["block"] = block_folds(table, count, settings.seed)
    results = evaluate(table, predictors, settings, schemes, workers)
    model, set_aside = fitted()
    if set_aside:
        logger.info("%d readings were set aside as faulty. `hazemap monitors --days` lists them.", set_aside)
    validation = {name: report for name, (report, _) in results.items()}
    error_model, *_ = [report.pop("error_model") for report in validation.values()]  # one for all schemes
    if "block" in validation:
        validation["block"]["degrees"] = block_degrees(table, count)
    card = {
        "preset": settings.preset,
        "options": settings.options,
        "predictors": model.predictors,
        "context_days": model.context_days,
        "period": {"start": rows["date"].min().date(), "end": rows["date"].max().date()},
        "seed": settings.seed,
        "stations": rows["station"].nunique(),
        "rows": len(rows),
        "set_aside": set_aside,
        "validation": validation,
        "error_model": error_model,
        "details": model.details(),
        **extra,
    }
    plain = orjson.loads(orjson.dumps(card, option=orjson.OPT_SERIALIZE_NUMPY))
    return TrainedModel(model, plain, held_out_arrays(rows, results["station"][1][within]))


def _fit(table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings) -> tuple[ScreenedModel, int]:
    """The model, and how many readings it sets aside."""
    screened = ScreenedTable.of(table, settings.transform)
    return screened.fit(predictors, settings), int(screened.checks["set_aside"].sum())
