"""The lock on a project's stores, and each pollutant's writer under it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date

from hazemap.archive.catalogue import DayEntry
from hazemap.archive.lock import exclusive, exclusive_if_writable
from hazemap.archive.reader import Archive
from hazemap.archive.writer import ArchiveWriter
from hazemap.errors import StoreError
from hazemap.integrity import DAMAGE_MARK, is_marked
from hazemap.pollutants import POLLUTANTS, Pollutant
from hazemap.project import Project
from hazemap_pipelines.features.state import FOLDER, read_state
from hazemap_pipelines.migration import migrate_archive
from hazemap_pipelines.workers import Workers


class Writers:
    def __init__(self, project: Project, check_lock: Callable[[], None], workers: Workers) -> None:
        self._project, self._check_lock, self._workers = project, check_lock, workers
        self._made: dict[Pollutant, ArchiveWriter] = {}
        self.sound: dict[Pollutant, bool] = {}
        """For each pollutant whose publishing has begun: whether it has ended, and left no damage."""

    def of(self, pollutant: Pollutant) -> ArchiveWriter:
        if pollutant not in self._made:
            store = self._project.archive_store
            self._made[pollutant] = ArchiveWriter(store, self._check_lock, self._workers.map, pollutant)
        return self._made[pollutant]

    def published(self, pollutant: Pollutant) -> Mapping[date, DayEntry]:
        return writer.catalogue.days if (writer := self.of(pollutant)).exists else {}

    def check_fits(self) -> None:
        """Refuse a changed region or time zone before any stage works for it."""
        project, settings = self._project, self._project.settings
        for writer in self._stored():
            known = writer.catalogue.description
            # The region is slow to load, and a feature cube refuses another grid by itself.
            grid = project.region.grid if settings.fetch or not read_state(project).header else known.grid
            writer.check_fits(replace(known, grid=grid, timezone=settings.timezone, synthetic=settings.synthetic))

    def finish(self) -> None:
        """After publishing, record the project's pollutants, index and end, even for those that it no longer maps."""
        if not any(self.sound.values()):
            return
        project = self._project
        names, aqi = [each.name for each in project.pollutants], project.settings.aqi
        end = project.settings.period.end
        for writer in self._stored():
            if (wanted := replace(known := writer.catalogue.description, pollutants=names, aqi=aqi, end=end)) != known:
                migrate_archive(writer)
                writer.amend(description=wanted)
                writer.update_cube(project.settings.period.start)
                writer.clean_up(project.settings.production.keep_revisions_days)
        if all(self.sound.values()) and is_marked(project.archive_store):
            project.archive_store.delete(DAMAGE_MARK)

    def _stored(self) -> list[ArchiveWriter]:
        for name in Archive(self._project.archive_store).pollutants:
            with suppress(StoreError):  # it is raised again in that pollutant's own stages
                self.of(POLLUTANTS[name])
        return [writer for writer in self._made.values() if writer.exists]


@contextmanager
def writing(project: Project, workers: Workers) -> Iterator[Writers]:
    """Hold the archive's lock, which covers the models too, and that of the features, which projects may share."""
    with exclusive(project.archive_store) as check_lock:
        writers = Writers(project, check_lock, workers)
        writers.check_fits()
        with exclusive_if_writable(project.features_store / FOLDER):
            yield writers
