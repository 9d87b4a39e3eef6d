"""Where stations stand on each day: from lists of sites, the project file, or the readings' own columns."""

import logging
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.errors import InputError, listed
from hazemap.gcj02 import Degrees, gcj02_to_wgs84
from hazemap.storage import StoredFile
from hazemap_pipelines.sources.naming import DAY, stamp_in
from hazemap_pipelines.stations.fields import station_ids
from hazemap_pipelines.stations.formats import USUAL_NAMES, aqs_parts
from hazemap_pipelines.stations.names import names_in
from hazemap_pipelines.stations.records import FAR_APART_DEGREES, Position
from hazemap_pipelines.stations.settings import NetworkSettings, SiteColumns
from hazemap_pipelines.tables.cells import Sheet
from hazemap_pipelines.tables.dates import MINUTES_A_DAY
from hazemap_pipelines.tables.frames import ISO_DATES, best_sheet, coordinates, single_table
from hazemap_pipelines.tables.table import Table, known_names, station_key

log = logging.getLogger(__name__)


SAME_SITE_DEGREES = 0.01
_ALWAYS = -(1 << 16)
_CODE_NAMES = ("id", "code", "name", "clave", "cve estac", "cve est", "nombre", "编号", "名称")
_EEA_CODE = "Air Quality Station EoI Code"
_USUAL_NAMES = {
    "station": (
        "station",
        "aqsid",
        _EEA_CODE,
        "Kod stacji",
        "code site",
        *USUAL_NAMES["station"],
        "รหัสสถานี",
        *_CODE_NAMES,
    ),
    "lon": (*USUAL_NAMES["lon"], "WGS84 λ E", "twd97lon"),
    "lat": (*USUAL_NAMES["lat"], "WGS84 φ N", "twd97lat"),
    "start": ("valid from", "from", "since"),
}
_CNEMC_CODE = re.compile(r"\d{4}[Aa]")
_HEADLESS = {
    "station": _CNEMC_CODE,
    "lon": re.compile(r"([7-9]|1[0-3])\d[.,]\d+"),
    "lat": re.compile(r"[1-5]\d[.,]\d+"),
}


def read_sites(network: NetworkSettings, files: Sequence[StoredFile]) -> tuple[list[Position], dict[str, str]]:
    """The positions that the user gave, and the latest name under each `station_key`.

    Positions in the project file replace a station's rows in the lists.
    """
    typed = [Position(name, _ALWAYS, lon, lat) for name, (lon, lat) in network.coordinates.items()]
    replaced = {station_key(each.station) for each in typed}
    listed_sites = [each for file in files for each in _read_list(file, network.site_columns, network.encoding)]
    by_day = sorted(listed_sites, key=lambda site: site[0].day)
    placed = [each for each, _ in listed_sites if station_key(each.station) not in replaced and not np.isnan(each.lon)]
    return typed + placed, {station_key(each.station): name for each, name in by_day if name}


class Sites:
    """Positions in WGS84. Those given by the user outrank those found among the readings."""

    def __init__(self, given: Sequence[Position], found: Sequence[Position], network: NetworkSettings) -> None:
        known = {station_key(each.station) for each in given}
        rows = [*given, *(each for each in found if each.until is not None and station_key(each.station) not in known)]
        known = {station_key(each.station) for each in rows}
        rows += {key: each for each in found if (key := station_key(each.station)) not in known}.values()
        self.stations = {each.station for each in rows}
        table = pd.DataFrame([(station_key(name), *rest) for name, *rest in rows], columns=list(Position._fields))
        table = table.astype({"day": np.int64, "lon": np.float64, "lat": np.float64, "until": np.float64})
        table = table[(table["lon"] != 0) | (table["lat"] != 0)]  # 0, 0 is how some providers write "unknown"
        _refuse_two_places(table, rows)
        self._example = given[0].station if given else None
        contradicted = table.duplicated(["station", "day"])
        if contradicted.any():
            same_day = table.groupby(["station", "day"])[["lon", "lat"]]
            contradicted = (same_day.transform("max") - same_day.transform("min")).max(axis=1) > SAME_SITE_DEGREES
        self._contradicted = set(table["station"][contradicted])
        self.table = table[~contradicted].drop_duplicates(["station", "day"]).sort_values(["station", "day"])
        if network.datum == "gcj02":
            self.table["lon"], self.table["lat"] = np.round(gcj02_to_wgs84(self.table["lon"], self.table["lat"]), 6)

    def check_axes(self, contains: Callable[[Degrees, Degrees], NDArray[np.bool_]]) -> None:
        """Refuse a network that misses the region only for its swapped axes or lost signs, and name such rows."""
        lon, lat = self.table["lon"].to_numpy(), self.table["lat"].to_numpy()
        outside = ~contains(lon, lat)
        swapped = outside & contains(lat, lon)
        for cause, fixed in {
            "longitude and latitude were swapped": swapped,
            "longitudes had the other sign": contains(-lon, lat),
            "latitudes had the other sign": contains(lon, -lat),
            "longitudes and latitudes had the other sign": contains(-lon, -lat),
        }.items():
            if outside.all() and 2 * fixed.sum() > len(lon):
                raise InputError(
                    f"No station is near the region, but one at longitude {lon[fixed][0]}, latitude {lat[fixed][0]} "
                    f"and most others would be if their {cause}. Correct the coordinates, or the region."
                )
        if swapped.any():
            log.warning(
                "Longitude and latitude seem swapped, and are not used: %s.",
                listed(list(self.table["station"][swapped])),
            )

    def never_within(self, contains: Callable[[Degrees, Degrees], NDArray[np.bool_]]) -> set[str]:
        """The keys of the stations that are known to stand elsewhere on every day."""
        inside = contains(self.table["lon"].to_numpy(), self.table["lat"].to_numpy())
        return set(self.table["station"]) - set(self.table["station"][inside])

    def locate(
        self, names: Sequence[str], station: NDArray[np.intp], day: NDArray[np.int64]
    ) -> tuple[Degrees, Degrees]:
        """Each station-day's latest position up to that day, or else its earliest. NaN where it has none."""
        keys = [station_key(name) for name in names]
        if contradicted := [name for name, key in zip(names, keys, strict=True) if key in self._contradicted]:
            log.warning("Rows that put a station in two places on one day are not used: %s.", listed(contradicted))
        sites = pd.Index(self.table["station"].unique())
        site_of_row, wanted = sites.get_indexer(pd.Index(self.table["station"])), sites.get_indexer(pd.Index(keys))
        if self._example and len(wanted) and (wanted < 0).all():
            log.warning(
                "No station is in the list of sites, which has names like %r where the readings have %r. Match them "
                "with columns.station, site_columns.station or station_from_file_name (--column station=NAME, "
                "--site-column station=NAME, --station-from-file-name).",
                self._example,
                names[0],
            )
        earliest = np.searchsorted(site_of_row, wanted)[station]
        latest = np.searchsorted(
            (site_of_row << 20) + self.table["day"].to_numpy(), (wanted[station] << 20) + day, "right"
        )
        row = np.where(wanted[station] < 0, -1, np.maximum(latest - 1, earliest))
        return np.append(self.table["lon"], np.nan)[row], np.append(self.table["lat"], np.nan)[row]


