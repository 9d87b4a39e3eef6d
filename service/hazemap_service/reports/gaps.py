"""The page of `hazemap study gaps`, from an archive or from a table."""

from datetime import date
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from hazemap.analysis.means import ratio
from hazemap.archive.variables import AodGap
from hazemap.periods import SEASONS, season_of, summarise
from hazemap.storage import Store
from hazemap_pipelines.studies import gaps
from hazemap_pipelines.studies.gaps import WHOLE
from hazemap_pipelines.studies.resampling import resampled
from hazemap_pipelines.studies.tally import REASONS, Tally, tally_days
from hazemap_pipelines.workers import Workers
from hazemap_service.reports.charts import (
    COLORS,
    HELD_OUT,
    MARKERS,
    SCATTER_KEY,
    density_scatters,
    is_narrow,
    legend_below,
    panels,
)
from hazemap_service.reports.closeup import GAP_CODES, CloseUp
from hazemap_service.reports.columns import heading
from hazemap_service.reports.coverage import note_days_without_readings, note_set_aside, span_of
from hazemap_service.reports.maps import Atlas
from hazemap_service.reports.page import Page, extent
from hazemap_tiles.figure import INK
from hazemap_tiles.ranges import ramp

_COLORS = dict(zip(REASONS, GAP_CODES.colors, strict=True)) | {"missing": GAP_CODES.colors[1]}
_TOLD_BY_QA = ["cloud", "snow", "rejected_by_qa"]
_MOST_CELLS_LISTED = 1_000_000
_BIAS = (
    "Haze often comes with cloud or snow, and thick haze can itself be screened out. A mean over the days that the "
    "satellite saw can therefore differ from the mean over all days. Differences are observed days minus all days."
)


def describe_archive_gaps(atlas: Atlas, days: list[date], close_up: CloseUp, workers: Workers, saved: Store) -> None:
    seasons = {name: own for name in SEASONS if (own := [day for day in days if season_of(day.month) == name])}
    periods = {WHOLE: days} | (seasons if len(seasons) > 1 else {})
    tallies, daily, readings = tally_days(atlas.archive.store, atlas.catalogue, periods, workers, saved)
    page, whole = atlas.page, tallies[WHOLE]
    note_days_without_readings(page, atlas.catalogue, days)
    note_set_aside(page, readings)
    titles = {name: f"{name}, n = {len(own)}\n{span_of(own)}" for name, own in periods.items()}
    if not daily["observed"].any():
        page.notes.append("No cell has observed AOD on any day, so there is nothing to compare the gaps with.")

    page.section("Coverage", f"The study covers {summarise(days)}, on {np.count_nonzero(whole.region):,} cells.")
    names = _add_coverage(page, daily, "cells")
    coverage = {
        titles[name]: 100 * ratio(tally.reasons[0], tally.reasons.sum(axis=0)) for name, tally in tallies.items()
    }
    caption = "The share of days with observed AOD in each cell."
    atlas.add("coverage_by_cell", coverage, "viridis", "Days with observed AOD (%)", caption)
    reasons = {
        names[REASONS[code]]: 100 * ratio(whole.reasons[code], whole.reasons.sum(axis=0))
        for code in AodGap
        if code and whole.reasons[code].any()
    }
    if reasons:
        caption = "The share of days on which each cell lacked AOD, by reason."
        atlas.add("reasons_by_cell", reasons, "cividis", "Days (%)", caption)
    _add_cells(atlas, whole)
    _add_accuracy(page, readings, f"The held-out estimates are those of the archive. {HELD_OUT}")

    if daily["observed"].any():
        page.section("Means over observed days", _BIAS)
        means = {name: (tally.mean(), tally.mean(observed_only=True)) for name, tally in tallies.items()}
        both = dict(zip(("All days", "Days with observed AOD"), means[WHOLE], strict=True))
        scale = ramp("inferno_r", list(both.values()), from_zero=False)
        atlas.add("means", both, scale, f"{page.mean} ({page.units})", f"{page.mean} with and without the filled days.")
        differences = {titles[name]: seen - every for name, (every, seen) in means.items()}
        scale = ramp("RdBu_r", list(differences.values()), centred=True)
        caption = "The mean over days with observed AOD minus the mean over all days. Blank cells have no such day."
        atlas.add("mean_differences", differences, scale, f"Difference ({page.units})", caption)
        bias = pd.DataFrame({"season": name, **gaps.sampling_bias(*pair)} for name, pair in means.items())
        caption = f"Means of the maps' cells, in {page.units}. The percentiles are those of the cells' differences."
        page.table("bias_of_cells", bias, caption, summary=True)
        _add_station_bias(page, readings[~readings["set_aside"]])
    close_up.describe(atlas, daily, names["no_retrieval"])


