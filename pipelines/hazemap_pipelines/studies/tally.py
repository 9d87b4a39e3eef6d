"""Counts and sums over published days, cell by cell. Months are read in parallel, and then added up."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import groupby
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.analysis import means
from hazemap.archive.catalogue import Catalogue, Description, Edition
from hazemap.archive.reader import Archive
from hazemap.archive.variables import NODATA, AodGap
from hazemap.grid import Grid
from hazemap.storage import Store
from hazemap_pipelines.models.base import Arrays
from hazemap_pipelines.studies.jobs import StudyJob, job_key, run_jobs
from hazemap_pipelines.workers import Workers

Label = TypeVar("Label", bound=Hashable)

REASONS = [code.name.lower() for code in AodGap]
_SUMS = ("reasons", "valid", "total", "above")
_SECONDS_PER_CELL = 4e-8


@dataclass(frozen=True)
class Tally(means.Tally):
    days: list[date]
    above: NDArray[np.uint16]
    """Days at or above each limit."""


def tally_days(
    store: Store,
    catalogue: Catalogue,
    periods: Mapping[Label, Sequence[date]],
    workers: Workers,
    saved: Store | None = None,
    limits: Sequence[float] = (),
) -> tuple[dict[Label, Tally], pd.DataFrame, pd.DataFrame]:
    """A tally for each list of days; each day's cells by reason; and the region's readings with held-out estimates."""
    description, grid, jobs = catalogue.description, catalogue.grid, []
    wanted_by: dict[str, list[Label]] = {}
    for label, days in periods.items():
        for _, month in groupby(days, lambda day: (day.year, day.month)):
            editions = [catalogue.edition(day) for day in month]
            key = job_key("tally and faults", [edition.key for edition in editions], limits)
            seconds = len(editions) * (0.005 + _SECONDS_PER_CELL * grid.width * grid.height)
            jobs.append(StudyJob(key, seconds, partial(_read_month, store, description, editions, limits)))
            wanted_by.setdefault(key, []).append(label)
    sums = {label: _empty(grid, limits) for label in periods}
    daily, readings = [], []
    for key, arrays in run_jobs(jobs, workers, saved, "Reading the maps"):
        for label in wanted_by[key]:
            for name in _SUMS:
                sums[label][name] += arrays[name]
        daily.append(pd.DataFrame(arrays["daily"], columns=REASONS).assign(date=arrays["days"]))
        readings.append(pd.DataFrame({n.removeprefix("at_"): a for n, a in arrays.items() if n.startswith("at_")}))
    step = description.product.packing_step
    tallies = {label: Tally(step, days=list(days), **sums[label]) for label, days in periods.items()}
    return tallies, _distinct(daily, ["date"])[["date", *REASONS]], _distinct(readings, ["date", "station"])


def _distinct(parts: Iterable[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    return pd.concat(parts).drop_duplicates(keys).sort_values(keys, ignore_index=True)


def _empty(grid: Grid, limits: Sequence[float]) -> Arrays:
    above, tally = np.zeros((len(limits), *grid.shape), np.uint16), means.Tally.empty(1, grid.shape)
    return {"reasons": tally.reasons, "valid": tally.valid, "total": tally.total, "above": above}


def _read_month(store: Store, description: Description, editions: Sequence[Edition], limits: Sequence[float]) -> Arrays:
    grid, variable = description.grid, editions[0].variables[description.product.name]
    archive, sums = Archive(store), _empty(grid, limits)
    tally, daily, readings = means.Tally(variable.scale, sums["reasons"], sums["valid"], sums["total"]), [], []
    for edition in editions:
        packed, gap = archive.read(edition, [variable.name, "aod_gap"]).values()
        tally.add_day(packed, gap)
        values = variable.unpack(packed)
        for days, limit in zip(sums["above"], limits, strict=True):
            days += values >= np.float32(limit)
        daily.append([np.count_nonzero(gap == code.value) for code in AodGap])
        readings.append(_readings(archive, grid, edition, variable.name, gap))
    days = np.array([edition.period.start for edition in editions], "datetime64[s]")
    columns = {f"at_{name}": np.concatenate([each[name] for each in readings]) for name in readings[0]}
    return sums | columns | {"days": days, "daily": np.array(daily)}


def _readings(archive: Archive, grid: Grid, edition: Edition, pollutant: str, gap: NDArray[np.uint16]) -> Arrays:
    records = archive.details(edition)["stations"]
    found: Arrays = {"station": np.array([record["station"] for record in records], str)}
    found["date"] = np.full(len(records), edition.period.start, "datetime64[s]")
    recorded = {name: name for name in ("lon", "lat", "lower", "upper", "expected")}
    recorded |= {"value": pollutant, "predicted": "estimate"}
    found |= {name: np.array([record.get(key) for record in records], np.float64) for name, key in recorded.items()}
    found["set_aside"] = np.array([record.get("set_aside", False) for record in records], bool)
    rows, columns, inside = grid.locate(found["lon"], found["lat"])
    found["observed"] = gap[rows, columns] == AodGap.OBSERVED.value
    return {name: values[inside & (gap[rows, columns] != NODATA)] for name, values in found.items()}
