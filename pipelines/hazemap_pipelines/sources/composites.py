"""Land surface temperature and NDVI: products in which one file stands for a period of days."""

from abc import abstractmethod
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import ClassVar, NamedTuple

import numpy as np
import pydantic
from numpy.typing import NDArray

from hazemap_pipelines.sources.base import Delivery, Field, Layers, Survey
from hazemap_pipelines.sources.files.access import Files
from hazemap_pipelines.sources.gridded import RasterSettings, delivery
from hazemap_pipelines.sources.land import Encoding, Family
from hazemap_pipelines.sources.memo import remembered
from hazemap_pipelines.sources.naming import MONTHLY, PLATFORM_ORDER, date_of
from hazemap_pipelines.sources.regrid import Piece, PixelWindow, mosaic, pieces
from hazemap_pipelines.sources.scenes import LandScene, LandSource

Flags = NDArray[np.uint16]
Mask = NDArray[np.bool_]


class CompositeSettings(RasterSettings):
    period_days: int | None = pydantic.Field(None, ge=1, le=366)
    """For exports whose names do not tell the product."""
    max_age_days: int | None = pydantic.Field(None, ge=0, le=366)
    """How long after its last day a composite may stand in. By default, two of its periods."""


class _Period(NamedTuple):
    """The tiles of one composite share this. Days are ordinals."""

    first: int
    last: int
    platform: str
    product: str


class CompositeSource(LandSource[CompositeSettings]):
    settings_type = CompositeSettings
    usual_days: ClassVar[int]

    @staticmethod
    @abstractmethod
    def accepted(scene: LandScene, role: str, flags: Flags) -> Mask: ...

    @classmethod
    def screened(cls, scene: LandScene, files: Files, step: int, window: PixelWindow) -> Field:
        values = scene.band.decode(scene.stored(cls.family.variable, files, [step], window)[0])
        if role := next((role for role in ("qa", "detailed_qa") if role in scene.layers), None):
            flags = scene.flags(role, files, [step], window, cls.family.absent_flags)[0]
            np.putmask(values, ~cls.accepted(scene, role, flags), np.nan)
        return values

    def lasting_days(self, survey: Survey) -> int:
        stated = (layer.get("days", 0) for layer in survey.facts["layers"])
        length = max(MONTHLY, self.settings.period_days or 0, *stated)
        return length + (self.settings.max_age_days or 2 * length)

    def traits(self, survey: Survey) -> object:
        """Also what tells the period of an export."""
        starts = () if survey.facts["product"] else map(date_of, self.times(survey))
        return super().traits(survey), sorted({(_starts_a_composite(start), start.day == 1) for start in starts})

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        scenes = self.scenes(surveys, list(self.family.roles))
        composites: dict[_Period, list[tuple[LandScene, int]]] = defaultdict(list)
        for period, scene, step in self._periods(scenes):
            composites[period].append((scene, step))
        reach = {period: self.covered(scene.band for scene, _ in tiles) for period, tiles in composites.items()}
        candidates = defaultdict(list)
        for period in composites:
            # A single day's temperature says little about the next.
            length = 0 if period.first == period.last else max(period.last - period.first + 1, self.usual_days)
            age = 2 * length if self.settings.max_age_days is None else self.settings.max_age_days
            for ordinal in range(period.first, period.last + age + 1):
                candidates[ordinal].append(period)

        whole = self.covered(scene.band for scene in scenes)
        found = {}
        for day in days:
            ordinal, chosen, covered = day.toordinal(), [], 0
            for period in sorted(candidates.get(ordinal, ()), key=lambda each: _preference(each, ordinal)):
                if reach[period] & ~covered:
                    tiles = [
                        tile for tile in composites[period] if self.covered([tile[0].band]) & ~covered or not covered
                    ]
                    chosen.append((period, tiles))
                    covered |= reach[period]
            if chosen:
                used = [scene for _, tiles in chosen for scene, _ in tiles]
                settled = reach[chosen[0][0]] == whole and ordinal <= chosen[0][0].last
                found[day] = delivery(
                    (survey for scene in used for survey, _ in scene.layers.values()),
                    [tiles for _, tiles in chosen],
                    provisional=not (settled and all(scene.is_final for scene in used)),
                    sensors=(period.platform for period, _ in chosen),
                )
        return found

    def _periods(self, scenes: Sequence[LandScene]) -> Iterator[tuple[_Period, LandScene, int]]:
        starts = {date_of(time) for scene in scenes if not scene.product for time in scene.times}
        if all(map(_starts_a_composite, starts)):
            unnamed = self.usual_days
        else:
            unnamed = MONTHLY if len(starts) > 1 and all(start.day == 1 for start in starts) else 1
        for scene in scenes:
            product = scene.product
            length = scene.facts.get("days") or self.settings.period_days or (product and product.days) or unnamed
            for step, first in enumerate(map(date_of, scene.times)):
                last = first.toordinal() + length - 1
                if length == MONTHLY and first.day == 1:
                    last = first.toordinal() + monthrange(first.year, first.month)[1] - 1
                elif (first.timetuple().tm_yday - 1) % length == 0:  # such series start afresh on 1 January
                    last = min(last, date(first.year, 12, 31).toordinal())
                platform = product.platform if product else ""
                yield _Period(first.toordinal(), last, platform, scene.facts["product"]), scene, step

    def read(self, day: date, delivery: Delivery) -> Layers:
        best, *others = (self._composite(tiles) for tiles in delivery.plan)
        for other in others:
            best = np.where(np.isnan(best), other, best)
        return Layers({self.family.variable: best})

    def _composite(self, tiles: Sequence[tuple[LandScene, int]]) -> Field:
        def parts() -> Iterator[tuple[Piece, Field]]:
            for scene, step in tiles:
                with Files() as files:
                    for piece in pieces(scene.band.geometry, self.grid, "average"):
                        yield piece, self.screened(scene, files, step, piece)

        layers = ((survey.file, band.identity, step) for scene, step in tiles for survey, band in scene.layers.values())
        return remembered((self.family.kind, self.grid, *layers), lambda: mosaic(self.grid, parts()))


