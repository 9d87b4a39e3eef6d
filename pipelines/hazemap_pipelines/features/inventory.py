"""Each source's input files: their digests, the months that they bear on, and those that were deleted."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from hashlib import file_digest
from typing import NamedTuple

import xxhash

from hazemap.errors import InputError
from hazemap.fingerprint import fingerprint
from hazemap.project import Project
from hazemap.storage import StoredFile, is_remote
from hazemap_pipelines.features.state import FOLDER, read_json, write_json
from hazemap_pipelines.features.surveys import Facts, SurveyCache, survey_facts
from hazemap_pipelines.sources.base import Survey
from hazemap_pipelines.sources.gridded import Source, unpacked
from hazemap_pipelines.workers import Workers

_FILES_PER_TASK = 64
_FEWEST_FILES = 4
_LASTING_FIELDS = 4


class Entry(NamedTuple):
    """A file as it was last seen. Only the first four fields outlast a release; the rest sum up its survey."""

    size: int
    version: str
    digest: str
    arrived: int
    """The number of the listing that first saw this content here."""
    error: str | None = None
    surveyed: str = ""
    """Digest at the last survey that succeeded: a file replaced by a broken one still says which days it is for."""
    months: Sequence[int] | None = None
    """The start and stop of the months that it bears on; None for all."""
    traits: str = ""

    @property
    def page(self) -> int:
        return self.months[0] if self.months else 0


class _Change(NamedTuple):
    source: Source
    file: StoredFile
    before: Entry | None
    listing: int


def month_of(day: date) -> int:
    return 12 * day.year + day.month - 1


class Inventory:
    def __init__(self, project: Project, source: Source) -> None:
        self.source, self._project, self._root = source, project, f"{project.root}{os.sep}"
        chosen = source.settings.model_dump(mode="json", exclude={"files"}, exclude_defaults=True)
        self.settings = fingerprint(chosen, None if source.static else source.timezone.key)
        """Fingerprint of all that decides how the files are read."""
        self._store, self._key = project.features_store, f"{FOLDER}/files/{source.name}.json"
        self._cache = SurveyCache(self._store, source, self.settings)

        stored = read_json(self._store, self._key) or {"files": {}, "deleted": {}, "reader": None}
        self._changed = stored["reader"] != self._cache.reader
        self._listing: int = stored.get("listing", 0) + 1
        self.entries = {
            name if is_remote(name) or os.path.isabs(name) else self._root + name: Entry(  # noqa: PTH117 (for speed)
                *(row[:_LASTING_FIELDS] if self._changed else row)
            )
            for name, row in stored["files"].items()
        }
        """By location."""
        self.deleted: dict[str, int] = stored["deleted"]
        """The digest of each deleted file, and the number of the listing that first missed it."""

    def compare(self, files: Iterable[StoredFile]) -> list[_Change]:
        """Take note of the files that have gone. Returns those that are new or changed."""
        known, self.entries, changes = self.entries, {}, []
        for file in files:
            entry = known.pop(file.location, None)
            if entry and (entry.surveyed or entry.error) and (entry.size, entry.version) == (file.size, file.version):
                self.entries[file.location] = entry
            elif self.source.accepts(file):
                changes.append(_Change(self.source, file, entry, self._listing))
        for location, entry in known.items():
            # A file that still exists was not deleted: the project no longer wants it.
            if not entry.error and not self._project.store(location).stat(""):
                self.deleted[entry.digest] = self._listing
        self._changed |= bool(known or changes)
        return changes

    def add(self, change: _Change, entry: Entry, facts: Facts | None) -> None:
        self.entries[change.file.location] = entry
        if facts is not None:
            self._cache.put(entry.page, self._cache_key(change.file.location, entry), facts)
        if not change.before and self.deleted.get(entry.digest) == self._listing:  # moved or renamed
            del self.deleted[entry.digest]

    @property
    def broken(self) -> dict[str, Entry]:
        return {location: entry for location, entry in sorted(self.entries.items()) if entry.error}

    def surveys(self, days: Iterable[date] = ()) -> list[Survey]:
        """Those that bear on `days`, and examples of all the others."""
        near = (self._by_month.get(month, ()) for month in {None, *map(month_of, days)})
        examples = (location for alike in self._by_traits.values() for location in (alike[0], alike[-1]))
        return unpacked([each for location in sorted(set(examples).union(*near)) if (each := self._survey(location))])

    def every_survey(self) -> list[Survey]:
        return unpacked([survey for location in sorted(self.entries) if (survey := self._survey(location))])

    def fingerprints(self, months: Iterable[int]) -> dict[int, str]:
        """For each month, a hash of all that its deliveries depend on."""

        def files(month: int | None) -> list[tuple[object, ...]]:
            return [(name, *self.entries[name][:3], self.entries[name].error) for name in self._by_month.get(month, ())]

        shared = fingerprint(self.source.name, self._cache.reader, sorted(self._by_traits), files(None))
        return {month: fingerprint(shared, files(month)) for month in months}

    def save(self) -> None:
        """Locations inside the project are stored relative to it, so that the folder can move."""
        self._cache.save({self._cache_key(*each) for each in self.entries.items()})
        if self._changed:
            files = {name.removeprefix(self._root): tuple(entry) for name, entry in self.entries.items()}
            content = {"reader": self._cache.reader, "listing": self._listing, "files": files, "deleted": self.deleted}
            write_json(self._store, self._key, content)

    @cached_property
    def _by_month(self) -> Mapping[int | None, list[str]]:
        found: dict[int | None, list[str]] = defaultdict(list)
        for location in sorted(self.entries):
            months = self.entries[location].months
            for month in range(*months) if months else [None]:
                found[month].append(location)
        return found

    @cached_property
    def _by_traits(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for location in sorted(self.entries):
            if traits := self.entries[location].traits:
                found[traits].append(location)
        return found

    def _survey(self, location: str) -> Survey | None:
        entry = self.entries[location]
        file, key = StoredFile(location, entry.size, entry.version), self._cache_key(location, entry)
        if (facts := self._cache.get(entry.page, key)) is None and not entry.error:
            self._cache.put(entry.page, key, facts := survey_facts(self.source, file))
        return None if facts is None else Survey(file, facts)

    def _cache_key(self, location: str, entry: Entry) -> str:
        return f"{entry.surveyed} {location.removeprefix(self._root)}"


def take_inventories(
    project: Project, sources: Sequence[Source], listings: Mapping[str, Sequence[StoredFile]], workers: Workers
) -> list[Inventory]:
    """Hash and survey the listed files that are new or changed."""
    inventories = {source.name: Inventory(project, source) for source in sources}
    changes = [change for name, inventory in inventories.items() for change in inventory.compare(listings[name])]
    count = max(math.ceil(len(changes) / _FILES_PER_TASK), min(workers.count, math.ceil(len(changes) / _FEWEST_FILES)))
    batches = [changes[first::count] for first in range(count)]
    for examined in workers.map(_examine_all, batches, "Surveying files" if len(changes) > _FILES_PER_TASK else ""):
        for change, entry, facts in examined:
            inventories[change.source.name].add(change, entry, facts)
    return list(inventories.values())


def _examine_all(changes: Sequence[_Change]) -> list[tuple[_Change, Entry, Facts | None]]:
    return [(change, *_examine(*change)) for change in changes]


def _examine(source: Source, file: StoredFile, before: Entry | None, listing: int) -> tuple[Entry, Facts | None]:
    before = before or Entry(0, "", "", listing)
    entry = before._replace(size=file.size, version=file.version, error=None)
    if (before.size, before.version) != (file.size, file.version):
        try:
            with file.local() as path, path.open("rb") as content:
                digest = file_digest(content, xxhash.xxh3_128).hexdigest()
        except OSError as error:
            # Without a version the next run tries again, since the fault is not in the file's content.
            problem = f"{file.location} cannot be opened: {error}. Check that it is there and may be read."
            return entry._replace(version="", error=problem), None
        entry = entry if digest == before.digest else entry._replace(digest=digest, arrived=listing)
    if entry.surveyed == entry.digest:
        return entry, None
    try:
        facts = survey_facts(source, file)
    except InputError as error:
        return entry._replace(error=str(error)), None
    parts = unpacked([Survey(file, facts)])
    span, traits = source.span(parts), sorted({fingerprint(source.traits(part)) for part in parts})
    months = None if span is None else (month_of(span[0]), month_of(span[1]) + 1)
    return entry._replace(surveyed=entry.digest, months=months, traits=fingerprint(traits)), facts
