"""Series of single cells and of whole chunks, straight from the local shards of the cube.

tensorstore spends several times longer on scheduling and on picking cells than on decoding. Blosc spends longer on
unshuffling a chunk's bits than on decompressing it, so only the bits that are wanted are unshuffled.
"""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, product
from typing import TypeVar

import numpy as np
from numcodecs import blosc
from numpy.typing import NDArray

from hazemap.archive.variables import CHUNK, SHARD, Packed
from hazemap.shards import ABSENT, INDEX_ENTRY, Shard, ShardedArray, checked

Index = TypeVar("Index", int, NDArray[np.intp])

_BITSHUFFLED = 0b100  # among the flags in the third byte of a chunk
_BITS = 16
_BYTES_PER_DAY = CHUNK[1] * CHUNK[2] // 8  # in one bit plane
_NO_VALUES = b"\xff" * (_BITS * CHUNK[0] * _BYTES_PER_DAY)  # NODATA has every bit set
_PLAIN_HEADER = b"\x02" + 2 * len(_NO_VALUES).to_bytes(4, "little")  # bytes of a value, the chunk and its one block
_HEADER = struct.Struct("<4sIII")  # versions, flags and bytes of a value; bytes of the values, a block and the frame
_UNSPLIT = b"\x02\x01\x34\x02"  # 16-bit values, bitshuffled, with one stream to a block
_READ_AHEAD = 32  # chunks
_PLACE_VALUES = 2 ** np.arange(_BITS, dtype=np.float32)


def read_cell(array: ShardedArray, stamps: Mapping[int, str], row: int, column: int) -> Packed:
    """All days of some slabs. Raises ValueError or OSError."""
    number, (byte, bit) = _chunk_number(row, column), divmod(_place_in_chunk(row, column), 8)
    shards = (array.shard_at(slab, row // SHARD[1], column // SHARD[2], stamp) for slab, stamp in stamps.items())
    bits = _bit_planes([chunk for shard in shards for chunk in _chunks(shard, [number])])[..., byte] >> bit & 1
    series: Packed = (_PLACE_VALUES @ bits.astype(np.float32)).astype(np.uint16).ravel()
    return series


def read_cells(
    target: Packed,
    arrays: Sequence[ShardedArray],
    stamps: Mapping[int, str],
    times: slice,
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
) -> None:
    """Fill (array, time, cell). Raises ValueError or OSError."""
    tiles = rows // SHARD[1] << 16 | columns // SHARD[2]
    for tile in np.unique(tiles).tolist():
        chosen = slice(None) if (tiles == tile).all() else np.flatnonzero(tiles == tile)
        numbers, which = np.unique(_chunk_number(rows[chosen], columns[chosen]), return_inverse=True)
        places = which * CHUNK[1] * CHUNK[2] + _place_in_chunk(rows[chosen], columns[chosen])
        days = np.empty((CHUNK[0], len(numbers), CHUNK[1] * CHUNK[2]), np.uint16)
        for (values, array), (slab, stamp) in product(zip(target, arrays, strict=True), stamps.items()):
            for at, chunk in enumerate(_chunks(array.shard_at(slab, *divmod(tile, 1 << 16), stamp), numbers.tolist())):
                days[:, at] = np.frombuffer(blosc.decompress(chunk) if chunk else _NO_VALUES, "<u2").reshape(
                    CHUNK[0], -1
                )
            for time in range(max(slab * SHARD[0], times.start), min((slab + 1) * SHARD[0], times.stop)):
                values[time - times.start, chosen] = days[time % SHARD[0]].take(places)


def read_chunks(shard: Shard, numbers: Sequence[int], days: slice) -> Packed:
    """Some of a slab's days, as (chunk, day, cell). Raises ValueError or OSError.

    Chunks become the blocks of one frame, as a call for each would keep threads waiting for the interpreter.
    """
    chunks, count = list(_chunks(shard, numbers)), days.stop - days.start
    size, first = _BITS * count * _BYTES_PER_DAY, _HEADER.size + 4 * len(chunks)
    # A stream that is as long as its block counts as not compressed, so Blosc only unshuffles this frame.
    frame = np.empty(first + len(chunks) * (4 + size), np.uint8)
    starts = range(first, len(frame), 4 + size)
    frame[:first] = np.frombuffer(_frame_start(_UNSPLIT, size, starts, len(frame)), np.uint8)
    streams = frame[first:].reshape(len(chunks), -1)
    streams[:, :4].view("<u4")[:] = size
    streams[:, 4:].reshape(len(chunks), _BITS, count, -1)[:] = _bit_planes(chunks)[:, :, days]
    blosc.decompress(frame, values := np.empty((len(chunks), count, CHUNK[1] * CHUNK[2]), np.uint16))
    return values


def _chunk_number(row: Index, column: Index) -> Index:
    return row % SHARD[1] // CHUNK[1] * (SHARD[2] // CHUNK[2]) + column % SHARD[2] // CHUNK[2]


def _place_in_chunk(row: Index, column: Index) -> Index:
    return row % CHUNK[1] * CHUNK[2] + column % CHUNK[2]


def _chunks(shard: Shard, numbers: Sequence[int]) -> Iterator[bytes]:
    """Verified, and still compressed. One without values is empty."""
    # A writer replaces the file whole, so the stamp, the entries and the chunks belong together.
    file = os.open(shard.array.store.address(shard.key), os.O_RDONLY)
    try:
        size = len(shard.stamp) + shard.array.index_bytes
        index = checked(shard.index_in(os.pread(file, size, os.lseek(file, -size, os.SEEK_END))))
        start, content, ahead = 0, b"", min(len(numbers), _READ_AHEAD)
        for number in numbers:
            offset, length = INDEX_ENTRY.unpack_from(index, number * INDEX_ENTRY.size)
            if offset != ABSENT and not start <= offset <= start + len(content) - length:
                start, content = offset, os.pread(file, length * ahead, offset)
            yield b"" if offset == ABSENT else checked(content[offset - start : offset - start + length])
    finally:
        os.close(file)


def _bit_planes(chunks: Sequence[bytes]) -> NDArray[np.uint8]:
    """Chunks as bitshuffle left them: (chunk, bit, day, byte)."""
    planes = np.empty((len(chunks), _BITS, CHUNK[0], _BYTES_PER_DAY), np.uint8)
    if not all(chunks):
        planes[:], held = 0xFF, np.array([*map(bool, chunks)])
        if held.any():
            planes[held] = _bit_planes([*filter(None, chunks)])
        return planes
    (kind,) = map(_left_shuffled, {chunk[:12] for chunk in chunks})
    *places, end = accumulate(map(len, chunks), initial=_HEADER.size + 4 * len(chunks))
    start = _frame_start(kind, len(_NO_VALUES), [place + _HEADER.size + 4 for place in places], end)
    blosc.decompress(b"".join([start, *chunks]), planes)
    return planes


def _left_shuffled(chunk: bytes) -> bytes:
    """Its first four bytes, changed so that Blosc only decompresses it."""
    if chunk[2] & 0b111 != _BITSHUFFLED or chunk[3:12] != _PLAIN_HEADER:  # noise is stored as it is
        raise ValueError("a chunk is not one bitshuffled block")
    return bytes((chunk[0], chunk[1], chunk[2] ^ _BITSHUFFLED, chunk[3]))


def _frame_start(kind: bytes, block_bytes: int, starts: Sequence[int], end: int) -> bytes:
    """A header, and where each block begins."""
    return _HEADER.pack(kind, block_bytes * len(starts), block_bytes, end) + struct.pack(f"<{len(starts)}I", *starts)
