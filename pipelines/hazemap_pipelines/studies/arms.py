"""One fit of the density study: a model on one fold, with AOD or without."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap_pipelines.models.learners import ExtraTrees, Lightgbm, RandomForest, Xgboost
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.studies.settings import DensitySettings

Floats = NDArray[np.float32]


def fit_arm(
    model: str,
    train: pd.DataFrame,
    test: pd.DataFrame,
    predictors: list[str],
    aod: Floats | None,
    settings: DensitySettings,
) -> tuple[Floats, float]:
    """Predict the test rows once for each row of `aod`, which stands in for the first predictor, or just once.

    Also returns the first predictor's share of the impurity importance, which `default` does not have.
    """
    if model == "default":
        train, test = (part[["station", "date", "lon", "lat", "value", *predictors]] for part in (train, test))
        variants = [test] if aod is None else [test.assign(aod=values) for values in aod]
        try:
            fitted = ScreenedModel.fit(train.reset_index(drop=True), predictors, settings.for_preset(model))
        except InputError:  # the thinnest level can leave one station, which cannot be kriged
            return np.full((len(variants), len(test)), np.nan, np.float32), np.nan
        return np.array([fitted.predict_rows(each.drop(columns="value"), train).value for each in variants]), np.nan
    if len(train) == 1:  # every tree is then one leaf, which LightGBM refuses to fit
        return np.full((1 if aod is None else len(aod), len(test)), train["value"].iloc[0], np.float32), 0.0
    known, wanted = train[predictors], test[predictors]
    if known.isna().any(axis=None) or wanted.isna().any(axis=None):
        known, wanted = (part.fillna(known.median().fillna(0)) for part in (known, wanted))
    X = np.tile(wanted.to_numpy(np.float32), (1 if aod is None else len(aod), 1))
    if aod is not None:
        X[:, 0] = aod.ravel()
    fitted = _regressor(model, len(train), settings).fit(
        known.to_numpy(np.float32), train["value"].to_numpy(np.float64)
    )
    fitted.set_params(n_jobs=1)  # a forest's threads would add up its trees in any order
    gains = fitted.feature_importances_
    return fitted.predict(X).reshape(-1, len(test)), float(gains[0] / (gains.sum() or 1))


def _regressor(model: str, rows: int, settings: DensitySettings) -> Any:
    """Not yet fitted. Its `feature_importances_` will be the fall in squared error."""
    if model in ("random-forest", "extra-trees"):
        forest = RandomForest if model == "random-forest" else ExtraTrees
        return forest(trees=settings.trees).regressor(rows, settings.seed)
    booster, gain = (Xgboost, "total_gain") if model == "xgboost" else (Lightgbm, "gain")
    regressor = booster(rounds=settings.rounds, rate=settings.rate).regressor(rows, settings.seed)
    return regressor.set_params(importance_type=gain)


def fit_seconds(model: str, rows: float, features: int, settings: DensitySettings) -> float:
    """The rough cost of one fit and its predictions."""
    if model == "default":
        return 1 + 4e-4 * rows
    if model in ("xgboost", "lightgbm"):
        return settings.rounds * (8e-4 + 7e-9 * rows * (features + 4))
    return settings.trees * (7e-4 + 1e-7 * rows * (features + 4))
