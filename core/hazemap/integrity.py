"""JSON records that carry their own checksum, and the mark by which a reader tells the next run of damage."""

import logging
from contextlib import suppress
from typing import Any

import orjson

from hazemap.errors import DamagedError, StoreError
from hazemap.fingerprint import fingerprint
from hazemap.storage import Store

log = logging.getLogger(__name__)

DAMAGE_MARK = ".damaged"
COPY_SUFFIX = ".copy"
MISMATCH = "it does not match its checksum"
_MISSING = "it is missing"


def damaged(store: Store, key: str, cause: object) -> DamagedError:
    """The error for a file that is not as it was written. It marks the store, so that the next run checks all of it."""
    mark(store)
    cause = _MISSING if isinstance(cause, FileNotFoundError) else cause
    return DamagedError(
        f"{store.address(key)} is damaged ({cause}). `hazemap run` rebuilds it if it can; "
        "otherwise restore it from a backup."
    )


def mark(store: Store) -> bool:
    """Returns False for a reader who may not write."""
    try:
        store.write(DAMAGE_MARK, b"")
    except (OSError, StoreError):
        return False
    return True


def is_marked(store: Store) -> bool:
    return store.stat(DAMAGE_MARK) is not None


def seal(record: object, option: int = 0) -> bytes:
    """A JSON object with a checksum of its values, so that their order and spacing do not matter."""
    plain = orjson.loads(orjson.dumps(record, option=orjson.OPT_NON_STR_KEYS))
    return orjson.dumps(plain | {"checksum": fingerprint(plain)}, option=option)


def unseal(content: bytes, version: str | None = None) -> dict[str, Any]:
    """Raises ValueError. `version` names the record's format version, if it has one: version 1 had no checksums."""
    try:
        record = orjson.loads(content)
    except orjson.JSONDecodeError:
        raise ValueError("it is not whole JSON") from None
    if not isinstance(record, dict):
        raise ValueError("it is not a record of hazemap")
    if "checksum" not in record and version and record.get(version) == 1:
        return record
    if record.pop("checksum", None) != fingerprint(record):
        raise ValueError(MISMATCH)
    return record


def write_twice(store: Store, key: str, content: bytes) -> None:
    """For a record that nothing could rebuild. The copy comes first, so it is never the older."""
    store.write(key + COPY_SUFFIX, content)
    store.write(key, content)


def read_either(store: Store, key: str, version: str | None = None) -> dict[str, Any] | None:
    """A record that was written twice, from its copy if need be. None if there is neither."""
    causes: list[str] = []  # an exception would keep its callers' arrays alive until garbage is collected
    for each in (key, key + COPY_SUFFIX):
        try:
            record = unseal(store.read(each), version)
        except (FileNotFoundError, ValueError) as error:
            causes.append(_MISSING if isinstance(error, FileNotFoundError) else str(error))
        else:
            if causes:
                log.warning("%s Its copy is used.", damaged(store, key, causes[0]))
            return record
    if set(causes) == {_MISSING}:
        return None
    raise damaged(store, key, causes[0])


def check_copies(store: Store, key: str) -> dict[str, str]:
    """A message for each of a record and its copy that is damaged or missing."""
    found = {}
    for each in (key, key + COPY_SUFFIX):
        try:
            unseal(store.read(each))
        except (FileNotFoundError, ValueError) as error:
            found[each] = str(damaged(store, each, error))
    return found


def restore(store: Store, key: str, *, trust_copy: bool = False) -> None:
    """Replace a damaged or missing record with its copy, or the other way round. The caller holds the lock.

    With `trust_copy`, a sound copy also replaces a sound record that differs from it.
    """
    sound = []
    for each in (key, key + COPY_SUFFIX):
        with suppress(FileNotFoundError, ValueError):
            unseal(content := store.read(each))
            sound.append(content)
    if len(sound) == 1 or (trust_copy and len(set(sound)) == 2):
        write_twice(store, key, sound[-1])
