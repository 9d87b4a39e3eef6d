"""Forecasts at points as one table, for `hazemap forecast` and for Python."""

import logging
from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hazemap.analysis.exceedance import Exceedance
from hazemap.analysis.mean_intervals import bounded_names
from hazemap.archive.reader import Archive
from hazemap.errors import InputError, NotPublishedError
from hazemap.project import Project

log = logging.getLogger(__name__)

_KEYS = ["issued", "lead", "station"]


def forecast_points(
    project: Project,
    ids: Sequence[str],
    lon: ArrayLike,
    lat: ArrayLike,
    *,
    start: date | None = None,
    end: date | None = None,
) -> pd.DataFrame:
    """The published forecast or, with `start`, what would have been issued on each day from then to `end`.

    The columns are `id`, `issued`, `lead`, `time`, each pollutant with its bounds, each one's percentage chance of
    exceeding WHO's guideline, and `analysed_weather`. A project's selected pollutant is forecast alone.
    """
    points = pd.DataFrame({"station": np.arange(len(ids)), "lon": np.asarray(lon), "lat": np.asarray(lat)})
    pollutants, tables = [project.selected] if project.selected else project.pollutants, {}
    for pollutant in pollutants:
        own = project.select(pollutant.name)
        try:
            found = _past(own, points, start, end) if start else _published(own, points)
        except (InputError, NotPublishedError) as error:
            if pollutant == project.pollutant:
                raise
            log.warning("%s is left out. %s", pollutant.label, error)
            continue
        names = dict(zip(("value", "lower", "upper"), bounded_names(pollutant.name), strict=True))
        found = found.astype(dict.fromkeys(names, float)).round(dict.fromkeys(names, pollutant.decimals))
        tables[pollutant] = found.rename(columns=names).set_index(_KEYS)
    joined = pd.concat(tables.values(), axis=1).sort_index()
    table = joined.drop(columns="analysed_weather").reset_index()
    table.insert(0, "id", np.asarray(ids)[table.pop("station").astype(int)])
    table.insert(3, "time", table["issued"] + pd.to_timedelta(table["lead"], "D"))
    for pollutant in tables:
        above = Exceedance.of(f"{pollutant.name}_exceedance", pollutant)
        table[above.name] = above.percent(*table[list(bounded_names(pollutant.name))].to_numpy().T).round(1)
    table["analysed_weather"] = joined[["analysed_weather"]].eq(True).any(axis=1).to_numpy()
    return table.assign(synthetic=True) if project.settings.synthetic else table


def _past(project: Project, points: pd.DataFrame, start: date, end: date | None) -> pd.DataFrame:
    from hazemap_pipelines.forecasts.hindcast import Hindcast  # it loads the models' libraries

    days = project.days(start, end)
    return Hindcast.of(project, days[0], days[-1]).at(points)


def _published(project: Project, points: pd.DataFrame) -> pd.DataFrame:
    archive, names = Archive(project.archive_store, project.pollutant), bounded_names(project.pollutant.name)
    outlook = archive.catalogue.outlook()
    block = archive.read_points(names, outlook.first_day, outlook.last_day, points["lon"], points["lat"], outlook)
    (issued,) = outlook.forecasts
    leads = [(day - issued).days for day in block.days]
    index = pd.MultiIndex.from_product([[pd.Timestamp(issued)], leads, points["station"]], names=_KEYS)
    values = {
        column: block.values(name).ravel() for column, name in zip(("value", "lower", "upper"), names, strict=True)
    }
    analysed = [archive.details(outlook.edition(day)).get("analysed_weather", False) for day in block.days]
    return pd.DataFrame(values, index).reset_index().assign(analysed_weather=np.repeat(analysed, len(points)))
