"""Drawn maps as PNG, WebP or JPEG files."""

import io
import struct
from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np
from isal import isal_zlib
from PIL import Image

from hazemap_tiles.scales import BLANK, Indices

ImageFormat = Literal["png", "webp", "jpeg"]
Picture = tuple[Indices, Indices]
"""Each pixel's palette entry, and the palette."""

_OPTIONS: dict[str, dict[str, int]] = {
    "png": {"compress_level": 1},
    "webp": {"lossless": True, "method": 0, "quality": 25},  # lossless, so that colours match the legend
    "jpeg": {"quality": 90},
}


def encode(pictures: Sequence[Picture], image_format: ImageFormat, background: bytes | None = None) -> bytes:
    """Pictures laid over each other, the first lowest, on a red-green-blue background or on none."""
    (indices, palette), *above = pictures
    if background:
        palette = palette.copy()
        palette[BLANK] = [*background, 255]
    if image_format == "png" and not above:
        return _palette_png(indices, palette)
    image = reduce(Image.alpha_composite, (_rgba(*picture) for picture in [(indices, palette), *above]))
    file = io.BytesIO()
    (image.convert("RGB") if image_format == "jpeg" else image).save(file, image_format, **_OPTIONS[image_format])
    return file.getvalue()


def _rgba(indices: Indices, palette: Indices) -> Image.Image:
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes(), "RGBA")
    return image.convert("RGBA")


def _palette_png(indices: Indices, palette: Indices) -> bytes:
    """With Pillow's encoder, the server takes two to three times as long over a tile or a WMS image."""
    height, width = indices.shape
    scanlines = np.zeros((height, width + 1), np.uint8)  # each begins with its filter type: none
    scanlines[:, 1:] = indices
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE": palette[:, :3].tobytes(),
        b"tRNS": palette[:, 3].tobytes(),
        b"IDAT": isal_zlib.compress(scanlines.data, 1),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(_chunk(*chunk) for chunk in chunks.items())


def _chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + isal_zlib.crc32(content, isal_zlib.crc32(kind)).to_bytes(4)
