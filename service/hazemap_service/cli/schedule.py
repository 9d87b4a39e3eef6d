import logging
import subprocess
import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from hazemap_service import options
from hazemap_service.logs import logs_are_json
from hazemap_service.signals import stoppable

log = logging.getLogger(__name__)


def command(
    project: options.ProjectPath = options.HERE,
    at: Annotated[datetime, typer.Option(formats=["%H:%M", "%H:%M:%S"], help="In the project's time zone.")] = "06:00",  # type: ignore[assignment]
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run now, which catches up on missed days, and then every day at a local time."""
    from hazemap.project import Project
    from hazemap_pipelines.production.schedule import next_run, wait_until

    loaded = Project.load(project)
    # A process for each run: it rereads the project file, returns its memory, and cannot take the loop down.
    run = [sys.executable, "-m", "hazemap_service", *["--log-json"] * logs_are_json(), "run"]
    for option, value in (("--project", project.resolve()), ("--workers", workers), ("--scheduler", scheduler)):
        run += [] if value is None else [option, str(value)]
    with stoppable(status=0):
        while True:
            due = next_run(datetime.now(UTC), at.time(), loaded.timezone)
            if status := _run_to_its_end(run):
                log.error("The run ended with status %d.", status)
            log.info("The next run is due at %s.", due.astimezone(loaded.timezone).isoformat(" "))
            wait_until(due)


def _run_to_its_end(arguments: list[str]) -> int:
    process = subprocess.Popen(arguments)
    try:
        return process.wait()
    finally:
        process.terminate()  # not a kill, after which a lease would turn away the next run
        process.wait()
