"""Errors that users can act on. The CLI and the HTTP service each translate them once."""

from collections.abc import Sequence


class HazemapError(Exception):
    """Root of all expected failures. The message names the file or setting, the cause and the remedy."""


class SettingError(HazemapError):
    """The project file, an option or a parameter is wrong."""


class InputError(HazemapError):
    """An input file cannot be read, or holds something other than what was declared."""


class NotPublishedError(HazemapError):
    """The archive has no map for the requested period."""


class OutOfRangeError(HazemapError):
    """A value is beyond what the archive can hold."""


class StoreError(HazemapError):
    """An archive, feature cube or model cannot be read or written as it stands."""


class DamagedError(StoreError):
    """A stored file is missing, or is not what was written."""


class LockedError(StoreError):
    """Another run is writing to the same project."""


def check_format(what: str, found: int, supported: int) -> None:
    """Refuse stored data whose format is newer than this release reads."""
    if found > supported:
        raise StoreError(
            f"{what} has format version {found}, but this hazemap reads up to version {supported}. Upgrade hazemap."
        )


def listed(names: Sequence[str], most: int = 50) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
