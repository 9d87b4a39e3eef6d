"""A file of readings to records: which of its members, sheets and tables hold a pollutant, and of which station."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from hazemap.errors import InputError
from hazemap.pollutants import Pollutant
from hazemap.storage import StoredFile
from hazemap_pipelines.stations import openaq
from hazemap_pipelines.stations.contents import narrowed, why_not_held
from hazemap_pipelines.stations.fields import Fields
from hazemap_pipelines.stations.parsing import parse_table
from hazemap_pipelines.stations.providers import HEADER_NAMES, as_table, header_names, recognise
from hazemap_pipelines.stations.records import Records
from hazemap_pipelines.stations.settings import FileOptions
from hazemap_pipelines.stations.spellings import mentions
from hazemap_pipelines.tables.cells import read_sheets
from hazemap_pipelines.tables.containers import DamagedFileError, Member, members
from hazemap_pipelines.tables.table import NotInTableError, Table, find_tables

Part = tuple[Fields, Records]
Outcome = Records | InputError


def parse_file(
    file: StoredFile, options: FileOptions, pollutants: Sequence[Pollutant], day_zone: tzinfo | None, lists_sites: bool
) -> dict[str, Outcome]:
    """A file's readings of each pollutant, which a list of sites need not have.

    Damage goes into `failures`. A wrong setting or an ambiguity takes the place of the readings that it concerns.
    """
    names = HEADER_NAMES.union(options.where, (name for _, name in options.columns if name))

    def parse(member: Member) -> list[Outcome]:
        try:
            tables, failures = _tables(member, names, options.encoding)
            if not lists_sites:
                _refuse_formless(tables, member, names, cut_short=bool(failures))
        except DamagedFileError as error:
            return [Records(failures=[str(error)])] * len(pollutants)
        found: list[Outcome] = []
        for pollutant in pollutants:
            try:
                all_fields = [recognise(each, member.stem, options, pollutant, day_zone) for each in tables]
                found.append(replace(_parse_tables(all_fields, member, pollutants, lists_sites), failures=failures))
            except InputError as error:
                found.append(error)
        if all(isinstance(each, NotInTableError) for each in found):
            return found
        nothing = Records(counts=Counter(other_tables=len(tables)), failures=failures)
        return [nothing if isinstance(each, NotInTableError) else each for each in found]

    try:
        with file.local() as path:
            by_member = list(map(parse, members(path, file.location)))
    except DamagedFileError as error:
        by_member = [[Records(failures=[str(error)])] * len(pollutants)]
    joined = {each.name: _joined([found[number] for found in by_member]) for number, each in enumerate(pollutants)}
    read = {name: each for name, each in joined.items() if isinstance(each, Records)}
    stations = {
        name: {one.station for one in each.instruments if each.counts["readings"]} for name, each in read.items()
    }
    everyone = set[str]().union(*stations.values())
    return joined | {
        name: replace(each, other_stations=sorted(everyone - stations[name])) for name, each in read.items()
    }


def _joined(parts: Sequence[Outcome]) -> Outcome:
    errors = [part for part in parts if isinstance(part, InputError)]
    return errors[0] if errors else Records.joined([part for part in parts if isinstance(part, Records)])


def _refuse_formless(tables: list[Table], member: Member, names: frozenset[str], *, cut_short: bool) -> None:
    first, headed = tables[0], [table for table in tables if any(map(table.has, names))]
    if len(tables) == 1 and not len(first.rows) and first.sheet.open_ended and not cut_short:
        raise DamagedFileError(member.source, "it ends within its first line")
    if not headed and (len(first.names) < 2 or len(first.rows) < 2 or b"<" in member.content[:4]):
        raise DamagedFileError(member.source, "it is not a table of readings")


def _parse_tables(tables: list[Fields], member: Member, wanted: Sequence[Pollutant], lists_sites: bool) -> Records:
    """One pollutant's readings in the tables of one member."""
    chosen = tables
    if len(tables) > 1 or lists_sites:  # sheets of notes or coordinates
        chosen = list(filter(_has_readings, tables)) or ([] if lists_sites else tables[:1])
    chosen = [narrowed(fields, wanted) for fields in chosen]
    reasons = [why_not_held(fields, member, wanted) for fields in chosen]
    chosen = [fields for fields, reason in zip(chosen, reasons, strict=True) if not reason]
    if not chosen:
        if lists_sites:
            return Records()
        raise NotInTableError(reasons[0])
    parts = [(fields, parse_table(fields)) for fields in chosen]
    if _clash(parts):
        parts = _kept_apart(parts, member)
    records = Records.joined([records for _, records in parts])
    return replace(records, counts=records.counts + Counter(other_tables=len(tables) - len(parts)))


def _tables(member: Member, usual: frozenset[str], encoding: str | None) -> tuple[list[Table], list[str]]:
    member = replace(member, content=as_table(member.content))
    tables, failures = [], []
    for sheet in [openaq.api_sheet(member)] if openaq.is_json(member) else read_sheets(member, encoding):
        names = header_names(sheet, usual)
        try:
            tables += find_tables(sheet, names)
        except DamagedFileError as error:  # cut short, but the rows before the cut are sound
            failures.append(str(error))
            tables += find_tables(replace(sheet, codes=sheet.codes[:-1], open_ended=False), names)
    return tables, failures


def _has_readings(fields: Fields) -> bool:
    time, value = (any(map(fields.table.has, fields.headings(role))) for role in ("time", "value"))
    has_values = value or fields.options.layout == "wide"
    return bool((time or fields.date_parts) and has_values)


def _clash(parts: list[Part]) -> bool:
    """Whether several tables give different values for the same instruments and times."""
    with_values = [records for _, records in parts if not np.isnan(records.value).all()]
    if len(with_values) < 2:
        return False
    filled = [records.without_blanks() for records in with_values]
    joined, sizes = Records.joined(filled), [len(records.slot) for records in filled]
    table = np.arange(len(filled)).repeat(sizes)
    rows = pd.DataFrame({"table": table, "instrument": joined.instrument, "slot": joined.slot, "value": joined.value})
    rows = rows.drop_duplicates(["table", "instrument", "slot"]).drop_duplicates(["instrument", "slot", "value"])
    return bool(rows.duplicated(["instrument", "slot"]).sum() > 0.1 * min(sizes))


def _kept_apart(parts: list[Part], member: Member) -> list[Part]:
    """Tables that clash are of different quantities, or each of a station that its sheet is named after."""

    def says_what(fields: Fields) -> bool:
        return fields.names_pollutant or fields.index("parameter") is not None

    def by_sheet(fields: Fields, records: Records) -> Part:
        sheet, unnamed = fields.table.sheet.name, {each.station for each in records.instruments} == {fields.file_stem}
        if sheet and unnamed and not fields.options.station_from_file_name:
            return fields, parse_table(replace(fields, file_stem=sheet))
        return fields, records

    pollutant = parts[0][0].pollutant
    labelled = [mentions(fields.table.sheet.name, pollutant) for fields, _ in parts]
    if any(labelled):
        parts = [part for part, label in zip(parts, labelled, strict=True) if label or says_what(part[0])]
    if _clash(parts):
        parts = [by_sheet(*part) for part in parts]
    if _clash([part for part in parts if not says_what(part[0]) or isinstance(part[0].stations(), str)]):
        raise InputError(
            f"{member.source} has several tables with different values for the same times. Give each a station column "
            f"or, if only some are {pollutant.label}, put that in their sheets' names."
        )
    return parts
