"""What every file format is reduced to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, SkipValidation, TypeAdapter

from hazemap_pipelines.sources.base import Field
from hazemap_pipelines.sources.geometry import Geometry

_UNDECLARED_FILL = 9e36  # netCDF's default fill, and the ends of float32, often come without a declaration
_Numbers = Annotated[Sequence[int], PlainSerializer(list), SkipValidation]  # a range too, or a year of hours


class UnusableError(ValueError):
    """A sound file that cannot be used as it is. The message gives the cause and the remedy."""


@dataclass(frozen=True)
class Band:
    """One variable of a file: a stack of planes of stored numbers. Physical values are stored x scale + offset."""

    name: str
    key: str | int
    """How its format finds it."""
    geometry: Geometry
    steps: _Numbers = (0,)
    """How its format finds each plane."""
    depth: int = 1
    """How many planes, numbered from 0, are stored together and so are cheapest to read together."""
    times: _Numbers | None = None
    """For each plane, in seconds since 1970, UTC."""
    starts: _Numbers | None = None
    """For each plane, when its accumulation or forecast began."""
    preliminary: Sequence[int] = ()
    """The steps that a final version will replace."""
    forecast: bool = False
    extra_dimension: str = ""
    """A dimension, such as a level, that makes the planes of one time ambiguous."""
    units: str = ""
    integer: bool = False
    classes: bool = False
    """Whether its numbers are codes, which have no mean."""
    scale: float = 1.0
    offset: float = 0.0
    fills: Sequence[float] = ()
    valid: Sequence[float] | None = None
    """The least and greatest stored value."""
    per_pixel: bool = False
    """Whether it holds amounts that are to be spread over each pixel's area, with none where it is missing."""

    def to_json(self) -> dict[str, Any]:
        return dict(_json().dump_python(self, mode="json", exclude_defaults=True))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Band":
        return _json().validate_python(stored)

    @property
    def identity(self) -> tuple[object, ...]:
        """Within one file, what determines the physical values."""
        decoding = self.scale, self.offset, tuple(self.fills), tuple(self.valid or ()), self.per_pixel
        return self.key, self.geometry, *decoding

    def converted(self, scale: float, offset: float) -> "Band":
        """The same band, with its physical values multiplied and then shifted."""
        return replace(self, scale=self.scale * scale, offset=self.offset * scale + offset)

    def without_times(self) -> "Band":
        return replace(self, steps=(), times=None, starts=None, preliminary=())

    def is_missing(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        low, high = self.valid or (-_UNDECLARED_FILL, _UNDECLARED_FILL)
        if stored.dtype.kind == "f":
            missing = ~((stored >= max(low, -_UNDECLARED_FILL)) & (stored <= min(high, _UNDECLARED_FILL)))
        else:
            missing = (stored < int(low)) | (stored > int(high)) if self.valid else np.zeros(stored.shape, np.bool_)
        for fill in self.fills:
            if low <= fill <= high:
                missing |= stored == (fill if stored.dtype.kind == "f" or fill % 1 else int(fill))
        return missing

    def decode(self, stored: NDArray[Any]) -> Field:
        """Physical values, NaN where missing."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.offset:  # in double precision, since the two terms may nearly cancel
                values = (np.multiply(stored, self.scale, dtype=np.float64) + self.offset).astype(np.float32)
            else:
                values = np.multiply(stored, self.scale, dtype=np.float32)
        np.putmask(values, self.is_missing(stored), np.nan)
        return np.asarray(values)


@cache  # building it at import would slow every start-up
def _json() -> TypeAdapter[Band]:
    return TypeAdapter(Band)


@dataclass(frozen=True)
class Contents:
    format: str
    bands: list[Band]
    attributes: dict[str, str] = field(default_factory=dict)
    """The file's own metadata, with names in lower case."""


class Container(Protocol):
    """An open file, which the `ExitStack` given to it closes. It raises ValueError, or whatever its library does."""

    def contents(self, crs: str | None) -> Contents:
        """The file's bands. `crs` replaces the file's own, in formats that may lack one."""

    def read(self, band: Band, steps: Sequence[int], rows: slice, columns: slice) -> NDArray[Any]:
        """Stored numbers as (step, row, column). The orbits of a granule are asked for in their order."""


def numbers(value: object) -> list[float]:
    """The finite numbers in an attribute. Text, such as a fill value of "NA", has none."""
    array = np.ravel(value)  # type: ignore[call-overload]
    return [float(each) for each in array if np.isfinite(each)] if array.dtype.kind in "iuf" else []


def packing(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """`Band` fields from CF attributes."""

    def listed(*names: str) -> list[float]:
        return [number for name in names for number in numbers(attributes.get(name))]

    limits = listed("valid_range") or listed("valid_min", "valid_max")
    return {
        "units": text(attributes.get("units", attributes.get("unit", ""))),
        "scale": [*listed("scale_factor"), 1.0][0] or 1.0,
        "offset": [*listed("add_offset"), 0.0][0],
        "fills": tuple(dict.fromkeys(listed("_FillValue", "missing_value"))),
        "valid": tuple(limits) if len(limits) == 2 and limits[0] < limits[1] else None,
    }


def text(value: object) -> str:
    """An attribute as text."""
    if isinstance(value, np.ndarray | list):
        return " ".join(map(text, np.ravel(value).tolist()))
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip("\0 \n")
