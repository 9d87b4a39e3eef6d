"""The `[fetch]` table: one entry for each source that is downloaded, or for `stations`."""

from dataclasses import dataclass
from glob import has_magic
from pathlib import Path

from hazemap.errors import SettingError
from hazemap.project import STATIONS, Project
from hazemap.settings import suggestion, validate
from hazemap.storage import Store
from hazemap_pipelines.fetch.job import FetchSettings
from hazemap_pipelines.fetch.registry import PROVIDERS, Provider
from hazemap_pipelines.stations.settings import networks_of

AUTO = "auto"
"""Stands for the first provider of a kind that needs no account, or has one."""


@dataclass(frozen=True)
class FetchEntry:
    source: str
    provider: Provider
    settings: FetchSettings
    store: Store


def read_entries(project: Project) -> list[FetchEntry]:
    """Check the whole table. Raises `SettingError`."""
    return [_entry(project, source, value) for source, value in project.settings.fetch.items()]


def _entry(project: Project, source: str, value: object) -> FetchEntry:
    where = f"fetch.{source}"
    kind, files = _kind_and_files(project, source)
    providers = {provider.name: provider for provider in PROVIDERS if provider.kind == kind}
    if not providers:
        raise SettingError(
            f"hazemap.toml: {where}: no provider delivers sources of kind {kind!r}. "
            "Remove the entry, and put the files in the source's folder yourself."
        )
    table = value if isinstance(value, dict) else {"provider": value}
    name = table.get("provider", next(iter(providers)))
    if name == AUTO:
        usable = (each for each in providers.values() if not each.account or each.account.is_set_up())
        name = next(usable, next(iter(providers.values()))).name
    if not isinstance(name, str) or name.lower() not in providers:
        hint = suggestion(str(name), providers)
        raise SettingError(f"hazemap.toml: {where}: {name!r} is not a provider of {kind}. {hint}")
    provider = providers[name.lower()]
    settings = validate(provider.settings, {**table, "provider": provider.name}, where)
    return FetchEntry(source, provider, settings, _destination(project, source, files))


def _kind_and_files(project: Project, source: str) -> tuple[str, list[str]]:
    sources = project.settings.sources
    if source == STATIONS:
        return STATIONS, [pattern for network in networks_of(project) for pattern in network.files]
    if source not in sources:
        hint = suggestion(source, [*sources, STATIONS])
        raise SettingError(f"hazemap.toml: fetch.{source}: there is no [sources.{source}] to download for. {hint}")
    files = sources[source].get("files", [])
    return str(sources[source].get("kind", source)).lower(), files if isinstance(files, list) else [files]


def _destination(project: Project, source: str, files: list[str]) -> Store:
    """The first folder that `files` names. A glob would not do: it may miss a stand-in or a successor."""
    for pattern in map(str, files):
        store = project.store(pattern)
        if Path(store.location).is_dir() or not (has_magic(pattern) or Path(pattern).suffix[1:2].isalpha()):
            return store
    setting = "stations.files" if source == STATIONS else f"sources.{source}.files"
    raise SettingError(
        f"hazemap.toml: fetch.{source} downloads to the first folder in {setting}, which names none. "
        f'Add one, such as "data/{source}".'
    )
