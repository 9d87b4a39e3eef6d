"""A network's files, and the disposable cache of what was made from them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from hazemap.errors import SettingError
from hazemap.storage import PARTIAL_SUFFIX, Store, StoredFile, find_files
from hazemap_pipelines.stations.settings import NetworkSettings

Loaded = TypeVar("Loaded")

# Raise it whenever the same files and settings would give other records or means.
CACHE_VERSION = 15
_WORKBOOK = re.compile(r"(?i)\.(xls[xmb]?|ods)$")


@dataclass(frozen=True)
class NetworkFiles:
    settings: NetworkSettings
    files: list[StoredFile]
    sites: list[StoredFile]

    @classmethod
    def find(cls, settings: NetworkSettings, root: Path) -> "NetworkFiles":
        """List a network's files. Lists of sites may lie among the readings, and a workbook may be both."""
        sites = find_files(settings.sites or (), root)
        matches = find_files(settings.files, root)
        files = [file for file in matches if file not in sites or _WORKBOOK.search(file.name)] or matches
        for name, patterns, found in (("files", settings.files, files), ("sites", settings.sites, sites)):
            if patterns and not found:
                raise SettingError(f"stations.{name}: no file matches {', '.join(patterns)} in {root}.")
        return cls(settings, files, sites)


@dataclass(frozen=True)
class Cache:
    """Files named after all that they depend on. One that is missing or damaged is simply made again."""

    folder: Path
    wanted: set[str] = field(default_factory=set)
    """The names that `tidy` spares: all that were asked for or saved."""

    def load(self, name: str, decode: Callable[[bytes], Loaded]) -> Loaded | None:
        self.wanted.add(name)
        with suppress(OSError):
            stored = (self.folder / name).read_bytes()
            if stored[-4:] == crc32(content := stored[:-4]).to_bytes(4):
                return decode(content)
        return None

    def save(self, name: str, content: bytes) -> None:
        self.wanted.add(name)
        with suppress(OSError):  # a project on a read-only disk is only slower
            Store(str(self.folder)).write(name, content + crc32(content).to_bytes(4))

    def tidy(self) -> None:
        with suppress(OSError):
            for path in self.folder.iterdir():
                if path.name not in self.wanted and path.is_file() and path.suffix != PARTIAL_SUFFIX:
                    path.unlink(missing_ok=True)
