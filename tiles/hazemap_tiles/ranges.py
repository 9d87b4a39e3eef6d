"""Colour ranges that suit an archive's own values, and are the same for all periods of one kind."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.catalogue import Catalogue, Edition
from hazemap.archive.reader import Archive
from hazemap.archive.variables import Values
from hazemap.errors import DamagedError
from hazemap.periods import Period, PeriodKind
from hazemap_tiles.layers import Style, layer_for
from hazemap_tiles.scales import CONTINUOUS, Ramp

_MOST_MAPS, _FEWEST_MAPS, _MOST_CELLS = 64, 4, 40_000_000
_CELLS_PER_SIDE = 100
_FEWEST_FOR_OUTLIERS = 20
_PERCENTILES = 0.5, 50, 99.9
_SKEWED = 0.25  # a median this low in the range leaves most maps in a few colours


def fitted_style(archive: Archive, catalogue: Catalogue, edition: Edition, name: str, style: Style) -> Style:
    """With the archive's range, where a layer of concentrations is on the continuous scale and has none."""
    layer = layer_for(name, edition, style.scale)
    if style.range or (style.scale or layer.scales[0]) != CONTINUOUS or not layer.units.endswith("g/m³"):
        return style
    fit = _fit(archive, layer.name, _sample(catalogue, edition.period.kind))
    return replace(style, range=fit[:2], exponent=style.exponent or fit[2]) if fit else style


def ramp(colormap: str, maps: Sequence[NDArray[Any]], *, centred: bool = False, from_zero: bool = True) -> Ramp:
    """Round limits that hold all but the outermost thousandth of each map's cells."""
    from matplotlib.ticker import MaxNLocator

    ends = [np.percentile(known, [0.1, 99.9]) for each in maps if len(known := each[np.isfinite(each)])]
    low, high = (float(np.min(ends)), float(np.max(ends))) if ends else (0, 1)
    if centred:
        high = max(-low, high, 0.05)
    low = -high if centred else 0 if from_zero else low
    ticks = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, max(high, low + 0.1))
    return Ramp(colormap, float(ticks[0]), float(ticks[-1]))


def _sample(catalogue: Catalogue, kind: PeriodKind) -> tuple[Edition, ...]:
    """Spread over the archive. A new day seldom changes it."""
    labels = [*map(str, catalogue.days)] if kind == "day" else sorted(catalogue.periods)
    labels = labels if kind == "day" else [label for label in labels if Period.parse(label).kind == kind]
    most = np.clip(_MOST_CELLS // (catalogue.grid.height * catalogue.grid.width), _FEWEST_MAPS, _MOST_MAPS)
    while len(labels) > most:
        labels = labels[::2]
    return tuple(map(catalogue.edition, labels))


@lru_cache(maxsize=256)
def _fit(archive: Archive, name: str, editions: tuple[Edition, ...]) -> tuple[float, float, float] | None:
    """The ends of the range and its exponent. None where no cell has a value."""
    samples = []
    for edition in editions:
        with suppress(DamagedError):  # which is no reason to refuse the other days
            layer = layer_for(name, edition)
            stored = archive.read(edition, layer.variables)
            step = max(next(iter(stored.values())).shape) // _CELLS_PER_SIDE + 1
            values = layer.values({band: cells[::step, ::step] for band, cells in stored.items()})
            samples.append(values[np.isfinite(values)])
    if not (samples := [each for each in samples if each.size]):
        return None
    low, median, high = np.percentile(np.concatenate(_usual(samples)), _PERCENTILES).tolist()
    if high - low < 0.02:  # one flat map
        low, high = 0, max(2 * high, 0.1)
    skewed = median - low < _SKEWED * (high - low)

    from matplotlib.ticker import MaxNLocator

    ticks = np.round(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, high), 6)
    return max(float(ticks[0]), 0), float(ticks[-1]), 0.5 if skewed else 1


def _usual(maps: list[Values]) -> list[Values]:
    """Without those that are outliers by Tukey's rule, in logs. One day of fireworks would flatten all the others."""
    levels = np.log([max(float(np.median(each)), 0.01) for each in maps])
    first, third = np.percentile(levels, (25, 75))
    highest = third + 1.5 * (third - first) if len(maps) >= _FEWEST_FOR_OUTLIERS else np.inf
    return [each for each, level in zip(maps, levels, strict=True) if level <= highest]
