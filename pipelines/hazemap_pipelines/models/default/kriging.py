"""What the monitors say about any place on one day: a set of kriged surfaces of the transformed readings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hazemap.transform import Transform
from hazemap_pipelines.models.default.climatology import ANNUAL, Climatology, Lasting
from hazemap_pipelines.models.default.drift import Drift
from hazemap_pipelines.models.default.land_use import EFFECT
from hazemap_pipelines.models.spatial.covariance import Covariance, Subsets
from hazemap_pipelines.models.spatial.geometry import Floats, Mask
from hazemap_pipelines.models.spatial.network import Network, Readings, TableColumns
from hazemap_pipelines.models.spatial.surfaces import Places, Surfaces, closeness_to

PLAIN = Covariance()
REFERENCES = ("yesterday", "tomorrow", "annual climatology", "monthly climatology")
_ADJACENT = 2  # the first references, which are days


def informative(predictors: Sequence[str]) -> list[str]:
    """The predictors that shape the estimate. One with a gap-filled twin would only print its gaps on the map."""
    return [name for name in predictors if f"{name}_filled" not in predictors]


@dataclass(frozen=True)
class RegionalFit:
    """What the model knows about its region before any learner is fitted."""

    predictors: tuple[str, ...]
    transform: Transform
    covariance: Covariance
    drift: Drift
    climatology: Climatology
    lasting: Lasting
    spatial: Mask
    """Which of the informative predictors may shape the map of a day with readings."""

    @property
    def has_land_use(self) -> bool:
        return EFFECT in self.predictors

    def scaled(self, fields: Floats) -> Floats:
        """The informative ones of (predictors, places), scaled."""
        return self.drift.scaled(fields[np.isin(self.predictors, informative(self.predictors))].T).T


class Fitted(NamedTuple):
    """The surfaces that share the fitted covariance, as views of one array with a row for each."""

    today: NDArray[Any]
    lasting: NDArray[Any]
    references: NDArray[Any]
    references_at_today: NDArray[Any]
    """Each kriged again from its values at today's monitors alone."""
    predictors: NDArray[Any]

    @classmethod
    def of(cls, rows: NDArray[Any]) -> Self:
        first, second = 2 + len(REFERENCES), cls.count(0)
        return cls(rows[:1], rows[1:2], rows[2:first], rows[first:second], rows[second:])

    @staticmethod
    def count(predictors: int) -> int:
        return 2 + 2 * len(REFERENCES) + predictors


class DayFigures(NamedTuple):
    day: float
    monitors: float
    mean: float = np.nan
    misfit: float = np.nan
    """The sum of the squared, whitened residuals. Divided by `monitors - 1`, it is the day's sill."""
    stack_weight: float = 1.0


class KrigedValues:
    """A day's figures and surfaces at some places, NaN where unknown, as named views of one (kinds, places) array."""

    _SINGLE = len(DayFigures._fields) + 4

    def __init__(self, array: Floats) -> None:
        self.array, single = array, array[: self._SINGLE]
        self.figures, (self.plain, self.closeness, self.lasting, self.increment) = single[:-4], single[-4:]
        self.day, self.monitors, self.mean, self.misfit, self.stack_weight = self.figures
        slopes = len(array) - (len(array) - self._SINGLE - Fitted.count(0)) // 2
        self.fitted, self.slopes = array[self._SINGLE : slopes], array[slopes:]
        (self.today,), (self.lasting_as_daily,), self.references, self.references_at_today, self.predictors = Fitted.of(
            self.fitted
        )
        self.adjacent, (self.annual, self.monthly) = self.references[:_ADJACENT], self.references[_ADJACENT:]

    @classmethod
    def empty(cls, predictors: int, places: int) -> Self:
        return cls(np.empty((cls._SINGLE + Fitted.count(predictors) + predictors, places), np.float32))

    def only(self, places: Any) -> "KrigedValues":
        return KrigedValues(self.array[:, places])


@dataclass(frozen=True)
class KrigedDay:
    figures: DayFigures
    slopes: Floats
    plain: Surfaces
    """The `kriging` preset's estimate."""
    closeness: Surfaces
    lasting: Surfaces
    fitted: Surfaces
    known: Mask
    """Which of the fitted surfaces rest on any monitor."""
    increment: Surfaces | None = None
    """Of optimal interpolation, where that has a part."""

    def sample(self, sampler: Callable[[Surfaces], Floats]) -> KrigedValues:
        fitted = sampler(self.fitted)
        out = KrigedValues.empty(len(self.slopes), fitted.shape[1])
        out.figures[:], out.slopes[:], out.fitted[:] = np.array(self.figures)[:, None], self.slopes[:, None], fitted
        out.fitted[~self.known] = np.nan
        out.plain[:], out.closeness[:] = sampler(self.plain), sampler(self.closeness)
        out.lasting[:] = sampler(self.lasting)
        out.increment[:] = sampler(self.increment) if self.increment else 0
        return out

    def at(self, places: Places) -> KrigedValues:
        return self.sample(lambda surfaces: surfaces.at(places))


