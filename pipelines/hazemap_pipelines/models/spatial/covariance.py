"""How alike two places are, as a function of where they lie."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from hazemap.errors import InputError
from hazemap_pipelines.models.kernels.distance import Shape, pairs
from hazemap_pipelines.models.spatial.geometry import Floats, Indices

# A constant this far above the sill leaves each day's mean free, as ordinary kriging does, to 1 part in 100,000.
_FREE_MEAN = 1e5
_SUBSETS_KEPT = 8


class Kernel(ABC):
    """A function of the distance between placed points, plus a constant."""

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    def level(self) -> float:
        return 0

    def place(self, points: Floats) -> Floats:
        """Move (points, 3) to where the function depends on distance alone."""
        return points

    def between(self, sites: Floats, points: Floats) -> Floats:
        """The (sites, points) values, for placed sites and points."""
        out = np.empty((len(sites), len(points)))
        pairs(self.shape, np.array(sites, order="C"), np.array(points.T, order="C"), out)
        out += self.level
        return out


@dataclass(frozen=True)
class Covariance(Kernel):
    """An exponential of unit sill, a Matern 3/2 for regional patterns, and a nugget for what no neighbour shares."""

    rough_km: float = 150.0
    nugget: float = 0.05
    smooth_sill: float = 0.0
    smooth_km: float = 150.0
    stretch: Floats = field(default_factory=lambda: np.eye(3))
    """Multiplies positions. It shortens the direction in which the field stays alike for longest."""
    free_mean: bool = True
    """Ordinary kriging. Otherwise simple kriging, which tends to zero far from the sites."""

    @property
    def shape(self) -> Shape:
        return float(self.rough_km), float(self.smooth_sill), float(self.smooth_km), 0.0, 0.0

    @property
    def level(self) -> float:
        return self.free_mean * _FREE_MEAN * (1 + self.smooth_sill + self.nugget)

    def place(self, points: Floats) -> Floats:
        return points @ self.stretch

    def among(self, sites: Floats, noise: Floats | float = 1) -> Floats:
        """The covariance of readings at placed sites. `noise` is a factor on each one's nugget."""
        matrix = self.between(sites, sites)
        matrix.flat[:: len(sites) + 1] += self.nugget * noise
        return matrix

    def details(self) -> dict[str, float]:
        longest, *_, shortest = np.linalg.svd(self.stretch, compute_uv=False)
        shape = {name: float(value) for name, value in vars(self).items() if isinstance(value, float)}
        return shape | {"anisotropy": float(longest / shortest)}


@dataclass(frozen=True)
class InverseDistance(Kernel):
    """`(distance**2 + core_km**2) ** (-power / 2)`."""

    power: float
    core_km: float

    @property
    def shape(self) -> Shape:
        return 0.0, 0.0, 0.0, float(self.core_km), float(self.power)


class Factor:
    """The Cholesky factor of some monitors' covariance, which it overwrites."""

    def __init__(self, covariance: Floats) -> None:
        self.lower, failed = dpotrf(covariance.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise InputError("Monitors at one place cannot be kriged with so small a nugget. Raise the nugget.")

    def solve(self, values: Floats) -> Floats:
        """Weights that, multiplied by the covariances between the monitors and a point, krige the values there."""
        weights: Floats = dpotrs(self.lower, values, lower=True)[0]
        return weights

    def invert(self) -> Floats:
        """The inverse of the covariance. It overwrites the factor, so this is the factor's last use."""
        half = dpotri(self.lower, lower=True, overwrite_c=True)[0]
        inverse: Floats = np.where(np.tri(len(half), dtype=bool), half, half.T)
        return inverse


class Subsets:
    """Kriging weights for any subset of the sites of one covariance matrix.

    Most sites report on most days, so the whole matrix is inverted once, and only the absent sites' block is solved.
    """

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self._inverse = matrix, (inverse := Factor(matrix.copy()).invert())

        # Neighbouring days, the climatology and most predictors share their sets of sites.
        @lru_cache(_SUBSETS_KEPT)
        def absent_from(key: bytes) -> tuple[Indices, Floats, Factor | None]:
            absent = np.flatnonzero(np.bincount(np.frombuffer(key, np.intp), minlength=len(matrix)) == 0)
            rows = inverse.take(absent, axis=0)
            return absent, rows, Factor(rows.take(absent, axis=1)) if len(absent) else None

        self._absent_from = absent_from

    def solve(self, sites: Indices, values: Floats) -> Floats:
        """As `Factor.solve`, for values at these sites."""
        (absent, rows, factor), padded = (
            self._absent_from(sites.tobytes()),
            np.zeros((len(self.matrix), *values.shape[1:])),
        )
        padded[sites] = values
        weights = self._inverse @ padded
        return np.asarray(weights - rows.T @ factor.solve(weights[absent]) if factor else weights)[sites]
