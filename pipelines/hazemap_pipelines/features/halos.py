"""Windows with a halo, within which the pyramid's filters give what they would give on the whole grid."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hazemap.grid import Window
from hazemap_pipelines.features.pyramid import COARSE_CELL, coarsen
from hazemap_pipelines.sources.base import Field

_HALO = 7 * COARSE_CELL  # as far as the filters of the AOD fill reach, one after the other


@dataclass(frozen=True, eq=False)
class PaddedWindow:
    window: Window
    around: Window
    """The window with its halo. It starts on the edge of a coarse cell, and the part's fields cover it."""

    @classmethod
    def of(cls, window: Window, shape: tuple[int, int]) -> "PaddedWindow":
        rows, columns = (
            slice(max(side.start - _HALO, 0) // COARSE_CELL * COARSE_CELL, min(side.stop + _HALO, size))
            for side, size in zip(window, shape, strict=True)
        )
        return cls(window, (rows, columns))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.stop - side.start for side in self.around)

    def own(self, field: Field, step: int = 1) -> Field:
        """The window's cells, of those in every `step`th row and column of the whole grid."""
        sides = zip(self.window, self.around, strict=True)
        return field[
            tuple(slice(own.start + -own.start % step - at.start, own.stop - at.start, step) for own, at in sides)
        ]

    def cut(self, coarse: Field) -> Field:
        """The part's share of a whole coarse field."""
        return np.ascontiguousarray(coarse[tuple(map(_coarse_cells, self.around))])

    def own_coarse(self, field: Field) -> Field:
        """The coarse cells that start in the window."""
        sides = zip(self.window, self.around, strict=True)
        return coarsen(field)[tuple(_coarse_cells(own, at.start) for own, at in sides)]


def coarsened(parts: Sequence[PaddedWindow], fields_of: Callable[[PaddedWindow], Iterable[Field]]) -> Field:
    """Fields of the whole grid at the coarse level, stacked."""
    return _joined(parts, lambda part: np.stack([part.own_coarse(field) for field in fields_of(part)]))


def sampled(parts: Sequence[PaddedWindow], fields_of: Callable[[PaddedWindow], Iterable[Field]], least: int) -> Field:
    """(field, cell), on a lattice over the whole grid that has at least so many cells if the grid does."""
    step = math.isqrt(math.prod(side.stop for side in parts[-1].window) // least) or 1
    lattice = _joined(parts, lambda part: np.stack([part.own(field, step) for field in fields_of(part)]))
    return lattice.reshape(len(lattice), -1)


def _joined(parts: Sequence[PaddedWindow], stack_of: Callable[[PaddedWindow], Field]) -> Field:
    return np.block([[stack_of(part) for part in row] for _, row in groupby(parts, lambda part: part.window[0])])


def _coarse_cells(side: slice, origin: int = 0) -> slice:
    return slice(math.ceil((side.start - origin) / COARSE_CELL), math.ceil((side.stop - origin) / COARSE_CELL))
