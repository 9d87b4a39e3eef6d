"""The land-use regression: generalised least squares of the sites' means on their predictors."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from hazemap_pipelines.models.default.signs import signed_solution
from hazemap_pipelines.models.spatial.covariance import Covariance, Factor
from hazemap_pipelines.models.spatial.geometry import Floats, Mask
from hazemap_pipelines.models.spatial.network import Network

_MOST_SITES = 1500
_LEAST_PROBABILITY = 0.03
# A slope's prior: its variance, as a share of that of kriging's error at a site, and its mean in deviations.
_SLOPE_VARIANCE, _SIGNED_MEAN = 0.15, 0.7


class SiteRegression:
    """`means` is (sites, periods), with the year first. `X` is (sites, predictors), in standard scores."""

    def __init__(
        self,
        network: Network,
        covariance: Covariance,
        means: Floats,
        X: Floats,
        signs: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._sites = sites = np.argsort(rng.random(len(network)) - network.inside)[:_MOST_SITES]
        placed, self._signs, self.X = covariance.place(network.points), signs, X.copy()
        for column in self.X.T:  # a monitor in the margin gets the predictors that its neighbours suggest
            known, unknown = sites[np.isfinite(column[sites])], np.isnan(column)
            if unknown.any() and len(known):
                weights = Factor(covariance.among(placed[known])).solve(column[known])
                column[unknown] = weights @ covariance.between(placed[known], placed[unknown])
            column[np.isnan(column)] = 0
        self._inverse = Factor(covariance.among(placed[sites], network.noise[sites])).invert()
        both = np.hstack([self.X, means])[sites]
        self._whitened = self._inverse @ both
        self._moments = both.T @ self._whitened
        self._variances = np.full(len(signs), _SLOPE_VARIANCE / self._inverse.diagonal().mean())

    def discount(self, chosen: Mask, sources: Sequence[Mask]) -> None:
        """Narrow each source's prior by the probability that it adds to the other chosen ones.

        Sources may stand in for each other, so the likeliest keeps its prior whole.
        """
        sources, (_, gain) = [own for own in sources if (own & chosen).any()], self._fit(self._moments, chosen, 0)
        adds = [expit((gain - self._fit(self._moments, chosen & ~own, 0)[1]) / 2) for own in sources]
        for own, probability in zip(sources, adds, strict=True):
            self._variances[own] *= max(probability / max(adds), _LEAST_PROBABILITY)

    def slopes(self, chosen: Mask) -> Floats:
        """Zero for the predictors that are not chosen."""
        return self._fit(self._moments, chosen, 0)[0]

    def gain(self, chosen: Mask, period: int) -> float:
        """By how much the chosen predictors lower the deviance, allowing for their number.

        It is twice the logarithm of a Bayes factor, with even odds that all of them count or that one of them does.
        """
        alone = [self._fit(self._moments, each, period)[1] / 2 for each in np.eye(len(chosen), dtype=bool)[chosen]]
        together = self._fit(self._moments, chosen, period)[1] / 2
        return float(2 * (np.logaddexp(together, np.logaddexp.reduce(alone) - np.log(len(alone))) - np.log(2)))

    def change_without(self, withheld: Mask, chosen: Mask, slopes: Floats) -> Floats:
        """How the estimate at each withheld site changes once the slopes are fitted without those sites."""
        change, rows = np.zeros(len(withheld)), np.flatnonzero(withheld[self._sites])
        if chosen.any() and 0 < len(rows) < len(self._sites):
            errors = Factor(self._inverse[rows[:, None], rows]).solve(self._whitened[rows])
            refitted, _ = self._fit(self._moments - self._whitened[rows].T @ errors, chosen, 0)
            change[self._sites[rows]] = errors[:, : len(slopes)] @ (refitted - slopes)
        return change

    def _fit(self, moments: Floats, chosen: Mask, period: int) -> tuple[Floats, float]:
        at, target, slopes = np.flatnonzero(chosen), len(chosen) + period, np.zeros(len(chosen))
        gram, cross, misfit = moments[at[:, None], at], moments[at, target], max(moments[target, target], 1e-12)
        variances = self._variances[at]
        prior = _SIGNED_MEAN * self._signs[at] * np.sqrt(variances * misfit / len(self._sites))
        precision = gram + np.diag(1 / variances)
        slopes[at] = found = signed_solution(precision, cross + prior / variances, self._signs[at])
        left = misfit - 2 * found @ cross + found @ gram @ found + ((found - prior) ** 2 / variances).sum()
        explained = (1 - len(self._sites)) * np.log(max(left, 1e-12) / misfit)
        return slopes, explained - np.linalg.slogdet(precision * variances)[1]
