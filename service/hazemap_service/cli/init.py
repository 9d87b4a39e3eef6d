import logging
import os
import shlex
import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hazemap.errors import SettingError
from hazemap.storage import is_remote
from hazemap_service import options

if TYPE_CHECKING:
    from hazemap.project import Project
    from hazemap_pipelines.setup.discovery import Found

log = logging.getLogger(__name__)

_BOUNDARY, _ZONES = "inputs/boundary.geojson", "inputs/zones.geojson"
_HOURS_FROM_THE_SUN = 4  # western China, the farthest, keeps a time 3 hours ahead of it


def _files(text: str) -> Any:
    return typer.Option(
        metavar="PATH", help=text, rich_help_panel="Files, folders or quoted globs. Each may be repeated"
    )


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to start the project.")] = options.HERE,
    preset: Annotated[str | None, typer.Option(help="bth or eastern-china: a box and sources.")] = None,
    place: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help='Such as "Hebei, China", from geoBoundaries. May be repeated.'),
    ] = None,
    box: options.Box = None,
    boundary: Annotated[list[str] | None, _files("A GeoJSON, shapefile or GeoPackage, in any CRS.")] = None,
    stations: Annotated[list[str] | None, _files("Hourly or daily readings.")] = None,
    sites: Annotated[list[str] | None, _files("The stations' coordinates, if the readings have none.")] = None,
    rasters: Annotated[list[str] | None, _files("Satellite, weather and other gridded files.")] = None,
    datum: Annotated[str | None, typer.Option(help="gcj02 for a boundary or box from a Chinese web map.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Asia/Shanghai.", show_default="the region's")] = None,
    name: Annotated[str | None, typer.Option(help="The title of maps and services.")] = None,
    pollutant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="What to map; may be repeated.", show_default="pm25")
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    encoding: options.Encoding = None,
    fetch: Annotated[
        bool | None,
        typer.Option(help="Whether the project downloads what you do not give.", show_default="unless you give files"),
    ] = None,
    places_url: Annotated[str | None, typer.Option(metavar="URL", help="A mirror of geoBoundaries' API.")] = None,
) -> None:
    """Write a project that fetches its inputs. Given your own files, it finds their products and period."""
    import shapely

    from hazemap.project import FILE_NAME, STATIONS, Project, ProjectSettings
    from hazemap.settings import suggestion, validate
    from hazemap_pipelines.setup.places import as_geojson, find_places, timezones_of
    from hazemap_pipelines.setup.template import PRESETS, USUAL_SOURCES, project_file, starter

    root = folder.resolve()
    if (root / FILE_NAME).exists():
        raise SettingError(f"{root / FILE_NAME} already exists. Edit it, or name another folder.")
    if preset and preset.lower() not in PRESETS:
        raise SettingError(f"--preset {preset!r} is not a preset. {suggestion(preset, PRESETS)}")
    chosen = PRESETS[preset.lower()] if preset else None
    if sum(map(bool, (place, box, boundary))) > 1:
        raise SettingError("Give only one of --place, --box and --boundary.")
    if place and datum:
        raise SettingError("Leave out --datum: the outline of a --place is in WGS84.")
    places = find_places(place, places_url) if place else []
    outline = shapely.union_all([each.area.outline for each in places])
    bounds = outline.bounds if places else options.parse_box(box) if box else chosen and chosen.box
    if not (boundary or bounds):
        raise SettingError(
            'Name the region: --place "Hebei, China", --preset bth, --box WEST,SOUTH,EAST,NORTH or --boundary FILE.'
        )

    region: dict[str, Any] = {"boundary": _absolute(boundary)} if boundary else {"box": bounds}
    region |= {"datum": datum} if datum else {}
    network = {"files": _absolute(stations)} if stations else starter(STATIONS)
    network |= {"sites": _absolute(sites)} if sites else {}
    network |= {"encoding": encoding} if encoding else {}
    given: dict[str, Any] = {"timezone": "UTC", "pollutants": pollutant or ["pm25"], "region": region}
    given["period"] = {"start": start or date(1970, 1, 1), "end": end}
    try:
        covered = Project(root, validate(ProjectSettings, given)).region.outline
        local_zones = timezones_of(outline if places else covered)
        if not (timezone or local_zones):
            raise SettingError("The region lies at sea. Check that longitude comes first, or give --timezone.")
        project = Project(root, validate(ProjectSettings, given | {"timezone": timezone or local_zones[0]}))
        _check_timezone(project)
    except SettingError as error:
        raise SettingError(str(error).removeprefix(f"{FILE_NAME}: ")) from None

    found: dict[str, Found] = {}
    span = None
    if stations or rasters:
        found, span = _look_into(project, network if stations else None, _absolute(rasters or []), start, end)
    problems = {each: found[each].problem for each in found if found[each].problem}
    network = found[STATIONS].table if stations else network
    sources = {each: found[each].table for each in found if each != STATIONS}

    fetch = bool(place or not (rasters or (stations and not chosen))) if fetch is None else fetch
    wanted = chosen.sources if chosen and (fetch or not rasters) else USUAL_SOURCES if fetch else ()
    taken = {*sources, *("maiac" if name == "aod" else name for each in found.values() for name in each.variables)}
    empty = {each: starter(each, chosen) for each in wanted if each not in taken}
    entries, length = dict[str, Any](), 365
    notes = [f"Its time zone is {project.timezone}."] * (not timezone)
    if len(local_zones) > 1 and not timezone:
        notes[0] += f" Parts of it keep {', '.join(local_zones[1:])}; --timezone chooses another."
    if fetch:
        from hazemap_pipelines.setup.providers import advice, is_costly, source_entries, station_entry

        if not stations:
            network, entries = station_entry(network, in_china=local_zones[:1] == ["Asia/Shanghai"])
        entries |= source_entries(empty, project.settings.pollutants)
        notes += advice(entries)
        length = 30 if is_costly(entries) else length

    zones = [zone for each in places for zone in each.subdivisions or [each.area]]
    outlines = {_BOUNDARY: as_geojson([each.area for each in places]), _ZONES: as_geojson(zones)} if places else {}
    if present := [key for key in outlines if (root / key).exists()]:
        raise SettingError(f"{root / present[0]} already exists. Move it away, or name another folder.")
    first_day, last_day = span or (start or (end or project.today()) - timedelta(length), end)
    tables = project.settings.model_dump(include={"timezone", "pollutants"}) | {
        "name": name or " and ".join(each.area.name for each in places) or (chosen.name if chosen else root.name),
        "region": {"boundary": _BOUNDARY} if places else _shortened(region, root),
        "period": {"start": first_day, "end": last_day},
        "stations": _shortened(network, root),
        "sources": {each: _shortened(table, root) for each, table in (sources | empty).items()},
        "fetch": entries,
        "zones": {"files": _ZONES, "name_field": "name"} if places else {},
    }
    text = project_file(tables, problems)
    validate(ProjectSettings, tomllib.loads(text))
    for each in (*empty, *[STATIONS] * (not stations)):
        (root / "inputs" / each).mkdir(parents=True, exist_ok=True)
    for key, content in {**outlines, FILE_NAME: text.encode()}.items():
        project.store(".").write(key, content)
    for held in found.values():
        if held.inventory and not held.problem:
            held.inventory.save()

    print(f"Wrote {root / FILE_NAME} for {project.region.grid},")
    ending = f"{last_day}. To map later days, change period.end" if last_day else "yesterday"
    print(f"from {first_day} to {ending}.")
    for located in places:
        print(f"  {located.area.name}: from {located.credit}; subdivisions: {len(located.subdivisions)}")
    for each, held in found.items():
        days = ", {} to {}".format(*held.span) if held.span else ""
        print(f"  {each}: {held.summary}{days}{' (see the warning)' * bool(held.problem)}")
    for each, problem in problems.items():
        log.warning("%s: %s%s", each, problem, f" Its table in {FILE_NAME} is commented out." * (each != STATIONS))
    for note in notes:
        print(note)
    option = f"--project {shlex.quote(str(folder))}"
    first = "Edit its [stations] table" if STATIONS in problems else "Read it over"
    if entries:
        first += f", try its providers with `hazemap fetch --check {option}`"
    elif empty or not stations:
        first = "Put your files under inputs/, edit it"
    print(f"{first}, then use: hazemap run {option}")


