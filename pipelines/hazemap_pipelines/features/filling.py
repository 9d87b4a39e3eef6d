"""Keeps `aod_filled` in step with the days that it draws on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache, partial
from itertools import groupby, zip_longest
from operator import itemgetter

from hazemap.fingerprint import fingerprint
from hazemap.grid import Window
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.features.runs import overlapped, split_into_runs
from hazemap_pipelines.features.state import AOD, AOD_FILLED, LACKING, MODEL_AOD
from hazemap_pipelines.sources.base import Field
from hazemap_pipelines.workers import Workers

REACH_DAYS = 7


@dataclass(frozen=True)
class _Fill:
    day: date
    offsets: tuple[int, ...]
    """The other days that it draws on."""
    inputs: str


def neighbour_offsets(observed: Sequence[int], *, modelled: bool) -> tuple[int, ...]:
    """Which of the days with observed AOD, given as offsets within reach, inform the fill.

    Later days serve only when there is nothing else. So a new day does not revise published ones, and the model
    is trained on the same kind of fill that it meets in daily production.
    """
    if modelled or any(offset <= 0 for offset in observed):
        return tuple(offset for offset in observed if offset < 0)
    return tuple(observed)


def update_fill(cube: FeatureCube, days: Sequence[date], damaged: Collection[date], workers: Workers) -> list[date]:
    """Refill those of `days`, and of the built days within reach of them, whose inputs changed or that are damaged."""
    state = cube.state
    if AOD_FILLED not in cube.header.arrays:
        return []
    window = range(-REACH_DAYS, REACH_DAYS + 1)
    digests = lru_cache(4 * REACH_DAYS)(state.digests)
    fills = {}
    for day in sorted({day + timedelta(offset) for day in days for offset in window}):
        if record := state.record(day):
            observed = {offset: d for offset in window if (d := digests(day + timedelta(offset)).get(AOD))}
            model = digests(day).get(MODEL_AOD)
            offsets = neighbour_offsets(list(observed), modelled=model is not None)
            inputs = fingerprint(model, {offset: observed.get(offset) for offset in (0, *offsets)})
            # A fill that has lost some of its inputs for good would come out worse than it was.
            lacking = any({AOD, MODEL_AOD} & cube.header.lost_on(day + timedelta(offset)) for offset in (0, *offsets))
            if record.fill_inputs not in (inputs, inputs + LACKING * lacking) or (day in damaged and not lacking):
                fills[day] = _Fill(day, offsets, inputs + LACKING * lacking)
                record.fill_inputs = None
    state.save_days(fills)

    # Long runs, since each one first prepares the week before it.
    spans = split_into_runs(list(fills), cube.grid, workers, longest=64)
    runs = [[fills[day] for day in span] for span in spans]
    for filled in workers.map(partial(_fill_run, cube), runs, "Filling AOD gaps"):
        for day, digest in filled.items():
            record = state.edit(day)
            record.fill_inputs, record.fill_digest = fills[day].inputs, digest
        state.save_days(filled)
    return list(fills)


def _fill_run(cube: FeatureCube, fills: Sequence[_Fill]) -> dict[date, str | None]:
    def store(filled: tuple[date, Window, Field | None]) -> tuple[date, str | None]:
        day, window, aod = filled
        return day, cube.write(day, [AOD_FILLED], {} if aod is None else {AOD_FILLED: aod}, window).get(AOD_FILLED)

    by_day = groupby(overlapped(store, _filled(cube, fills), 2), itemgetter(0))
    return {day: " ".join(digest for _, digest in windows if digest) or None for day, windows in by_day}


def _filled(cube: FeatureCube, fills: Sequence[_Fill]) -> Iterator[tuple[date, Window, Field | None]]:
    from hazemap_pipelines.features.gapfill import AodLayer, fill_gaps  # only those who fill wait for numba
    from hazemap_pipelines.features.halos import PaddedWindow

    windows = windows_of(cube.grid)
    parts = [PaddedWindow.of(window, cube.grid.shape) for window in windows]

    def layer(name: str, day: date) -> AodLayer | None:
        if name not in cube.state.digests(day) or name in cube.header.lost_on(day):
            return None
        return AodLayer(lambda window: cube.read(day, [name], window)[name], parts)

    observed = lru_cache(REACH_DAYS + 2)(partial(layer, AOD))
    for fill in fills:
        neighbours = {offset: each for offset in fill.offsets if (each := observed(fill.day + timedelta(offset)))}
        filled = fill_gaps(observed(fill.day), neighbours, layer(MODEL_AOD, fill.day), parts)
        yield from ((fill.day, window, aod) for window, aod in zip_longest(windows, filled))
