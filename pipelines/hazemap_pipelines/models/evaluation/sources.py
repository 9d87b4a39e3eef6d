"""What each source adds over the monitors alone, on held-out blocks.

The folds' own models estimate a sample of the days again: with no predictor, and with those of one source at a time.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hazemap_pipelines.models.base import origin_of
from hazemap_pipelines.models.evaluation.folds import Fold
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.geometry import Floats, Indices
from hazemap_pipelines.models.spatial.network import day_numbers

_MOST_DAYS = 60
_RESAMPLES = 1000


def tested_sources(predictors: Sequence[str], settings: ModelSettings, folds: Sequence[Fold]) -> dict[str, list[str]]:
    """The predictors of each source. Only the `default` preset learns to do without any of them."""
    sources = defaultdict(list)
    for name in predictors if settings.preset == "default" and folds and folds[0].blocks is not None else ():
        sources[settings.source_of(name)].append(name)
    return sources


def estimates_by_source(
    model: ScreenedModel,
    rows: pd.DataFrame,
    monitors: pd.DataFrame,
    checks: pd.DataFrame,
    sources: Mapping[str, Sequence[str]],
) -> Floats:
    """(rows, the monitors alone and then each source); NaN on the days that are not sampled."""
    days, given = day_numbers(rows["date"]), day_numbers(monitors["date"])
    sample = (reported := np.unique(given))[:: -(-len(reported) // _MOST_DAYS)]
    chosen, found = np.isin(days, sample), np.full((len(rows), 1 + len(sources)), np.nan, np.float32)
    needed = np.isin(given, sample[:, None] + model.context_days)
    rows, monitors, checks = rows[chosen], monitors[needed], checks[needed]
    for column, shown in enumerate([(), *sources.values()]):
        hidden = {name: np.nan for name in model.predictors if origin_of(name) not in shown}
        if column and len(hidden) == len(model.predictors):
            found[:, column] = found[:, 0]
        else:
            found[chosen, column] = model.predict_rows(rows.assign(**hidden), monitors.assign(**hidden), checks).value
    return found


def source_gains(observed: Floats, estimates: Floats, blocks: Indices, sources: Sequence[str]) -> dict[str, Any]:
    """The share that each source takes off the RMSE, with a 90% interval from resampling the blocks."""
    scored = np.isfinite(estimates).all(axis=1)
    if not scored.any():
        return {}
    squares = pd.DataFrame((estimates[scored] - observed[scored, None]) ** 2).groupby(blocks[scored]).sum().to_numpy()
    resampled = np.random.default_rng(0).multinomial(len(squares), [1 / len(squares)] * len(squares), _RESAMPLES)
    totals = np.vstack([squares.sum(axis=0), resampled @ squares]).clip(1e-12)
    gains = 1 - np.sqrt(totals[:, 1:] / totals[:, :1])
    rmse, (lower, upper) = np.sqrt(totals[0] / scored.sum()), np.quantile(gains[1:], [0.05, 0.95], axis=0)
    figures = pd.DataFrame({"rmse": rmse[1:], "gain": gains[0], "gain_lower": lower, "gain_upper": upper}, [*sources])
    return {"n": int(scored.sum()), "rmse_of_monitors_alone": float(rmse[0]), "each": figures.to_dict("index")}