def _look_into(
    project: "Project", network: dict[str, Any] | None, rasters: list[str], start: date | None, end: date | None
) -> tuple[dict[str, "Found"], tuple[date, date] | None]:
    """What the stations and each source hold, and the period that they share."""
    from hazemap.project import STATIONS
    from hazemap_pipelines.setup.discovery import find_readings, find_sources, shared_span

    found = {STATIONS: find_readings(project, network)} if network else {}
    with options.start_workers(None) as workers:
        sources = find_sources(project, rasters, workers)
    span, sources = shared_span((start, end) if start and end else found[STATIONS].span if found else None, sources)
    if span and (start or span[0]) > (end or span[1]):
        raise SettingError("The files cover {} to {}. Change --start or --end.".format(*span))
    return found | sources, span and (start or span[0], end or span[1])


def _check_timezone(project: "Project") -> None:
    """A zone far from the region's solar time means a lost minus sign, or Etc/GMT+8 taken for UTC+8."""
    lon, now = project.region.outline.centroid.x, datetime.now(project.timezone)
    hours = (now.utcoffset() or timedelta()) / timedelta(hours=1)
    if now.tzname() != "UTC" and abs((hours - lon / 15 + 12) % 24 - 12) > _HOURS_FROM_THE_SUN:
        raise SettingError(
            f"--timezone {project.timezone} is UTC{hours:+g}, but the region lies at longitude {lon:.1f}, where solar "
            f"time is UTC{lon / 15:+.0f}. Check the zone, and that longitude comes first and is negative in the west."
        )


def _absolute(patterns: list[str]) -> list[str]:
    return [each if is_remote(each) else os.path.normpath(Path(each).expanduser().absolute()) for each in patterns]


def _shortened(table: dict[str, Any], root: Path) -> dict[str, Any]:
    """Paths near the project become relative to it, so that they can move together."""
    near = Path.cwd() if root.parent.is_relative_to(Path.cwd()) else root.parent

    def short(path: str) -> str:
        return Path(os.path.relpath(path, root)).as_posix() if Path(path).is_relative_to(near) else path

    return {key: [*map(short, value)] if isinstance(value, list) else value for key, value in table.items()}
