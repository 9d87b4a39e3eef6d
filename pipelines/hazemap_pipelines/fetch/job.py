"""What a provider is given: the days to fetch, the folder, and the means to download and to fail."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Event
from typing import Annotated

import requests
from pydantic import AfterValidator, Field

from hazemap.errors import HazemapError, listed
from hazemap.periods import ONE_DAY, days_between, utc_window
from hazemap.project import Project
from hazemap.settings import Settings
from hazemap_pipelines.fetch.checks import check_file, check_room
from hazemap_pipelines.fetch.credentials import quoted, scrub
from hazemap_pipelines.fetch.errors import StopError, UnavailableError
from hazemap_pipelines.fetch.folder import Folder
from hazemap_pipelines.fetch.web import guard, retrying
from hazemap_pipelines.workers import progress_bar

RECENT = timedelta(days=30)
"""Providers still add to and correct days this young, and stand-ins are fetched for them only."""

_FAILURES_OF_A_DEAD_SERVICE = 4
_ROOM_IN_FILES = 5
"""Large files stop while there is room for those on their way, and so still for small ones and for maps."""


Address = Annotated[str, Field(pattern=r"^https?://\S+$"), AfterValidator(lambda url: url.rstrip("/"))]


class FetchSettings(Settings):
    """An entry of `[fetch]`. Each provider adds its own settings."""

    provider: str


@dataclass(frozen=True)
class Download:
    name: str
    write: Callable[[Path], object]
    """One attempt at writing the file. It leaves the path absent if the provider has nothing for the region."""
    size: int | None = None
    estimate: int | None = None
    """Bytes, where the exact size is not known beforehand."""
    checksum: tuple[str, str] | None = None
    version: str = ""
    """Changes with the content, for a file that can change under its name."""
    subfolder: str = ""
    is_over_region: Callable[[], bool] | None = None
    """A look at part of the file, for a provider that cannot be searched by place."""

    def write_whole(self, path: Path) -> None:
        """Try until the file passes its checks."""

        def attempt() -> None:
            self.write(path)
            if path.exists():
                check_file(path, self.size, self.checksum)

        retrying(attempt)


@dataclass(frozen=True)
class FetchedFile:
    source: str
    name: str
    size: int | None
    """Bytes. In a dry run it may be an estimate, or unknown."""


@dataclass
class FetchJob:
    source: str
    project: Project
    days: list[date]
    """Local days, in order."""
    folder: Folder
    dry_run: bool = False
    progress: bool = False
    session: requests.Session = field(default_factory=lambda: guard(requests.Session()))
    """For the addresses that need no account."""
    files: list[FetchedFile] = field(default_factory=list)
    missing: set[date] = field(default_factory=set)
    """Local days that the final product does not cover. They are asked about again on every run."""
    preliminary: set[date] = field(default_factory=set)
    """Local days that count as delivered, but whose files the provider will replace."""
    _failed: dict[str, list[str]] = field(default_factory=dict)
    """What has failed, by cause."""

    @property
    def failures(self) -> list[str]:
        """One message for each cause."""
        return [describe_failure(self.source, cause, *subjects) for cause, subjects in self._failed.items()]

    @property
    def days_ahead(self) -> list[date]:
        """The local days that the project forecasts, if the job reaches yesterday."""
        today = self.project.today()
        count = self.project.settings.forecast.days if today - ONE_DAY in self.days else 0
        return [today + lead * ONE_DAY for lead in range(count)]

    def is_recent(self, day: date) -> bool:
        return day >= self.project.today() - RECENT

    def utc_days(self, day: date) -> list[date]:
        """The UTC days of a local day, with that of the stamp which ends its last hour."""
        begin, end = utc_window(day, self.project.timezone)
        return days_between(begin.date(), end.date())

    def holds(self, name: str) -> bool:
        """Whether a file has been dealt with, or would have been if this were no dry run."""
        return name in self.folder.files or name in self.folder.empty

    def fetch(self, downloads: Iterable[Download], threads: int = 4) -> None:
        """Download those files that are new or changed."""
        wanted = [each for each in downloads if not self.folder.is_current(each.name, each.size, each.version)]
        if self.dry_run:
            for download in wanted:
                self.announce(download.name, download.size or download.estimate)
            return
        chosen = [each for each in wanted if not each.is_over_region]

        def look(download: Download, is_over_region: Callable[[], bool]) -> None:
            if retrying(is_over_region):
                chosen.append(download)
            else:
                self.folder.empty[download.name] = download.version

        # In this thread: one that an interrupt leaves behind with h5py's lock would keep the process from ending.
        self.run_all({each.name: partial(look, each, each.is_over_region) for each in wanted if each.is_over_region})
        self.run_all({download.name: partial(self.save, download) for download in chosen}, threads)

    def announce(self, name: str, size: int | None) -> None:
        """Stand in for a download in a dry run."""
        self.folder.files[name] = ("", size or 0)
        self.files.append(FetchedFile(self.source, name, size))

    def save(self, download: Download) -> None:
        """Write one file, check it, and only then give it its name."""
        with self.folder.scratch() as scratch:
            check_room(scratch, _ROOM_IN_FILES * (download.size or download.estimate or 0))
            path = scratch / download.name
            download.write_whole(path)
            if not path.exists():
                self.folder.empty[download.name] = download.version
                return
            size = path.stat().st_size
            self.folder.put(path, download.subfolder)
        if download.version:
            self.folder.versions[download.name] = download.version
        self.files.append(FetchedFile(self.source, download.name, size))

    def run_all(self, tasks: Mapping[str, Callable[[], object]], threads: int = 1) -> None:
        """Run named tasks and record their failures. The rest are dropped once the service seems out of reach."""
        stopped = Event()
        in_a_row = 0

        def run(name: str) -> None:
            nonlocal in_a_row
            if stopped.is_set():
                return
            try:
                tasks[name]()
                in_a_row = 0
            except Exception as error:
                in_a_row += isinstance(error, UnavailableError | OSError)
                if stopped.is_set():
                    return
                if isinstance(error, StopError) or in_a_row >= _FAILURES_OF_A_DEAD_SERVICE:
                    stopped.set()
                self.fail(name, error)

        bar = progress_bar(f"Fetching {self.source}", len(tasks), shown=self.progress and len(tasks) > 1)
        # Unlike an executor's threads, these are not waited for after an interrupt.
        with bar as advance, ThreadPool(threads) as pool:
            for _ in pool.imap_unordered(run, tasks) if threads > 1 else map(run, tasks):
                advance()

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Record a failure of the block and go on after it."""
        try:
            yield
        except Exception as error:
            self.fail(what, error)

    def fail(self, what: str, error: Exception) -> None:
        outlook = " The next fetch tries again." if isinstance(error, UnavailableError) else ""
        subjects = self._failed.setdefault(cause_of(error) + outlook, [])
        if not isinstance(error, StopError):  # that one is about the whole service
            subjects.append(what)


def cause_of(error: Exception) -> str:
    return scrub(str(error)) if isinstance(error, HazemapError) else f"{type(error).__name__}: {quoted(error)}"


def describe_failure(source: str, cause: str, *subjects: str) -> str:
    return f"fetch.{source}: {listed(sorted(subjects), 1)}: {cause}" if subjects else f"fetch.{source}: {cause}"
