"""Reading one job window by window, and the checks that stop a wrongly declared source before long work."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.variables import AodGap
from hazemap.errors import InputError, SettingError
from hazemap.grid import Cells, Grid, Window, cells_within
from hazemap.project import Project
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.inventory import Inventory
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.features.planning import LayerJob, SourcePlan
from hazemap_pipelines.features.runs import overlapped
from hazemap_pipelines.features.state import AOD, AOD_GAP, SourceDay
from hazemap_pipelines.sources.base import Field, Predictor
from hazemap_pipelines.workers import Workers

_PROBES = 8
_SAMPLE_CELLS = 1024
_ENOUGH_CELLS = 100
# A delivered day of these may be all cloud. Of any other predictor, an empty day is one that the provider still owes.
_HIDDEN_BY_CLOUD = frozenset({"lst", "ndvi", "no2", "water_vapour"})


@dataclass(frozen=True)
class WindowResult:
    """What a job's files give to one window."""

    layers: dict[str, NDArray[Any]] = field(default_factory=dict)
    samples: dict[str, tuple[Field, Field]] = field(default_factory=dict)
    """What `_samples` gives for each predictor."""
    has_aod_file: bool = False
    error: str | None = None
    digests: dict[str, str] = field(default_factory=dict)
    """Of the layers, once they are stored."""


@dataclass(frozen=True)
class LayerResult:
    job: LayerJob
    entry: SourceDay
    windows: Sequence[WindowResult]
    names: Sequence[str] = ()
    """Of the layers that have any value."""
    implausible: bool = False

    @property
    def has_values(self) -> bool:
        """Whether any of them is a predictor."""
        return any(name != AOD_GAP for name in self.names)


def read_job(job: LayerJob, window: Window) -> WindowResult:
    """Read a job's files onto a window. One that is unreadable raises nothing."""
    if job.delivery is None:
        return WindowResult()
    try:
        read = job.source.within(window).read(job.day, job.delivery)
    except InputError as error:
        return WindowResult(error=str(error))
    layers: dict[str, NDArray[Any]] = {name: read.fields[name] for name in job.variables if name in read.fields}
    cells = _spread_cells(job.source.grid, window)
    samples = {name: _samples(values, cells) for name, values in layers.items()}
    if AOD not in read.fields or job.source.static:
        return WindowResult(layers, samples)
    if (gap := read.aod_gap) is None:
        gap = np.where(np.isfinite(read.fields[AOD]), np.uint8(AodGap.OBSERVED), np.uint8(AodGap.NO_RETRIEVAL))
    return WindowResult(layers | {AOD_GAP: gap}, samples, bool((gap != np.uint8(AodGap.NO_FILE)).any()))


def judge(job: LayerJob, windows: Sequence[WindowResult]) -> LayerResult:
    """The outcome of a job, from all of its windows. A file that is unreadable or implausible fails it."""
    if job.delivery is None:
        return LayerResult(job, job.entry, windows)
    if error := next((each.error for each in windows if each.error), None):
        return LayerResult(job, replace(job.entry, status="failed", error=error), windows)
    names = []
    for name in windows[0].samples:
        spread, scarce = map(np.concatenate, zip(*(each.samples[name] for each in windows), strict=True))
        if not len(sample := np.sort(spread if len(spread) else scarce)):
            continue
        if cause := _implausibility(sample, job.variables[name]):
            problem = (
                f"{job.delivery.surveys[0].file.location}: {name} is typically {sample[len(sample) // 2]:.6g} on "
                f"{job.day}, {cause}. "
                f"Check the units, scale, offset and band of sources.{job.source.name} in hazemap.toml."
                + (" MAIAC's integers need scale = 0.001." if name == AOD else "")
            )
            return LayerResult(job, replace(job.entry, status="failed", error=problem), windows, implausible=True)
        names.append(name)
    names += [AOD_GAP] * any(each.has_aod_file for each in windows)
    delivered = names or (AOD not in windows[0].samples and not _HIDDEN_BY_CLOUD.isdisjoint(job.variables))
    return LayerResult(job, job.entry if delivered else replace(job.entry, status="missing"), windows, names)


def read_runs(
    runs: Sequence[Sequence[LayerJob]], grid: Grid, workers: Workers, cube: FeatureCube | None = None
) -> Iterator[list[LayerResult]]:
    """Each run's results, once all of its windows are read. The workers store the layers in `cube`, if given."""
    windows, finished = windows_of(grid), defaultdict[int, dict[int, list[WindowResult]]](dict)
    tasks = [(at, run, part, window) for at, run in enumerate(runs) for part, window in enumerate(windows)]
    for at, part, results in workers.map(partial(_read_run, cube), tasks, "Building features" if cube else ""):
        finished[at][part] = results
        if len(finished[at]) == len(windows):
            by_job = zip(runs[at], *(each for _, each in sorted(finished.pop(at).items())), strict=True)
            yield [judge(job, own) for job, *own in by_job]


