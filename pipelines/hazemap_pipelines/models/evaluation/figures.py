"""Figures from cross-validated predictions: overall and for kinds of rows, always beside kriging."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hazemap.periods import SEASONS
from hazemap_pipelines.models.evaluation.crossval import cross_validate_each, monitor_distances
from hazemap_pipelines.models.evaluation.derived import FEWEST_STATIONS_FOR_COVERAGE, figures_of_means
from hazemap_pipelines.models.evaluation.folds import Fold
from hazemap_pipelines.models.evaluation.sources import source_gains, tested_sources
from hazemap_pipelines.models.metrics import scores
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.geometry import Floats, Mask
from hazemap_pipelines.models.trained import BOUNDED
from hazemap_pipelines.workers import Workers

_DISTANCE_EDGES_KM = (0, 10, 25, 50, 100)
_HIGH_QUANTILE = 0.9


def figures(observed: Floats, predictions: pd.DataFrame) -> dict[str, Any]:
    """`n`, `r2`, `rmse`, `mae`, `bias`, `slope`, and the intervals' `coverage` and mean `width`; None if undefined."""
    lower, upper = (predictions[side].to_numpy(np.float64) for side in ("lower", "upper"))
    found = scores(observed, predictions["predicted"]) | {"coverage": np.nan, "width": np.nan}
    if (bounded := np.isfinite(lower + observed)).any():
        found["coverage"] = float(((lower <= observed) & (observed <= upper))[bounded].mean())
        found["width"] = float((upper - lower)[bounded].mean())
    return {name: value if np.isfinite(value) else None for name, value in found.items()}


def _kinds_of_rows(table: pd.DataFrame, distances: Floats) -> dict[str, dict[str, Mask]]:
    kinds: dict[str, dict[str, Mask]] = {}
    if "aod" in table:
        kinds["aod"] = {"observed": table["aod"].notna().to_numpy(), "filled": table["aod"].isna().to_numpy()}
    season = table["date"].dt.month.to_numpy() % 12 // 3
    kinds["season"] = {name: season == number for number, name in enumerate(SEASONS)}
    kinds["distance"] = {
        **{f"{low}-{high} km": (low <= distances) & (distances < high) for low, high in pairwise(_DISTANCE_EDGES_KM)},
        f"over {_DISTANCE_EDGES_KM[-1]} km": (distances >= _DISTANCE_EDGES_KM[-1]) & np.isfinite(distances),
        "no readings": np.isinf(distances),
    }
    kinds["episodes"] = {"highest 10%": (table["value"] >= table["value"].quantile(_HIGH_QUANTILE)).to_numpy()}
    return kinds


def _report(table: pd.DataFrame, folds: Sequence[Fold], model: pd.DataFrame, kriging: pd.DataFrame) -> dict[str, Any]:
    distances = monitor_distances(table, folds)
    tested = ~np.isnan(distances)
    table, distances, model, kriging = table[tested], distances[tested], model[tested], kriging[tested]
    observed = table["value"].to_numpy(np.float64)
    kriging = kriging.where(model["predicted"].notna(), axis=0)  # `classic` has only the clear days, which differ
    withheld = {"coverage": None} if table["station"].nunique() < FEWEST_STATIONS_FOR_COVERAGE else {}

    def both(rows: Mask | slice) -> dict[str, Any]:
        own, baseline = (figures(observed[rows], each[rows]) | withheld for each in (model, kriging))
        return own | {"kriging": baseline}

    served = distances[np.isfinite(distances)]
    return {
        "folds": len(folds),
        "tested": len(table),
        "median_distance_km": float(np.median(served)) if len(served) else None,
        **both(slice(None)),
        "by": {
            kind: {name: both(rows) for name, rows in groups.items() if rows.any()}
            for kind, groups in _kinds_of_rows(table, distances).items()
        },
    }


def evaluate(
    table: pd.DataFrame,
    predictors: Sequence[str],
    settings: ModelSettings,
    schemes: Mapping[str, Sequence[Fold]],
    workers: Workers,
) -> dict[str, tuple[dict[str, Any], pd.DataFrame]]:
    """For each named set of folds, the report and the model's predictions."""
    baseline = settings.model_copy(update={"preset": "kriging", "options": {}})
    models = [settings] if settings == baseline else [settings, baseline.model_copy(update={"seed": 0})]
    found, results = cross_validate_each(table, predictors, models, [*schemes.values()], workers), {}
    for (name, folds), frames in zip(schemes.items(), found, strict=True):
        model, kriging = frames[0], frames[-1]
        report = _report(table, folds, model, kriging)
        if (sources := tested_sources(predictors, settings, folds)) and (blocks := folds[0].blocks) is not None:
            estimates = model.drop(columns=BOUNDED).to_numpy(np.float64)
            report["sources"] = source_gains(table["value"].to_numpy(np.float64), estimates, blocks, list(sources))
        results[name] = report, model[BOUNDED]
    of_means = figures_of_means(table, {name: (schemes[name], model) for name, (_, model) in results.items()})
    return {name: (report | of_means[name], model) for name, (report, model) in results.items()}
