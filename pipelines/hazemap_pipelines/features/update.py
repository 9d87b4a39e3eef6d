"""Bring the cube up to date: survey, check, lay out, build, fill."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import groupby

from hazemap.cf import CRS_VARIABLE, DIMENSIONS
from hazemap.errors import SettingError, StoreError
from hazemap.fingerprint import fingerprint
from hazemap.project import Project
from hazemap.storage import StoredFile
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.damage import Layer, damaged_layers
from hazemap_pipelines.features.filling import update_fill
from hazemap_pipelines.features.inventory import Inventory, month_of, take_inventories
from hazemap_pipelines.features.layout import move_start, publish_metadata
from hazemap_pipelines.features.planning import SourcePlan, plan_source
from hazemap_pipelines.features.reading import check_listing, check_values, probe
from hazemap_pipelines.features.runs import overlapped
from hazemap_pipelines.features.state import (
    AOD,
    AOD_FILLED,
    AOD_GAP,
    FOLDER,
    MODEL_AOD,
    CubeState,
    Header,
    SourceLayout,
)
from hazemap_pipelines.features.writing import build_layers, record_of
from hazemap_pipelines.sources.registry import configured_sources
from hazemap_pipelines.workers import Workers

_TABLE_COLUMNS = "station", "date", "pm25", "value", "hours", "inside"
_RESERVED = {*DIMENSIONS, CRS_VARIABLE, AOD_GAP, AOD_FILLED, FOLDER, *_TABLE_COLUMNS}

_LEFT_BY_INIT = f"{FOLDER}/files/", f"{FOLDER}/surveys/"


def update_layers(
    project: Project,
    state: CubeState,
    days: Sequence[date],
    listings: Mapping[str, Sequence[StoredFile]],
    workers: Workers,
    request: str,
    damage: Collection[Layer],
) -> tuple[list[date], list[str]]:
    """Build what is damaged, or out of date on `days`, which are in order. Returns the days written, and failures."""
    start = min(project.settings.period.start, days[0])
    header = state.header = _usable_header(project, state, start)
    cube = FeatureCube(state, header)
    inventories = take_inventories(project, configured_sources(project), listings, workers)
    months = _month_fingerprints(inventories, days)
    planned, length = header.planned | months, (days[-1] - min(start, header.start)).days + 1
    due = [day for day in days if header.planned.get(month := str(month_of(day))) != months[month]]
    due = sorted({*due, *(day for day, _ in damage), *map(date.fromisoformat, header.lost)} - {date.min})
    plans = [_plan(project, cube, each, days[:1] if each.source.static else due, damage) for each in inventories]
    _check_names(plans)
    layouts = _check_sources(project, header, plans, workers)

    # Nothing was changed up to here, so a failed check leaves the cube as it was.
    header.retired = {name: each for name, each in (header.retired | header.sources).items() if name not in layouts}
    header.settled, header.planned, header.sources = None, {}, layouts
    state.save_header()
    overlapped(Inventory.save, inventories, 16)
    move_start(state, header, start)
    header.length = max(header.length, length)
    built = _withdraw(cube, plans, due)
    publish_metadata(project, state.store, header)

    build_layers(cube, [job for plan in plans for job in plan.jobs], workers)
    _note_lost(cube, damage, workers)  # for the fill, which draws on the other layers
    built.update(update_fill(cube, due, {day for day, name in damage if name == AOD_FILLED}, workers))
    _note_lost(cube, damage, workers)

    header.settled, header.failures, header.records = request, _failures(state, plans, due), state.listing()
    faulty = {str(month_of(day)) for day in due if any(entry.error for entry in state.inputs(day).values())}
    header.planned = {month: stamp for month, stamp in planned.items() if month not in faulty}
    if any(not entry.version for inventory in inventories for entry in inventory.broken.values()):
        header.settled = None  # a file could not be opened, which may pass without the file changing
    state.save_header()
    return sorted(built), header.failures


def _note_lost(cube: FeatureCube, damage: Collection[Layer], workers: Workers) -> None:
    """Record which of the damaged layers could not be built again."""
    cube.header.lost = {}
    for day, name in damaged_layers(cube, (day for day, _ in damage), workers) if damage else ():
        cube.header.lost.setdefault(str(day), []).append(name)


def _usable_header(project: Project, state: CubeState, start: date) -> Header:
    grid, store = project.region.grid, state.store
    if state.header is None:
        keys = (key for key in store.list_keys() if not key.startswith(_LEFT_BY_INIT))
        if others := [key for key in keys if not key.rpartition("/")[2].startswith(".")]:
            raise StoreError(
                f"{store.location} is not a hazemap feature cube, but holds {others[0]}. "
                "Move it away, or set storage.features in hazemap.toml to another place."
            )
        return Header(grid, start)
    if state.header.grid != grid:
        raise StoreError(
            f"The feature cube {store.location} has {state.header.grid}, but the region now has {grid}. "
            "Restore the region, or set storage.features in hazemap.toml to a new place."
        )
    return state.header


def _month_fingerprints(inventories: Iterable[Inventory], days: Iterable[date]) -> dict[str, str]:
    """A month whose fingerprint is that of a finished build needs no planning, so years of files cost little."""
    months = {month: list(members) for month, members in groupby(days, month_of)}
    sources = [inventory.fingerprints(months) for inventory in inventories]
    return {str(month): fingerprint(members, [each[month] for each in sources]) for month, members in months.items()}


def _plan(
    project: Project, cube: FeatureCube, inventory: Inventory, days: Sequence[date], damage: Iterable[Layer]
) -> SourcePlan:
    check_listing(project, inventory)
    source = inventory.source
    records = {day: cube.header.static if source.static else cube.state.record(day) for day in days}
    entries = {day: record.sources.get(source.name) if record else None for day, record in records.items()}
    layers = {(days[0] if source.static else day, name) for day, name in damage}
    return plan_source(
        inventory, entries, {day for day, name in layers if (entry := entries.get(day)) and name in entry.layers}
    )


def _check_names(plans: Iterable[SourcePlan]) -> None:
    owners = dict.fromkeys(_RESERVED, "hazemap itself")
    for plan in plans:
        source = plan.inventory.source.name
        for name in plan.variables:
            if name in owners:
                raise SettingError(
                    f"hazemap.toml: sources.{source} gives the predictor {name!r}, a name that {owners[name]} uses. "
                    "Rename the predictor, or remove one of the two."
                )
            owners[name] = f"sources.{source}"


def _check_sources(
    project: Project, header: Header, plans: Sequence[SourcePlan], workers: Workers
) -> dict[str, SourceLayout]:
    """Probe the sources that are new, changed or static. Returns each source's layout."""
    known, layouts, unchecked = header.retired | header.sources, {}, []
    for plan in plans:
        source = plan.inventory.source
        if source.static or source.name not in known or known[source.name].checked != plan.inventory.settings:
            unchecked.append(plan)
    results = probe(unchecked, header.grid, workers)
    for plan in plans:
        source, settings = plan.inventory.source, plan.inventory.settings
        before = known.get(source.name)
        checked = before.checked if before else None
        if source.name in results:
            check_values(project, plan.inventory, results[source.name])
            checked = settings if any(result.has_values for result in results[source.name]) else checked
        described = {name: {"long_name": v.long_name, "units": v.units} for name, v in plan.variables.items()}
        if before and plan.inventory.deleted and (before.checked == settings or not plan.inventory.entries):
            # The files that remain need not hold every variable that the deleted ones gave.
            described = before.variables | described if plan.inventory.entries else before.variables
        layouts[source.name] = SourceLayout(source.static, described, checked)
    return layouts