def describe_table_gaps(page: Page, readings: pd.DataFrame) -> None:
    page.notes.append("A table tells neither why AOD is missing nor what lies between the stations, so it has no maps.")
    if readings["observed"].nunique() == 1:
        page.notes.append(
            f"{'Every' if readings['observed'].all() else 'No'} row has AOD: there is nothing to compare."
        )
    page.section("Coverage", f"The table has {extent(readings)}.")
    daily = readings.assign(missing=~readings["observed"]).groupby("date")[["observed", "missing"]].sum()
    _add_coverage(page, daily.reset_index(), "stations")
    _add_accuracy(page, readings, "The estimates come from cross-validation by station.")
    if readings["observed"].any():
        page.section("Means over observed days", _BIAS)
        _add_station_bias(page, readings)


def _add_coverage(page: Page, daily: pd.DataFrame, places: str) -> dict[str, str]:
    """Returns what the page calls each reason."""
    table, totals = gaps.coverage_by_season(daily), daily.drop(columns="date").sum()
    names, reasons = {str(name): heading(str(name)) for name in totals.index}, totals.drop("observed")
    share = table.set_index("season")["observed"]
    finding = f"AOD was observed in {share[WHOLE]:.1f}% of all {places} and days"
    finding += (
        f", from {share.min():.1f}% in {share.idxmin()} to {share.max():.1f}% in {share.idxmax()}."
        * (share.nunique() > 1)
        or "."
    )
    if "cloud" in reasons and reasons.any():
        if reasons[_TOLD_BY_QA].any():
            most = names[str(reasons.idxmax())]
            finding += f" The commonest reason for a gap is “{most}”, at {reasons.max() / reasons.sum():.0%}."
        else:
            table[_TOLD_BY_QA], names["no_retrieval"] = np.nan, "Reason unknown"
            finding += " The share of cloud and snow in the gaps is unknown: that takes AOD with its QA band."
    page.findings.append(finding)
    page.csv("coverage_by_day", daily)
    caption = f"The share of {places} with observed AOD on each day."
    page.figure("coverage_by_day", 2.6, partial(_draw_days, daily, places, names), caption)
    table.attrs["names"] = names
    page.table("coverage_by_season", table, f"Coverage and gaps, in percent of all {places} and days.", summary=True)
    return names


def _add_cells(atlas: Atlas, whole: Tally) -> None:
    page, (rows, columns) = atlas.page, np.nonzero(whole.region)
    if len(rows) > _MOST_CELLS_LISTED:
        page.notes.append("The region has too many cells to list in a CSV file; `hazemap export` writes them as maps.")
        return
    layers, decimals = dict(zip(REASONS, whole.reasons, strict=True)), page.pollutant.decimals
    layers |= {
        "mean_all": whole.mean().round(decimals),
        "mean_observed": whole.mean(observed_only=True).round(decimals),
    }
    places = {"lon": atlas.grid.lons[columns], "lat": atlas.grid.lats[rows]}
    page.csv("coverage_by_cell", pd.DataFrame(places | {name: each[rows, columns] for name, each in layers.items()}))


