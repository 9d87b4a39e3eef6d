"""How good the maps of a report are: at the distances that its cells have from a monitor, and in forecasts."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hazemap.analysis.monitors import monitor_places
from hazemap.archive.catalogue import Catalogue
from hazemap.errors import StoreError
from hazemap.grid import to_points
from hazemap.project import Project
from hazemap_pipelines.models.base import origin_of
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.production.seasons import season_alert
from hazemap_service.reports.charts import COLORS, HELD_OUT, SCATTER_KEY, density_scatters, legend_below
from hazemap_service.reports.maps import Atlas, colour_bar
from hazemap_service.reports.page import Page, extent
from hazemap_tiles.ranges import ramp

Card = dict[str, Any]

_FIGURES = ("n", "r2", "rmse", "mae", "bias", "coverage")
_DAYS_OF_MONITORS = 24  # networks change too slowly to need more
_FEWEST_READINGS = 30


def describe_validation(
    atlas: Atlas, project: Project, days: Sequence[date], region: NDArray[np.bool_], readings: pd.DataFrame
) -> None:
    """`readings` are those of the `days` within the `region`, with their held-out estimates."""
    page, archive, catalogue = atlas.page, atlas.archive, atlas.catalogue
    cards, sentences = _cards(page, project, catalogue, days)
    tested = readings.dropna(subset="predicted")
    read = [day for day in days if day not in catalogue.days_without_readings]
    monitors = monitor_places(archive, catalogue, read[:: len(read) // _DAYS_OF_MONITORS + 1])
    newest: Card = next(reversed(cards.values()), {}).get("validation", {})
    if not (cards or len(monitors)):
        return
    page.section("Validation")
    if len(monitors):
        distances, (rows, columns) = np.full(region.shape, np.nan), np.nonzero(region)
        cells = to_points(atlas.grid.lons[columns], atlas.grid.lats[rows])
        distances[region] = KDTree(to_points(*monitors.T)).query(cells)[0]
        _add_errors_by_distance(page, newest, distances[region])
        _add_monitors(atlas, monitors, distances)
    if cards and len(tested):
        sentences.append(
            "A model's card counts, and its cross-validation scores, all stations within the map's frame, over its "
            f"training period. The scatter plot has only the {tested['station'].nunique()} that lie within the "
            "region's outline and reported in this report's period."
        )
    page.paragraphs(*sentences)
    _add_cross_validation(page, cards)
    _add_sources(page, newest.get("block", {}).get("sources"))
    kept = tested[~tested["set_aside"]]
    if len(tested):
        caption = f"The period's {extent(tested)}, against held-out estimates. A station with a close neighbour is "
        caption += f"easier to estimate than most cells are. {HELD_OUT}"
        page.figure("validation", 3.4, partial(_draw_scatter, page, tested), f"{caption} {SCATTER_KEY}")
    if 0 < len(kept) < len(tested):  # one gross fault hides all else on the axes
        caption = "The same without the readings that were set aside."
        page.figure("validation_screened", 3.4, partial(_draw_scatter, page, kept), caption)


def describe_forecast_skill(page: Page, catalogue: Catalogue) -> None:
    if not (skill := catalogue.forecast_skill):
        return
    page.section(
        "Recent forecasts",
        f"The forecasts that the archive keeps, the newest issued on {max(catalogue.forecasts, default='no day')}, "
        "against the readings that have since arrived, whatever this report's period. Persistence takes the reading "
        "of the issue day as the forecast.",
    )
    table = pd.DataFrame({"lead": lead, **asdict(skill[lead])} for lead in sorted(skill))
    page.table("forecast_skill", table, f"Skill by days ahead; errors in {page.units}.", summary=True)
    first = skill[lead := min(skill)]
    page.findings.append(
        f"Recent forecasts for day {lead} had an RMSE of {page.amount(first.rmse)}, against "
        f"{page.amount(first.persistence_rmse)} for persistence, on {first.days} day{'s' * (first.days != 1)}. Their "
        f"90% intervals held {first.coverage:.0%} of the {first.readings:,} readings."
    )


def _cards(
    page: Page, project: Project, catalogue: Catalogue, days: Sequence[date]
) -> tuple[dict[str, Card], list[str]]:
    """Of each model that made a day, with a paragraph on each."""
    cards, paragraphs = {}, []
    for model in dict.fromkeys(catalogue.days[day].model for day in days):
        made = [day for day in days if catalogue.days[day].model == model]
        try:
            card = cards[model] = ModelStore(project.models_store).card(model)
        except StoreError:
            page.notes.append(f"The card of the model {model}, which made {len(made)} of the days, cannot be read.")
            continue
        if alert := season_alert(card, made):
            page.notes.append(alert)
        predictors = dict.fromkeys(origin_of(name) for name in card["predictors"])
        paragraphs.append(
            f"The model {model} (preset {card['preset']}) made {len(made)} of the days. It learnt from "
            f"{card['rows']:,} readings at {card['stations']} stations, {card['period']['start']} to "
            f"{card['period']['end']}, with these predictors: {', '.join(predictors) or 'none'}."
        )
    return cards, paragraphs


def _add_errors_by_distance(page: Page, validation: Card, distances: NDArray[np.float64]) -> None:
    """Held-out blocks reach the distances that cells have. Held-out stations serve those that the blocks miss."""
    median, rows, chosen = float(np.median(distances)), [], None
    tested: Card = {}
    for report in filter(None, map(validation.get, ("block", "station"))):
        for name, figures in report.get("by", {}).get("distance", {}).items():
            if name not in tested or tested[name]["n"] < min(figures["n"], _FEWEST_READINGS):
                tested[name] = figures | {"cv": _held_out(report)}
    for name, figures in sorted(tested.items(), key=lambda each: _edges(each[0])):
        if not (edges := _edges(name)):  # the days without readings
            continue
        low, high = [*edges, np.inf][:2]
        row: Card = {"distance": name, "share_of_cells": np.mean((low <= distances) & (distances < high))}
        row |= {key: figures[key] for key in ("n", "rmse")} | {"kriging_rmse": figures["kriging"]["rmse"]}
        rows.append(row | {key: figures[key] for key in ("bias", "coverage", "width", "cv")})
        if low <= median and figures["n"] >= _FEWEST_READINGS:
            chosen = rows[-1], median < high
    finding = f"Half of the cells lie more than {median:.0f} km from a monitor."
    if chosen:
        row, reached = chosen
        finding += "" if reached else " Too few readings were tested that far out, where errors are likely larger."
        finding += (
            f" Held out {row['distance']} from the nearest one, a day's estimate has an RMSE of "
            f"{page.amount(row['rmse'])} ({row['n']:,} readings)"
        )
        finding += "." if row["coverage"] is None else f", and {row['coverage']:.0%} lie in their 90% interval."
    else:
        finding += " No cross-validation tells the error at that distance."
    page.findings.append(finding)
    page.paragraphs(finding)
    if rows:
        caption = f"The newest model's errors in {page.units}, by distance from the nearest monitor. "
        caption += "Each distance has its own stations, and cleaner air has smaller errors."
        page.table("errors_by_distance", pd.DataFrame(rows), caption, summary=True)


def _edges(distance: str) -> list[float]:
    return [*map(float, re.findall(r"\d+", distance))]


def _held_out(report: Card) -> str:
    return f"{report['degrees']:g}° blocks" if "degrees" in report else "stations"


def _add_monitors(atlas: Atlas, monitors: NDArray[np.float64], distances: NDArray[np.float64]) -> None:
    rows, columns, on_grid = atlas.grid.locate(*monitors.T)
    within, scale = on_grid & np.isfinite(distances[rows, columns]), ramp("GnBu", [distances])

    def draw(figure: Figure) -> None:
        [axes] = atlas.draw(figure, {"": (distances, scale)}, 1, named=False)
        style: dict[str, Any] = {"mec": COLORS[1], "mew": 0.7, "scalex": False, "scaley": False}
        kinds = {"Within the region": (within, COLORS[1]), "Outside it": (on_grid & ~within, "white")}
        keys = {
            f"{name} ({chosen.sum()})": axes.plot(*monitors[chosen].T, "o", mfc=fill, **style)[0]
            for name, (chosen, fill) in kinds.items()
            if chosen.any()
        }
        colour_bar(figure, [axes], scale, [distances], label="Km to the nearest monitor")
        legend_below(figure, keys)

    caption = "The places of the monitors behind the maps, and each cell's distance from the nearest."
    caption += "" if on_grid.all() else f" {np.count_nonzero(~on_grid)} more lie beyond the frame, and inform the maps."
    atlas.page.figure("monitors", atlas.inches(1, 1) + 0.2, draw, caption)


def _add_cross_validation(page: Page, cards: dict[str, Card]) -> None:
    rows = [
        {"cv": _held_out(report), "median_distance_km": report["median_distance_km"], "method": method}
        | {name: figures[name] for name in _FIGURES}
        | {"id": model}
        for model, card in cards.items()
        for report in card["validation"].values()
        for method, figures in {card["preset"]: report, "kriging": report["kriging"]}.items()
    ]
    if rows:
        caption = f"Cross-validation on the model's card, beside kriging of the readings alone; errors in {page.units}."
        caption += " It says little about places much farther from a monitor than the held-out stations were."
        page.csv("validation", (table := pd.DataFrame(rows))[["id", *table.columns[:-1]]])
        page.table("validation", table, caption, summary=True)


def _add_sources(page: Page, sources: Card | None) -> None:
    if not sources:
        return
    table = pd.DataFrame({"source": name, **figures} for name, figures in sources["each"].items())
    table = table.sort_values("gain", ascending=False)
    caption = (
        f"What each source adds by itself to the monitors, whose RMSE alone is "
        f"{page.amount(sources['rmse_of_monitors_alone'])} on {sources['n']:,} readings in held-out blocks. "
        "The 90% interval comes from resampling the blocks."
    )
    page.table("sources", table, caption, summary=True)
    best = table.iloc[int(np.argmax(table["gain_lower"] > 0))]  # the first that clearly helps, or else the first
    page.findings.append(
        f"{'The source that' if best['gain_lower'] > 0 else 'No source clearly helps. The one that'} adds most to the "
        f"monitors is {best['source']}: it takes {best['gain']:z.1%} off the RMSE (90% interval "
        f"{best['gain_lower']:z.1%} to {best['gain_upper']:z.1%})."
    )


def _draw_scatter(page: Page, readings: pd.DataFrame, figure: Figure) -> None:
    density_scatters(figure, {"": (readings["value"], readings["predicted"])}, 1, page.pollutant)