def _starts_a_composite(day: date) -> bool:
    return day.timetuple().tm_yday % 8 == 1


def _preference(period: _Period, ordinal: int) -> tuple[int, bool, int, int, str]:
    """One that covers the day, or else the freshest; then a composite over a single day; then by platform."""
    age = max(ordinal - period.last, 0)
    return age, period.first == period.last, PLATFORM_ORDER.index(period.platform), -period.first, period.product


class Lst(CompositeSource):
    usual_days = 8
    family = Family(
        kind="lst",
        variable="lst",
        expected="daytime land surface temperature (LST_Day of MOD11, MYD11 or VIIRS 21)",
        roles={
            "qa": "qc(?:_day)?|quality_control",
            "lst": r"lst(?:_day)?(?:_\dkm|_cmg)?|land_surface_temperature",
        },
        encodings={"lst": Encoding(0.02, (7500, 65535), -273.15)},
        absent_flags=0,  # exports mask the best flag, 0, as if it were a fill value
    )

    @staticmethod
    def accepted(scene: LandScene, role: str, flags: Flags) -> Mask:
        """Produced, with an error of at most 2 K. The 21 products count accuracy the other way round."""
        product, produced = scene.product, flags & 3 <= 1
        if not (product.number == "21" if product else scene.band.name.endswith("1KM")):
            return produced & (flags >> 6 & 3 <= 1)
        is_daily = product.variant == "A1D" if product else "Day" not in scene.band.name
        return produced & (flags >> (14 if is_daily else 6) & 3 >= 1)


class Ndvi(CompositeSource):
    usual_days = 16
    family = Family(
        kind="ndvi",
        variable="ndvi",
        expected="NDVI (MOD13, MYD13 or VIIRS 13)",
        roles={
            "qa": "(?:pixel_)?reliability|summaryqa|rely",
            "detailed_qa": "vi_quality|detailedqa|vi_qa",
            "ndvi": "ndvi",
        },
        encodings={"ndvi": Encoding(0.0001, (-2000, 10000))},
        absent_flags=65535,
    )

    @staticmethod
    def accepted(scene: LandScene, role: str, flags: Flags) -> Mask:
        """Good or marginal. VIIRS has four ranks for these, where MODIS has two."""
        if role == "detailed_qa":
            return np.asarray((flags & 3 <= 1) & (flags >> 14 & 1 == 0))
        return flags <= (3 if scene.product and scene.product.is_viirs else 1)
