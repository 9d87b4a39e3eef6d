"""The presets that use monitors, as scikit-learn regressors.

`X` is a data frame with `lon` and `lat`, and optionally `date`, `station` and predictors; or an array of longitudes
and latitudes. Without dates, all rows are one day. The training rows become the monitors that predictions draw on.
"""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from hazemap.pollutants import PM25
from hazemap_pipelines.models.base import Estimate
from hazemap_pipelines.models.estimators import PresetRegressor
from hazemap_pipelines.models.registry import get_preset
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.network import predictors_of


def monitor_table(X: Any) -> pd.DataFrame:
    """`X` as a matched table without readings. Where it names no stations, each position is one."""
    rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(check_array(X)).rename(columns={0: "lon", 1: "lat"})
    if not {"lon", "lat"} <= set(rows) or (rows is not X and rows.shape[1] != 2):
        raise ValueError("X must be a data frame with the columns lon and lat, or an array of just those two.")
    if np.abs(check_array(rows[["lon", "lat"]])[:, 1]).max() > 90:
        raise ValueError("X has a latitude beyond 90 degrees. Give longitude, then latitude, in degrees.")
    stations = rows["station"] if "station" in rows else rows.groupby(["lon", "lat"]).ngroup()
    return rows.assign(station=stations, date=pd.to_datetime(rows.get("date", "2000-01-01"))).reset_index(drop=True)


class _MonitorRegressor(PresetRegressor):
    _preset: ClassVar[str]

    def _rows(self, X: Any, *, reset: bool) -> pd.DataFrame:
        validate_data(self, X, skip_check_array=True, reset=reset)
        return monitor_table(X).drop(columns=PM25.name, errors="ignore")  # it would give `y` away

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """`y` holds the readings."""
        check_consistent_length(X, y)
        table = self._rows(X, reset=True).assign(value=column_or_1d(check_array(y, ensure_2d=False)))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        settings = ModelSettings(seed=seed, options=dict(self.options or {}))
        self.model_ = get_preset(self._preset).fit(table, predictors_of(table), settings)
        self.monitors_ = table
        return self

    def _estimate(self, X: Any) -> Estimate:
        check_is_fitted(self)
        rows = self._rows(X, reset=False)
        rows = rows if "station" in getattr(X, "columns", ()) else rows.assign(station="")
        return self.model_.predict_rows(rows, self.monitors_)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """A row that names a training station is estimated without that station."""
        return self._estimate(X).value.astype(np.float64)

    def predict_interval(self, X: Any) -> NDArray[np.float64]:
        """The 90% interval, as (rows, 2)."""
        estimate = self._estimate(X)
        return np.array([estimate.lower, estimate.upper], np.float64).T


class DefaultRegressor(_MonitorRegressor):
    _preset = "default"


class KrigingRegressor(_MonitorRegressor):
    """Ordinary kriging of square roots. Options: `range_km`, `nugget`."""

    _preset = "kriging"


class IdwRegressor(_MonitorRegressor):
    """Inverse-distance weighting. Option: `power`."""

    _preset = "idw"
