"""What an operator should look into: suspect monitors, and inputs that the newest day lacks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from hazemap.analysis.monitors import monitor_health, published_readings
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.periods import days_between
from hazemap.pollutants import POLLUTANTS
from hazemap.project import STATIONS
from hazemap_tiles.words import Words

_DAYS_READ = 21
_DAYS_SILENT = range(2, 8)  # sound monitors often miss one day
_DRIFT_FACTOR = 2


def suspect_monitors(
    archive: Archive, catalogues: Mapping[str, Catalogue], day: date, region: NDArray[np.bool_], words: Words
) -> list[str]:
    """A line on each suspect within the region. Those set aside come first, the silent last."""
    found = [
        (rank, monitor, reason, POLLUTANTS[name].label)
        for name, catalogue in catalogues.items()
        if day in catalogue.days
        for rank, monitor, reason in _suspects(archive, catalogue, day, region, words)
    ]
    reasons: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for _, monitor, reason, label in sorted(found, key=lambda each: each[:2]):
        reasons[monitor][reason].append(label)
    return [words("{monitor} – {reasons}", monitor=who, reasons=_listed(own, words)) for who, own in reasons.items()]


def _suspects(
    archive: Archive, catalogue: Catalogue, day: date, region: NDArray[np.bool_], words: Words
) -> Iterator[tuple[int, str, str]]:
    pollutant, days = POLLUTANTS[catalogue.product.name], days_between(day - timedelta(_DAYS_READ - 1), day)
    readings = published_readings(archive, catalogue, days)
    rows, columns, on_grid = catalogue.grid.locate(readings["lon"], readings["lat"])
    readings = readings[on_grid & region[rows, columns]]
    if not (readings["date"] == day).any():  # the whole network is a missing input
        return
    newest = readings.groupby("station").tail(1).set_index("station").to_dict("index")
    for monitor in monitor_health(readings, pollutant).to_dict("records"):
        station, name = monitor["station"], monitor["name"]
        last, who = newest[station], f"{name} ({station})" if isinstance(name, str) and name != station else station
        figures = {"reading": f"{last[pollutant.name]:.4g}", "expected": f"{last['expected']:.3g}"}
        if last["date"] < day:
            if (day - last["date"]).days in _DAYS_SILENT:
                yield 3, who, words("no reading since {day}", day=words.span(last["date"], last["date"]))
        elif last["set_aside"]:
            yield 0, who, words("read {reading} where {expected} was expected, and was set aside", **figures)
        elif (factor := 1 + monitor["drift"] / 100) >= _DRIFT_FACTOR or factor <= 1 / _DRIFT_FACTOR:
            yield 1, who, words("has drifted by {change}% from its neighbours", change=f"{monitor['drift']:+.0f}")
        elif last["confined"]:
            yield 2, who, words("read {reading} where {expected} was expected, unconfirmed", **figures)


def missing_inputs(catalogues: Mapping[str, Catalogue], day: date, words: Words) -> list[str]:
    lacks: dict[str, list[str]] = defaultdict(list)
    for name, catalogue in catalogues.items():
        entry, label = catalogue.days.get(day), POLLUTANTS[name].label
        for source in entry.missing if entry else ():
            unread = words("no monitor readings, so the map is much less certain")
            lacks[unread if source == STATIONS else words("nothing from {source}", source=source)].append(label)
        if not entry:
            lacks[words("no map of this day")].append(label)
        if held := [each for each in catalogue.rejected if each >= day]:
            lacks[words("the map of {day} was held back as implausible", day=words.day(max(held)))].append(label)
    return [_listed({text: labels}, words) for text, labels in lacks.items()]


def _listed(labels_by_text: Mapping[str, list[str]], words: Words) -> str:
    return "; ".join(
        words("{pollutants}: {what}", pollutants=", ".join(labels), what=text)
        for text, labels in labels_by_text.items()
    )
