"""Which column of a table of readings plays which role, and what its rows say: what, where and when."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.pollutants import PM25, POLLUTANTS, Pollutant
from hazemap_pipelines.stations.formats import CPCB_FILE, DATE_PARTS, FLAG_NAMES, QUALITY_NAMES, USUAL_NAMES, Format
from hazemap_pipelines.stations.layouts import rewritten
from hazemap_pipelines.stations.settings import LOW_COST_FOLDER, FileOptions, zone_named
from hazemap_pipelines.stations.spellings import headings_of, mentions, names_another, parameters_of
from hazemap_pipelines.tables.dates import MINUTES_A_DAY, Stamps, parse_clocks, runs_to_24
from hazemap_pipelines.tables.table import Column, Table, name_key

_INVALID = ("invalid", "missing", "suspect", "无效")
_FLAG_KEYS = frozenset(map(name_key, (*QUALITY_NAMES, *FLAG_NAMES)))
_DATE_FORM = re.compile(r"(?<![a-z])(yy\W?mm\W?dd|(dd\W?mm|mm\W?dd)\W?(yy|aa){1,2})(?![a-z])")
_DATE_ORDER = 'Set date_order = "day-first" or "month-first" (--date-order), or write dates as 2021-04-13.'


@lru_cache(maxsize=1 << 12)
def _value_key(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    with suppress(ValueError):
        return repr(float({"true": "1", "false": "0"}.get(text, text)))
    return re.sub(r"[\W_]+", "", text).removesuffix("μgm3").removesuffix("ugm3")


def among(column: Column, values: Iterable[str]) -> NDArray[np.bool_]:
    keys = set(map(_value_key, values))
    return column.where(lambda text: _value_key(text) in keys)


def _with_century(text: str) -> str:
    """A date that begins with a year of two digits, from which a spreadsheet may have dropped zeros."""
    text = unicodedata.normalize("NFKC", text).removesuffix(".0")
    text = text.zfill(6) if text.isdigit() else text
    return ("20" if text < "70" else "19") + text if re.match(r"\d\d(\d{4}(?!\d)|\W\d\d?\W\d\d?(?!\d))", text) else text


def _says_end(heading: str) -> bool:
    return bool(re.search(r"(?<![a-z])end(ing|time)?(?![a-z])|结束", heading.lower()))


@dataclass(frozen=True)
class Fields:
    table: Table
    file_stem: str
    """The station, where the table names none."""
    pollutant: Pollutant
    day_zone: tzinfo | None
    format: Format
    options: FileOptions
    named: dict[str, str]
    """The heading that the user or the format gives a role. The pollutant's column has the role `value`."""
    rows_named: bool = False
    """Whether `where` chooses rows by the name of their pollutant."""

    def remedy(self, role: str) -> str:
        if role == "value" and self.options.layout == "wide":
            return 'If its columns are not stations, remove layout = "wide" (--layout).'
        wide = ' For a column per station, set layout = "wide" (--layout wide).' if role == "value" else ""
        setting = self.pollutant.name if role == "value" else role
        if self.named.get(role) and getattr(self.options.columns, setting):
            return f"Choose another for columns.{setting} (--column {setting}=NAME)."
        return f"Name the right one in columns.{setting} (--column {setting}=NAME).{wide}"

    def headings(self, role: str) -> tuple[str, ...]:
        """Those under which a role's column is looked for."""
        if name := self.named.get(role):
            return (name,)
        if role == "unit":  # each pollutant's column may have one of its own
            return *(f"{name} unit" for name in headings_of(self.pollutant)), *USUAL_NAMES[role]
        if role == "value":  # one column may serve several pollutants, in rows or files of their own
            others = [name for each, name in self.named.items() if each in POLLUTANTS]
            shared = [name for name in others if not (mentions(name, PM25) or names_another(name, PM25))]
            return *self.own_headings, *shared, *USUAL_NAMES[role]
        return USUAL_NAMES[role]

    def index(self, role: str) -> int | None:
        if role == "unit" and (own := self._beside_values(self.headings(role))) is not None:
            return own
        look_up = self.table.require if self.named.get(role) else self.table.find
        return look_up(*self.headings(role), remedy=self.remedy(role))

    def _beside_values(self, names: Iterable[str]) -> int | None:
        """Of columns that repeat one of these names, the first on the right of the values."""
        for name in names:
            if len(found := self.table.positions.get(name_key(name), ())) > 1 and (own := self.value_index) is not None:
                return next((index for index in found if index > own), None)
        return None

    def column(self, role: str) -> Column | None:
        return None if (index := self.index(role)) is None else self.table.column(index)

    def only(self, chosen: NDArray[np.bool_]) -> "Fields":
        return replace(self, table=self.table.only(chosen))

    @property
    def date_parts(self) -> list[int]:
        """The columns of year, month and day, if there are all three."""
        found = [index for names in DATE_PARTS.values() if (index := self.table.find(*names)) is not None]
        return found if len(found) == len(DATE_PARTS) else []

    @property
    def value_index(self) -> int | None:
        if self.options.layout == "wide":
            return None
        return self.table.find(*self.headings("value"), remedy=self.remedy("value"))

    @property
    def own_headings(self) -> tuple[str, ...]:
        return *self.format.headings, *headings_of(self.pollutant)

    @property
    def names_pollutant(self) -> bool:
        """Whether the column of values says which pollutant it holds."""
        index = self.value_index
        return index is not None and self.table.key(index) in map(name_key, self.own_headings)

    @property
    def filters_parameter(self) -> bool:
        """Whether a column that `where` leaves alone says what each row measures."""
        index = self.index("parameter")
        return index is not None and (bool(self.format.codes) or index not in map(self.table.find, self.options.where))

    def chosen_rows(self) -> NDArray[np.bool_]:
        """The rows that are about the pollutant and pass `where`, whatever their flags."""
        table, chosen = self.table, np.ones(len(self.table.rows), bool)
        filters = {
            table.require(name, remedy="Correct where (--where)."): values
            for name, values in self.options.where.items()
        }
        filters = {index: values for index, values in filters.items() if table.key(index) not in _FLAG_KEYS}
        parameter = self.column("parameter")
        if parameter and self.filters_parameter and (self.named.get("parameter") or not self.names_pollutant):
            chosen &= among(parameter, (*parameters_of(self.pollutant), *self.format.codes))
        for index, values in filters.items():
            chosen &= among(table.column(index), values)
        return chosen & ~self._rows_with(self.format.never)

    def flagged_rows(self) -> NDArray[np.bool_]:
        """A number marks a row only under a heading such as `valid`: under `flag`, 0 often means sound."""
        flagged, chosen = np.zeros(len(self.table.rows), bool), set(map(name_key, self.options.where))
        for name, values in self.options.where.items():
            if name_key(name) in _FLAG_KEYS:
                flagged |= ~among(self.table.column(self._beside_values([name]) or self.table.require(name)), values)
        for names, marks in ((QUALITY_NAMES, (*_INVALID, "0", "-1", "-99", "no", "n")), (FLAG_NAMES, _INVALID)):
            index = self._beside_values(names) or self.table.find(*names)
            if index is not None and self.table.key(index) not in chosen:
                flagged |= among(self.table.column(index), marks)
        return flagged | self._rows_with(self.format.invalid)

    def _rows_with(self, values: dict[str, tuple[str, ...]]) -> NDArray[np.bool_]:
        """The rows that have one of these values in any of those columns that the table has."""
        found = np.zeros(len(self.table.rows), bool)
        for name in filter(self.table.has, values):
            found |= among(self.table.column(self.table.require(name)), values[name])
        return found

    def low_cost_stations(self) -> frozenset[str]:
        """Those that any of their rows shows to be low-cost sensors."""
        shown = self._rows_with(self.format.low_cost_signs)
        # OpenAQ's archive does not say, so `fetch` keeps its sensors' files apart.
        shown |= f"{LOW_COST_FOLDER}/locationid=" in PurePath(self.table.source).as_posix()
        if not shown.any():
            return frozenset()
        stations = self.stations()
        return frozenset([stations] if isinstance(stations, str) else np.take(stations[1], stations[0][shown]).tolist())

    def stations(self) -> tuple[NDArray[np.intp], list[str]] | str:
        """Each row's station as a code into names, or the one station of a table without such a column."""
        if self.options.station_from_file_name:
            return self.file_stem
        if self.format.station_parts and not self.named.get("station"):
            return station_ids(self.table, self.format.station_parts)
        column = self.column("station")
        if column is None and (index := self.table.find("code", "name", "id")) is not None:
            column = self.table.column(index)
            if len(column.texts) == len(self.table.rows) > 1 and self.time_codes().any():
                column = None  # it merely numbers the rows
        if column is None:
            cpcb = CPCB_FILE.match(self.file_stem)
            return self._titled_station() or (cpcb[1] if cpcb else self.file_stem)
        column = column.station_names()
        return column.codes, column.distinct

    def time_codes(self) -> NDArray[np.intp]:
        """A code for each row's stamp as it is written."""
        indices = (self.index("time"), self.index("hour"), *self.date_parts)
        columns = [self.table.column(index).codes for index in indices if index is not None]
        return combinations(columns)[0] if columns else np.arange(len(self.table.rows))

    @property
    def title_rows(self) -> list[list[str]]:
        return [self.table.sheet.row(row) for row in range(max(self.table.header - 20, 0), self.table.header)]

    def _titled_station(self) -> str | None:
        """CPCB's portal names the station above the header."""
        labelled = [(name_key(row[0]), row) for row in reversed(self.title_rows)]
        for (label, _), (_, previous) in pairwise(labelled):
            if label == "prescribedstandards" and not any(previous[1:]):
                return previous[0]
        return next((row[1] for label, row in labelled if label == "station" and any(row[1:2])), None)

    def _stamp_zone(self, *read_from: int | None) -> tzinfo | None:
        """The zone of stamps that state none, by the settings or the headings of the columns they were read from."""
        heading = " ".join(self.table.names[index].lower() for index in read_from if index is not None)
        in_utc = re.search(r"(utc|gmt)(?! ?[-+])", heading)
        stated = re.search(r"(?:utc|gmt) ?[-+](?:1[0-4]|0?\d)(?::[0-5]\d)?", heading)
        name = self.options.stamp_timezone or (stated[0] if stated else "UTC" if in_utc else None)
        return zone_named(name) if name else None

    def own_zone(self) -> tzinfo | None:
        """The zone that a `timezone` column gives all rows."""
        if (index := self.table.find("timezone")) is not None and len(names := self.table.column(index).distinct) == 1:
            with suppress(ValueError):
                return zone_named(names[0])
        return None

    def times(self, used: NDArray[np.bool_]) -> tuple[Stamps, tzinfo | None]:
        """The stamps and their zone. A `used` row needs a sound stamp or none."""
        table, given = self.table, self.named.get
        date, hour = self.index("time"), self.index("hour")
        if self.day_zone and self.format.utc_columns and not given("time"):
            date, hour = (table.require(name) for name in self.format.utc_columns)
        if not given("time") and (date is None or table.has("hour", "qc name")) and self.date_parts:
            stamps = self._from_parts(used)
        else:
            date = table.require("date", remedy=self.remedy("time")) if date is None else date
            stamps = self.stamps(table.column(date), used)
        if hour is None or hour == date or ((stamps.minutes % MINUTES_A_DAY > 0).any() and not given("hour")):
            return stamps, self._stamp_zone(date)
        clock = table.column(hour)
        minutes = parse_clocks(clock.distinct)[clock.codes]
        if np.isnan(minutes).all() and table.key(hour) != "hour":  # "time" may be a whole stamp
            return self.stamps(clock, used), self._stamp_zone(hour)
        clock.refuse(np.isnan(minutes) & used & ~np.isnan(stamps.minutes), "is not an hour. Write 7 or 07:00.")
        ending = runs_to_24(minutes)
        days: NDArray[np.floating] = stamps.minutes // MINUTES_A_DAY
        # A date that is typed once, or merged over its hours, holds for as long as the hours rise.
        if np.isnan(days).any():
            days = pd.Series(days).groupby(np.cumsum(~(np.diff(minutes, prepend=np.inf) > 0))).ffill().to_numpy()
        minutes += days * MINUTES_A_DAY
        return Stamps(minutes, stamps.offsets, True, ending or _says_end(clock.name)), self._stamp_zone(date, hour)

    def stamps(self, column: Column, used: NDArray[np.bool_]) -> Stamps:
        stated = _DATE_FORM.search(column.name.lower())
        form, usual = stated[0] if stated else self.format.date_form, self.format.usual_order
        if re.fullmatch(r"yy\W?mm\W?dd", form):
            column = rewritten(column, _with_century)
        elif form.startswith(("dd", "mm")):
            usual = "day-first" if form.startswith("dd") else "month-first"
        stamps = column.stamps(_DATE_ORDER, self.options.date_order, usual)
        # Words in place of a date mark a row of units or totals.
        numeric = column.where(lambda text: any(map(str.isdigit, text)))
        order = f" with {self.options.date_order} order" if self.options.date_order else ""
        column.refuse(np.isnan(stamps.minutes) & numeric & used, f"is not a date{order}. Write 2021-04-13 07:00.")
        return replace(stamps, ending=True) if _says_end(column.name) else stamps

    def _from_parts(self, used: NDArray[np.bool_]) -> Stamps:
        columns = dict(zip(DATE_PARTS, map(self.table.column, self.date_parts), strict=True))
        parts = pd.DataFrame({part: column.numbers()[0] for part, column in columns.items()})
        # pandas would read 2021, 3 and 113 as 13 April.
        sound = parts["year"].between(1901, 2199) & parts["month"].isin(range(1, 13)) & parts["day"].isin(range(1, 32))
        dates = pd.to_datetime(parts.where(sound), errors="coerce")
        minutes = ((dates - pd.Timestamp(0)) / pd.Timedelta(minutes=1)).to_numpy(np.float64, na_value=np.nan)
        wrong = np.isnan(minutes) & parts["year"].notna().to_numpy() & used
        columns["day"].refuse(wrong, "is no day of that year and month.")
        return Stamps(np.asarray(minutes, np.float64), np.full(len(minutes), np.nan), False)


def station_ids(table: Table, parts: Iterable[tuple[str, int]]) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's code into the ids that some columns make together, each padded to its number of digits."""
    columns = [(table.column(table.require(name)), width) for name, width in parts]
    codes, first = combinations([column.codes for column, _ in columns])
    return codes, [
        "".join(column.distinct[column.codes[row]].removesuffix(".0").zfill(width) for column, width in columns)
        for row in first
    ]


def combinations(columns: Iterable[NDArray[np.intp]]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A code for each row's combination of codes, and the first row of each combination."""
    codes, *others = columns
    for column in others:
        codes = pd.factorize(codes * (column.max(initial=0) + 1) + column)[0]
    codes = pd.factorize(codes)[0]
    return codes, np.flatnonzero(~pd.Index(codes).duplicated())