def _read_run(
    cube: FeatureCube | None, task: tuple[int, Sequence[LayerJob], int, Window]
) -> tuple[int, int, list[WindowResult]]:
    at, jobs, part, window = task
    read = ((job, window, read_job(job, window)) for job in jobs)
    return at, part, overlapped(lambda each: _stored(cube, *each), read, 3)


def _stored(cube: FeatureCube | None, job: LayerJob, window: Window, result: WindowResult) -> WindowResult:
    """The result without its layers."""
    if cube and not result.error:
        names = cube.header.sources[job.source.name].arrays
        result = replace(result, digests=cube.write(job.day, names, result.layers, window))
    return replace(result, layers={})


def try_jobs(jobs: Sequence[LayerJob], grid: Grid, workers: Workers) -> list[LayerResult]:
    """Read jobs and store nothing."""
    return [result for (result,) in read_runs([[job] for job in jobs], grid, workers)]


def check_listing(project: Project, inventory: Inventory) -> None:
    """Refuse a source that has never had a file, unless its files are still to be fetched."""
    source = inventory.source
    if inventory.entries or inventory.deleted or _fetches(project):
        return
    patterns = ", ".join(source.settings.files)
    others = project.find(source.settings.files)
    cause = f"no file that matches {patterns} is of this source's kind (one is {others[0].name})" if others else None
    raise SettingError(
        f"hazemap.toml: sources.{source.name}.files: {cause or f'no file matches {patterns} in {project.root}'}. "
        "Correct the pattern, or remove the source."
    )


def probe(plans: Sequence[SourcePlan], grid: Grid, workers: Workers) -> dict[str, list[LayerResult]]:
    """Read a few days of each source, until one has values or implausible ones."""
    results, waiting = dict[str, list[LayerResult]](), {}
    for plan in plans:
        jobs, name = [job for job in plan.jobs if job.delivery], plan.inventory.source.name
        spread = {round(place) for place in np.linspace(0, len(jobs) - 1, min(len(jobs), _PROBES))}
        results[name], waiting[name] = [], [jobs[index] for index in sorted(spread)]
    while jobs := [own.pop(0) for own in waiting.values() if own]:
        for result in try_jobs(jobs, grid, workers):
            results[result.job.source.name].append(result)
            if result.implausible or result.has_values:
                del waiting[result.job.source.name]
    return results


def check_values(project: Project, inventory: Inventory, results: Sequence[LayerResult]) -> None:
    """Refuse a source whose probe found implausible values, or none where there should be some."""
    source, present = inventory.source, list(inventory.entries.values())
    if len(present) > 1 and all(entry.error and entry.version for entry in present):
        raise InputError(f"sources.{source.name}: none of its {len(present)} files can be used. {present[0].error}")
    if results and results[-1].implausible:
        raise InputError(results[-1].entry.error)
    excused = _fetches(project) or inventory.broken or inventory.deleted
    if excused or any(each.entry.status != "missing" for each in results):
        return
    days = project.days()
    surveys = inventory.surveys(days)
    # A few empty days are ordinary, but not when they are all that the source has.
    if len(results) == _PROBES or len(results) >= len(source.deliveries(surveys, days[:1] if source.static else days)):
        when = "" if source.static else f" on any day from {days[0]} to {days[-1]}"
        raise InputError(
            f"sources.{source.name}: no file has a value inside the region ({source.grid}){when}; one of them is "
            f"{min(inventory.entries)}. Check the files' extent, coordinate system and dates, and that files of "
            "values and of flags differ in name only by their layer; or remove the source."
        )


def _fetches(project: Project) -> bool:
    return "fetch" in project.settings.model_fields_set


def _spread_cells(grid: Grid, window: Window) -> Cells:
    """A window's share of cells that are spread over the whole grid."""
    size = grid.width * grid.height
    return cells_within(window, *np.divmod(np.arange(0, size, size // _SAMPLE_CELLS | 1), grid.width))[1]


def _samples(values: Field, cells: Cells) -> tuple[Field, Field]:
    """A window's values at some cells and, if none of those has one, at all its cells."""
    spread = values[cells]
    spread = spread[np.isfinite(spread)]
    return spread, spread[:0] if len(spread) else values[np.isfinite(values)]


def _implausibility(sample: Field, variable: Predictor) -> str | None:
    low, high = variable.plausible
    if not low <= sample[len(sample) // 2] <= high:
        return f"but {low:g} to {high:g} is plausible (units: {variable.units})"
    sizes = np.abs(sample[sample != 0])
    if len(sizes) >= _ENOUGH_CELLS and 2 * np.count_nonzero(sizes < variable.resolution) > len(sizes):
        return "as if it had been scaled twice"
    return None
