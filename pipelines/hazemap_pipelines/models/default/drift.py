"""The predictors as a drift in the kriging, with slopes that differ from day to day."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hazemap_pipelines.models.spatial.geometry import Floats
from hazemap_pipelines.models.spatial.network import Network


def asinh_scaled(values: Floats, centre: Floats, spread: Floats) -> Floats:
    """Linear near the centre and logarithmic in the tails. NaN where not finite."""
    scaled = np.arcsinh((values - centre) / spread)
    return np.where(np.isfinite(scaled), scaled, np.float32(np.nan))


@dataclass(frozen=True)
class Drift:
    """One value for each predictor."""

    centre: Floats
    spread: Floats
    variance: Floats
    """Of a day's slope on the scaled predictor, as a share of the covariance's sill."""
    mean: Floats
    """Of that slope over all days, as a share of the day's mean on the transformed scale."""

    @classmethod
    def scaling(cls, network: Network) -> Self:
        """Each predictor's median and spread, and no slopes yet."""
        values = network.readings.predictors
        centre, spread = np.zeros((2, values.shape[1]))
        for at, column in enumerate(values.T):
            if len(known := column[np.isfinite(column)].astype(np.float64)):
                low, centre[at], high = np.quantile(known, [0.1, 0.5, 0.9])
                spread[at] = (high - low) / 2 or known.std()
        return cls(centre, np.where(spread > 1e-30, spread, 1), *np.zeros((2, len(centre))))

    def scaled(self, predictors: Floats) -> Floats:
        """Of (rows, predictors)."""
        return asinh_scaled(predictors, self.centre.astype(np.float32), self.spread.astype(np.float32))
