"""The AOD fill against nearest-neighbour fill: real Mexico City AOD, hidden under the real gaps of other days."""

import time
from collections.abc import Iterator

import numpy as np
import rasterio
from scipy.ndimage import distance_transform_edt

from benchmarks.timing import SHARED_DATA, Row
from hazemap.grid import Grid
from hazemap_pipelines.features.filling import REACH_DAYS
from hazemap_pipelines.features.gapfill import AodLayer, fill_gaps
from hazemap_pipelines.features.halos import PaddedWindow
from hazemap_pipelines.sources.base import Field

AOD_BAND = 7


def read_days() -> list[Field]:
    days = []
    for path in sorted((SHARED_DATA / "mexico_city" / "aod_met").glob("*.tif")):
        with rasterio.open(path) as file:
            days.append(file.read(AOD_BAND, out_dtype="float32") / np.float32(1000))
    if not days:
        raise SystemExit(f"This benchmark needs the Mexico City rasters in {SHARED_DATA}.")
    return days


class InMemory:
    """The fill of arrays of one shape, as one window or in windows of at most `side` cells each way."""

    def __init__(self, shape: tuple[int, int], side: int = 10_000) -> None:
        self.parts = [PaddedWindow.of(window, shape) for window in Grid(0, 0, *shape[::-1]).split(side, side)]
        self.shape = shape

    def layer(self, aod: Field | None) -> AodLayer | None:
        return None if aod is None or np.isnan(aod).all() else AodLayer(aod.__getitem__, self.parts)

    def fill(self, aod: Field, neighbours: dict[int, AodLayer], model: Field | None = None) -> Field:
        filled = np.full(self.shape, np.nan, np.float32)
        windows = fill_gaps(self.layer(aod), neighbours, self.layer(model), self.parts)
        for part, values in zip(self.parts, windows, strict=False):
            filled[part.window] = values
        return filled


def nearest_fill(aod: Field) -> Field:
    return aod[tuple(distance_transform_edt(np.isnan(aod), return_distances=False, return_indices=True))]


def run(quick: bool) -> Iterator[Row]:
    days = read_days()
    cover = np.array([np.isfinite(day).mean() for day in days])
    targets = np.flatnonzero(cover > 0.5)[:: 6 if quick else 1]
    filler = InMemory(days[0].shape)
    layers = [filler.layer(day) for day in days]
    for case, (least, most) in {"gapfill": (0, 0.9), "light cloud": (0.5, 0.9), "heavy cloud": (0, 0.5)}.items():
        clouds = np.flatnonzero((cover > least) & (cover <= most))
        seconds, errors = np.zeros(2), []
        for target, cloud in ((target, cloud) for target in targets for cloud in clouds if cloud != target):
            clouded = np.where(np.isnan(days[cloud]), np.float32(np.nan), days[target])
            if np.isnan(clouded).all():
                continue
            earlier = {day - target: layers[day] for day in range(max(target - REACH_DAYS, 0), target) if layers[day]}
            start = time.perf_counter()
            filler.layer(clouded).trusted_pattern(filler.parts[0])  # each day is prepared once for those that follow
            ours = filler.fill(clouded, earlier)
            middle = time.perf_counter()
            theirs = nearest_fill(clouded)
            seconds += middle - start, time.perf_counter() - middle
            hidden = np.isnan(clouded) & np.isfinite(days[target])
            errors.append(np.stack([ours[hidden], theirs[hidden]]) - days[target][hidden])
        error = np.concatenate(errors, axis=1)
        notes = {"day and cloud pairs": len(errors), "hidden cells": error.shape[1]}
        for name, each in zip(("hazemap", "nearest"), error, strict=True):
            notes[f"{name} RMSE"] = float(np.sqrt(np.square(each).mean(dtype=np.float64)))
            notes[f"{name} MAE"] = float(np.abs(each).mean(dtype=np.float64))
            notes[f"{name} bias"] = float(each.mean(dtype=np.float64))
        ours_seconds, theirs_seconds = seconds / len(errors)
        yield Row(case, ours_seconds, "nearest neighbour (SciPy); compare the errors", theirs_seconds, notes)
