"""Which pollutant a table's values are, so that none is ever published as another."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.pollutants import CO, PM25, POLLUTANTS, Pollutant
from hazemap_pipelines.stations.fields import Fields, among
from hazemap_pipelines.stations.formats import CPCB_FILE, FLAG_NAMES, ROLE_NAMES, Format
from hazemap_pipelines.stations.spellings import headings_of, mentions, names_another, parameters_of, titled
from hazemap_pipelines.tables.containers import Member
from hazemap_pipelines.tables.table import SUMMARY_NAMES, name_key

Labels = tuple[tuple[str, str], ...]

_REMARK_NAMES = ("", "timezone", "remarks", "notes", "序号", "备注", "observaciones")
_NO_STATION = frozenset(map(name_key, (*ROLE_NAMES, *FLAG_NAMES, *SUMMARY_NAMES, *_REMARK_NAMES)))
_BRACKETED_UNIT = re.compile(r" ?[(（[]([µμum]g/m[3³]|pp[bm])[])）]$")
_SURE_PARAMETERS = [name for each in POLLUTANTS.values() for name in parameters_of(each) if name != CO.label]
_EIGHT_HOURS = re.compile(r"(?i)8[-_ ]?(h|小时)|mda8")


def narrowed(fields: Fields, wanted: Sequence[Pollutant]) -> Fields:
    """Leave to each wanted pollutant its own rows among those that `where` chooses, and refuse any other's."""
    table, pollutant, where = fields.table, fields.pollutant, dict(fields.options.where)
    setting, label, heading = pollutant.name, pollutant.label, fields.named.get("value", "")
    if (index := table.find(heading) if heading else None) is not None and names_another(table.names[index], pollutant):
        raise InputError(
            f"{table.source}: columns.{setting} (--column {setting}=NAME) chooses {heading!r}, which is not {label} "
            f"and would be published as {label}. Choose the column of {label} or, if this is it, say so in its heading."
        )
    rows_named = False
    for name, values in fields.options.where.items():
        if (index := table.find(name)) is None:
            continue
        named = [value for value in values if _names_substance(fields, index, value)]
        if others := [value for value in named if not any(mentions(value, each) for each in wanted)]:
            labels = " or ".join(each.label for each in wanted)
            raise InputError(
                f"{table.source}: where (--where) chooses the rows with {name} = {others[0]!r}, which are not "
                f"{labels} and would be published as {label}. Choose the rows of {labels} alone."
            )
        if named and not fields.names_pollutant and not fields.filters_parameter:
            unnamed = [value for value in values if value not in named and setting == fields.options.own_pollutant]
            where[name], rows_named = (*(value for value in named if mentions(value, pollutant)), *unnamed), True
    return replace(fields, options=fields.options.model_copy(update={"where": where}), rows_named=rows_named)


def _names_substance(fields: Fields, index: int, value: str) -> bool:
    """Whether a value of a column says what was measured. CO may also be a state, NO an answer and NO2 a station."""
    if index == fields.index("station"):
        return mentions(value, PM25)
    column = fields.table.column(index)
    if mentions(value, PM25) or among(column, parameters_of(PM25)).any():
        return True
    says_what = index == fields.index("parameter") or "param" in fields.table.key(index)
    says_what |= bool(among(column, _SURE_PARAMETERS).any())
    return names_another(value, PM25) and (says_what or not re.fullmatch("[A-Za-z]{2}", value))


