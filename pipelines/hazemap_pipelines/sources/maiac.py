"""MAIAC aerosol optical depth: MCD19A2, its VIIRS successors, and exports of them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.variables import AodGap
from hazemap.periods import utc_window
from hazemap_pipelines.sources.base import Delivery, Field, Layers, Predictor, Survey
from hazemap_pipelines.sources.files.access import Files
from hazemap_pipelines.sources.gridded import RasterSettings, delivery
from hazemap_pipelines.sources.land import Encoding, Family
from hazemap_pipelines.sources.naming import DAY, HOUR, seconds_of
from hazemap_pipelines.sources.predictors import PREDICTORS
from hazemap_pipelines.sources.regrid import Canvas, Gather, PixelWindow, pieces
from hazemap_pipelines.sources.scenes import LandScene, LandSource

Screening = Literal["strict", "standard", "relaxed"]

FAMILY = Family(
    kind="maiac",
    variable="aod",
    expected="MAIAC AOD at 550 nm (Optical_Depth_055 of MCD19A2 or a VIIRS successor)",
    roles={
        "qa": "aod_qa|qa",
        "water_vapour": "column_wv|water_vapou?r",
        "aod": "optical_depth_055|aod_?0?550?(nm)?|aod",
    },
    encodings={"aod": Encoding(0.001, (-100, 8000)), "water_vapour": Encoding(0.001, (0, 30000))},
    absent_flags=0,
)

# Bits 0-11 of AOD_QA, which MODIS and VIIRS share. Those above give glint and the aerosol model, and reject nothing.
_FLAG_BITS = 12
_CLEAR, _POSSIBLY_CLOUDY, _CLOUDY, _SHADOW = 1, 2, 3, 5
_SNOW_OR_ICE = (2, 3)
_BESIDE_ONE_CLOUD, _BESIDE_SNOW = 3, (4, 5)
_ONE_CLOUDY_NEIGHBOUR, _NONE_NEAR_SNOW, _CLIMATOLOGY, _RESEARCH = 3, 6, 7, 11
_SOLAR_HOURS = (9, 15.5)  # the earliest and latest overpasses, in local solar time


class MaiacSettings(RasterSettings):
    screening: Screening = "standard"
    water_vapour: bool = False


@cache
def gap_table(screening: Screening) -> NDArray[np.uint8]:
    """The `AodGap` of each QA word, with one more bit that is set where there is no AOD."""
    word = np.arange(2 << _FLAG_BITS)
    cloud, surface, adjacency, quality, empty = word & 7, word >> 3 & 3, word >> 5 & 7, word >> 8 & 15, word >> 12 == 1
    kept = (cloud == _CLEAR) & (adjacency == 0) & (quality == 0 if screening == "strict" else quality != _CLIMATOLOGY)
    if screening == "relaxed":
        kept |= (
            np.isin(cloud, (_CLEAR, _POSSIBLY_CLOUDY))
            & np.isin(adjacency, (0, _BESIDE_ONE_CLOUD))
            & np.isin(quality, (0, _ONE_CLOUDY_NEIGHBOUR, _RESEARCH))
        )
    reasons = {
        AodGap.OBSERVED: kept & ~empty,
        AodGap.CLOUD: (cloud == _CLOUDY) | (empty & np.isin(cloud, (_POSSIBLY_CLOUDY, _SHADOW))),
        AodGap.REJECTED_BY_QA: ~empty,
        AodGap.SNOW: np.isin(surface, _SNOW_OR_ICE) | np.isin(adjacency, _BESIDE_SNOW) | (quality == _NONE_NEAR_SNOW),
    }
    return np.select(list(reasons.values()), list(reasons), AodGap.NO_RETRIEVAL).astype(np.uint8)


def screened(
    scene: LandScene, files: Files, orbits: Sequence[int], window: PixelWindow, screening: Screening
) -> tuple[dict[str, tuple[Field, Field]], NDArray[np.uint8]]:
    """Over some orbits: each quantity's sum and count of accepted retrievals, and the first reason for any gap."""
    stored = scene.stored("aod", files, orbits, window)
    if "qa" in scene.layers:
        flags = scene.flags("qa", files, orbits, window, FAMILY.absent_flags) & np.uint16(2**_FLAG_BITS - 1)
    else:
        flags = np.full(stored.shape, _CLEAR, np.uint16)
    reasons = gap_table(screening).take(flags | scene.band.is_missing(stored) * np.uint16(1 << _FLAG_BITS))
    accepted = {"aod": (stored, reasons == np.uint8(AodGap.OBSERVED))}
    if "water_vapour" in scene.layers:  # over cloud it is only the column above the cloud
        vapour = scene.stored("water_vapour", files, orbits, window)
        accepted["water_vapour"] = vapour, (flags & 7 == _CLEAR) & ~scene.layers["water_vapour"][1].is_missing(vapour)

    sums = {}
    for name, (numbers, kept) in accepted.items():
        band, count = scene.layers[name][1], kept.sum(axis=0, dtype=np.float32)
        total = (numbers * kept if band.integer else np.where(kept, numbers, 0)).sum(axis=0, dtype=np.float32)
        sums[name] = total * np.float32(band.scale) + count * np.float32(band.offset), count
    return sums, reasons.min(axis=0)


