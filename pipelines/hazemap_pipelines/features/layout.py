"""The cube as Zarr v3: one shard per variable, day and tile, so no two tasks ever write one file."""

import math
import re
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import orjson

from hazemap.archive import variables
from hazemap.grid import Grid, Window
from hazemap.project import Project
from hazemap.shards import ShardedArray
from hazemap.storage import Store
from hazemap.zarr_layout import differing, group_files
from hazemap_pipelines.features.runs import overlapped
from hazemap_pipelines.features.state import AOD_FILLED, AOD_GAP, FOLDER, CubeState, Header

TILE_SIDE = 1024
# Windows are wide because providers' files are decoded in whole rows.
_TILES_A_WINDOW = 3
# Within a tile, strips of whole rows are written and read faster than squares, and a read still skips most of them.
_STRIP_CELLS = 45_000
_PARKED = f"{FOLDER}/parked"
_DAILY_SHARD = re.compile(r"([^/]+/c)\.(\d+)(\.\d+\.\d+)")


def layer_array(store: Store, name: str, grid: Grid, *, static: bool, checksums: bool = True) -> ShardedArray:
    height, width, rows = _tile(grid, checksums=checksums)
    day = () if static else (1,)
    shard, strip = (*day, height, width), (*day, rows, width)
    dtype, fill = ("uint8", int(variables.AodGap.NO_FILE)) if name == AOD_GAP else ("float32", "NaN")
    # Different separators let a name change between static and daily without one's file in the other's way.
    return ShardedArray(store, name, grid, shard, strip, dtype, fill, 1, "shuffle", "/" if static else ".", checksums)


def windows_of(grid: Grid) -> list[Window]:
    """The parts of a grid that tasks work on, row by row. Each is a few whole tiles, side by side."""
    height, width, _ = _tile(grid)
    across = math.ceil(grid.width / width)
    count = math.ceil(across / _TILES_A_WINDOW)
    edges = [min(width * (across * part // count), grid.width) for part in range(count + 1)]
    return [(rows, slice(*columns)) for rows, _ in grid.split(height, grid.width) for columns in pairwise(edges)]


def _tile(grid: Grid, *, checksums: bool = True) -> tuple[int, int, int]:
    """The height and width of equal tiles with next to no padding, and their strips' height. Version 1 has one tile."""
    height, width = (math.ceil(side / math.ceil(side / TILE_SIDE)) if checksums else side for side in grid.shape)
    rows = math.ceil(height / math.ceil(height * width / _STRIP_CELLS))
    return rows * math.ceil(height / rows), width, rows


def metadata_files(store: Store, header: Header) -> dict[str, bytes]:
    """The coordinates and the Zarr metadata by key. The consolidated copy is last."""
    attributes = {name: each for layout in header.sources.values() for name, each in layout.variables.items()} | {
        AOD_GAP: variables.AOD_GAP.attributes(()),
        AOD_FILLED: {"long_name": "Aerosol optical depth with its gaps filled", "units": "1"},
    }
    arrays = {
        name: (layer_array(store, name, header.grid, static=static).metadata, attributes[name])
        for name, static in header.arrays.items()
    }
    own = header.description | {"format_version": header.format_version}
    return group_files(header.grid, header.start, header.length, own, arrays)


def publish_metadata(project: Project, store: Store, header: Header) -> None:
    """Bring the Zarr metadata in line with the header."""
    settings = project.settings
    header.description = {
        "title": f"Predictors of {settings.name}",
        "timezone": settings.timezone,
        "synthetic": int(settings.synthetic),
    }
    files = metadata_files(store, header)
    if not (outdated := differing(store, files)):
        return
    before = set()
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        before = set(orjson.loads(store.read("zarr.json"))["consolidated_metadata"]["metadata"])
    for name in (name for name in before if f"{name}/zarr.json" not in files):
        # The values stay: the source may come back after its raw files have gone.
        store.delete(f"{name}/zarr.json")
    overlapped(lambda key: store.write(key, files[key]), outdated[:-1], 32)
    store.write(outdated[-1], files[outdated[-1]])


def move_start(state: CubeState, header: Header, start: date) -> None:
    """Begin the time axis earlier, or finish a move that was interrupted.

    Shards are parked and then put in their new places. Either step can be repeated, and the cube has no Zarr
    metadata meanwhile, so no reader takes one day for another.
    """
    store = state.store
    while header.move or start < header.start:
        if not header.move:
            header.move = {"days": (header.start - start).days, "parked": False}
            state.save_header()
        shift = header.move["days"]
        if not header.move["parked"]:
            store.delete("zarr.json")
            for key in store.list_keys():
                if key.endswith("/zarr.json"):
                    store.delete(key)
                elif _DAILY_SHARD.fullmatch(key):
                    _rename(store, key, f"{_PARKED}/{key}")
            header.move["parked"] = True
            state.save_header()
        for key in store.list_keys(_PARKED):
            if shard := _DAILY_SHARD.fullmatch(key.removeprefix(f"{_PARKED}/")):
                _rename(store, key, f"{shard[1]}.{int(shard[2]) + shift}{shard[3]}")
        header.start, header.length, header.move = header.start - timedelta(shift), header.length + shift, None
        state.save_header()


def _rename(store: Store, key: str, new_key: str) -> None:
    if store.remote:
        store.filesystem.cp_file(store.address(key), store.address(new_key))
        store.delete(key)
        return
    target = Path(store.address(new_key))
    target.parent.mkdir(parents=True, exist_ok=True)
    Path(store.address(key)).replace(target)
