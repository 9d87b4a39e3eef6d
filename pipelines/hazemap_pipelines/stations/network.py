"""One network's files to its instruments' daily means. A project screens only the weeks whose files have changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import pairwise
from pathlib import PurePath

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from hazemap.errors import InputError, listed
from hazemap.fingerprint import fingerprint
from hazemap.pollutants import Pollutant
from hazemap.storage import StoredFile
from hazemap_pipelines.stations.files import parse_file
from hazemap_pipelines.stations.inputs import CACHE_VERSION, Cache, NetworkFiles
from hazemap_pipelines.stations.records import Records
from hazemap_pipelines.stations.screening import daily_means, reach_in_days
from hazemap_pipelines.stations.sites import Sites, read_sites
from hazemap_pipelines.tables.containers import stem_of
from hazemap_pipelines.tables.table import station_key

Caches = Mapping[Pollutant, Cache]

BLOCK_DAYS = 64
_A_DAY_OF_READINGS = 24
_REMOVED_IN_PARSING = ("not_a_number", "daily_mean", "undated", "flagged")


@dataclass(frozen=True)
class Scope:
    """The days (counted from 1970) and places that a project needs, and where it keeps its work."""

    days: range
    contains: Callable[[ArrayLike, ArrayLike], NDArray[np.bool_]]
    caches: Caches
    """One for each pollutant of the project. A file is parsed once for them all."""


def screen_network(
    network: NetworkFiles, pollutant: Pollutant, day_zone: tzinfo | None, scope: Scope | None, threads: Executor
) -> tuple[Records, Sites]:
    """Daily means, with the counts, failures and names of all the files, and where the stations stand."""
    settings, name = network.settings, pollutant.name
    given, listed_names = read_sites(settings, network.sites)
    reader = _Reader(network, pollutant, day_zone, scope.caches if scope else {}, threads)
    parts = reader.outlines() if scope else list(threads.map(reader.records, reader.files))
    found = Records.joined(parts)
    may_lack = found.other_stations and not getattr(settings.columns, name) and settings.pollutant != name
    if network.files and not (found.counts["readings"] or found.failures or may_lack):
        others = f" or the {len(network.files) - 1:,} other files" if len(network.files) > 1 else ""
        held = f" Their parameters are: {listed(found.other_parameters)}." if found.other_parameters else ""
        remedy = (
            f"If they go by another name, choose them with columns.{name} or where (--column {name}=NAME, "
            "--where COLUMN=VALUE)."
        )
        if settings.where or getattr(settings.columns, name):
            remedy = f"Check what {'where (--where)' if settings.where else f'columns.{name} (--column)'} chooses."
        raise InputError(f"No {pollutant.label} readings are in {network.files[0].location}{others}.{held} {remedy}")
    _refuse_namesakes(network.files, parts)
    sites = Sites(given, found.positions, settings)
    if scope:
        sites.check_axes(scope.contains)
        means = Records.joined(list(reader.blocks(parts, scope.days, sites.never_within(scope.contains))))
    else:
        means = daily_means(found, settings, settings.applied_to(pollutant), threads)
    counts = found.counts + means.counts
    # A wide table takes any column of numbers for a station, so it gets less credit.
    tolerated = (
        counts["screened"] / 2 if settings.layout == "wide" else max(0.9 * counts["screened"], _A_DAY_OF_READINGS)
    )
    if counts["impossible"] > tolerated:
        low, high = settings.applied_to(pollutant).valid_range
        raise InputError(
            f"{counts['impossible']:,} of the {counts['screened']:,} readings of {pollutant.label} in "
            f"{', '.join(settings.files[:3])} are impossible: below zero, or outside {low:g} to {high:g} "
            f"{pollutant.units}. Check their columns and unit or, if they are codes for a missing value, list them "
            "in sentinels."
        )
    counts["outside"] = counts["readings"] - sum(counts[each] for each in ("screened", *_REMOVED_IN_PARSING))
    return replace(
        found, **means.arrays, instruments=means.instruments, counts=counts, names=found.names | listed_names
    ), sites


def _refuse_namesakes(files: Sequence[StoredFile], parts: Sequence[Records]) -> None:
    """`north/pm25.csv` and `south/pm25.csv` would be averaged as one station."""
    named = sorted(
        (stem_of(file.location), days.start, days.stop - 1, file.location)
        for file, part in zip(files, parts, strict=True)
        if part.instruments
        and part.instruments[0].station == stem_of(file.location)
        and (days := part.without_blanks().days)
    )
    for (name, _, last, one), (other_name, first, _, other) in pairwise(named):
        if name == other_name and first < last and PurePath(one).parent != PurePath(other).parent:
            raise InputError(
                f"{one} and {other} cover the same days, and both would be the station {name!r}. "
                "Name each file after its station or, if they are one station, keep one."
            )


class _Reader:
    """Keeps each file's records, an index of their outlines, and the means of each block of days."""

    def __init__(
        self, network: NetworkFiles, pollutant: Pollutant, day_zone: tzinfo | None, caches: Caches, threads: Executor
    ) -> None:
        self.network, self.pollutant, self.caches, self.threads = network, pollutant, caches, threads
        options, wanted = network.settings.file_options, list(map(network.settings.applied_to, caches or [pollutant]))
        self.parsed_with = options, wanted, day_zone
        self.key = fingerprint(CACHE_VERSION, options.model_dump_json(), wanted, str(day_zone))
        self.files = {f"{fingerprint(self.key, file, file in network.sites)}.records": file for file in network.files}

    def records(self, name: str) -> Records:
        if self.caches and (cached := self.caches[self.pollutant].load(name, Records.from_bytes)):
            return cached
        found = parse_file(file := self.files[name], *self.parsed_with, file in self.network.sites)
        for each, cache in self.caches.items():
            if isinstance(records := found[each.name], Records):
                cache.save(name, records.to_bytes())
        if isinstance(own := found[self.pollutant.name], InputError):
            raise own
        return own

    def outlines(self) -> list[Records]:
        cache, index_name = self.caches[self.pollutant], f"{fingerprint(self.key, self.network.settings.files)}.index"
        cache.wanted.update(self.files)
        index = cache.load(index_name, orjson.loads) or {}
        new = [name for name in self.files if name not in index]
        found = self.threads.map(lambda name: self.records(name).outline().to_bytes().hex(), new)
        index.update(zip(new, found, strict=True))
        cache.save(index_name, orjson.dumps({name: index[name] for name in self.files}))
        return [Records.from_bytes(bytes.fromhex(index[name])) for name in self.files]

    def blocks(self, outlines: Sequence[Records], period: range, far: set[str]) -> Iterator[Records]:
        """The means of the period, block by block, without the `far` stations."""
        settings, cache = self.network.settings, self.caches[self.pollutant]
        reach = reach_in_days(pollutant := settings.applied_to(self.pollutant))
        rules = fingerprint(self.key, settings.model_dump_json(exclude={"exclude", "grade"}), sorted(far))
        spans = {name: outline.days for name, outline in zip(self.files, outlines, strict=True)}
        opened: dict[str, Records] = {}

        def near(name: str) -> Records:
            if name in opened:
                return opened[name]
            records = self.records(name)
            wanted = np.array([station_key(each.station) not in far for each in records.instruments], bool)
            return records.only(wanted.take(records.instrument))

        for start in range(period.start // BLOCK_DAYS * BLOCK_DAYS, period.stop, BLOCK_DAYS):
            days = range(max(start, period.start), min(start + BLOCK_DAYS, period.stop))
            around = range(days.start - reach, days.stop + reach)
            if names := [name for name, span in spans.items() if span.stop > around.start and span.start < around.stop]:
                block = f"{fingerprint(rules, days.start, days.stop, names)}.means"
                if (means := cache.load(block, Records.from_bytes)) is None:
                    opened = dict(zip(names, list(self.threads.map(near, names)), strict=True))
                    records = Records.joined([each.during(around) for each in opened.values()])
                    means = daily_means(records, settings, pollutant, self.threads, days)
                    cache.save(block, means.to_bytes())
                yield means
