"""Figures as plain-text tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from hazemap.pollutants import PM25, POLLUTANTS

_COLUMNS = {
    "n": ("rows", ",d"),
    "r2": ("R2", ".3f"),
    "rmse": ("RMSE", ".2f"),
    "mae": ("MAE", ".2f"),
    "bias": ("bias", "+.2f"),
    "slope": ("slope", ".2f"),
    "coverage": ("in 90% interval", ".1%"),
}
_TOO_FEW = " The stations are too few to test the intervals, which rest partly on typical errors elsewhere."


def aligned(cells: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns stand to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ([f"{cell:{'<' if at < labels else '>'}{widths[at]}}" for at, cell in enumerate(line)] for line in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _table(corner: str, lines: Sequence[tuple[str, str, Mapping[str, Any]]], about: Mapping[str, Any]) -> str:
    pollutant = POLLUTANTS[about.get("pollutant", PM25.name)]
    units = pollutant.units.translate(str.maketrans("µ³", "u3"))
    columns = _COLUMNS | {
        key: (title, style.replace("2", str(pollutant.decimals + 1)))
        for key, (title, style) in _COLUMNS.items()
        if key in ("rmse", "mae", "bias")
    }
    cells = [[corner, "model", *(title for title, _ in _COLUMNS.values())]]
    for group, label, figures in lines:
        numbers = ("-" if figures[key] is None else format(figures[key], style) for key, (_, style) in columns.items())
        cells.append([group, label, *numbers])
    too_few = any(figures["coverage"] is None and figures["width"] is not None for *_, figures in lines)
    return "\n".join([aligned(cells, 2), f"RMSE, MAE and bias are in {units}." + _TOO_FEW * too_few])


def _sources(report: Mapping[str, Any]) -> str:
    if not (each := report.get("sources", {}).get("each")):
        return ""
    gains = [
        (name, f"{own['gain']:+6.1%}  ({own['gain_lower']:+.1%} to {own['gain_upper']:+.1%})")
        if own["gain_lower"] or own["gain_upper"]
        else (name, "not used: it explains nothing")
        for name, own in each.items()
    ]
    heading = "What each source takes off the RMSE of the monitors alone, on held-out blocks (90% interval):"
    return f"\n\n{heading}\n{aligned(gains, labels=2)}"


def _beside_kriging(group: str, models: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, str, Mapping[str, Any]]]:
    shown = dict(models)
    shown.setdefault("kriging", list(models.values())[-1]["kriging"])
    return [("" if at else group, label, figures) for at, (label, figures) in enumerate(shown.items())]


def format_report(report: Mapping[str, Any]) -> str:
    """One cross-validation, overall and by kind of row."""
    groups = {"all": report} | {
        f"{'AOD' if kind == 'aod' else kind} {name}": figures
        for kind, named in report["by"].items()
        for name, figures in named.items()
    }
    lines = [line for group, each in groups.items() for line in _beside_kriging(group, {report["model"]: each})]
    heading = f"{report['folds']} folds by {report['cv']}"
    heading += f", with a buffer of {report['buffer_km']:g} km." if report["buffer_km"] else "."
    if report["median_distance_km"] is not None:
        heading += f" The nearest monitor is a median {report['median_distance_km']:.0f} km from a tested row."
    if report["synthetic"]:
        heading += " The data are synthetic, so these figures say nothing about real accuracy."
    heading += f"\nPredictors on offer: {', '.join(report['predictors']) or 'none'}.\n"
    return heading + _table("", lines, report) + _sources(report)


def format_derived(report: Mapping[str, Any]) -> str:
    """The figures of means and of exceedances, each after an empty line, where the report has them."""
    text, places = "", POLLUTANTS[report["pollutant"]].decimals + 1
    if report["means"]:
        cells = [["mean of a", "means", "RMSE", "in 90% interval", "width", "width of its days"]]
        for kind, each in report["means"].items():
            rmse, *widths = (f"{each[key]:.{places}f}" for key in ("rmse", "width", "daily_width"))
            coverage = "-" if each["coverage"] is None else f"{each['coverage']:.1%}"
            cells.append([kind.replace("_", "'s "), f"{each['n']:,}", rmse, coverage, *widths])
        text += f"\n\n{aligned(cells)}"
    if report["exceedance"]:
        ranges = sorted({(part["from"], part["to"]) for each in report["exceedance"] for part in each["reliability"]})
        cells = [["limit", *(f"{low * 100:g}-{high:.0%}" for low, high in ranges), "Brier score"]]
        for each in report["exceedance"]:
            shares = {part["from"]: f"{part['share']:.0%}" for part in each["reliability"]}
            cells.append([f"{each['limit']:.5g}", *(shares.get(low, "-") for low, _ in ranges), f"{each['brier']:.3f}"])
        text += f"\n\nReadings above a limit, by the probability that was given:\n{aligned(cells)}"
    return text


def format_validation(cards: Mapping[str, Mapping[str, Any]]) -> str:
    """The validation on one or several model cards, by label, beside kriging."""
    lines = []
    for scheme in ("station", "block"):
        reports = {label: card["validation"][scheme] for label, card in cards.items() if scheme in card["validation"]}
        if reports:
            degrees = list(reports.values())[-1].get("degrees")
            lines += _beside_kriging(f"{degrees:g} degree blocks" if degrees else "stations", reports)
    newest = next(iter(cards.values()))
    return _table("held out", lines, newest) + _sources(newest["validation"].get("block", {}))
