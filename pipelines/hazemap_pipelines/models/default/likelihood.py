"""The covariance and the drift of a region, by maximum likelihood over a sample of its days."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hazemap.transform import Transform
from hazemap_pipelines.models.default.drift import Drift
from hazemap_pipelines.models.default.kriging import RegionalFit
from hazemap_pipelines.models.default.signs import signed_solution
from hazemap_pipelines.models.spatial.covariance import Covariance, Factor
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, local_axes
from hazemap_pipelines.models.spatial.network import Network
from hazemap_pipelines.models.spatial.patches import MOST_SITES_AT_ONCE

_MOST_DAYS = 120
_MOST_SITES = 120
_MOST_ROWS = 8000
_LASTING_NUGGET = 0.03  # added, since a site's bias has heavier tails than the likelihood allows for
_NOISE_ROWS_A_SITE, _MOST_NOISE_ROWS = 100, 100_000
_NOISE_PRIOR_DAYS = 10
_NOISE_LIMITS = (0.3, 8.0)
_LEAST_SITES = 3
# Logarithms of rough_km, nugget, smooth_sill and smooth_km, then the two numbers of the anisotropy.
_PRIOR = np.array([*np.log([150, 0.05, 0.3, 150]), 0, 0])
_PRIOR_WIDTH = np.array([1.5, 1.5, 1.5, 1.5, 0.25, 0.25])
_LIMITS = [*np.log([(3, 3000), (1e-3, 20), (1e-3, 50), (10, 2000)]), (-0.7, 0.7), (-0.7, 0.7)]
_SLOPE_PRIOR, _SLOPE_WIDTH, _SLOPE_LIMITS = -6.0, 3.0, (-12.0, 2.0)
# A site's errors persist, so further days add less evidence than their number suggests.
_INDEPENDENT_DAYS = 20
_MEAN_SLOPE_PRIOR = 0.1
_STEP = 1e-4


class _Day(NamedTuple):
    sites: Indices
    points: Floats
    z: Floats
    predictors: Floats
    level: float
    noise: Floats

    def factor(self, covariance: Covariance, variance: Floats) -> Factor:
        """Of its readings' covariance, with slopes of this variance."""
        slopes = (self.predictors * variance) @ self.predictors.T
        return Factor(covariance.among(covariance.place(self.points), self.noise) + slopes)


