"""A fitted model with its card and its estimates at held-out stations."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hazemap.fingerprint import fingerprint
from hazemap_pipelines.models.base import Arrays, Estimate
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.spatial.network import day_numbers

BOUNDED = ["predicted", "lower", "upper"]


def stacked(estimate: Estimate) -> np.ndarray[Any, np.dtype[np.float32]]:
    """(rows, 3): the estimate and its bounds, NaN where there are none."""
    parts = (estimate.value, estimate.lower, estimate.upper)
    return np.stack([np.full_like(estimate.value, np.nan) if part is None else part for part in parts], -1, dtype="f4")


def held_out_arrays(rows: pd.DataFrame, predictions: pd.DataFrame) -> Arrays:
    """Cross-validated predictions of the rows, in order of day."""
    days = day_numbers(rows["date"])
    codes, stations = pd.factorize(rows["station"].astype(str), sort=True)
    order = np.lexsort((codes, days))
    return {
        "stations": np.asarray(stations, str),
        "station": codes[order].astype(np.int32),
        "day": days[order].astype(np.int32),
        "estimate": predictions[BOUNDED].to_numpy(np.float32)[order],
    }


@dataclass(frozen=True)
class TrainedModel:
    model: ScreenedModel
    card: dict[str, Any]
    held_out: Arrays

    @cached_property
    def id(self) -> str:
        """A hash of the content. A model from the store keeps the one that it was saved under."""
        if "id" in self.card:
            return str(self.card["id"])
        arrays = sorted(self.model.to_arrays().items()) + sorted(self.held_out.items())
        return fingerprint(self.card, *(part for name, array in arrays for part in (name, array.tobytes())))

    def estimates_without_site(self, monitors: pd.DataFrame, day: date, checks: pd.DataFrame | None = None) -> Estimate:
        """Estimates for the day's rows of `monitors`, in order, each made without that station's readings."""
        number = day_numbers(day)
        rows = monitors[day_numbers(monitors["date"]) == number]
        stored = slice(*np.searchsorted(self.held_out["day"], [number, number + 1]))
        stations = self.held_out["stations"][self.held_out["station"][stored]]
        known = dict(zip(stations.tolist(), self.held_out["estimate"][stored], strict=True))
        names = rows["station"].astype(str).tolist()
        found = np.array([known.get(name, [np.nan] * 3) for name in names], np.float32).reshape(-1, 3)
        if (new := np.array([name not in known for name in names], bool)).any():
            found[new] = stacked(self.model.predict_rows(rows[new].drop(columns="value"), monitors, checks))
        return Estimate(*found.T) if np.isfinite(found[:, 1]).any() else Estimate(found[:, 0])
