"""The page of `hazemap report`: what the published maps say about a period."""

from datetime import date
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hazemap.analysis.exceedance import daily_limits
from hazemap.analysis.footprints import Footprint
from hazemap.analysis.zone_series import BOUNDED, ZoneSeries, zone_series
from hazemap.periods import Period, days_between, summarise
from hazemap.pollutants import Pollutant
from hazemap.project import Project
from hazemap_pipelines.studies.tally import Tally, tally_days
from hazemap_pipelines.workers import Workers
from hazemap_service.reports.charts import COLORS, MARKERS, is_narrow, legend_below
from hazemap_service.reports.coverage import (
    is_whole,
    name_of,
    note_days_without_readings,
    note_set_aside,
    period_table,
    span_of,
)
from hazemap_service.reports.maps import Atlas
from hazemap_service.reports.page import Page
from hazemap_service.reports.validation import describe_forecast_skill, describe_validation
from hazemap_tiles.figure import INK
from hazemap_tiles.ranges import ramp
from hazemap_tiles.scales import Ramp

_LIMITS = {
    "who-2021": ("WHO 2021", "WHO's guideline of 2021"),
    "china-2026": ("GB 3095-2026", "China's grade II in GB 3095-2026, through 2030"),
    "china-2012": ("GB 3095-2012", "grade II in GB 3095-2012"),
}
"""Each standard's name and description."""
_MOST_ZONES_DRAWN = 40
_WHOLE = "Whole region"

_Change = tuple[str, str]
"""A year, and the other one that it is compared with."""


def describe_period(atlas: Atlas, project: Project, start: date | None, end: date | None, workers: Workers) -> None:
    page, archive, catalogue = atlas.page, atlas.archive, atlas.catalogue
    days = catalogue.published_days(start, end)
    years = {label: list(own) for label, own in groupby(days, lambda day: str(day.year))}
    seasons = {label: list(own) for label, own in groupby(days, lambda day: Period.around(day)[1].label)}
    limits = [limit + page.pollutant.packing_step / 2 for limit in _limits(page.pollutant).values()]
    tallies, _, readings = tally_days(archive.store, catalogue, years | seasons, workers, limits=limits)
    density = archive.population(catalogue)
    outlines = [(_WHOLE, shapely.box(*atlas.grid.bounds)), *atlas.zones.items()]
    zones = [zone for each in outlines if (zone := Footprint.of(*each, atlas.grid, density)).weights.size]
    weighting = "by area" if density is None else "by population"
    page.subject += f", {summarise(days)}"
    page.settings = {"Time zone": catalogue.description.timezone, "Grid": str(atlas.grid)}
    if provisional := [day for day in days if catalogue.days[day].status == "provisional"]:
        page.notes.append(f"Provisional maps, which may still change: {summarise(provisional)}.")
    if short := [f"{year} ({_count(year, own)})" for year, own in years.items() if not is_whole(year, own)]:
        page.notes.append(f"Means and counts cover only some days of {', '.join(short)}.")
    note_days_without_readings(page, catalogue, days)
    note_set_aside(page, readings)
    periods = period_table(catalogue, years | seasons)
    names = {label: name_of(label, tally.days) for label, tally in tallies.items()}
    whole, *others = zone_series(archive, catalogue, zones, days_between(days[0], days[-1]))
    last = years[max(years)]
    others.sort(key=lambda zone: -np.nan_to_num(_mean(zone.during(last[0], last[-1]))[0], nan=-np.inf))
    series, zones = [whole, *others], [each.footprint for each in (whole, *others)]
    _add_findings(page, [each.during(last[0], last[-1]) for each in series], last, weighting)

    _add_means(atlas, tallies, list(years))
    page.table("periods", periods, "The days behind each mean.", summary=True)
    _add_changes(atlas, zones, years, workers)
    unweighted = " A population source in the project would weight them by people." * (density is None)
    page.section("Means by zone", f"Cells are weighted {weighting}.{unweighted}")
    means, bounds = _zone_means(series, years | seasons)
    if len(zones) > 1:
        caption = f"{page.mean} by zone, {names[max(years)]}, weighted {weighting}."
        caption += f" Only the highest {_MOST_ZONES_DRAWN} are drawn." if len(zones) > _MOST_ZONES_DRAWN else ""
        page.figure(
            "zones",
            1 + 0.2 * min(len(zones), _MOST_ZONES_DRAWN),
            partial(_draw_zones, means, names, f"{page.mean} ({page.units})"),
            caption,
        )
    page.csv("zones", means.drop(columns="place"), _days_behind(periods, means["period"]).join(bounds))
    wide = means.pivot(index="place", columns="period", values=means.columns[-1])[list(tallies)]
    wide.insert(0, "zone", [zone.name for zone in zones])
    wide.attrs["names"] = names
    page.table("zones", wide, f"{page.mean} in {page.units}, weighted {weighting}; highest first.", summary=True)
    if len(intervals := _intervals(means, bounds, list(years))):
        intervals.attrs["names"] = dict(zip(intervals.columns[2:], ("Mean", "90% from", "90% to"), strict=True))
        caption = f"The means in {page.units}, with their 90% intervals."
        page.table("zone_intervals", intervals, caption + _name_spans(intervals, "period", names))
    _add_exceedances(atlas, series, {year: tallies[year] for year in years}, weighting, periods)
    region = np.any([tallies[year].region for year in years], axis=0)
    describe_validation(atlas, project, days, region, readings)
    describe_forecast_skill(page, catalogue)