def _add_accuracy(page: Page, readings: pd.DataFrame, source: str) -> None:
    if (tested := readings.dropna(subset="predicted")).empty:
        page.notes.append("No reading has a held-out estimate, so accuracy is not shown.")
        return
    page.section(
        "Accuracy with observed and filled AOD",
        f"{source} They cover {extent(tested)}. “Filled” means that the cell had no screened AOD that day. The two "
        "sets are different days, so weather and pollution differ between them too. The findings' intervals come from "
        "resampling stations and days.",
    )
    kinds = {"AOD observed": tested[tested["observed"]], "AOD filled": tested[~tested["observed"]]}
    pairs = {title: (part["value"], part["predicted"]) for title, part in kinds.items() if len(part)}
    draw = partial(density_scatters, pairs=pairs, columns=len(pairs), pollutant=page.pollutant)
    page.figure("accuracy", 3.2, draw, f"Held-out estimates against readings. {SCATTER_KEY}")
    squares = (tested["predicted"] - tested["value"]) ** 2
    errors = (
        f"{page.bounded(resampled(tested, np.sqrt, squares.where(tested['observed'] == seen)))} where AOD was {kind}"
        for seen, kind in ((True, "observed"), (False, "filled"))
        if (tested["observed"] == seen).any()
    )
    page.findings.append(f"The held-out RMSE is {', and '.join(errors)}.")
    accuracy = gaps.accuracy_by_aod(tested).drop(columns="width")
    page.table("accuracy", accuracy, f"Held-out accuracy; readings and errors in {page.units}.", summary=True)


def _add_station_bias(page: Page, readings: pd.DataFrame) -> None:
    if not readings["observed"].any():
        return
    shift = gaps.bias_of_stations(readings)
    verdict = "too high" if shift.lower > 0 else "too low" if shift.upper < 0 else "not clearly biased"
    page.findings.append(
        f"The stations' means over days with observed AOD are {verdict}: they differ from those over all days by "
        f"{page.bounded(shift, '%', 1)}."
    )
    means = gaps.station_means(readings)
    page.csv("station_means", means)
    caption = "Each station's mean reading over days with observed AOD, against its mean over all days."
    page.figure(
        "station_means", 3.5, partial(_draw_station_means, means, page.units), f"{caption} The dashed line is 1:1."
    )
    bias = pd.DataFrame(
        {"season": season, **gaps.sampling_bias(part["mean_all"].to_numpy(), part["mean_observed"].to_numpy())}
        for season, part in means.groupby("season", sort=False)
    )
    caption = f"Means of the stations' own readings, in {page.units}. No model enters them."
    page.table("bias_of_stations", bias, caption, summary=True)


def _draw_days(daily: pd.DataFrame, places: str, names: dict[str, str], figure: Figure) -> None:
    counts = daily.set_index("date").asfreq("D")
    shares = 100 * counts.div(counts.sum(axis=1), axis=0).fillna(0)
    edges = pd.date_range(counts.index[0], periods=len(counts) + 1)
    axes, base, steps = figure.subplots(), np.zeros(len(counts)), {}
    for reason in (name for name in shares.columns if shares[name].any()):
        top = base + shares[reason].to_numpy()
        steps[names[reason]] = axes.stairs(top, edges, baseline=base, fill=True, color=_COLORS[reason], lw=0)
        base = top
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 100), ylabel=f"Share of {places} (%)")
    locator = AutoDateLocator(minticks=min(len(counts), 3), maxticks=7 if is_narrow(figure) else 14)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"{edges[0]:%Y-%m-%d} to {edges[-2]:%Y-%m-%d}")
    legend_below(figure, steps)


def _draw_station_means(means: pd.DataFrame, units: str, figure: Figure) -> None:
    seasons = {str(name): part for name, part in means.groupby("season", sort=False)}
    every = panels(figure, [WHOLE, "By season"][: 1 + (len(seasons) > 2)], 1 + (len(seasons) > 2), stacked_inches=3)
    every[0].plot(*seasons.pop(WHOLE)[["mean_all", "mean_observed"]].to_numpy().T, "o", color=INK, alpha=0.7)
    for axes in every[1:]:
        for (name, part), color, marker in zip(seasons.items(), COLORS, MARKERS, strict=False):
            axes.plot(part["mean_all"], part["mean_observed"], marker, color=color, alpha=0.7, label=name)
        axes.legend(loc="upper left")
    for axes in every:
        span = float(np.min(ends := axes.viewLim.get_points())), float(np.max(ends))
        axes.axline((span[0], span[0]), slope=1, color=INK, lw=0.6, ls="--")
        axes.set(xlim=span, ylim=span, aspect=1, xlabel=f"Mean over all days ({units})")
        axes.set_ylabel(f"Mean over observed days ({units})")
