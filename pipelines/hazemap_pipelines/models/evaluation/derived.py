"""Figures of what is derived from the daily intervals: the intervals of means, and probabilities of exceedance."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hazemap.analysis.exceedance import daily_limits, exceedance_probability
from hazemap.pollutants import Pollutant
from hazemap.transform import Transform
from hazemap_pipelines.models.error_model import card_entry, fit_error_model
from hazemap_pipelines.models.evaluation.folds import Fold
from hazemap_pipelines.models.evaluation.held_out_means import KINDS, Means, held_out_means, joined
from hazemap_pipelines.models.spatial.geometry import Floats
from hazemap_pipelines.models.trained import BOUNDED

# The intervals are fitted to the other stations. Among fewer, their coverage says nothing about any other place.
FEWEST_STATIONS_FOR_COVERAGE = 8
_PROBABILITY_EDGES = (0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)


def figures_of_means(
    table: pd.DataFrame, schemes: Mapping[str, tuple[Sequence[Fold], pd.DataFrame]]
) -> dict[str, dict[str, Any]]:
    """For each scheme's folds and predictions, the figures by kind of mean, and the error model of all schemes.

    A fold is scored with an error model that was fitted without its monitors.
    """
    found = {name: means for name, scheme in schemes.items() if (means := held_out_means(table, *scheme))}
    reports: dict[str, dict[str, Any]] = {name: {"means": {}, "error_model": None} for name in schemes}
    if found:
        pooled = joined(list(found.values()))
        model = card_entry(fit_error_model(pooled))
        reports |= {name: {"means": _figures(means, pooled), "error_model": model} for name, means in found.items()}
    return reports


def _figures(means: Means, pooled: Means) -> dict[str, dict[str, Any]]:
    factor = np.empty(len(means.fold))
    for fold in np.unique(means.fold):
        scored = means[rows := means.fold == fold]
        stations = frozenset().union(*(means.members[group] for group in np.unique(scored.group)))
        factor[rows] = scored.narrowing(fit_error_model(pooled.without(stations)))
    value, lower, upper = means.daily.T
    covered = means.needed() <= factor
    enough = len(frozenset().union(*means.members)) >= FEWEST_STATIONS_FOR_COVERAGE
    return {
        "_".join(name): {
            "n": int(rows.sum()),
            "rmse": float(np.sqrt(np.mean((value - means.observed)[rows] ** 2))),
            "bias": float(np.mean((value - means.observed)[rows])),
            "coverage": float(covered[rows].mean()) if enough else None,
            "width": float((factor * (upper - lower))[rows].mean()),
            "daily_width": float((upper - lower)[rows].mean()),
        }
        for kind, name in enumerate(KINDS)
        if (rows := means.kind == kind).any()
    }


def figures_of_exceedance(table: pd.DataFrame, predictions: pd.DataFrame, pollutant: Pollutant) -> list[dict[str, Any]]:
    """For each standard's daily limit: Brier scores, and how often it was exceeded in each range of probability."""
    values = np.vstack([table["value"], predictions[BOUNDED].to_numpy().T])
    values = values[:, np.isfinite(values).all(axis=0)]
    limits = sorted({*daily_limits(pollutant).values()}) if values.size else []
    return [_reliability(values[0], values[1:], limit, pollutant.transform) for limit in limits]


def _reliability(observed: Floats, daily: Floats, limit: float, transform: Transform) -> dict[str, Any]:
    probability, exceeded = exceedance_probability(daily, limit, transform), observed > limit
    ranges = np.searchsorted(_PROBABILITY_EDGES[1:-1], probability)
    rows = pd.DataFrame({"probability": probability, "share": exceeded})
    return {
        "limit": limit,
        "share": float(exceeded.mean()),
        "brier": float(np.mean((probability - exceeded) ** 2)),
        "brier_of_estimate": float(np.mean((daily[0] > limit) != exceeded)),
        "reliability": [
            {"from": low, "to": high, "n": len(own), **own.mean().to_dict()}
            for at, (low, high) in enumerate(pairwise(_PROBABILITY_EDGES))
            if len(own := rows[ranges == at])
        ],
    }