class Maiac(LandSource[MaiacSettings]):
    settings_type = MaiacSettings
    family = FAMILY

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        return super().variables(surveys) | {name: PREDICTORS[name] for name in self._quantities}

    @property
    def _quantities(self) -> tuple[str, ...]:
        return ("aod", "water_vapour") if self.settings.water_vapour else ("aod",)

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        scenes = self.scenes(surveys, (*self._quantities, "qa"))
        by_day: dict[date, list[tuple[LandScene, list[int]]]] = defaultdict(list)
        by_utc_day = defaultdict(list)
        for scene in scenes:
            orbits = defaultdict(list)
            for orbit, time in enumerate(scene.times):
                orbits[self.local_day(time, is_moment=scene.facts.get("moments", False))].append(orbit)
            for day, chosen in orbits.items():
                by_day[day].append((scene, chosen))
            for utc_day in {time // DAY for time in scene.times}:
                by_utc_day[utc_day].append(scene.band)

        whole = self.covered(scene.band for scene in scenes)
        found = {}
        for day in days:
            if not (plan := by_day.get(day)):
                continue
            if all(scene.facts.get("moments") for scene, _ in plan):
                parts = [by_utc_day[utc_day] for utc_day in self._utc_days(day)]
            else:
                parts = [[scene.band for scene, _ in plan]]
            settled = all(self.covered(bands) == whole for bands in parts) and all(scene.is_final for scene, _ in plan)
            found[day] = delivery(
                (survey for scene, _ in plan for survey, _ in scene.layers.values()),
                plan,
                provisional=not settled,
                sensors=(name for scene, orbits in plan for name in _platforms(scene, orbits)),
            )
        return found

    def _utc_days(self, day: date) -> range:
        """The UTC days whose granules can hold this day's overpasses."""
        west, _, east, _ = self.grid.bounds
        middle = sum(map(seconds_of, utc_window(day, self.timezone))) / 2
        solar_day = (middle + (west + east) / 30 * HOUR) // DAY * DAY
        first, last = (
            solar_day + (hour - lon / 15) * HOUR for hour, lon in zip(_SOLAR_HOURS, (east, west), strict=True)
        )
        return range(int(first // DAY), int(last // DAY) + 1)

    def read(self, day: date, delivery: Delivery) -> Layers:
        canvases = {name: Canvas(self.grid) for name in self._quantities}
        gap = np.full(self.grid.shape, AodGap.NO_FILE, np.uint8)
        for scene, orbits in delivery.plan:
            for piece in pieces(scene.band.geometry, self.grid, "nearest"):
                assert isinstance(piece, Gather)
                with Files() as files:
                    sums, reasons = screened(scene, files, orbits, piece, self.settings.screening)
                for name, (total, count) in sums.items():
                    piece.add_sums(canvases[name], total, count)
                np.minimum.at(gap.ravel(), piece.cells, reasons)
        return Layers({name: canvas.mean() for name, canvas in canvases.items()}, gap)


def _platforms(scene: LandScene, orbits: Sequence[int]) -> list[str]:
    if stated := scene.facts.get("platforms"):
        return [stated[orbit] for orbit in orbits]
    product = scene.product
    return [] if not product else [product.platform] if product.platform else ["Terra", "Aqua"]
