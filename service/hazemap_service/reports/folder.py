"""The folder of one study or report. Only files that an earlier run wrote there are ever replaced."""

from collections.abc import Mapping
from pathlib import Path

import orjson

from hazemap.errors import SettingError, check_format
from hazemap.storage import Store, making_folder, write_together

PAGE = "index.html"
_FORMAT = 1
_LISTING = ".hazemap-output.json"
_SAVED = ".resume"


class Folder:
    def __init__(self, path: Path, kind: str) -> None:
        """Refuse, before any work, a folder that holds something else."""
        self.path, self._kind = path.expanduser(), kind
        self._store = Store(str(self.path))
        self._files: list[str] = []
        taken = SettingError(
            f"{self.path} holds something other than an earlier `hazemap {kind}`. Name a new folder with --output."
        )
        if self._store.stat(_LISTING):
            try:
                listing = orjson.loads(self._store.read(_LISTING))
                check_format(str(self.path), listing["format"], _FORMAT)
                self._files = [Path(name).name for name in listing["files"]]
                if listing["kind"] != kind:
                    raise taken
            except (ValueError, KeyError, TypeError):
                raise taken from None
        elif self.path.is_file() or any(self.path.glob("[!.]*")):
            raise taken

    @property
    def saved(self) -> Store:
        """Where finished tasks are kept."""
        return self._store / _SAVED

    def write(self, files: Mapping[str, bytes]) -> Path:
        """Replace the earlier run's files with these, all or none, and return the page."""
        for name in files:
            if name not in self._files and (self.path / name).exists():
                raise SettingError(f"{self.path / name} is not hazemap's, and would be replaced. Move it away.")
        stale = [name for name in self._files if name not in files]
        contents = {_LISTING: self._listing([*stale, *files]), **files}
        with making_folder(self.path):
            write_together({self.path / name: content for name, content in contents.items()})
        for name in stale:
            (self.path / name).unlink(missing_ok=True)
        self._files = list(files)
        if stale:
            self._store.write(_LISTING, self._listing(self._files))
        return self.path / PAGE

    def _listing(self, names: list[str]) -> bytes:
        return orjson.dumps({"format": _FORMAT, "kind": self._kind, "files": names})
