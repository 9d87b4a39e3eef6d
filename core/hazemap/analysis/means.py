"""Means over days, cell by cell. Months add up their days; longer periods add up their months."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.variables import NODATA, AodGap, Packed, Values


@dataclass(frozen=True)
class Tally:
    """The last two dimensions of each array are the grid's. Whole numbers add up alike in any order."""

    packing_step: float
    reasons: NDArray[np.uint16]
    """Days with each `AodGap` code."""
    valid: NDArray[np.uint16]
    """Days with an estimate: all, and those with observed AOD."""
    total: NDArray[np.uint32]
    """The sums of their packed estimates."""

    @staticmethod
    def empty(packing_step: float, shape: tuple[int, int]) -> "Tally":
        reasons, valid = (np.zeros((size, *shape), np.uint16) for size in (len(AodGap), 2))
        return Tally(packing_step, reasons, valid, np.zeros((2, *shape), np.uint32))

    def add_day(self, stored: Packed, aod_gap: Packed) -> None:
        for code in AodGap:
            self.reasons[code] += aod_gap == code.value
        estimated = stored != NODATA
        for kind, counted in enumerate((estimated, estimated & (aod_gap == AodGap.OBSERVED.value))):
            self.valid[kind] += counted
            self.total[kind] += stored * counted

    def mean(self, *, observed_only: bool = False) -> Values:
        """NaN where there is no such day."""
        return ratio(self.total[int(observed_only)] * self.packing_step, self.valid[int(observed_only)])

    @property
    def region(self) -> NDArray[np.bool_]:
        return np.asarray(self.reasons.any(axis=0))

    def bands(self) -> Values:
        """The variables of a longer period, in their order."""
        published = self.reasons.sum(axis=0)
        return _bands(self.total * self.packing_step, self.valid, published - self.reasons[AodGap.OBSERVED], published)


def combined_bands(months: Iterable[tuple[Values, int]]) -> Values:
    """The variables of a season or year, from those of each month and the number of days that it stands for."""
    total = valid = gaps = published = np.zeros(1)
    for bands, days in months:
        counted = days * np.isfinite(bands[-1])
        means, counts, (gap_share,) = np.split(np.fmax(bands, 0), [2, 4])  # NaN counts as nothing
        total, valid = total + means * counts, valid + counts
        gaps, published = gaps + gap_share * counted, published + counted
    return _bands(total, valid, gaps, published)


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Values:
    return np.asarray(above / np.where(below > 0, below, np.nan), np.float32)


def _bands(total: NDArray[Any], valid: NDArray[Any], gaps: NDArray[Any], published: NDArray[Any]) -> Values:
    bands = np.array([*ratio(total, valid), *valid, ratio(gaps, published)], np.float32)
    bands[:, published == 0] = np.nan
    return bands
