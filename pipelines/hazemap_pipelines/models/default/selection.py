"""Which sources explain where a pollutant lies, and the land-use regression on those that are static.

A site's errors last, so what never changes at a site is tested on the sites' means, with one case a site. What changes
is tested on the departures from those means. A source that passes neither test is kept off the map.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hazemap_pipelines.models.base import DERIVED_MARK
from hazemap_pipelines.models.default.climatology import Climatology, Lasting
from hazemap_pipelines.models.default.drift import Drift
from hazemap_pipelines.models.default.kriging import informative
from hazemap_pipelines.models.default.land_use import LandUse
from hazemap_pipelines.models.default.likelihood import fit_lasting_covariance, sample_days
from hazemap_pipelines.models.default.signs import prior_signs
from hazemap_pipelines.models.default.site_regression import SiteRegression
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.covariance import Covariance, Factor
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.network import Network

_FEWEST_SITES = 8  # fewer can test nothing, so every source stays and there is no regression
# The least gain in deviance for the year, and for January, April, July or October: ozone's slopes change their sign.
_LEAST_GAINS = {0: 2.0, 1: 5.0, 4: 5.0, 7: 5.0, 10: 5.0}
_LEAST_SCORE, _LEAST_EXCESS = 3.0, 1.8
_LEAST_SHARE_DEVIATION = 0.05
_CHANCE_DAYS = 10  # over this many days, chance alone may double a slope's variance


class Selection(NamedTuple):
    predictors: list[str]
    """Those that the model uses as they are."""
    spatial: list[str]
    """Of them, those that may shape the map of a day with readings."""
    has_daily: bool
    """Whether any of those changes from day to day."""
    climatology: Climatology
    land_use: LandUse
    lasting: Lasting
    correction: Callable[[Mask], Floats]
    """What to add to each site's land-use effect, for it to rest on the sites that are not withheld."""


def _site_means(network: Network, scaling: Drift) -> tuple[Floats, Mask]:
    """Each scaled predictor's mean at each site, net of the days on which the site reported; and which are static."""
    sites, _, fields = network.readings
    days = np.repeat(list(network.days), [len(each.sites) for each in network.days.values()])
    scaled = pd.DataFrame(scaling.scaled(fields))
    by_site = scaled.groupby(sites)
    static = (by_site.max() - by_site.min()).max().to_numpy() == 0
    anomalies = (scaled - by_site.transform("mean")).groupby(days).transform("mean")
    return (scaled - anomalies).groupby(sites).mean().to_numpy(np.float64), static


def _daily_scores(network: Network, static: Mask, settings: ModelSettings, rng: np.random.Generator) -> Floats:
    """(2, predictors), from the readings' departures from their sites' means.

    The standard score of each predictor's mean slope, and how many times as much as by chance its slope varies.
    """
    scaling = Drift.scaling(network)
    if len(days := sample_days(network, settings.transform, scaling, rng)) < 2:
        return np.zeros((2, len(static)))
    sites: Indices = np.concatenate([day.sites for day in days])
    columns = pd.DataFrame(np.vstack([np.column_stack([day.predictors, day.z / day.level]) for day in days]))
    departures = (columns - columns.groupby(sites).transform("mean") * np.append(~static, True)).to_numpy()
    scores, variances = [], []
    for day, own in zip(days, np.split(departures, np.cumsum([len(day.z) for day in days])), strict=False):
        moments = own.T @ Factor(Covariance().among(day.points)).solve(own)
        scores.append(moments[-1, :-1] / np.sqrt(max(moments[-1, -1], 1e-12) / (len(own) - 1)))
        variances.append(moments.diagonal()[:-1])
    expected, found = np.sum(variances, axis=0).clip(1e-9), len(days) * np.var(scores, axis=0)
    excess = found / expected / (1 + _CHANCE_DAYS / len(days))
    return np.array([np.sum(scores, axis=0) / np.sqrt(np.maximum(expected, found)), excess])


def select(
    table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings, rng: np.random.Generator
) -> Selection:
    derived = {name: [each for each in table.columns if each.startswith(name + DERIVED_MARK)] for name in predictors}
    origins = {each: name for name in informative(predictors) for each in derived[name] or [name]}
    names, sources = np.array(list(origins), str), np.array([settings.source_of(name) for name in origins.values()])
    network, signs = Network(table, names.tolist()), prior_signs(names.tolist(), settings.pollutant)
    climatology, scaling = Climatology.of(network, settings.transform), Drift.scaling(network)
    normals = settings.transform.forward(climatology.values).astype(np.float64)
    covariance, level = fit_lasting_covariance(network, normals[0], rng), max(float(normals[0].mean()), 1e-3)
    # A class's share keeps its own scale, or a rare one would single out sites. It gets no daily slope and no range.
    shares = np.char.find(names, DERIVED_MARK + "class") >= 0
    scaling.centre[shares], scaling.spread[shares] = 0, 1
    X, static = _site_means(network, scaling)
    known = np.ma.masked_invalid(X)
    middle, deviation = known.mean(axis=0).filled(0), known.std(axis=0).filled(1)
    deviation = deviation.clip(np.where(shares, _LEAST_SHARE_DEVIATION, 1e-6))
    regression = SiteRegression(network, covariance, normals.T, (X - middle) / deviation, signs, rng)

    kept, fitted = np.ones(len(names), bool), np.zeros(len(names), bool)
    if network.inside.sum() >= _FEWEST_SITES and len(names):
        scores, excess = _daily_scores(network, static, settings, rng)
        passing = np.where(signs, signs * scores, abs(scores)) > _LEAST_SCORE
        passing = np.where(static, ~shares & (excess > _LEAST_EXCESS), passing)
        for own in (by_source := [sources == source for source in set(sources)]):
            gains = (regression.gain(own, period) > least for period, least in _LEAST_GAINS.items())
            kept[own] = passing[own].any() or any(gains)
        # A lone static predictor needs no regression: its mean slope in the drift is the same thing.
        fitted = kept & static & ((kept & static).sum() > 1)
        regression.discount(fitted, by_source)

    slopes = regression.slopes(fitted)
    lasting = Lasting(covariance, level, normals[0] - regression.X @ slopes)
    bounds, effects = static & ~shares & (kept | (signs != 0)), slopes / deviation / level
    ranges = known.min(axis=0).filled(0), known.max(axis=0).filled(0)
    numbers = np.array([scaling.centre, scaling.spread, middle, *ranges, effects, bounds])
    land_use = LandUse(tuple(names[used := bounds | (effects != 0)].tolist()), numbers[:, used])

    def correction(withheld: Mask) -> Floats:
        return regression.change_without(withheld, fitted, slopes) / level

    spatial = [name for name in predictors if name in {origins[each] for each in names[kept & ~shares]}]
    direct = [name for name in predictors if name in spatial or name not in {origins[each] for each in names[static]}]
    return Selection(direct, spatial, bool((kept & ~static).any()), climatology, land_use, lasting, correction)
