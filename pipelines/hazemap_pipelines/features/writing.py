"""Building layers as tasks of one window and a run of days. A layer counts once all its windows are judged together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.features.planning import LayerJob
from hazemap_pipelines.features.reading import LayerResult, read_runs, try_jobs
from hazemap_pipelines.features.runs import split_into_runs
from hazemap_pipelines.features.state import DayRecord
from hazemap_pipelines.sources.regrid import forget_regridding
from hazemap_pipelines.workers import Workers


def build_layers(cube: FeatureCube, jobs: Sequence[LayerJob], workers: Workers) -> None:
    # Values that cannot be built again are overwritten only by files that have proved sound in every window.
    tried = try_jobs([job for job in jobs if job.fallback], cube.grid, workers)
    _record(cube, [result for result in tried if result.entry.error])
    by_day, windows = defaultdict(list), windows_of(cube.grid)
    for job in (*(job for job in jobs if not job.fallback), *(each.job for each in tried if not each.entry.error)):
        by_day[job.day].append(job)
    spans = split_into_runs(sorted(by_day), cube.grid, workers, longest=16, windows=len(windows))
    runs = [[job for day in span for job in by_day[day]] for span in spans]
    for results in read_runs(runs, cube.grid, workers, cube):
        _record(cube, results)
    if len(windows) > 1:  # the later stages need the room
        workers.in_every_process(forget_regridding)


def record_of(cube: FeatureCube, source: str, day: date) -> DayRecord:
    return cube.header.static if cube.header.sources[source].static else cube.state.edit(day)


def _record(cube: FeatureCube, results: Sequence[LayerResult]) -> None:
    """Record the layers that count, and clear the others."""
    for result in results:
        job, entry = result.job, result.entry
        if entry.error and job.fallback:
            entry = replace(job.fallback, error=entry.error)
        else:
            written = cube.header.sources[job.source.name].arrays if entry.error else result.windows[0].digests
            cube.write(job.day, [name for name in written if name not in result.names], {})
            digests = {name: " ".join(each.digests[name] for each in result.windows) for name in result.names}
            entry = replace(entry, layers=digests)
        record_of(cube, job.source.name, job.day).sources[job.source.name] = entry
    cube.state.save_days(result.job.day for result in results if not result.job.source.static)
    if any(result.job.source.static for result in results):
        cube.state.save_header()
