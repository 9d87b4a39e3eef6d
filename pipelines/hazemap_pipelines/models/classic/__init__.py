"""The `classic` preset: a tuned stack of random forest, SVR and XGBoost, on complete rows only."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hazemap.errors import InputError
from hazemap.settings import validate
from hazemap_pipelines.models.base import Preset
from hazemap_pipelines.models.blend import BlendModel, table_matrix, training_rows
from hazemap_pipelines.models.classic.protocol import FEWEST_ROWS, run_protocol, split_by_year
from hazemap_pipelines.models.classic.search import SearchGrid, SvrGrid, svr_in_units
from hazemap_pipelines.models.metrics import scores
from hazemap_pipelines.models.settings import ModelSettings

_NEVER_USED = {"aod_filled", "lon", "lat", "date"}


def _fit(table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings) -> BlendModel:
    PRESET.check_options(settings.options)
    svr = svr_in_units(SvrGrid().model_dump(), settings.pollutant) | settings.options.get("svr", {})
    grid, seed = validate(SearchGrid, settings.options | {"svr": svr}), settings.seed
    predictors = tuple(name for name in predictors if name not in _NEVER_USED)
    rows = training_rows(table, predictors)
    X = table_matrix(rows, predictors)
    complete = ~np.isnan(X).any(axis=1)
    if complete.sum() < FEWEST_ROWS <= len(rows):
        raise InputError(
            f"The preset `classic` needs {FEWEST_ROWS} rows with every predictor, but only {complete.sum()} of "
            f"{len(rows)} have them; {predictors[np.isnan(X).sum(axis=0).argmax()]} is missing most often. "
            "Leave that predictor out, or choose the preset `stack` or `default`."
        )
    y = rows["value"].to_numpy(np.float64)[complete]
    split = split_by_year(rows["date"].dt.year[complete], seed)
    outcome, blend = run_protocol(X[complete], y, split, grid, seed)
    test = {name: scores(y[split.test], values[split.test]) for name, values in outcome.predictions.items()}
    notes = {
        "settings": outcome.settings,
        "rows": {name: len(part) for name, part in split._asdict().items()},
        "test": {name: {key: None if np.isnan(v) else v for key, v in own.items()} for name, own in test.items()},
    }
    return BlendModel(predictors, blend, notes)


PRESET = Preset(_fit, BlendModel, SearchGrid)
