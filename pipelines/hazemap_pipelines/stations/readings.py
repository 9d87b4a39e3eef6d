"""A project's screened daily means. With unchanged files, `day_fingerprints` needs neither pandas nor pyarrow."""

import io
from datetime import timedelta

from pydantic import TypeAdapter

from hazemap.fingerprint import fingerprint
from hazemap.periods import day_number
from hazemap.project import Project
from hazemap_pipelines.stations.inputs import CACHE_VERSION, Cache, NetworkFiles
from hazemap_pipelines.stations.report import ScreeningReport, StationData, StationDays
from hazemap_pipelines.stations.settings import NetworkSettings, networks_of

PERIOD_MARGIN = timedelta(days=3)


_SUMMARY = TypeAdapter(tuple[StationDays, ScreeningReport, dict[str, str]])  # all of `StationData` but its table


def load_readings(project: Project, *, always_report: bool = False) -> StationData:
    """The readings of `project.pollutant` within the region's margin, for the period and three days either side.

    The report is logged when the means are computed and, if asked for, also when they come from the cache.
    """
    import pandas as pd

    cached = _CachedMeans(project)
    summary = cached.summary()
    daily = cached.cache.load(cached.daily_name, lambda content: pd.read_feather(io.BytesIO(content)))
    if summary is None or daily is None:
        return cached.compute()
    if always_report:
        summary[1].log()
    return StationData(daily, *summary)


def day_fingerprints(project: Project) -> StationDays:
    """What tells whether a day's readings have changed."""
    cached = _CachedMeans(project)
    return summary[0] if (summary := cached.summary()) else cached.compute().days


class _CachedMeans:
    """A project's station files as they are now, and the names under which their means are cached."""

    def __init__(self, project: Project) -> None:
        self.project = project
        folder = project.root / ".cache" / "stations"
        self.caches = {each: Cache(folder / each.subfolder) for each in project.pollutants}
        self.cache = self.caches[project.pollutant]
        self.networks = [NetworkFiles.find(settings, project.root) for settings in networks_of(project)]
        period, region = project.settings.period, project.settings.region
        self.first = period.start - PERIOD_MARGIN
        self.last = (period.end or project.today() - timedelta(days=1)) + PERIOD_MARGIN
        key = fingerprint(
            CACHE_VERSION,
            [(each.settings.model_dump_json(), each.files, each.sites) for each in self.networks],
            (project.pollutants, project.settings.timezone, self.first, self.last),
            (region.model_dump_json(), project.find(region.boundary or ())),
        )
        self.summary_name, self.daily_name = f"{key}.json", f"{key}.arrow"

    def summary(self) -> tuple[StationDays, ScreeningReport, dict[str, str]] | None:
        return self.cache.load(self.summary_name, _SUMMARY.validate_json)

    def compute(self) -> StationData:
        from hazemap_pipelines.stations.daily import station_days
        from hazemap_pipelines.stations.network import Scope

        days = range(day_number(self.first), day_number(self.last) + 1)
        scope = Scope(days, self.project.region.within_margin, self.caches)
        no_stations = [NetworkFiles(NetworkSettings.model_construct(files=()), [], [])]
        data = station_days(self.networks or no_stations, self.project.pollutant, self.project.timezone, scope)
        data.report.log()
        data.daily.to_feather(table := io.BytesIO())
        self.cache.save(self.daily_name, table.getvalue())
        self.cache.save(self.summary_name, _SUMMARY.dump_json((data.days, data.report, data.names)))
        self.cache.tidy()
        return data