def _mean(zone: ZoneSeries) -> NDArray[np.float64]:
    return zone.mean(by_people=zone.footprint.has_people)


def _add_findings(page: Page, zones: list[ZoneSeries], days: list[date], weighting: str) -> None:
    """Of the last year's days. `zones` are the whole region, and then the others from the highest."""
    (whole, *others), by_people = zones, zones[0].footprint.has_people
    span = f"{'On' if len(days) == 1 else 'Over'} {span_of(days)}"
    quantity = page.mean[0].lower() + page.mean[1:]
    page.findings.append(f"{span}, the region's {quantity} was {page.bounded(_mean(whole))}, weighted {weighting}.")
    if len(others := [zone for zone in others if np.isfinite(_mean(zone)[0])]) > 1:
        first, second, last = others[0], others[1], others[-1]
        close = f" The interval of {second.footprint.name}, the next highest, overlaps with that of the first."
        page.findings.append(
            f"{first.footprint.name} was highest, at {page.bounded(_mean(first))}, and {last.footprint.name} lowest, "
            f"at {page.bounded(_mean(last))}.{close * bool(_mean(second)[2] > _mean(first)[1])}"
        )
    counts = (
        f"above {limit} {page.units} ({_LIMITS[name][0]}) on {whole.days_above(limit, by_people=by_people)}"
        for name, limit in _limits(page.pollutant).items()
    )
    page.findings.append(f"Of {len(days)} mapped days, the region's mean was {'; '.join(counts)}.")


def _name_spans(table: pd.DataFrame, column: str, names: dict[str, str]) -> str:
    """Show the real spans in a column of periods. A single one is returned for the caption instead."""
    table.attrs["names"] = table.attrs.get("names", {}) | names | {column: "Period"}
    if table[column].nunique() > 1:
        return ""
    table.attrs["omitted"] = [column]
    return f" The period is {names[table[column].iloc[0]]}."


def _ranked(table: pd.DataFrame, periods: list[str], figures: list[str]) -> pd.DataFrame:
    """For each period, its first row, which is the whole region's, and then the highest."""
    keys = table[periods].assign(zones=table.duplicated(periods)).join(-table[figures])
    return table.loc[keys.sort_values(list(keys.columns)).index].reset_index(drop=True)


def _limits(pollutant: Pollutant) -> dict[str, float]:
    found: dict[str, float] = {}
    for name in _LIMITS:
        if (limit := daily_limits(pollutant)[name]) not in found.values():
            found[name] = limit
    return found


def _count(label: str, days: list[date]) -> str:
    return f"{len(days)} of {len(Period.parse(label).days)} days"


def _title(label: str, days: list[date]) -> str:
    return label if is_whole(label, days) else f"{span_of(days)}\n{len(days)} day{'s' * (len(days) > 1)}"


def _days_behind(periods: pd.DataFrame, labels: "pd.Series[str]") -> pd.DataFrame:
    """For each row of another table, the span and the days without readings of its period."""
    rows = periods.set_index("period").reindex(labels)[["first_day", "last_day", "days_without_readings"]]
    return rows.set_axis(labels.index)