def _withdraw(cube: FeatureCube, plans: Iterable[SourcePlan], days: Sequence[date]) -> set[date]:
    """Take the records of all that is about to be rewritten out of the state. Returns the days concerned."""
    state = cube.state
    affected = {day for day in days if state.record(day) is None}
    edited = set(affected)
    for day in affected:
        state.edit(day)
    for plan in plans:
        name = plan.inventory.source.name
        layout = cube.header.sources[name]
        # A source that has left the project may have written the same layers.
        outdated = {name} | {other for other, old in cube.header.retired.items() if {*old.arrays} & {*layout.arrays}}
        for day, entry in plan.relabelled.items():
            record_of(cube, name, day).sources[name] = entry
        for job in plan.jobs:
            record = record_of(cube, name, job.day)
            record.sources = {other: entry for other, entry in record.sources.items() if other not in outdated}
            if AOD in layout.variables or MODEL_AOD in layout.variables:
                record.fill_inputs = None
        affected.update(days if layout.static and plan.jobs else (job.day for job in plan.jobs))
        if not layout.static:
            edited.update(plan.relabelled, (job.day for job in plan.jobs))
    state.save_days(edited)
    state.save_header()
    return affected


def _failures(state: CubeState, plans: Iterable[SourcePlan], days: Iterable[date]) -> list[str]:
    """One message per file, however many days it spoils."""
    by_file: dict[str, str] = {}
    for plan in plans:
        by_file |= {location: entry.error for location, entry in plan.inventory.broken.items() if entry.error}
    surveyed = set(by_file.values())
    for day in days:
        for source, entry in state.inputs(day).items():
            if entry.error and entry.error not in surveyed:
                culprit = next((name for name in entry.files if name in entry.error), entry.error)
                by_file.setdefault(f"{source}/{culprit}", entry.error)
    return list(dict.fromkeys(by_file.values()))