def sample_days(
    network: Network, transform: Transform, drift: Drift, rng: np.random.Generator, most_rows: int = _MOST_ROWS
) -> list[_Day]:
    """Days at random, each cut down to the monitors around one of them.

    Days with large contrasts hold most of the error, so a day's chance goes by the variance of its readings.
    """
    variance = np.array([readings.values.var() for readings in network.days.values()])
    order = np.array(list(network.days))[np.argsort(-variance / rng.exponential(size=len(variance)), kind="stable")]
    days, rows = [], 0
    for day in np.tile(order, -(-len(network) // _MOST_SITES)).tolist():
        readings = network.on(day)
        if len(readings.sites) < _LEAST_SITES or not np.ptp(readings.values):
            continue
        points = network.points[readings.sites]
        nearest = np.argsort(((points - rng.choice(points)) ** 2).sum(axis=1), kind="stable")[:_MOST_SITES]
        points, z = points[nearest], transform.forward(readings.values[nearest])
        predictors, matrix = drift.scaled(readings.predictors[nearest]).astype(np.float64), Covariance().among(points)
        for column in predictors.T:
            if not (known := np.isfinite(column)).any():
                column[:] = 0
            elif not known.all():
                column[~known] = matrix[~known][:, known] @ Factor(matrix[known][:, known]).solve(column[known])
        if np.ptp(z):
            sites, centred = readings.sites[nearest], (z - z.mean(), predictors - predictors.mean(axis=0))
            days.append(_Day(sites, points, *centred, z.mean(), network.noise[sites]))
        rows += len(z)
        if rows >= most_rows:
            break
    return days


def _covariance(numbers: Floats, axes: Floats) -> Covariance:
    rough_km, nugget, smooth_sill, smooth_km = np.exp(numbers[:4]).tolist()
    along, across = numbers[4:6]
    rates, directions = np.linalg.eigh([[along, across, 0], [across, -along, 0], [0, 0, 0]])
    turned = axes.T @ directions
    return Covariance(rough_km, nugget, smooth_sill, smooth_km, turned * np.exp(rates) @ turned.T)


def fit_covariance(
    network: Network, rng: np.random.Generator, region: RegionalFit, signs: Floats, share: float
) -> tuple[Covariance, Drift]:
    """From a `share` of the usual sample. The region's drift has the scaling, and the mean slopes that are known."""
    drift, known = region.drift, region.drift.mean
    days = [
        day._replace(z=day.z - day.level * day.predictors @ known, predictors=day.predictors * region.spatial)
        for day in sample_days(network, region.transform, drift, rng, int(share * _MOST_ROWS))[:_MOST_DAYS]
    ]
    covariance, variance = _most_likely(network, days, len(signs))
    mean = np.where(known, known, _mean_slopes(days, covariance, variance * (1 - known), signs))
    return covariance, replace(drift, variance=variance, mean=mean)


def fit_lasting_covariance(network: Network, means: Floats, rng: np.random.Generator) -> Covariance:
    """Of the sites' means over all days. They are smoother than any day, but each site has a bias of its own."""
    sites = rng.permutation(len(network))[:MOST_SITES_AT_ONCE]
    level, no_predictors = means.mean(), np.empty((len(sites), 0))
    day = _Day(sites, network.points[sites], means[sites] - level, no_predictors, level, network.noise[sites])
    covariance = _most_likely(network, [day] if len(sites) >= _LEAST_SITES and np.ptp(day.z) else [], 0)[0]
    return replace(covariance, nugget=covariance.nugget + _LASTING_NUGGET)


def _most_likely(network: Network, days: list[_Day], count: int) -> tuple[Covariance, Floats]:
    """The covariance, and the variance of each of `count` slopes.

    Each day has its own mean and sill. With little data, the result stays near that of the `kriging` preset.
    """
    axes = local_axes(network.points)
    within_day = np.vstack([np.zeros(count), *(day.predictors for day in days)]).var(axis=0)
    unit = np.where(within_day > 1e-10, 1 / within_day.clip(1e-10), 0)
    prior, width = np.append(_PRIOR, [_SLOPE_PRIOR] * count), np.append(_PRIOR_WIDTH, [_SLOPE_WIDTH] * count)
    evidence = min(1.0, _INDEPENDENT_DAYS / max(len(days), 1))
    rows = 1 + evidence * sum(len(day.z) for day in days)

    # Where it saves work, all days take their covariances from one matrix.
    together = len(network) ** 2 <= sum(len(day.z) ** 2 for day in days)
    batches = [(network.points, network.noise, days)] if together else [(day.points, day.noise, [day]) for day in days]

    def deviance(numbers: Floats) -> tuple[float, Floats]:
        nudged = [_covariance(numbers + _STEP * step, axes) for step in np.eye(len(numbers))[: len(_PRIOR)]]
        covariance, variance = _covariance(numbers, axes), unit * np.exp(numbers[len(_PRIOR) :])
        total, gradient = 0.0, np.zeros(len(numbers))
        for points, noise, batch in batches:
            shared, *moved = (each.among(each.place(points), noise).ravel() for each in (covariance, *nudged))
            effects = np.zeros_like(shared)
            for sites, _, z, predictors, *_ in batch:
                own = sites if together else np.arange(len(z))
                pairs = own[:, None] * len(points) + own
                factor = Factor(shared.take(pairs) + (predictors * variance) @ predictors.T)
                weights, free = factor.solve(z), len(z) - 1
                misfit = z @ weights
                total += 2 * np.log(factor.lower.diagonal()).sum() + free * np.log(misfit)
                # The deviance's derivative by each element of the matrix.
                effect = factor.invert() - weights[:, None] * (weights * (free / misfit))
                effects[pairs] += effect
                gradient[len(_PRIOR) :] += variance * (effect @ predictors * predictors).sum(axis=0)
            gradient[: len(_PRIOR)] += (moved - shared) @ effects / _STEP
        surprise = (numbers - prior) / width
        return (evidence * total + surprise @ surprise) / rows, (evidence * gradient + 2 * surprise / width) / rows

    limits = _LIMITS + [_SLOPE_LIMITS] * count
    best = minimize(deviance, prior, jac=True, method="L-BFGS-B", bounds=limits, options={"maxfun": 25, "gtol": 5e-4}).x
    return _covariance(best, axes), unit * np.exp(best[len(_PRIOR) :])


def _mean_slopes(days: list[_Day], covariance: Covariance, variance: Floats, signs: Floats) -> Floats:
    """By generalised least squares over the days, and shrunk towards zero as if they were few and alike."""
    moments, prior = np.zeros((len(variance), len(variance) + 1)), 0.0
    for day in days:
        solved = day.factor(covariance, variance).solve(np.column_stack([day.level * day.predictors, day.z]))
        sill = day.z @ solved[:, -1] / (len(day.z) - 1)
        moments += day.level * day.predictors.T @ solved / sill
        prior += float(day.level**2 / sill) * _MEAN_SLOPE_PRIOR
    return signed_solution(moments[:, :-1] + np.diag(max(prior, 1e-9) / variance.clip(1e-12)), moments[:, -1], signs)


def fit_noise(network: Network, region: RegionalFit, rng: np.random.Generator) -> Floats:
    """A factor on each site's nugget: how much more than expected it disagrees with its neighbours."""
    transform, covariance, drift = region.transform, region.covariance, region.drift
    found, expected, count = np.zeros((3, len(network)))
    for day in sample_days(network, transform, drift, rng, min(_NOISE_ROWS_A_SITE * len(network), _MOST_NOISE_ROWS)):
        factor = day.factor(covariance, drift.variance)
        weights = factor.solve(z := day.z - day.level * day.predictors @ drift.mean)
        found[day.sites] += weights**2 * (len(z) - 1) / (z @ weights)
        expected[day.sites] += factor.invert().diagonal()
        count[day.sites] += 1
    ratio = np.divide(found, expected, out=np.ones(len(network)), where=count > 0).clip(*_NOISE_LIMITS)
    return np.asarray(network.noise * ratio ** (count / (count + _NOISE_PRIOR_DAYS)))
