"""The forecast stage. It reads only records unless a forecast is due."""

import logging
from collections.abc import Mapping
from datetime import date
from functools import cached_property
from statistics import median
from typing import TYPE_CHECKING

from hazemap.archive.catalogue import DayEntry
from hazemap.archive.writer import ArchiveWriter
from hazemap.fingerprint import fingerprint
from hazemap.periods import ONE_DAY
from hazemap.pollutants import Pollutant
from hazemap.project import Project
from hazemap_pipelines.features.state import read_state
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.stations.report import StationDays

if TYPE_CHECKING:
    from hazemap_pipelines.forecasts.inputs import Layers

log = logging.getLogger(__name__)

_FEWEST_DAYS, _RECENT_DAYS = 5, 21
_FULL_SHARE = 0.5


def last_full_day(stations: StationDays, first: date, last: date, fewest: int) -> date | None:
    """The newest day on which at least half of the usual monitors reported. None without enough days to learn from."""
    days = sorted(day for day in stations.counts if first <= day <= last)[-_RECENT_DAYS:]
    if len(days) < fewest:
        return None
    # Sensors outnumber reference monitors and often report sooner, but a forecast starts from the monitors.
    references = {day: stations.reference_counts[day] for day in days if day in stations.reference_counts}
    counts = references if max(references.values(), default=0) > 1 else {day: stations.counts[day] for day in days}
    usual = median(counts.values())
    return max(day for day, count in counts.items() if count >= _FULL_SHARE * usual)


class Forecasts:
    """Those of one run. The pollutants share what is read for the days ahead."""

    def __init__(self, project: Project, stations: Mapping[Pollutant, StationDays], last_day: date) -> None:
        self._project, self._stations, self._last_day = project, stations, last_day

    @cached_property
    def _layers(self) -> "Layers":
        from hazemap_pipelines.forecasts.inputs import Layers

        return Layers.of(self._project)

    def issue(self, pollutant: Pollutant, writer: ArchiveWriter) -> date | None:
        """Publish the pollutant's forecast if one is due, and return its issue day."""
        project, published = self._project.select(pollutant.name), writer.catalogue.forecasts
        settings, keep_days = project.settings.forecast, project.settings.production.keep_revisions_days
        if not settings.days:
            if published:
                writer.amend(forecasts={}, forecast_skill={})
                writer.clean_up(keep_days)
            return None
        fewest = _FEWEST_DAYS + settings.days
        issued = last_full_day(self._stations[pollutant], project.settings.period.start, self._last_day, fewest)
        if not issued:
            log.info("Forecasts begin once %d days have readings.", fewest)
        if not issued or issued < max(published, default=issued):
            return None
        header, readings = (
            read_state(project).header,
            [each.fingerprints.get(issued) for each in self._stations.values()],
        )
        made_from = fingerprint(header and header.settled, readings)
        entry = DayEntry("", "provisional", ModelStore(project.models_store).current() or "", made_from, [], True)
        # Once its first day is over, newer inputs would be hindsight, and flatter its score.
        standing, late = published.get(issued, {}), issued + ONE_DAY < project.today()
        if len(standing) == settings.days and (late or standing[1].fingerprint == made_from):
            return None

        from hazemap_pipelines.forecasts.publishing import stage_forecast

        kept = {day: leads for day, leads in published.items() if 0 < (issued - day).days < settings.keep_days}
        entries, skill = stage_forecast(project, self._layers, writer, issued, entry, kept, late=late)
        writer.amend(forecasts=kept | ({issued: entries} if entries else {}), forecast_skill=skill)
        writer.clean_up(keep_days)
        return issued if entries else None
