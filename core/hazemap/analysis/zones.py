"""Zones with their people, and their means as data frames."""

from collections.abc import Iterator, Mapping
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import shapely

from hazemap.analysis.days import day_states
from hazemap.analysis.demography import by_zone, nearest_year
from hazemap.analysis.footprints import Footprint
from hazemap.analysis.zone_series import mean_names, zone_series
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.archive.variables import Values
from hazemap.errors import SettingError

if TYPE_CHECKING:
    import pandas as pd

Zone = tuple[str, shapely.Geometry]
"""A name, and a valid outline in longitude and latitude."""
Zones = Mapping[str, shapely.Geometry]
Population: TypeAlias = "pd.DataFrame | Mapping[int, Values] | None"
"""A table with `zone` and `population`; people per km2 on the grid, by year; or else the project's own layer."""

TOTAL = "All zones"
_OVERLAP = 0.01  # of their area: neighbours' borders are seldom drawn alike


def zonal_means(
    archive: Archive,
    zones: Zones | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    *,
    population: Population = None,
    total: bool = False,
    threshold: float | None = None,
) -> "pd.DataFrame":
    """A row for each zone and day, with means by area and by people. By default, the project's zones and all days.

    `total` adds the zones together as one more. From `forecast-1` to `forecast-3`, the rows are forecasts, with the
    probability of a mean above `threshold`.
    """
    import pandas as pd  # the server does without it

    catalogue, start, end = archive.catalogue.spanning(start, end)
    threshold = archive.pollutant.daily_guideline if threshold is None else threshold
    outlines, frames = checked_zones(archive, catalogue, zones), dict[str, list[pd.DataFrame]]()
    for year, own in groupby(catalogue.every_day(start, end), lambda day: day.year):
        days, footprints = list(own), footprints_of(archive, catalogue, outlines, population, year, total=total)
        axis = {"time": np.array(days, "datetime64[ns]"), **day_states(catalogue, days)}
        for each in zone_series(archive, catalogue, footprints, days):
            name, columns = each.footprint.name, each.daily(threshold)
            daily = {key: np.nan if column is None else column for key, column in columns.items()}
            frames.setdefault(name, []).append(pd.DataFrame({"zone": name} | axis | daily))
    frame = pd.concat([part for parts in frames.values() for part in parts], ignore_index=True)
    return frame.assign(without_readings=frame.pop("without_readings"))


def zonal_ranking(
    archive: Archive,
    zones: Zones | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    *,
    population: Population = None,
    total: bool = False,
    threshold: float | None = None,
) -> "pd.DataFrame":
    """A row for each zone, with its mean over the days and its days above `threshold`. The highest comes first."""
    import pandas as pd

    (catalogue, start, end), name = archive.catalogue.spanning(start, end), archive.pollutant.name
    days, outlines = catalogue.every_day(start, end), checked_zones(archive, catalogue, zones)
    threshold = archive.pollutant.daily_guideline if threshold is None else threshold
    footprints = footprints_of(archive, catalogue, outlines, population, days[len(days) // 2].year, total=total)
    frame = pd.DataFrame(
        {"zone": each.footprint.name}
        | each.summary(threshold, name)
        | {"covered_share": each.covered_share}
        | {key: own[0] for key, own in each.exceedance(threshold).items() if own is not None and len(days) == 1}
        for each in zone_series(archive, catalogue, footprints, days)
    ).astype(dict.fromkeys(mean_names(name), float) | {"days_above": "Int64", "days_above_population": "Int64"})
    frame["days_in_period"] = len(days)
    frame["days_without_readings"] = len(catalogue.days_without_readings.intersection(days))
    if catalogue.issued:
        frame = frame.assign(status="forecast", issued=catalogue.issued, start=days[0], end=days[-1])
    return ranked(frame, name, len(outlines))


def ranked(frame: "pd.DataFrame", column: str, zones: int) -> "pd.DataFrame":
    """The highest first. A total, which follows the zones, stays last."""
    order = np.argsort(-frame[column].to_numpy()[:zones], kind="stable")
    return frame.iloc[[*order, *range(zones, len(frame))]].reset_index(drop=True)


def named_outlines(archive: Archive, catalogue: Catalogue) -> dict[str, shapely.Geometry]:
    return {name: shapely.force_2d(shapely.geometry.shape(each)) for name, each in archive.zones(catalogue).items()}


def checked_zones(archive: Archive, catalogue: Catalogue, zones: Zones | None) -> dict[str, shapely.Geometry]:
    """Those that are given, or else the project's."""
    outlines = {}
    for name, outline in (named_outlines(archive, catalogue) if zones is None else zones).items():
        if "Polygon" not in outline.geom_type or not outline.is_valid or not np.max(np.abs(outline.bounds)) <= 180:
            raise SettingError(f"The zone {name!r} is not a valid polygon in degrees. Reproject it, or use make_valid.")
        if str(name) in outlines:
            raise SettingError(f"Two zones are named {name!r}. Join them, or name them apart.")
        outlines[str(name)] = outline
    if not outlines:
        raise SettingError("There are no zones. Give some, or name them under [zones] in hazemap.toml.")
    if not any(catalogue.grid.overlap(outline.bounds) for outline in outlines.values()):
        raise SettingError(f"No zone lies on the maps, which span {list(catalogue.grid.bounds)}.")
    return outlines


def footprints_of(
    archive: Archive, catalogue: Catalogue, zones: Zones, population: Population, year: int, *, total: bool = False
) -> Iterator[Footprint]:
    """Each zone's cells, with the people of the nearest year."""
    grid, counts = catalogue.grid, {}
    density: Values | None
    if isinstance(population, Mapping):
        density = population[nearest_year(population, year)]
        if density.shape != grid.shape:
            raise SettingError(f"The population has the shape {density.shape}, but the maps have {grid.shape}.")
    else:
        density = archive.population(catalogue)
        counts = {} if population is None else by_zone(population, "population", list(zones), year)
    found = (Footprint.of(name, outline, grid, density) for name, outline in zones.items())
    found = (each.holding(sum(counts[each.name].values())) if counts else each for each in found)
    if not total:
        return found
    if overlap(zones) or TOTAL in zones:
        raise SettingError("The zones overlap, so their total would count places twice. Choose zones of one level.")
    parts = list(found)
    return iter([*parts, Footprint.united(TOTAL, parts, grid)])


def overlap(zones: Zones) -> bool:
    outlines = list(zones.values())
    return bool(shapely.union_all(outlines).area < (1 - _OVERLAP) * shapely.area(outlines).sum())