def _refuse_two_places(table: pd.DataFrame, rows: Sequence[Position]) -> None:
    """Files that have one name measuring in two places at once would be averaged as one station."""
    if table["until"].isna().all():
        return
    table = table.sort_values(["station", "day"])
    before = table.groupby("station")[["lon", "lat", "until"]].shift()
    apart = np.hypot(table["lon"] - before["lon"], table["lat"] - before["lat"]) > FAR_APART_DEGREES
    if len(clashes := table.index[apart & (table["day"] < before["until"])]):
        here, there = rows[clashes[0]], before.loc[clashes[0]]
        raise InputError(
            f"Station {here.station!r} measures at {there['lon']}, {there['lat']} and at {here.lon}, {here.lat} on the "
            "same days. If they are two, name a column of codes in columns.station (--column station=NAME), or give "
            "them separate [[stations]] tables with a prefix. If they are one, put it in a list of sites."
        )


def _read_list(file: StoredFile, given: SiteColumns, encoding: str | None) -> list[tuple[Position, str]]:
    candidates = {role: (name,) if name else _USUAL_NAMES.get(role, ()) for role, name in given}
    names = [name for each in candidates.values() for name in each]
    with file.local() as path:
        sheet = best_sheet(path, names, file.location, encoding)
    table = (None if known_names(sheet, names).any() else _headless(sheet)) or single_table(sheet, names)

    def index(role: str) -> int:
        return table.require(*candidates[role], remedy=_remedy(role))

    lon, lat = coordinates(table.column(index("lon")), table.column(index("lat")))
    stamp = stamp_in(file.name)
    days = np.full(len(lon), stamp.seconds // DAY if stamp and stamp.precision in ("day", "moment") else _ALWAYS)
    if given.start or table.find(*candidates["start"]) is not None:
        column = table.column(index("start"))
        minutes = column.stamps(ISO_DATES).minutes
        column.refuse(np.isnan(minutes) & ~column.blank, "is not a date.")
        days = np.where(np.isnan(minutes), days, minutes // MINUTES_A_DAY).astype(np.int64)
    if not given.station and table.has("state code", "county code", "site number"):
        codes, ids = station_ids(table, aqs_parts("site number"))
        stations = np.array(ids, object)[codes]
    elif not given.station and table.has("twd97lon", "sitename"):  # MOENV's readings go by the name
        stations = table.column(table.require("sitename")).strings()
    else:
        stations = table.column(index("station")).strings()
    spellings = [stations]
    if table.has(_EEA_CODE) and (points := table.find("Sampling Point Id", "SamplingPoint")) is not None:
        # EEA's Parquet files name only the sampling point, after its country.
        pairs = zip(table.column(table.require(_EEA_CODE)).strings(), table.column(points).strings(), strict=True)
        spellings.append(
            np.array([f"{code[:2]}/{point.removeprefix(f'{code[:2]}/')}" for code, point in pairs], object)
        )
    rows = list(zip(days.tolist(), lon.tolist(), lat.tolist(), strict=True))
    called = names_in(table, np.arange(len(lon)), given.name, _remedy("name"))
    return [
        (Position(own, *row), name)
        for each in spellings
        for own, row, name in zip(each, rows, called, strict=True)
        if own
    ]


def _remedy(role: str) -> str:
    return f"Name the right one in site_columns.{role} (--site-column {role}=NAME)."


def _headless(sheet: Sheet) -> Table | None:
    """CNEMC's list without its header. Only in China is a longitude sure to be larger than any latitude."""
    rows = [sheet.row(row) for row in range(min(len(sheet.codes), 30))]
    listing = [row for row, cells in enumerate(rows) if any(map(_CNEMC_CODE.fullmatch, cells))]
    for row in listing:
        names = [next((role for role, form in _HEADLESS.items() if form.fullmatch(cell)), "") for cell in rows[row]]
        if sorted(filter(None, names)) == sorted(_HEADLESS):
            if names[:4] == ["station", "", "", "lon"]:
                names[1:3] = "name", "city"
            return Table(sheet, tuple(names), listing[0], np.arange(listing[0], len(sheet.codes)))
    return None
