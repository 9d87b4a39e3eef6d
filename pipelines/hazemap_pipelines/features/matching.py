"""Station readings joined to the cube's predictors."""

from collections.abc import Collection, Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.grid import Cells, Window, cells_within
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import read_with_derived
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.features.runs import split_into_runs
from hazemap_pipelines.workers import Workers

_Rows = NDArray[np.intp]


def match(
    cube: FeatureCube, readings: pd.DataFrame, workers: Workers | None = None, derived: Collection[str] = ()
) -> pd.DataFrame:
    """The matched table: each reading, in order, with the predictors of its day and of the cell that holds it.

    Readings off the grid have `inside` False and no predictors. `derived` names those of `land_use.py` to add.
    """
    table = readings.filter(["station", "date", "lon", "lat", "pm25"]).reset_index(drop=True)
    rows, columns, inside = cube.grid.locate(table["lon"], table["lat"])
    days, on_grid = table["date"].to_numpy("datetime64[D]"), np.flatnonzero(inside)
    by_day = (own.to_numpy() for _, own in pd.Series(on_grid).groupby(days[inside]))
    requests = [(days[own[0]].item(), own, (rows[own], columns[own])) for own in by_day]
    workers = workers or Workers(0)
    batches = split_into_runs(requests, cube.grid, workers, longest=64)
    names = cube.state.predictors
    values = np.full((len(names), len(table)), np.nan, np.float32)
    for chosen, sampled in workers.map(partial(_sample, cube), batches if names else []):
        values[:, chosen] = sampled
    found = dict(zip(names, values, strict=True))
    found |= {name: np.full(len(table), np.nan, np.float32) for name in derived}
    places = [(window, *cells_within(window, rows, columns)) for window in windows_of(cube.grid) if derived]
    for own, layers in workers.map(partial(_sample_derived, cube, derived), (at for at in places if at[1].any())):
        for name, layer in layers.items():
            found[name][own] = layer
    return pd.concat([table.assign(inside=inside), pd.DataFrame(found, table.index)], axis=1)


def _sample(cube: FeatureCube, requests: Sequence[tuple[date, _Rows, Cells]]) -> tuple[_Rows, NDArray[np.float32]]:
    names = cube.state.predictors
    sampled = [np.stack(list(cube.read(day, names, cells).values())) for day, _, cells in requests]
    return np.concatenate([chosen for _, chosen, _ in requests]), np.concatenate(sampled, axis=1)


def _sample_derived(
    cube: FeatureCube, names: Collection[str], place: tuple[Window, NDArray[np.bool_], Cells]
) -> tuple[NDArray[np.bool_], dict[str, NDArray[np.float32]]]:
    window, own, cells = place
    return own, {name: layer[cells] for name, layer in read_with_derived(cube, date.min, names, window).items()}
