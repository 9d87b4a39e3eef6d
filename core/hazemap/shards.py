"""The sharded Zarr arrays of both cubes, and the stamps by which their files are verified.

Every chunk ends in its checksum, and so does the index that ends the shard. Before the index lies a stamp, which Zarr
passes over. It names the shard's place and what it was made from, so that no other shard is taken for it.
"""

import math
import struct
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from hazemap.cf import DIMENSIONS
from hazemap.grid import EVERYWHERE, Cells, Grid
from hazemap.integrity import MISMATCH
from hazemap.storage import Store
from hazemap.zarr_layout import BYTES_CODEC, TIME_CAPACITY, Metadata, array_metadata

if TYPE_CHECKING:
    import tensorstore

INDEX_ENTRY = struct.Struct("<QQ")
"""A chunk's offset and length."""
ABSENT = 2**64 - 1
CHECKSUM_BYTES = 4
_RESIDUE = 0x48674BC7  # the CRC-32C of any bytes that end in their own


@dataclass(frozen=True)
class ShardedArray:
    """An array on (time, lat, lon) or (lat, lon), whose chunks Blosc compresses with LZ4."""

    store: Store
    folder: str
    grid: Grid
    shard: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: str
    fill: int | str
    level: int
    shuffle: str
    separator: str
    checksums: bool
    """Format version 1 has neither checksums nor stamps."""

    @property
    def metadata(self) -> Metadata:
        size, crc = np.dtype(self.dtype).itemsize, {"name": "crc32c"}
        blosc = {"cname": "lz4", "clevel": self.level, "shuffle": self.shuffle, "typesize": size, "blocksize": 0}
        sharding = {
            "chunk_shape": list(self.chunk),
            "codecs": [BYTES_CODEC, {"name": "blosc", "configuration": blosc}, *[crc] * self.checksums],
            "index_codecs": [BYTES_CODEC, crc],
            "index_location": "end",
        }
        sizes = dict([*zip(DIMENSIONS, (TIME_CAPACITY, *self.grid.shape), strict=True)][-len(self.shard) :])
        codec = {"name": "sharding_indexed", "configuration": sharding}
        return array_metadata(sizes, self.shard, self.dtype, self.fill, codec, self.separator)

    @cached_property
    def index_bytes(self) -> int:
        return math.prod(self.shard) // math.prod(self.chunk) * INDEX_ENTRY.size + CHECKSUM_BYTES

    def open(self) -> "tensorstore.TensorStore":
        """It makes no request to the store, and caches nothing that it reads. Check the stamps after reading."""
        return _opened(self)

    def at(self, time: int) -> tuple[int, ...]:
        """The index of one day's map."""
        return (time,)[: len(self.shard) - 2]

    def shards(self, slab: int, stamp: str, cells: Cells = EVERYWHERE) -> list["Shard"]:
        """The files that hold some cells. `slab` counts shards along the time axis, if there is one.

        `stamp` is that of them all, or has a word for each of the grid's tiles, row by row.
        """
        down = (np.arange(self.grid.height)[cells[0]] // self.shard[-2]).tolist()
        across = (np.arange(self.grid.width)[cells[1]] // self.shard[-1]).tolist()
        tiles = set(product({*down}, {*across}) if isinstance(cells[0], slice) else zip(down, across, strict=True))
        words, per_row = stamp.split(" "), math.ceil(self.grid.width / self.shard[-1])
        return [
            self.shard_at(slab, row, column, words[(row * per_row + column) % len(words)])
            for row, column in sorted(tiles)
        ]

    def shard_at(self, slab: int, row: int, column: int, stamp: str) -> "Shard":
        between, folder = self.separator, self.folder
        name = f"{slab}{between}" * (len(self.shard) - 2) + f"{row}{between}{column}"
        return Shard(self, f"{folder}/c{between}{name}", f"{stamp} {folder} {row} {column}".encode())

    def encode(
        self, shards: Iterable["Shard"], index: Any, values: NDArray[Any], onto: Mapping[str, bytes]
    ) -> dict[str, bytes]:
        """The stamped files of `shards` by key, after `array[index] = values` on top of the files `onto`."""
        array, folder = _open({"driver": "memory"}, self.metadata), f"{self.folder}/"
        files: Any = array.kvstore
        for key, content in onto.items():
            files[key.removeprefix(folder)] = content
        array[index].write(values, can_reference_source_data_indefinitely=True).result()
        return {each.key: each.stamped(files.read(each.key.removeprefix(folder)).result().value) for each in shards}


class Shard(NamedTuple):
    array: ShardedArray
    key: str
    stamp: bytes

    def stamped(self, content: bytes) -> bytes:
        """Even a shard without values is stored, so that a missing one is known to be lost."""
        size = self.array.index_bytes
        no_chunks = b"\xff" * (size - CHECKSUM_BYTES)
        index = content[-size:] or no_chunks + _checksum(no_chunks)
        return b"".join([memoryview(content)[:-size], self.stamp, index])

    def read(self) -> bytes:
        """The file without its stamp, with every chunk verified. Raises ValueError or OSError."""
        content = self.array.store.read(self.key)
        index = self.index_in(content)
        for offset, length in INDEX_ENTRY.iter_unpack(checked(index)):
            if offset != ABSENT:
                checked(content[offset : offset + length])
        return content[: -len(self.stamp) - len(index)] + index

    def index_in(self, tail: bytes) -> bytes:
        """The index at the end of the file, if the stamp is right. Raises ValueError."""
        if not tail.endswith(self.stamp, 0, -(size := self.array.index_bytes)):
            raise ValueError("it is changed, cut short, out of date or another shard")
        return tail[-size:]

    def fault(self, *, whole: bool = False) -> Exception | None:
        """What is wrong with the stamp, for which only the end of the file is read, or with the `whole` file."""
        try:
            if whole:
                self.read()
            else:
                self.index_in(self.array.store.read(self.key, -len(self.stamp) - self.array.index_bytes))
        except (OSError, ValueError) as error:
            return error
        return None


def have_stamps(shards: list[Shard]) -> bool:
    """Whether each is the file that it should be. Zarr takes a missing one for missing values, and any other for it."""
    if shards and shards[0].array.store.remote:
        with ThreadPoolExecutor(32) as threads:
            return not any(threads.map(Shard.fault, shards))
    return not any(map(Shard.fault, shards))


def checked(part: bytes) -> bytes:
    """A chunk or an index without its checksum. Raises ValueError."""
    if len(part) <= CHECKSUM_BYTES or google_crc32c.value(part) != _RESIDUE:
        raise ValueError(MISMATCH)
    return part[:-CHECKSUM_BYTES]


def _checksum(content: bytes) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(CHECKSUM_BYTES, "little")


@lru_cache(maxsize=256)
def _opened(array: ShardedArray) -> "tensorstore.TensorStore":
    return _open(array.store.kvstore(array.folder), array.metadata)


def _open(kvstore: Mapping[str, Any], metadata: Metadata) -> "tensorstore.TensorStore":
    import tensorstore

    specification = {"driver": "zarr3", "kvstore": kvstore, "metadata": metadata}
    return tensorstore.open(specification, open=True, assume_metadata=True).result()