class NetworkKriging:
    """Kriges any day of a matched table, from any of its sites."""

    def __init__(self, region: RegionalFit, monitors: TableColumns) -> None:
        """`monitors` has the informative predictors."""
        trained, covariance = region.climatology.columns(len(region.drift.centre)), region.covariance
        self.region = region
        self.network = Network(TableColumns._make(map(np.concatenate, zip(monitors, trained, strict=True))))
        points, lasting = self.network.points, region.lasting.covariance
        noise = region.climatology.noise_in(self.network)
        self._placed, self._placed_lasting = covariance.place(points), lasting.place(points)
        self._fitted = Subsets(covariance.among(self._placed, noise))
        self._plain = Subsets(PLAIN.among(points, self.network.noise))
        self._lasting = Subsets(lasting.among(self._placed_lasting, noise))

    def day(self, day: int, usable: Mask, hidden: Mask | None = None) -> KrigedDay:
        """From the usable sites. `hidden` withholds yesterday, tomorrow and each predictor, in that order."""
        drift, transformed, today = self.region.drift, self.region.transform.forward, self.network.on(day).of(usable)
        count = len(drift.centre)
        hidden = np.zeros(_ADJACENT + count, bool) if hidden is None else hidden
        all_weights, all_known = np.zeros((Fitted.count(count), len(self.network))), np.zeros(Fitted.count(count), bool)
        weights, known = Fitted.of(all_weights), Fitted.of(all_known)
        for at, other in enumerate((day - 1, day + 1)):
            sites, values, _ = self.network.on(other).of(usable)
            if len(sites) and not hidden[at]:
                weights.references[at, sites] = self._fitted.solve(sites, transformed(values))
                known.references[at] = known.references_at_today[at] = True
        trained = self.network.on(ANNUAL).sites
        sites, residuals = trained[kept := usable[trained]], self.region.lasting.residuals[kept]
        lasting = Surfaces(self.region.lasting.covariance, self._placed_lasting[sites], np.zeros((1, len(sites))))
        if len(sites):
            usual = np.vstack([residuals, transformed(self.region.climatology.on(day)[:, kept])])
            weights.lasting[0, sites], *weights.references[_ADJACENT:, sites] = self._fitted.solve(sites, usual.T).T
            lasting.weights[0] = self._lasting.solve(sites, residuals)
            known.lasting[:] = known.references[_ADJACENT:] = known.references_at_today[_ADJACENT:] = True

        sites, z = today.sites, transformed(today.values)
        figures, slopes, plain = DayFigures(day, len(sites)), np.zeros(count), np.zeros((1, len(sites)))
        if len(sites):
            known.today[:] = True
            known.predictors[:] = self._krige_predictors(
                today, hidden[_ADJACENT:] | ~self.region.spatial, weights.predictors
            )
            # Each surface's values at today's monitors: the nugget makes them the readings where there are some.
            at_sites = Fitted.of((all_weights @ self._fitted.matrix)[:, sites])
            own, *references = self._fitted.solve(sites, np.vstack([z, at_sites.references]).T).T
            weights.today[:, sites], weights.references_at_today[:, sites] = own, references
            plain[0] = self._plain.solve(sites, z)

            # The slopes' posterior mean, with each random effect in units of its deviation.
            prior, deviation = drift.mean * z.mean() * known.predictors, np.sqrt(drift.variance)
            residuals, whitened = z - z.mean() - prior @ at_sites.predictors, weights.predictors[:, sites]
            fit = deviation * (whitened @ residuals)
            precision = np.eye(count) + deviation[:, None] * (whitened @ at_sites.predictors.T) * deviation
            effects = np.linalg.solve(precision, fit)
            slopes, misfit = prior + deviation * effects, residuals @ (own - prior @ whitened) - fit @ effects
            figures = DayFigures(day, len(sites), z.mean(), max(misfit, 0))
        points, fitted = self.network.points[sites], Surfaces(self.region.covariance, self._placed, all_weights)
        closeness = closeness_to(points)
        return KrigedDay(figures, slopes, Surfaces(PLAIN, points, plain), closeness, lasting, fitted, all_known)

    def reporting_share(self, day: int, usable: Mask) -> float:
        """How much of the training network reports on a day. A silent site counts as far as a nearby one reports."""
        expected, today = (self.network.on(each).of(usable).sites for each in (ANNUAL, day))
        silent = np.setdiff1d(expected, today, assume_unique=True)
        nearest = self._plain.matrix[silent][:, today].max(axis=1, initial=PLAIN.level) - PLAIN.level
        return float(1 - (1 - nearest).sum() / max(len(expected), 1))

    def _krige_predictors(self, today: Readings, hidden: Mask, weights: Floats) -> Mask:
        """Fill in each predictor's weights, from the monitors that have it. Returns which any monitor has."""
        values = self.region.drift.scaled(today.predictors)
        present = ~(np.isnan(values) | hidden)
        known = np.asarray(present.any(axis=0))
        waiting = known.copy()
        while waiting.any():
            monitors = present[:, waiting.argmax()]
            alike = np.flatnonzero((present == monitors[:, None]).all(axis=0))
            sites = today.sites[monitors]
            weights[alike[:, None], sites] = self._fitted.solve(sites, values[monitors][:, alike]).T
            waiting[alike] = False
        return known
