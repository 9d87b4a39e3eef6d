"""The `hazemap` command. Each command is a module here; it imports the heavy libraries only when it runs."""

import errno
import importlib
import logging
import sys
from typing import Annotated

import typer

from hazemap.errors import HazemapError
from hazemap_service.logs import configure_logs

COMMANDS = (
    *("demo", "example", "init", "run", "serve", "status", "export", "forecast", "exposure", "zonal", "burden"),
    *("fetch", "features", "train", "predict", "schedule"),
    *("inspect", "stations", "monitors", "evaluate", "study", "report"),
)
_NO_ROOM = "Free some space and run it again. What was finished is kept."
_REMEDIES = {
    errno.EACCES: "Give this user access to it, or copy the project to a folder of your own.",
    errno.EROFS: "Copy the project to a disk that can be written to.",
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hazemap {version('hazemap')}")
        raise typer.Exit


@app.callback()
def _common(
    log_json: Annotated[bool, typer.Option("--log-json", envvar="HAZEMAP_LOG_JSON", help="Log as JSON lines.")] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Daily 1 km air-pollution maps from satellite, weather and station data."""
    configure_logs(as_json=log_json)


for _name in COMMANDS:
    _command = importlib.import_module(f"{__name__}.{_name}").command
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name)(_command)


def _explained(error: OSError) -> str:
    if not (error.errno and error.strerror):
        return str(error)
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{cause}. {_REMEDIES.get(error.errno, '')}".rstrip()


def run_command() -> None:
    """Run the command line, and turn what goes wrong into a message and status 1."""
    log = logging.getLogger("hazemap")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="hazemap")
    except HazemapError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", _explained(error))
    except MemoryError:
        log.error("The memory ran out. Free some, or ask for fewer days or a smaller area at a time.")
    except Exception:
        log.exception("This is a fault in hazemap. Please report it with these lines.")
    sys.exit(1)
