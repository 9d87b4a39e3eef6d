"""How a model is stored, without pickles: its dataclasses as named arrays, and those as the bytes of an .npz file."""

import io
from dataclasses import fields, is_dataclass
from itertools import count, takewhile
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from hazemap_pipelines.models.base import Arrays
from hazemap_pipelines.models.kernels.stored import require

Stored = TypeVar("Stored")


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def to_arrays(value: Any) -> Arrays:
    """Each array is named by the path of fields that leads to it, so renaming a field changes the model's format."""
    if hasattr(value, "to_arrays"):
        return dict(value.to_arrays())
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    elif isinstance(value, tuple):
        parts = {str(place): each for place, each in enumerate(value)}
    else:
        return {"value": np.asarray(value)}
    return {path: array for name, part in parts.items() for path, array in under(name, to_arrays(part)).items()}


def from_arrays(kind: type[Stored], arrays: Arrays) -> Stored:
    """The inverse of `to_arrays`, by the fields' annotations."""
    found: Any
    if load := getattr(kind, "from_arrays", None):
        found = load(arrays)
    elif is_dataclass(kind):
        hints, names = get_type_hints(kind), (field.name for field in fields(kind) if field.init)
        found = kind(**{name: from_arrays(hints[name], within(name, arrays)) for name in names})
    elif get_origin(kind) is tuple:
        parts = takewhile(bool, (within(str(place), arrays) for place in count()))
        found = tuple(from_arrays(get_args(kind)[0], part) for part in parts)
    else:
        require("value" in arrays, "one of its arrays is absent")
        found = arrays["value"] if arrays["value"].ndim else arrays["value"].item()
    return found  # type: ignore[no-any-return]


def to_npz(arrays: Arrays) -> bytes:
    np.savez_compressed(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getvalue()


def from_npz(content: bytes) -> Arrays:
    """Raises ValueError for any damage."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            # zipfile passes over what follows a damaged entry of its directory. The file's last record counts them.
            if len(arrays) != int.from_bytes(content[-12:-10], "little"):
                raise ValueError("some of its arrays are absent")
            return {name: arrays[name] for name in arrays}
    except Exception as error:  # zipfile, zlib and NumPy's parser of headers raise a dozen kinds between them
        raise ValueError(f"It is no whole .npz file: {error}") from error
