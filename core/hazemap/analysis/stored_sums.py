"""The daily sums of the project's own zones, stored at publication so that their series decode no cells.

A file holds a slab of the cube. Its days go by their revisions and its zones by the hashes of their weights, so it has
nothing to say of a map, an outline or a population that has changed since.
"""

import io
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.revisions import read_whole
from hazemap.archive.variables import SHARD
from hazemap.errors import DamagedError
from hazemap.storage import Store


class StoredSums(NamedTuple):
    zones: NDArray[np.uint64]
    """Each one's `Footprint.digest`."""
    revisions: NDArray[np.str_]
    sums: NDArray[np.float32]
    """As (zone, term, day, kind of weight)."""
    mapped: NDArray[np.uint8]
    """A bit for each cell of the grid: whether it has an estimate. It holds for each of the days that has intervals."""

    def encode(self) -> bytes:
        np.savez(file := io.BytesIO(), **self._asdict())
        return file.getvalue()

    @classmethod
    def load(cls, store: Store, key: str) -> "StoredSums | None":
        """None if the file is damaged, since the cells give the same."""
        with suppress(DamagedError):
            return cls(**np.load(io.BytesIO(read_whole(store, key)[0])))
        return None


def keys_of_sums(catalogue: Catalogue, first: date, last: date) -> list[str]:
    """The files that may hold some of these days."""
    start, stop = ((day - (catalogue.cube_start or day)).days // SHARD[0] for day in (first, last))
    return [key for slab, key in catalogue.zone_sums.items() if start <= slab <= stop]
