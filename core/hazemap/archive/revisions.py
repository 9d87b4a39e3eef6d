"""The files of a revision, read only as far as they are verified.

A revision is the hash of a COG and, for a day or a forecast, its record. Beside them lie the checksums of the COG's
pages and the places of its blocks, so that a tile need not hash the whole file. Without those, it is hashed whole.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import google_crc32c
import numpy as np
from numpy.typing import DTypeLike, NDArray

from hazemap.fingerprint import fingerprint
from hazemap.integrity import MISMATCH, damaged, seal, unseal
from hazemap.storage import Store

PAGE_BYTES = 2**15
SUMS_SUFFIX = ".sums"

_PLACE = np.dtype([("offset", "<u8"), ("length", "<u4")])


@dataclass(frozen=True)
class CogIndex:
    revision: str
    size: int
    record: str
    """The hash of a day's record."""
    dtype: str
    shapes: list[list[int]]
    """Of the image, and then of each overview."""
    page_sums: str
    block_places: list[list[str]]
    """Arrays are in Base64, since a country's would take longer to parse as JSON than a block takes to decode."""

    @cached_property
    def pages(self) -> NDArray[np.uint32]:
        """The CRC-32C of each `PAGE_BYTES` of the COG."""
        return np.frombuffer(b64decode(self.page_sums), "<u4")

    def blocks(self, level: int, band: int) -> NDArray[np.void]:
        """The offset and length of one block after another, row by row. Bands count from 1."""
        return np.frombuffer(b64decode(self.block_places[level][band - 1]), _PLACE)


def sibling(key: str, suffix: str) -> str:
    return key.rpartition(".")[0] + suffix


def files_of(key: str, *, sums: bool) -> list[str]:
    """A COG or an asset, then its record if it has one, and then a COG's checksums."""
    stem = key.removesuffix(".tif")
    record = [f"{stem}.json"] if "days/" in key or "forecasts/" in key else []
    return [key, *record, stem + SUMS_SUFFIX] if sums and stem != key else [key, *record]


def revision_of(key: str) -> str:
    return key.split(".")[-2]


def write_revision(store: Store, key: str, *contents: bytes) -> None:
    """A COG or an asset, and its record."""
    sums = [seal(_index(key, *contents))] if key.endswith(".tif") else []
    for each, content in zip(files_of(key, sums=True), [*contents, *sums], strict=True):
        store.write(each, content)


def write_sums(store: Store, key: str) -> None:
    """Make a COG's checksums anew, if its revision is sound."""
    store.write(sibling(key, SUMS_SUFFIX), seal(_index(key, *read_whole(store, key))))


def read_whole(store: Store, key: str) -> list[bytes]:
    """A COG or an asset, and then a day's record."""
    keys = files_of(key, sums=False)
    contents = [_read(store, each) for each in keys]
    if fingerprint(*contents) != revision_of(key):
        raise damaged(store, key, f"it or {keys[1]} does not match their checksum" if keys[1:] else MISMATCH)
    return contents


def read_record(store: Store, key: str) -> bytes:
    if fingerprint(content := _read(store, key)) != index_of(store, sibling(key, ".tif")).record:
        raise damaged(store, key, MISMATCH)
    return content


def read_range(store: Store, key: str, start: int, stop: int) -> memoryview:
    """Some bytes of a COG."""
    return next(read_ranges(store, key, [(start, stop)]))


def read_ranges(store: Store, key: str, ranges: Sequence[tuple[int, int]]) -> Iterator[memoryview]:
    """The same for several starts and stops, which an object store is asked for together."""
    sums, pages = index_of(store, key).pages, [(start // PAGE_BYTES, -(-stop // PAGE_BYTES)) for start, stop in ranges]
    parts = [(first * PAGE_BYTES, last * PAGE_BYTES if last < len(sums) else None) for first, last in pages]
    try:
        for (start, stop), (first, last), content in zip(ranges, pages, store.read_parts(key, parts), strict=True):
            if _page_sums(content) != sums[first:last].tolist():
                raise damaged(store, key, MISMATCH)
            yield memoryview(content)[start - first * PAGE_BYTES : stop - first * PAGE_BYTES]
    except OSError as error:
        raise damaged(store, key, error) from None


def check_file(store: Store, key: str) -> None:
    """Raise `DamagedError` unless all of a file is sound."""
    if key.endswith(".tif"):
        read_range(store, key, 0, index_of(store, key).size)
    elif key.endswith(".json"):
        read_record(store, key)
    elif key.endswith(SUMS_SUFFIX):
        if not _stored_index(store, key):
            raise damaged(store, key, "it is missing, or does not match its checksum")
    else:
        read_whole(store, key)


@lru_cache(maxsize=128)
def index_of(store: Store, key: str) -> CogIndex:
    return _stored_index(store, key) or _index(key, *read_whole(store, key))


def _stored_index(store: Store, key: str) -> CogIndex | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        (content,) = store.read_parts(sibling(key, SUMS_SUFFIX), [(0, None)])
        if (index := CogIndex(**unseal(content))).revision == revision_of(key):
            return index
    return None


def _index(key: str, content: bytes, *record: bytes) -> CogIndex:
    from rasterio.io import MemoryFile

    with MemoryFile(content) as file, file.open(driver="GTiff") as cog:
        shapes = [[-(-size // 2**level) for size in cog.shape] for level in range(1 + len(cog.overviews(1)))]

        def places(level: int, band: int) -> str:
            rows, columns = (
                range(-(-size // side)) for size, side in zip(shapes[level], cog.block_shapes[0], strict=True)
            )
            tags = ([f"BLOCK_{tag}_{column}_{row}" for tag in ("OFFSET", "SIZE")] for row in rows for column in columns)
            overview = level - 1 if level else None
            return _text(
                [tuple(int(cog.get_tag_item(tag, "TIFF", band, overview)) for tag in own) for own in tags], _PLACE
            )

        dtype, blocks = cog.dtypes[0], [[places(level, band) for band in cog.indexes] for level in range(len(shapes))]
    pages = _text(_page_sums(content), "<u4")
    return CogIndex(revision_of(key), len(content), fingerprint(*record), dtype, shapes, pages, blocks)


def _text(numbers: Sequence[object], dtype: DTypeLike) -> str:
    return b64encode(np.array(numbers, dtype).tobytes()).decode()


def _page_sums(content: bytes) -> list[int]:
    return [google_crc32c.value(content[top : top + PAGE_BYTES]) for top in range(0, len(content), PAGE_BYTES)]


def _read(store: Store, key: str) -> bytes:
    try:
        return store.read(key)
    except OSError as error:
        raise damaged(store, key, error) from None
