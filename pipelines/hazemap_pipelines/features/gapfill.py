"""Gap-free AOD from the day's own cells, from other days and from model AOD.

Other days give the patterns that persist, such as basins and cities, and the model gives the day's broad shape.
The day's observations decide how far each is trusted, and what remains unexplained is interpolated into the gaps.

Cells are worked on window by window. What spans the region comes from coarse grids that are held whole.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hazemap.grid import Window
from hazemap_pipelines.features.halos import PaddedWindow, coarsened, sampled
from hazemap_pipelines.features.pyramid import interpolate, refine, smooth
from hazemap_pipelines.sources.base import Field

_OFFSET = np.float32(0.3)  # added before taking logarithms, so that noise in clean air stays small
_DETAIL_LEVELS = 3  # patterns finer than about 8 cells persist better than broad ones, and get their own slope
_TRUST_FLOOR = np.float32(0.02)
_PRIOR_SLOPE = 0.7
_PRIOR_STRENGTH = 0.2
_SAMPLE_CELLS = 20_000


class _Observed(NamedTuple):
    aod: Field
    logarithms: Field
    """Since patterns scale with the day's haze. 0 in the gaps."""
    weights: Field
    """1 where there is a value, and 0 in the gaps."""


class AodLayer:
    """A day of observed or modelled AOD that has some value, in the forms that fills use."""

    def __init__(self, read: Callable[[Window], Field], parts: Sequence[PaddedWindow]) -> None:
        self._is_kept = len(parts) == 1  # a larger region is read again, which bounds the memory
        self._trusted: tuple[Field, Field] | None = None
        self.observed = lru_cache(self._is_kept)(lambda part: _observed(read(part.around)))
        sums, self.coarse_weights = coarsened(parts, lambda part: self.observed(part)[1:])
        self._coarse = interpolate(sums, self.coarse_weights)
        self.level, self.cover = self._coarse.mean(), np.square(self.coarse_weights).mean() + _TRUST_FLOOR

    def pattern(self, part: PaddedWindow) -> tuple[Field, Field]:
        """Departure from the level in every cell, and the weights of the observations."""
        _, logarithms, weights = self.observed(part)
        pattern = refine(part.cut(self._coarse), logarithms, weights, exact_edges=False)
        pattern *= 1 - weights
        pattern += logarithms
        pattern -= self.level
        return pattern, weights

    def trusted_pattern(self, part: PaddedWindow) -> tuple[Field, Field]:
        """The pattern times the trust, and the trust. That fades into the gaps, whose edges then leave no seam."""
        if self._trusted:
            return self._trusted
        pattern, weights = self.pattern(part)
        trust = np.square(smooth(weights, 2)) + _TRUST_FLOOR
        pattern *= trust
        self.observed.cache_clear()
        self._trusted = (pattern, trust) if self._is_kept else None
        return pattern, trust


def fill_gaps(
    day: AodLayer | None, neighbours: Mapping[int, AodLayer], model: AodLayer | None, parts: Sequence[PaddedWindow]
) -> Iterator[Field]:
    """The AOD of each part's window, with observed cells unchanged and all others estimated.

    `neighbours` go by their offsets in days. Without any layer there is nothing to go by, and nothing is yielded.
    """
    if not (day or neighbours or model):
        return
    # The one array of the region's size, kept because each of its parts takes a week of layers.
    usual = {part: _usual_pattern(neighbours.values(), part) for part in parts if neighbours}
    # The model shares the broad shape with the other days.
    slopes = [_PRIOR_SLOPE, _PRIOR_SLOPE / (2 if model else 1)] * bool(neighbours) + [_PRIOR_SLOPE] * bool(model)

    @lru_cache(1)
    def guides(part: PaddedWindow) -> list[Field]:
        found = [usual[part] - (broad := smooth(usual[part], _DETAIL_LEVELS)), broad] if neighbours else []
        return [*found, model.pattern(part)[0]] if model else found

    @lru_cache(1)
    def explained(part: PaddedWindow) -> Field:
        terms = (np.float32(slope) * guide for slope, guide in zip(slopes, guides(part), strict=True))
        return sum(terms, np.zeros(part.shape, np.float32))

    if not day:
        nearness = [each.cover / abs(offset) for offset, each in neighbours.items()]
        level = model.level if model else np.average([each.level for each in neighbours.values()], weights=nearness)
        yield from (_as_aod(part.own(explained(part)) + np.float32(level)) for part in parts)
        return

    @lru_cache(1)
    def residuals(part: PaddedWindow) -> Field:
        _, logarithms, weights = day.observed(part)
        return (logarithms - explained(part)) * weights

    if slopes:
        sample = sampled(parts, lambda part: (*guides(part), *day.observed(part)[1:]), _SAMPLE_CELLS)
        slopes = _fit_slopes(sample, slopes)
    (sums,) = coarsened(parts, lambda part: [residuals(part)])
    coarse = interpolate(sums, day.coarse_weights)
    for part in parts:
        aod, _, weights = day.observed(part)
        estimate = refine(part.cut(coarse), residuals(part), weights)
        estimate += explained(part)
        yield part.own(np.where(np.isnan(aod), _as_aod(estimate), aod))


def _observed(aod: Field) -> _Observed:
    logarithms, weights = np.fmax(aod, 0), np.isfinite(aod).astype(np.float32)
    logarithms += _OFFSET
    np.log(logarithms, out=logarithms)
    logarithms *= weights
    return _Observed(aod, logarithms, weights)


def _as_aod(logarithms: Field) -> Field:
    """It overwrites them."""
    aod = np.exp(logarithms, out=logarithms)
    aod -= _OFFSET
    return np.maximum(aod, 0, out=aod)


def _usual_pattern(neighbours: Collection[AodLayer], part: PaddedWindow) -> Field:
    total, trust = np.zeros((2, *part.shape), np.float32)
    for day in neighbours:
        own_pattern, own_trust = day.trusted_pattern(part)
        total += own_pattern
        trust += own_trust
    return np.asarray(total / trust)


def _fit_slopes(sample: Field, priors: list[float]) -> list[float]:
    """Ridge regression of the observations on the guides. The less is seen, the closer it stays to the priors.

    The sample's rows are the guides, the observations and their weights.
    """
    if not (seen := sample[-1] > 0).any():
        return priors
    moments = np.cov(sample[:-1].compress(seen, axis=1), bias=True) * seen.mean()
    ridge = _PRIOR_STRENGTH * sample[:-2].var(axis=1) + 1e-9
    slopes = np.linalg.solve(moments[:-1, :-1] + np.diag(ridge), moments[:-1, -1] + ridge * priors)
    return [float(slope) for slope in np.clip(slopes, 0, 1.5)]
