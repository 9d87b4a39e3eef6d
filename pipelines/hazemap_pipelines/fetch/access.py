"""`hazemap fetch --check`: whether each of a project's providers can be reached, and lets the user in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Literal

from hazemap.project import Project
from hazemap_pipelines.fetch import forecast, web
from hazemap_pipelines.fetch.entries import read_entries
from hazemap_pipelines.fetch.era5 import WeatherSettings
from hazemap_pipelines.fetch.folder import Folder
from hazemap_pipelines.fetch.job import FetchJob, cause_of
from hazemap_pipelines.fetch.registry import Account


@dataclass(frozen=True)
class Outcome:
    source: str
    provider: str
    state: Literal["works", "fails", "no account"]
    detail: str


def check_providers(project: Project) -> list[Outcome]:
    """Each is tried once, and all at the same time, so that a dead one costs only its time limit."""
    checks: list[tuple[str, str, Account | None, Callable[[], str]]] = []
    for entry in read_entries(project):
        job = FetchJob(entry.source, project, [], Folder(entry.store, entry.source, ""), dry_run=True)
        provider = entry.provider
        checks.append((entry.source, provider.name, provider.account, partial(provider.check, job, entry.settings)))
        if isinstance(entry.settings, WeatherSettings):
            for address in entry.settings.mirrors or forecast.MIRRORS:
                checks.append((entry.source, "forecast", None, partial(forecast.check_mirror, job, address)))
    with ThreadPool(len(checks) or 1) as pool:
        return pool.starmap(_outcome, checks, chunksize=1)


def _outcome(source: str, provider: str, account: Account | None, check: Callable[[], str]) -> Outcome:
    web.ATTEMPTS.set(1)
    try:
        if account and not account.is_set_up():
            return Outcome(source, provider, "no account", account.hint)
        return Outcome(source, provider, "works", check())
    except Exception as error:
        return Outcome(source, provider, "fails", cause_of(error))
