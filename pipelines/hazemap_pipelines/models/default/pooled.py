"""One ridge regression on the predictors over all days. A few monitors cannot find each day's slopes anew."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hazemap_pipelines.models.default.kriging import RegionalFit
from hazemap_pipelines.models.default.signs import signed_solution
from hazemap_pipelines.models.spatial.geometry import Floats
from hazemap_pipelines.models.spatial.network import Network

_RIDGE = 0.1
_RIDGE_SITES = 3.0  # what differs only between sites is seen once a site, however many days there are
_LARGEST_SCALED = 2.0
_EVEN_SITES = 6  # with this many, the regression and the learners count alike


def _bounded(scaled: Floats) -> Floats:
    return np.nan_to_num(scaled).clip(-_LARGEST_SCALED, _LARGEST_SCALED)


@dataclass(frozen=True)
class PooledRegression:
    weight: float
    """Its share in the background. It falls as the network grows."""
    intercept: float
    slopes: Floats

    @classmethod
    def fit(cls, network: Network, region: RegionalFit, signs: Floats) -> Self:
        sites, values, fields = network.readings.of(network.inside)
        X = _bounded(region.drift.scaled(fields)).astype(np.float64) * region.spatial
        z = region.transform.forward(values)
        centre, counts = X.mean(axis=0), np.bincount(sites)
        X -= centre
        between = np.array([np.bincount(sites, x) ** 2 @ (1 / counts.clip(1)) for x in X.T])
        used = int(np.count_nonzero(counts))
        ridge = _RIDGE + _RIDGE_SITES / used * between / (X**2).sum(axis=0).clip(1e-9)
        slopes = signed_solution(X.T @ X / len(X) + np.diag(ridge), z @ X / len(X), signs)
        return cls(_EVEN_SITES / (_EVEN_SITES + used), float(z.mean() - centre @ slopes), slopes)

    def predict(self, scaled: Floats) -> Floats:
        """On the transformed scale, from the scaled (predictors, places)."""
        return self.intercept + self.slopes.astype(np.float32) @ _bounded(scaled)
