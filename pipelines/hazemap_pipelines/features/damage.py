"""Finding the damaged files of the feature cube."""

import logging
from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial

from hazemap.errors import DamagedError, listed
from hazemap.integrity import COPY_SUFFIX, check_copies, damaged, restore
from hazemap.project import Project
from hazemap.zarr_layout import differing
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.layout import metadata_files, move_start
from hazemap_pipelines.features.runs import split_into_runs
from hazemap_pipelines.features.state import FOLDER, HEADER_KEY, CubeState, read_json, read_state
from hazemap_pipelines.workers import Workers

log = logging.getLogger(__name__)

Layer = tuple[date, str]
"""A day and a variable. A static one goes by `date.min`."""


def damaged_layers(cube: FeatureCube, days: Iterable[date], workers: Workers) -> dict[Layer, str]:
    """A message for each layer of these days, or of none, that does not match its digest."""
    runs = split_into_runs(sorted({date.min, *days}), cube.grid, workers, longest=32)
    return dict(
        sorted(each for found in workers.map(partial(_check, cube), runs, "Verifying features") for each in found)
    )


def damaged_records(state: CubeState) -> list[str]:
    """Messages on the records in `_state`, and on the Zarr metadata."""
    store, header, found = state.store, state.header, list[str]()
    if not header:
        return found
    for key in _record_keys(state):
        if header.has_checksums:
            found += check_copies(store, key).values()
            continue
        try:
            read_json(store, key, sealed=False)
        except DamagedError as error:
            found.append(str(error))
    if header.settled and header.has_checksums:
        if header.records not in (None, state.listing()):
            found.append(str(damaged(store, FOLDER, "a file in it is missing or is not the one last written")))
        found += (
            str(damaged(store, key, "it is missing or changed"))
            for key in differing(store, metadata_files(store, header))
        )
    return found


def prepare_repair(project: Project, days: Iterable[date], workers: Workers) -> tuple[CubeState, dict[Layer, str]]:
    """Restore the records. Returns the state that they give, and the damaged layers. The caller holds the lock."""
    state = read_state(project)
    if problems := damaged_records(state):
        _restore_records(state)
        state = read_state(project)
    if not (header := state.header):
        return state, {}
    if problems:
        header.settled, header.planned = None, {}
    move_start(state, header, header.start)
    damage = damaged_layers(FeatureCube(state, header), days, workers)
    if new := problems + [problem for (day, name), problem in damage.items() if name not in header.lost_on(day)]:
        log.warning("Rebuilding what is damaged: %s.", listed([each.partition(" is damaged")[0] for each in new], 1))
    return state, damage


def _restore_records(state: CubeState) -> None:
    """From their copies. One that has no sound copy is dropped, and what it spoke of is built again."""
    for key in _record_keys(state):
        restore(state.store, key, trust_copy=True)
        try:
            read_json(state.store, key)
        except DamagedError:
            state.store.delete(key)
            state.store.delete(key + COPY_SUFFIX)


def _record_keys(state: CubeState) -> list[str]:
    keys = (key for folder in ("days", "files") for key in state.store.list_keys(f"{FOLDER}/{folder}"))
    return sorted({HEADER_KEY, *(name for key in keys if (name := key.removesuffix(COPY_SUFFIX)).endswith(".json"))})


def _check(cube: FeatureCube, days: Sequence[date]) -> list[tuple[Layer, str]]:
    found = []
    for day in days:
        for name, static in cube.header.arrays.items():
            try:
                if static == (day == date.min):
                    cube.read(day, [name])
            except DamagedError as error:
                found.append(((day, name), str(error)))
    return found