def why_not_held(fields: Fields, member: Member, wanted: Sequence[Pollutant]) -> str | None:
    """Why a table's values are not the pollutant's, if they are not.

    The rows say what they are, or else the heading, the sheet's name, the file's name or the settings, in that order.
    """
    table, pollutant, options, label = fields.table, fields.pollutant, fields.options, fields.pollutant.label
    if fields.rows_named or fields.filters_parameter or fields.names_pollutant:
        return None
    index = fields.value_index
    if options.layout == "wide":
        names = [table.names[each] for each in station_columns(fields)[0]]
        heading = " ".join(names if all(map(titled, names)) else (each for each in table.names if mentions(each, PM25)))
    elif index is None:
        return None  # parsing names the missing column
    else:
        heading = table.names[index]
    given = {
        name: at for name, own in options.columns if name in POLLUTANTS and own and (at := table.find(own)) is not None
    }
    chosen = [name for name, column in given.items() if column == index]
    if chosen == [pollutant.name] and len(given) > 1:
        return None  # a title cannot speak for several pollutants' columns
    for title in (heading, table.sheet.name, fields.file_stem):
        if (held := titled(title)) == label or ("value" in fields.named and mentions(title, pollutant)):
            return None
        if held:
            return (
                f"{table.source} seems to hold {held}, as nothing in it says {label}. Leave it out of files or, if it "
                f"is {label}, say so in its name or heading."
            )
    if pollutant.name not in (chosen or [options.own_pollutant]):
        return f"{table.source} does not say that it holds {label}. {_say_so(pollutant)}"
    # Hints too weak to go by: `co/2021.csv` may be from Colorado.
    path = PurePath(member.source.replace("!", "/"))
    hints = " ".join([*path.parts[-2:], table.sheet.name, *map(" ".join, fields.title_rows)])
    rivals = [each for each in wanted if each.name != pollutant.name and (each.name in chosen or mentions(hints, each))]
    if rivals and (len(chosen) > 1 or not (options.pollutant or mentions(hints, pollutant))):
        raise InputError(f"{table.source} may hold {label} or {rivals[0].label}. {_say_so(rivals[0])}")
    return None


def _say_so(pollutant: Pollutant) -> str:
    return f'Name its pollutant in its heading, or give it a [[stations]] table with pollutant = "{pollutant.name}".'


def eight_hour_heading(fields: Fields) -> str | None:
    """The heading of a column of the pollutant's 8-hour means."""
    names = (name for name in fields.table.names if _EIGHT_HOURS.search(name) and "aqi" not in name.lower())
    return next((name for name in names if mentions(name, fields.pollutant)), None)


def says_eight_hours(fields: Fields, heading: str) -> bool:
    return any(
        _EIGHT_HOURS.search(text) for text in (heading, *(v for each in fields.options.where.values() for v in each))
    )


def says_daily_mean(fields: Fields, heading: str) -> bool:
    """Whether a table's daily values are known to be means, as providers' are."""
    from_provider = fields.format != Format() or CPCB_FILE.match(fields.file_stem)
    return bool(from_provider or re.search(r"(?i)mean|average|avg|24[-_ ]?h|日均", heading))


def station_columns(fields: Fields) -> tuple[NDArray[np.intp], Labels]:
    """The columns of a wide table that have no other role and, where headings name pollutants, are this one's."""
    return _station_columns(fields.table.names, fields.pollutant, (*fields.options.where, *fields.named.values()))


def refuse_dropped_columns(fields: Fields) -> None:
    """Stop at a wide table's column of numbers that names no station, unless it is the first and numbers the rows."""
    table, own = fields.table, set(map(name_key, fields.own_headings))
    if fields.format != Format():
        return
    for index in np.setdiff1d(np.arange(len(table.names)), station_columns(fields)[0]):
        name = table.names[index]
        if name_key(name) in own or (index and (not name or "Unnamed:" in name)):
            cause = (
                "stands under no station's name. Put each station's name above its column, in the header in row "
                f"{table.sheet.row_numbers[table.header]}, or delete the column."
            )
            column = table.column(index)
            column.refuse(column.where(lambda text: text[:1].isdigit()), cause)


@lru_cache(maxsize=64)
def _station_columns(
    names: tuple[str, ...], pollutant: Pollutant, taken: tuple[str, ...]
) -> tuple[NDArray[np.intp], Labels]:
    pairs = {index: match for index, name in enumerate(names) if (match := re.fullmatch(r"([^[]+) \[(.+)\]", name))}
    own = set(map(name_key, headings_of(pollutant)))
    others = _NO_STATION.union(own, map(name_key, taken))
    found = {index: pair[3 - side] for index, pair in pairs.items() for side in (1, 2) if name_key(pair[side]) in own}
    if not found:
        found = {at: name for at, name in enumerate(names) if name_key(name) not in others and "Unnamed:" not in name}
        if pollutant.label in map(titled, found.values()):
            found = {index: name for index, name in found.items() if titled(name) in (None, pollutant.label)}
    return np.array(list(found), np.intp), tuple((_BRACKETED_UNIT.sub("", name), "") for name in found.values())
