"""Options that several commands share."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from datetime import date
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hazemap.errors import SettingError
from hazemap.periods import parse_day
from hazemap_service.logs import logs_are_json

if TYPE_CHECKING:
    from hazemap.project import Project
    from hazemap_pipelines.workers import Workers


def _day(text: str) -> date:
    try:
        return parse_day(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None


ProjectPath = Annotated[Path, typer.Option("--project", help="The folder with hazemap.toml.")]
Start = Annotated[date | None, typer.Option("--start", parser=_day, metavar="YYYY-MM-DD", help="First day.")]
End = Annotated[date | None, typer.Option("--end", parser=_day, metavar="YYYY-MM-DD", help="Last day, included.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", min=0, max=1024, help="Local worker processes; 0 works in this one.")
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", envvar="HAZEMAP_SCHEDULER", help="A Dask scheduler.")
]

PollutantName = Annotated[
    str | None, typer.Option("--pollutant", metavar="NAME", help="pm25, pm10, no2, o3, so2 or co.", show_default="pm25")
]
Partial = Annotated[bool, typer.Option("--partial", help="Allow a mean of under three quarters of the days.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="Of CSV files, such as cp1250. Default: detected.")
]
Reprocess = Annotated[bool, typer.Option("--reprocess", help="Map final days again with the current model.")]
Box = Annotated[str | None, typer.Option("--box", metavar="WEST,SOUTH,EAST,NORTH", help="In degrees.")]
DatumName = Annotated[
    Literal["wgs84", "gcj02"],
    typer.Option("--datum", case_sensitive=False, help="gcj02 for a Chinese geocoder or web map."),
]

HERE = Path()


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of a parameter that is a dataclass as options, and hand them to the command as that value."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**given: Any) -> None:
        values = {name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()}
        command(**given, **values)

    options = (option for each in own for option in (members[each.name].values() if each.name in groups else [each]))
    flat.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in options])  # type: ignore[attr-defined]
    return flat


@dataclass(frozen=True)
class Days:
    """A project, and some of its days."""

    project: ProjectPath = HERE
    start: Start = None
    end: End = None

    def load(self) -> "Project":
        from hazemap.project import Project

        return Project.load(self.project)


@dataclass(frozen=True)
class Shared(Days):
    """The options of every command that has workers go through a project's days."""

    workers: WorkerCount = None
    scheduler: Scheduler = None
    as_json: AsJson = False

    def start_workers(self) -> "Workers":
        return start_workers(self.workers, self.scheduler)

    def print(self, result: object, text: str) -> None:
        if self.as_json:
            print_json(result)
        else:
            print(text)


def parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        raise SettingError(f"--box {text!r} is not four numbers. Write it as --box 113.4,36,119.9,42.7.") from None
    return west, south, east, north


def print_json(result: object) -> None:
    import orjson

    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE
    sys.stdout.write(orjson.dumps(result, option=options).decode())


def start_workers(count: int | None, scheduler: str | None = None) -> "Workers":
    """Workers for a command, with progress bars unless the logs are JSON."""
    from hazemap_pipelines.workers import Workers, collect_garbage_rarely

    collect_garbage_rarely()
    return Workers(count, scheduler, progress=not logs_are_json())


def exit_on(failures: Iterable[str]) -> None:
    """Log what a command could not do, and end with status 1 if there is any."""
    failures = list(failures)
    for failure in failures:
        logging.getLogger("hazemap").error("%s", failure)
    if failures:
        raise typer.Exit(1)