def _add_means(atlas: Atlas, tallies: dict[str, Tally], years: list[str]) -> None:
    page = atlas.page
    page.section(
        "Maps",
        "Seasons are named by their months, and DJF begins in the December before its year. Only published days "
        "within the report's period count." + " The years share one scale." * (len(years) > 1),
    )
    means, quantity = {label: tally.mean() for label, tally in tallies.items()}, f"{page.mean} ({page.units})"
    scale = ramp("inferno_r", [means[year] for year in years], from_zero=False)
    for year in years:
        # A last December has no year of its own in the report.
        labels = [label for label in tallies if max(each for each in years if each <= label[:4]) == year]
        if tallies[labels[-1]].days == tallies[year].days:  # the year's map would repeat its only season's
            labels = labels[-1:]
        whole, *seasons = ((_title(label, tallies[label].days), means[label]) for label in labels)
        valid = {label: np.where(tallies[label].region, tallies[label].valid[0], np.nan) for label in labels}
        patchy = any((each < len(tallies[label].days)).any() for label, each in valid.items())
        caption = f"{page.mean}, {name_of(labels[0], tallies[labels[0]].days)}."
        caption += "" if patchy else " Every cell has an estimate on all of these days."
        atlas.add(f"means_{year}", dict([whole]), scale, quantity, caption)
        if seasons:
            atlas.add(f"seasons_{year}", dict(seasons), "inferno_r", quantity, f"{page.mean} by season.")
        if patchy:
            caption = f"The days with an estimate behind each mean of {year}."
            most = Ramp("viridis", 0, max(len(tallies[label].days) for label in labels))
            counts = {f"{name_of(key, tallies[key].days)}\n{_spread(each)}": each for key, each in valid.items()}
            atlas.add(f"valid_days_{year}", counts, most, "Valid days", caption)


def _spread(days: NDArray[Any]) -> str:
    fewest, most = np.nanmin(days), np.nanmax(days)
    return f"{most:.0f} days" if fewest == most else f"{fewest:.0f}–{most:.0f} days"


def _add_changes(atlas: Atlas, zones: list[Footprint], years: dict[str, list[date]], workers: Workers) -> None:
    """Two years are compared on the calendar days that both have, or a missing winter would pass for clean air."""
    page, labels = atlas.page, list(years)
    shared: dict[_Change, list[date]] = {}
    for pair in [*pairwise(labels), *([(labels[0], labels[-1])] if len(labels) > 2 else [])]:
        if common := set.intersection(*({(day.month, day.day) for day in years[year]} for year in pair)):
            for one, other in (pair, pair[::-1]):
                shared[one, other] = [day for day in years[one] if (day.month, day.day) in common]
    if not shared:
        if len(years) > 1:
            page.notes.append("No change between years is shown: that takes the same calendar days in two years.")
        return
    tallies = tally_days(atlas.archive.store, atlas.catalogue, shared, workers)[0]
    maps, rows = {}, []
    for first, last in (pair for pair in shared if pair[0] < pair[1]):
        before, after, count = tallies[first, last].mean(), tallies[last, first].mean(), len(shared[first, last])
        span = span_of(shared[last, first]).removesuffix(f" {last}")
        maps[f"{last} minus {first}, {count} days\n{span}"] = change = after - before
        for zone in zones:
            base, step = zone.mean(after - change), zone.mean(change)
            figures = {"before": base, "after": base + step, "change": step}
            figures["change_percent"] = 100 * step / (base or np.nan)
            rows.append({"zone": zone.name, "from": first, "to": last, "days": count} | figures)
    page.section("Change between years", "Each pair of years is compared on the calendar days that both have.")
    scale = ramp("RdBu_r", list(maps.values()), centred=True)
    atlas.add("change", maps, scale, f"Change ({page.units})", f"{page.mean}: the change.")
    table = _ranked(pd.DataFrame(rows), ["from", "to"], ["change"])
    page.table("change", table, f"The change by zone in {page.units}, weighted as the means below.", summary=True)
    first, last = min(pair for pair in shared if pair[0] < pair[1] == table["to"].max())
    region = table[(table["from"] == first) & (table["to"] == last)].iloc[0]
    page.findings.append(
        f"From {first} to {last}, on the {region['days']} calendar days that both have, the region's mean went from "
        f"{page.amount(region['before'])} to {page.amount(region['after'])} ({region['change_percent']:+z.0f}%). "
        "That includes the weather's part, and has no interval."
    )


