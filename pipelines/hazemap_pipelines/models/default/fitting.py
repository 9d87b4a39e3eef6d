"""Fit the `default` model on cases made by withholding monitors and inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hazemap.errors import InputError
from hazemap.grid import to_points
from hazemap.settings import validate
from hazemap_pipelines.models.base import SCREENED
from hazemap_pipelines.models.default import DefaultOptions
from hazemap_pipelines.models.default.areas import Area, Patchwork, between, spread_out
from hazemap_pipelines.models.default.drift import Drift
from hazemap_pipelines.models.default.inputs import TERMS, TrainingRange, with_readings, without_readings
from hazemap_pipelines.models.default.kriging import KrigedValues, NetworkKriging, RegionalFit, informative
from hazemap_pipelines.models.default.land_use import EFFECT
from hazemap_pipelines.models.default.likelihood import fit_covariance, fit_noise
from hazemap_pipelines.models.default.model import DefaultModel
from hazemap_pipelines.models.default.pooled import PooledRegression
from hazemap_pipelines.models.default.selection import Selection, select
from hazemap_pipelines.models.default.signs import prior_signs
from hazemap_pipelines.models.default.stack import Stack
from hazemap_pipelines.models.default.stacking import Compiler, fit_stack
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.covariance import Covariance
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.network import Network, TableColumns
from hazemap_pipelines.models.spatial.surfaces import blas
from hazemap_pipelines.models.spatial.withholding import NO_OVERLAP, StationGroups, withheld_cases

_PASSES = 4
_MOST_PATCHES, _MOST_AREAS = 16, 8
_FOLDS = 3
# What never changes at a site is learnt from its first cases. Ozone takes more, as its slopes turn with the season.
_STATIC_ROWS_IF_EMITTED, _STATIC_ROWS = 20_000, 35_000
_BACKGROUND_ROWS = 15_000
_DAYS_TO_INDEPENDENCE = 3
_OUTAGE_SHARE = 0.1
_SITES_TO_TRUST_A_COVARIANCE = 400  # one that is fitted to more is not averaged with plain kriging
_TESTED_QUANTILE = 0.95
_NO_YESTERDAY, _NO_TOMORROW = 0.03, 0.15  # the newest day never has a tomorrow


class _Cases(NamedTuple):
    """The last axis of each array runs over the cases."""

    kriged: Floats
    fields: Floats
    observed: Floats
    sites: Indices

    def only(self, chosen: Any) -> "_Cases":
        return _Cases._make(part[..., chosen] for part in self)


def _make_cases(
    kriging: NetworkKriging,
    network: Network,
    sites: Indices,
    correction: Callable[[bytes], Floats],
    rng: np.random.Generator,
    passes: int,
    rows: int,
) -> Iterator[_Cases]:
    """`sites` numbers those of this network within the whole, and `correction` takes the numbers of withheld ones."""
    predictors = kriging.region.predictors
    kept = np.isin(predictors, informative(predictors))
    for usable, day, wanted in withheld_cases(network, rng, passes, rows):
        # A source can supply one predictor or nearly all, so outages come in every size.
        lost = rng.random(len(kept)) < (rng.uniform(0, 1.2) if rng.random() < _OUTAGE_SHARE else 0)
        hidden = np.append(rng.random(2) < (_NO_YESTERDAY, _NO_TOMORROW), lost[kept])
        kriged = kriging.day(day, usable, hidden).at(network.points[wanted.sites])
        fields = np.where(lost, np.nan, wanted.predictors).T
        if kriging.region.has_land_use:
            fields[-1] += correction(sites[~usable].tobytes())[sites[wanted.sites]]
        yield _Cases(kriged.array, fields, wanted.values, sites[wanted.sites])


def _fit_patches(
    table: TableColumns,
    monitors: TableColumns,
    inside: Mask,
    region: RegionalFit,
    chosen: Selection,
    signs: Floats,
    rng: np.random.Generator,
    rows: int,
) -> tuple[RegionalFit, tuple[Area, ...], _Cases]:
    """Covariances and cases from a bounded number of patches. A small network is one, and has no areas."""
    patchwork, areas, cases = Patchwork(table, region.climatology), [], list[_Cases]()
    every = patchwork.partition.patches
    counts = {patch: int(inside[patchwork.sites(patch, own=True)].sum()) for patch in every}
    tested = sorted((patch for patch in every if counts[patch]), key=lambda patch: -counts[patch])
    patches = list(islice(spread_out(tested), _MOST_PATCHES))
    for patch in (anchors := patches[:_MOST_AREAS]):
        network = Network(monitors.only(patchwork.rows(patch)))
        covariance, drift = fit_covariance(network, rng, region, signs, len(anchors) ** -0.5)
        areas.append(Area(to_points(*patch.middle), covariance, np.array([drift.variance, drift.mean])))
    region = between(areas, region, areas[0].point)

    correction = lru_cache(1)(
        lambda sites: chosen.correction(np.bincount(np.frombuffer(sites, np.intp), minlength=len(inside)) > 0)
    )
    passes, total = _PASSES if len(patches) == 1 else _PASSES // 2, sum(counts[patch] for patch in patches)
    for patch in patches:
        own, sites = patchwork.rows(patch), patchwork.sites(patch)
        kriging = NetworkKriging(patchwork.region(patch, region, areas), monitors.only(own))
        network = Network(table.only(own))
        network.inside &= np.isin(sites, patchwork.sites(patch, own=True))
        cases += _make_cases(kriging, network, sites, correction, rng, passes, rows * counts[patch] // total)
    if not any(KrigedValues(each.kriged).monitors[0] for each in cases):
        raise InputError(NO_OVERLAP)
    return region, tuple(areas) * (len(every) > 1), _Cases(*map(np.hstack, zip(*cases, strict=True)))


def _fit_background(region: RegionalFit, cases: _Cases, rng: np.random.Generator, fit: Callable[..., Stack]) -> Stack:
    """The same cases without their day's readings. What is to be foreseen is a new day, so folds are runs of days."""
    count = min(_BACKGROUND_ROWS, len(cases.observed) // 2 + 1)
    cases = cases.only(rng.permutation(len(cases.observed))[:count])
    kriged = KrigedValues(cases.kriged)
    kriged.adjacent[rng.random((2, count)) < [[0.5], [0.6]]] = np.nan
    days, place = np.unique(kriged.day, return_inverse=True)
    fold = place * 4 * _FOLDS // len(days) % _FOLDS
    inputs = without_readings(region, kriged, region.scaled(cases.fields), ~np.isfinite(cases.fields))
    return fit(inputs, cases.observed, fold, 1 + len(days) // _DAYS_TO_INDEPENDENCE)


def fit_default(
    table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings, compiler: Compiler = Trees.from_estimator
) -> DefaultModel:
    """`compiler` turns each LightGBM booster into the learner that the model keeps."""
    seed, transform = settings.seed, settings.transform
    rows, rng = validate(DefaultOptions, settings.options, "model.options").training_rows, np.random.default_rng(seed)
    with blas().limit(limits=1):
        # As on a map, the monitors speak through their screened readings. The cases' answers are the plain ones.
        screened, groups = table.get(SCREENED, table["value"]), StationGroups(Network(table), rng)
        chosen = select(table.assign(value=screened), predictors, settings, rng)
        predictors, climatology, land_use = chosen.predictors, chosen.climatology, chosen.land_use
        if land_use.slopes.any():
            table, predictors = land_use.added_to(table), [*predictors, EFFECT]
        monitors = TableColumns.of(table.assign(value=screened), names := informative(predictors))
        plain = TableColumns.of(table, predictors)
        network, fit = Network(monitors), partial(fit_stack, transform, seed, compiler)
        signs, spatial = prior_signs(names, settings.pollutant), np.isin(names, [*chosen.spatial, EFFECT])
        drift = Drift.scaling(network)
        if EFFECT in names:
            drift.centre[-1], drift.spread[-1], drift.mean[-1] = 0, 1, 1
        region = RegionalFit(tuple(predictors), transform, Covariance(), drift, climatology, chosen.lasting, spatial)
        if not chosen.has_daily:
            rows = min(rows, _STATIC_ROWS_IF_EMITTED if settings.pollutant.emitted else _STATIC_ROWS)
        region, areas, cases = _fit_patches(plain, monitors, network.inside, region, chosen, signs, rng, rows)
        background = _fit_background(region, cases, rng, fit)
        cases = cases.only(KrigedValues(cases.kriged).monitors > 0)
        kriged, scaled = KrigedValues(cases.kriged), region.scaled(cases.fields)
        seen, fold = TrainingRange.of(kriged, scaled), groups.blocks(_FOLDS, 2 * groups.gap_km)[cases.sites]
        inputs = with_readings(region, kriged, scaled, ~np.isfinite(cases.fields), seen)
        if chosen.has_daily:  # their drift explains the lasting pattern, which must not count twice
            inputs.terms[list(TERMS).index("lasting")] = 0
        whole = [list(TERMS).index("fitted covariance")] * int(network.inside.sum() > _SITES_TO_TRUST_A_COVARIANCE)
        inputs = inputs._replace(first_guess=inputs.first_guess + inputs.terms[whole].sum(axis=0))
        inputs.terms[whole] = 0
        stack = fit(inputs, cases.observed, fold, len(np.unique(cases.sites)), cases.sites)
        stack.term_weights[:, whole] = 1
        # Only now: a neighbour's noise is judged partly by the withheld site, which would flatter the cases.
        region = replace(region, climatology=replace(climatology, noise=fit_noise(network, region, rng)))
        pooled = PooledRegression.fit(network, region, signs)
    tested_km = float(np.quantile(inputs.distance_km, _TESTED_QUANTILE))
    return DefaultModel(region, land_use, seen, tested_km, stack, background, pooled, areas)
