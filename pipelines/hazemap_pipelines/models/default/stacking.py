"""Fit a stack: the learners, their weights from out-of-fold predictions, and the intervals."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import lsq_linear

from hazemap.transform import Transform
from hazemap_pipelines.models.default.inputs import StackInputs
from hazemap_pipelines.models.default.stack import Stack, blended, first_step, members, remoteness, second_step
from hazemap_pipelines.models.intervals import Intervals
from hazemap_pipelines.models.kernels.rbf import RbfExpansion
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.learners import fit_threads, standardise
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask

_BOOSTING = {
    "learning_rate": 0.16,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.4,
    "extra_trees": True,  # random thresholds: smoother maps, and less memory of single sites
    "max_bin": 127,
    "lambda_l2": 150,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_MOST_ROUNDS = 250
_ROWS_WORTH_COMPILING = 10_000  # LightGBM itself predicts fewer before its trees are compiled
_JITTER = 0.15  # in standard deviations of a feature
_MOST_CENTRES = 256
_KERNEL_WIDTH = 0.3
_KERNEL_RIDGE = 1e-3
_LEAST_GAIN = 0.002  # of the squared error
_LEAST_STANDARD_ERRORS = 1.65  # of the sites' mean gain: 95% confidence
_PRIOR_SAMPLES = 8.0  # with this many independent ones, a part gets half of the weight that the data suggest

Compiler = Callable[[lightgbm.Booster], Trees]


def _blend_weights(
    parts: Floats, far: Floats, target: Floats, weight: Floats, samples: int, most: ArrayLike = np.inf
) -> Floats:
    """Non-negative weights near and far. Few independent samples are weak evidence, so they then shrink to zero."""
    weight = weight / weight.sum(dtype=np.float64)
    size = np.sqrt(parts**2 @ weight).clip(1e-3)
    design = np.vstack([parts / size[:, None] * share for share in (1 - far, far)])
    ridge = _PRIOR_SAMPLES / samples / 2 * np.eye(len(design))
    lower = np.linalg.cholesky(design * weight @ design.T + ridge)
    bounds = 0, (np.broadcast_to(most, (len(parts), 2)).T * size).ravel()
    fitted = lsq_linear(lower.T, np.linalg.solve(lower, design @ (weight * target)), bounds, "bvls")
    found: Floats = fitted.x.reshape(2, -1) / size
    return found


def _jittered(X: Floats, seed: int) -> Floats:
    """Features with noise. Trees would else put a whole step in the gap between two sites' values: a seam on maps."""
    spread = np.ma.masked_invalid(X).std(axis=0).filled(0)
    noise = np.random.default_rng(seed).standard_normal(X.shape, np.float32)
    return np.asarray(X + noise * (_JITTER * spread).astype(np.float32))


def _boost(X: Floats, target: Floats, weight: Floats, rounds: int, seed: int) -> lightgbm.Booster:
    settings = _BOOSTING | {"seed": seed}
    return lightgbm.train(settings, lightgbm.Dataset(X, target, weight=weight / weight.mean(), params=settings), rounds)


def _kernel_ridge(
    X: Floats, target: Floats, weight: Floats, held: list[Mask], seed: int
) -> tuple[RbfExpansion, Floats]:
    """Ridge regression on Gaussians around a few of the rows, and its out-of-fold predictions."""
    scaled, mean, scale = standardise(X)
    rows, gamma = scaled.astype(np.float32), _KERNEL_WIDTH / X.shape[1]
    centres = np.random.default_rng(seed).choice(rows, min(_MOST_CENTRES, int(len(rows) ** 0.5)), replace=False)

    def gaussians(of: Floats) -> Floats:
        exponent = of @ (2 * gamma * centres.T)
        exponent -= gamma * (of**2).sum(axis=1)[:, None]
        exponent -= gamma * (centres**2).sum(axis=1)
        values: Floats = np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)
        return values

    basis, root = gaussians(rows), np.sqrt(weight / weight.mean()).astype(np.float32)
    penalty = _KERNEL_RIDGE * len(rows) * (gaussians(centres) + 1e-2 * np.eye(len(centres)))

    def moments(chosen: Mask) -> Floats:
        weighted = np.column_stack([basis[chosen], target[chosen].astype(np.float32)]) * root[chosen, None]
        return np.asarray(weighted.T @ weighted, np.float64)[:-1]

    def solve(moment: Floats) -> Floats:
        return np.linalg.solve(moment[:, :-1] + penalty, moment[:, -1])

    each = [moments(chosen) for chosen in held]
    total, out_of_fold = np.sum(each, axis=0), np.zeros(len(rows))
    for chosen, own in zip(held, each, strict=True):
        out_of_fold[chosen] = basis[chosen] @ solve(total - own).astype(np.float32)
    return RbfExpansion(centres, solve(total), gamma, 0.0, mean, scale), out_of_fold


