"""Which days are out of date. It reads only records, so a run with nothing to do stays quick."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cache
from typing import Any

from hazemap.archive.catalogue import DayEntry
from hazemap.errors import StoreError
from hazemap.fingerprint import fingerprint
from hazemap.periods import ONE_DAY
from hazemap.project import STATIONS, Project
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.production.inputs import Inputs

# With a smaller share of its station hours left in the files, a day has lost files rather than had rows corrected.
# A provider may still withdraw whole stations from a provisional day.
KEPT_SHARE = {"final": 0.9, "provisional": 0.5}


@dataclass
class MapPlan:
    to_map: dict[date, DayEntry] = field(default_factory=dict)
    """Entries that still lack their revision."""
    to_relabel: dict[date, DayEntry] = field(default_factory=dict)
    """Days whose map stands, but whose status changes."""
    unbuilt: list[date] = field(default_factory=list)
    without_inputs: list[date] = field(default_factory=list)
    kept: dict[date, list[str]] = field(default_factory=dict)
    """Days whose map stands because a new one would be worse, with what has been lost since it was made."""


def plan_days(
    inputs: Inputs, published: Mapping[date, DayEntry], days: Iterable[date], current_model: str, *, reprocess: bool
) -> MapPlan:
    models, plan = ModelStore(inputs.project.models_store), MapPlan()
    features_of, card_of = cache(inputs.features.fingerprint), cache(models.card)
    is_stored = cache(lambda model: holds_model(inputs.project, model))

    def losses(old: DayEntry, day: date, context: list[date]) -> Iterator[str]:
        final = old.status == "final"
        if final and not is_stored(old.model):
            yield f"model {old.model}"
        # The file of a neighbouring day may hold some of this day's hours.
        for each in filter(published.__contains__, {day - ONE_DAY, day + ONE_DAY, *context} if final else {day}):
            then, now = published[each], inputs.delivered(each)
            # Hours that are still in the files but blank or left out were corrected, and weigh on neither side.
            valid, listed = inputs.stations.hours.get(each, 0), inputs.stations.listed_hours.get(each, 0)
            if valid < KEPT_SHARE[old.status] * (then.station_hours - (listed - valid)):
                yield STATIONS
            if final:
                yield from (name for name, status in then.delivered.items() if now.get(name) not in ("final", status))

    for day in days:
        old = published.get(day)
        if not features_of(day):
            plan.unbuilt.append(day)
            continue
        # A final day keeps its model, even when a corrected input has it mapped again.
        keeps_model = old is not None and old.status == "final" and not reprocess
        model = old.model if old and keeps_model and is_stored(old.model) else current_model
        context = context_of(day, card_of(model))
        new = DayEntry(
            revision="",
            status="final" if keeps_model or inputs.are_final(day) else "provisional",
            model=model,
            fingerprint=fingerprint(
                inputs.outline, [(features_of(each), inputs.stations.fingerprints.get(each)) for each in context]
            ),
            missing=inputs.missing(day),
            intervals=False,
            delivered=inputs.delivered(day),
            station_hours=inputs.stations.listed_hours.get(day, 0),
        )
        withdrawn = old and new.station_hours  # readings must leave a map even if none remain
        if old and old.fingerprint == new.fingerprint and (keeps_model or old.model == model):
            same = as_mapped(replace(new, model=old.model), old.revision, old.intervals, STATIONS in old.missing)
            if same != old:
                plan.to_relabel[day] = same
        elif old and not reprocess and (lost := sorted(set(losses(old, day, context)))):
            plan.kept[day] = lost
            if old.status != "final" and inputs.wait_is_over(day):
                plan.to_relabel[day] = replace(old, status="final")
        elif withdrawn or inputs.any_arrived(day) or any(each in inputs.stations.fingerprints for each in context):
            plan.to_map[day] = new
        else:
            plan.without_inputs.append(day)
    return plan


def context_of(day: date, card: Mapping[str, Any]) -> list[date]:
    """The days whose readings a model uses for a day's map."""
    return [day + timedelta(offset) for offset in sorted({0, *card["context_days"]})]


def as_mapped(entry: DayEntry, revision: str, intervals: bool, without_readings: bool) -> DayEntry:
    """A planned entry with what only mapping tells. Readings may have arrived, and none have passed screening."""
    missing = list(dict.fromkeys([*entry.missing, *[STATIONS] * without_readings]))
    return replace(entry, revision=revision, intervals=intervals, missing=missing)


def holds_model(project: Project, model: str) -> bool:
    try:
        return bool(ModelStore(project.models_store).card(model))
    except StoreError:
        return False