def _zone_means(zones: list[ZoneSeries], periods: dict[str, list[date]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The means, and in the same rows their bounds."""
    rows = []
    for label, days in periods.items():
        for place, zone in enumerate(each.during(days[0], days[-1]) for each in zones):
            row = {"place": place, "zone": zone.footprint.name, "period": label, "days": len(days)}
            for by_people, name in enumerate(("mean_area", "mean_population")[: 1 + zone.footprint.has_people]):
                row |= zip(
                    (name + bound for bound in BOUNDED), zone.mean(by_people=bool(by_people)).round(3), strict=True
                )
            rows.append(row)
    bounds = (frame := pd.DataFrame(rows)).filter(regex="_(lower|upper)$")
    return frame.drop(columns=bounds.columns), bounds


def _intervals(means: pd.DataFrame, bounds: pd.DataFrame, years: list[str]) -> pd.DataFrame:
    """Of the years, by people where they are known."""
    table = pd.concat([means[["zone", "period", means.columns[-1]]], bounds.iloc[:, -2:]], axis=1)
    return table[table["period"].isin(years)].dropna()


def _add_exceedances(
    atlas: Atlas, zones: list[ZoneSeries], years: dict[str, Tally], weighting: str, periods: pd.DataFrame
) -> None:
    page = atlas.page
    limits, hours = _limits(page.pollutant), page.pollutant.averaging_time
    named = "; ".join(f"{limit} {page.units} ({_LIMITS[name][1]})" for name, limit in limits.items())
    page.section(
        "Days above the limits",
        f"The {hours} limits are {named}. A limit that several standards share is listed once. Estimates are "
        "smoother than readings, so counts for a high limit tend to be low.",
    )
    rows = []
    for year, tally in years.items():
        above = np.where(tally.valid[0] > 0, tally.above, np.nan)
        maps = {
            f"{_LIMITS[name][0]}, above {limit}": days
            for (name, limit), days in zip(limits.items(), above, strict=True)
        }
        span = name_of(year, tally.days)
        caption = f"Days above each {hours} limit ({page.units}), {span}, of {len(tally.days)} published days."
        scale = Ramp("YlOrRd", 0, float(tally.above.max(initial=5)))
        atlas.add(f"days_above_{year}", maps, scale, f"Days, {span}", caption)
        for zone in (each.during(tally.days[0], tally.days[-1]) for each in zones):
            by_people = zone.footprint.has_people
            row = {"zone": zone.footprint.name, "year": year, "days": len(tally.days)}
            rows.append(row | {f"above_{each}": zone.days_above(each, by_people=by_people) for each in limits.values()})
    caption = f"Days on which the zone's mean, weighted {weighting}, was above each limit ({page.units})."
    counts = _ranked(pd.DataFrame(rows), ["year"], [f"above_{each}" for each in limits.values()][::-1])
    caption += _name_spans(counts, "year", {year: name_of(year, tally.days) for year, tally in years.items()})
    page.csv("days_above", counts, _days_behind(periods, counts["year"]))
    page.table("days_above", counts, caption, summary=True)


def _draw_zones(means: pd.DataFrame, names: dict[str, str], title: str, figure: Figure) -> None:
    """The last year and its seasons."""
    year = max(label for label in means["period"] if len(label) == 4)
    wide = means.pivot(index=["place", "zone"], columns="period", values=means.columns[-1])
    wide = wide.sort_values(year, na_position="first").tail(_MOST_ZONES_DRAWN)
    axes, places = figure.subplots(), np.arange(len(wide))
    keys: dict[str, object] = {year: axes.barh(places, wide[year], 0.65, color="#c9d0d8", ec=INK, lw=0.4)}
    seasons = [label for label in means["period"].unique() if label.startswith(f"{year}-")]
    seasons = [label for label in seasons if names[label] != names[year]]  # a year's only season would repeat it
    for label, color, marker in zip(seasons, COLORS, MARKERS, strict=False):
        keys[label] = axes.plot(wide[label], places, marker, color=color, ms=4)[0]
    most = 16 if is_narrow(figure) else 40
    axes.set_yticks(places, [name if len(name) <= most else f"{name[: most - 1]}…" for _, name in wide.index])
    axes.set(xlabel=title, ylim=(-0.6, len(wide) - 0.4))
    axes.grid(axis="x")
    legend_below(figure, {names[label]: key for label, key in keys.items()})
