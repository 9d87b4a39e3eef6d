"""Publishing. Files come first, then the catalogue that names them, then the cube that follows it."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from functools import partial
from operator import call
from typing import Any, Protocol, TypeVar

import orjson

from hazemap.archive.catalogue import CATALOGUE_KEY, REVISION_KEY, Catalogue, DayEntry, Description
from hazemap.archive.cog import encode_cog, is_large, strips_of
from hazemap.archive.cube import SeriesCube
from hazemap.archive.lock import exclusive
from hazemap.archive.means import MeanTask
from hazemap.archive.outlook import forecast_label
from hazemap.archive.revisions import write_revision
from hazemap.archive.variables import SHARD, Packed, Product, day_variables, period_variables
from hazemap.errors import DamagedError, StoreError
from hazemap.fingerprint import fingerprint
from hazemap.integrity import restore, write_twice
from hazemap.periods import ONE_DAY, Period
from hazemap.pollutants import PM25, Pollutant
from hazemap.storage import LEFTOVER_KEY, Store

# Present while a writer may have files that no catalogue names, so that only then is the archive searched for them.
UNFINISHED_KEY = ".unfinished"

Item = TypeVar("Item")
Result = TypeVar("Result")


class Mapper(Protocol):
    def __call__(self, task: Callable[[Item], Result], items: Iterable[Item], /) -> Iterable[Result]: ...


def stage_day(
    store: Store,
    description: Description,
    day: date,
    bands: Mapping[str, Packed],
    details: Mapping[str, Any],
    issued: date | None = None,
) -> str:
    """Write a day's files under a new revision, which it returns. Any process may; nothing is published yet.

    With `issued`, they are that day's forecast for `day`.
    """
    label = forecast_label(issued, (day - issued).days) if issued else str(day)
    image, record = encode_day(description, label, bands), orjson.dumps(details)
    revision = fingerprint(image, record)
    write_revision(store, description.product.cog_key(label, revision), image, record)
    return revision


def encode_day(description: Description, label: str, bands: Mapping[str, Packed]) -> bytes:
    ordered = {variable: bands[name] for name, variable in day_variables(description.product).items()}
    return encode_cog(description, ordered, {"period": label})


class ArchiveWriter:
    """The one process that may change a pollutant's maps. Killing it at any moment loses nothing that was published."""

    def __init__(self, store: Store, check_lock: Callable[[], None], run: Mapper, pollutant: Pollutant) -> None:
        self.store = store
        self.product = product = Product.of(pollutant)
        self._check_lock = check_lock
        self._run = run
        self.lost: set[date] = set()
        """Published days without a sound COG. Their means and their part of the cube wait for them."""
        self._catalogue, key = None, product.folder + CATALOGUE_KEY
        with suppress(DamagedError):
            self._catalogue = Catalogue.load(store, product)
        if self._catalogue is None:
            restore(store, key)
            self._catalogue = Catalogue.load(store, product)
        if self._catalogue is None and any(map(self._is_revision, store.list_keys(f"{product.folder}days"))):
            raise StoreError(
                f"{store.location} holds maps, but its {key} is gone. "
                "Restore it from a backup or, to map every day again, move the archive away."
            )
        self._unfinished = product.folder + UNFINISHED_KEY
        self._interrupted = store.stat(self._unfinished) is not None
        self._begun = False

    @classmethod
    @contextmanager
    def locked(cls, store: Store, run: Mapper = map, pollutant: Pollutant = PM25) -> Iterator["ArchiveWriter"]:
        """Take the lock. `run` maps a function over tasks, in any order and any process."""
        with exclusive(store) as check_lock:
            yield cls(store, check_lock, run, pollutant)

    @property
    def exists(self) -> bool:
        return self._catalogue is not None

    @property
    def catalogue(self) -> Catalogue:
        if self._catalogue is None:
            raise StoreError(f"{self.store.location} has no catalogue yet.")
        return self._catalogue

    def check_fits(self, wanted: Description) -> None:
        """Refuse to mix maps of another grid, calendar, origin or packing with the published ones."""
        known_product = self._catalogue.product if self._catalogue else self.product
        if (wanted.product.name, wanted.product.packing_step) != (known_product.name, known_product.packing_step):
            raise StoreError(f"{self.store.location} takes {known_product} here, and not {wanted.product}.")
        if not (self._catalogue and self._catalogue.days):
            return
        for attribute, setting in (("grid", "region"), ("timezone", "timezone"), ("synthetic", "synthetic")):
            if (known := getattr(self._catalogue.description, attribute)) != getattr(wanted, attribute):
                raise StoreError(
                    f"The archive {self.store.location} was made with {attribute} {known}, but the project now "
                    f"has {getattr(wanted, attribute)}. Restore {setting}, or set a new storage.archive."
                )

    def describe(self, description: Description) -> None:
        """Start the archive, or update what it says about itself."""
        self.check_fits(description)
        if not self._catalogue or self._catalogue.description != description:
            known = self._catalogue or Catalogue(description)
            # A pending day has the cube's metadata written again.
            self.commit(replace(known, description=description, pending=sorted({*known.pending, *[*known.days][-1:]})))

    def begin_staging(self) -> None:
        """Call this before any day is staged."""
        if not self._begun:
            self.store.write(self._unfinished, b"")
            self._begun = True

    def publish(self, entries: Mapping[date, DayEntry], means: Iterable[str] = ()) -> None:
        """Make staged days visible, together with the means of their months, seasons and years, and other `means`."""
        old = self.catalogue
        revised = {day for day, new in entries.items() if day not in old.days or old.days[day].revision != new.revision}
        days = dict(sorted({**old.days, **entries}.items()))
        due = {period for day in revised for period in Period.around(day)}
        due.update(map(Period.parse, (*means, *(label for label, revision in old.periods.items() if not revision))))
        new = self._stage_means(replace(old, days=days), due)
        pending, updated = sorted({*old.pending, *revised}), time.time() if revised else old.updated
        rejected = {day: reason for day, reason in old.rejected.items() if day not in entries}
        self.commit(replace(new, pending=pending, updated=updated, rejected=rejected))

    def set_error_model(self, model: str, fields: dict[str, float] | None) -> None:
        """Call this before a model's first day is published, so that means of its days get intervals."""
        if fields:
            self.amend(error_models={model: fields} | self.catalogue.error_models)

    def set_assets(self, files: Mapping[str, tuple[str, bytes]], made_from: str = "") -> None:
        """Replace the layers that belong to no day. Each is a file suffix and its content."""
        folder = f"{self.product.folder}assets"
        keys = {name: f"{folder}/{name}.{fingerprint(content)}{suffix}" for name, (suffix, content) in files.items()}
        self.begin_staging()
        for name, key in keys.items():
            write_revision(self.store, key, files[name][1])
        self.amend(assets=keys, assets_fingerprint=made_from)

    def cube_start(self, first_day: date, preferred: date) -> date:
        """Where the cube's time axis will begin once `first_day` is published."""
        start = self.catalogue.cube_start
        return start if start and start <= first_day else min(preferred, first_day, *self.catalogue.days)

    def update_cube(self, preferred_start: date) -> None:
        """Copy the pending days into the Zarr cube. A new cube begins no later than `preferred_start`."""
        catalogue = self.catalogue
        if not catalogue.days:
            return
        start = catalogue.cube_start
        if start and (start > catalogue.first_day or not SeriesCube(self.store, catalogue).exists()):
            start = None  # its time axis begins too late, or someone deleted it
            self.amend(cube_start=None, cube_stamps={}, pending=list(catalogue.days))
        if not self.catalogue.pending:
            return
        self._check_lock()
        if start is None:
            start = self.cube_start(catalogue.first_day, preferred_start)
            self.store.delete(self.product.cube_key)
        cube = SeriesCube(self.store, self.catalogue)
        for _ in self._run(call, list(cube.tasks(start, self.lost))):
            pass
        cube.write_metadata(start)
        written = self.catalogue.next_stamps(start)
        pending = sorted(day for day in self.lost if (day - start).days // SHARD[0] in written)
        self.amend(pending=pending, cube_start=start, cube_stamps=self.catalogue.cube_stamps | written)

    def clean_up(self, keep_days: float) -> None:
        """Delete revisions replaced more than `keep_days` ago, and what interrupted runs left behind."""
        retired = self.catalogue.retired
        kept = {key: when for key, when in retired.items() if when + keep_days * ONE_DAY.total_seconds() > time.time()}
        doomed = retired.keys() - kept.keys()
        if self._interrupted:
            wanted = self.catalogue.keys() | kept.keys()
            # By their exact form, as the folder may hold its owner's files too.
            unnamed = (key for key in self.store.list_keys() if key not in wanted)
            doomed.update(key for key in unnamed if self._is_revision(key) or LEFTOVER_KEY.fullmatch(key))
        self._check_lock()
        for key in doomed:
            self.store.delete(key)
        self.amend(retired=kept)
        if self._begun or self._interrupted:
            self.store.delete(self._unfinished)
            self._begun = self._interrupted = False

    def _is_revision(self, key: str) -> bool:
        return bool(re.fullmatch(self.product.folder + REVISION_KEY, key))

    def _stage_means(self, state: Catalogue, due: set[Period]) -> Catalogue:
        """Returns the state with the new means."""
        if not due:
            return state
        self.begin_staging()
        revisions = state.periods | {
            str(day): each.revision for day, each in state.days.items() if day not in self.lost
        }
        bounded = {*state.periods_with_intervals} - {period.label for period in due}
        months = {period for period in due if period.kind == "month"}
        for periods in (months, due - months):
            tasks = []
            for period in periods:
                days = (day for day in period.days if day in state.days)
                labels = Counter(str(day) if period in months else f"{day:%Y-%m}" for day in days)
                revisions[period.label] = ""
                if all(map(revisions.get, labels)):
                    tasks.append(MeanTask.of(self.store, state, period, labels, revisions, bounded))
            bounded.update(task.period.label for task in tasks if task.error_model)
            revisions.update(self._write_means(tasks))
        made = state.periods | {period.label: revisions[period.label] for period in due}
        return replace(state, periods=dict(sorted(made.items())), periods_with_intervals=sorted(bounded))

    def _write_means(self, tasks: Sequence[MeanTask]) -> dict[str, str]:
        """Their revisions by label. On a large grid, each strip is a task of its own first."""
        grid = self.catalogue.grid
        bands = len(period_variables(self.product, intervals=True))
        strips = range(len(strips_of(grid)) if is_large(grid, bands, "float32") else 0)
        keys = dict(self._run(call, [partial(task.park_strip, at) for task in tasks for at in strips]))
        tasks = [replace(task, parked=[keys[task.period, at] for at in strips]) for task in tasks]
        revisions = dict(self._run(MeanTask.__call__, tasks))
        for key in set(keys.values()):
            self.store.delete(key)
        return revisions

    def amend(self, **fields: Any) -> None:
        """Commit these values of the catalogue's fields, unless it has them already."""
        if (new := replace(self.catalogue, **fields)) != self.catalogue:
            self.commit(new)

    def commit(self, new: Catalogue) -> None:
        """Replace the catalogue. The files that it names must be in place."""
        old = self._catalogue or new
        changed = [day for day, entry in new.days.items() if old.days.get(day) is not entry]
        in_use = new.keys(changed)
        retired = dict.fromkeys(old.keys(changed), time.time()) | new.retired
        retired = {key: when for key, when in retired.items() if key not in in_use}
        new = replace(new, generation=old.generation + 1, retired=retired)
        self._check_lock()
        self.begin_staging()
        write_twice(self.store, new.key, new.encode())
        self._catalogue = new