def _is_chance(gains: Floats, sites: Indices) -> bool:
    """Whether the cases' gains rest on a few sites, as when a learner has learnt the smoke of one valley."""
    by_site = np.bincount(np.unique(sites, return_inverse=True)[1], gains)
    return bool(by_site.mean() < _LEAST_STANDARD_ERRORS * by_site.std() / np.sqrt(len(by_site)))


def fit_stack(
    transform: Transform,
    seed: int,
    compiler: Compiler,
    inputs: StackInputs,
    observed: Floats,
    fold: Indices,
    samples: int,
    sites: Indices | None = None,
) -> Stack:
    """`fold` labels rows whose errors go together, and `samples` counts the independent stations or spells of days.

    `sites` has the site of each row, where the rows were estimated from their day's readings.
    """
    middle_km = float(np.median(inputs.distance_km))
    far = remoteness(inputs.distance_km, middle_km)
    # Weights grow with the level: halfway between least squares on z and on the value itself.
    error = transform.forward(observed) - inputs.first_guess
    term_weights = _blend_weights(inputs.terms, far, error, inputs.first_guess.clip(1), samples, inputs.most_weights)
    substitutes = term_weights[:, inputs.substitutes]
    substitutes /= substitutes.sum(axis=1, keepdims=True).clip(1)
    z = first_step(inputs, term_weights, far)
    missed = (observed - transform.inverse(z)) / transform.inverse_slope(z)

    X, target, weight = np.ascontiguousarray(inputs.features.T), missed / far, z * far**2
    held, rounds = [fold == label for label in np.unique(fold)], min(_MOST_ROUNDS, int(len(X) ** 0.5))
    jittered = _jittered(X, seed)

    def boosted(chosen: Mask) -> Floats:
        if chosen.all():
            return np.zeros(len(X))
        booster = _boost(jittered[~chosen], target[~chosen], weight[~chosen], rounds, seed)
        if len(X) < _ROWS_WORTH_COMPILING:
            return np.asarray(booster.predict(X[chosen], num_threads=1))
        return np.asarray(compiler(booster).predict(X[chosen]))

    with ThreadPoolExecutor(fit_threads()) as pool:
        final, parts = pool.submit(_boost, jittered, target, weight, rounds, seed), pool.map(boosted, held)
        kernel, by_kernel = pool.submit(_kernel_ridge, X, target, weight, held, seed).result()
    by_trees = np.zeros(len(X))
    for chosen, part in zip(held, parts, strict=True):
        by_trees[chosen] = part

    out_of_fold = members(z, far, [by_trees, by_kernel])
    member_weights = _blend_weights(out_of_fold, far, missed, z, samples)
    remaining = missed - blended(member_weights, out_of_fold, far)
    for at, own in enumerate(out_of_fold[:2]):
        added = blended(member_weights[:, [at]], own[None], far)
        # A learner costs as much on every map, however little it adds.
        is_small = added**2 @ z < _LEAST_GAIN * (missed**2 @ z)
        if is_small or (sites is not None and _is_chance(z * ((remaining + added) ** 2 - remaining**2), sites)):
            member_weights[:, at] = 0
    estimate = second_step(transform, z, blended(member_weights, out_of_fold, far))
    intervals = Intervals.fit(
        transform, observed, estimate, inputs.distance_km, inputs.width_terms, sites, spread_first=sites is not None
    )
    intervals = intervals if sites is None else intervals.for_new_places(observed - estimate, sites)
    return Stack(middle_km, term_weights, compiler(final.result()), kernel, member_weights, intervals)
