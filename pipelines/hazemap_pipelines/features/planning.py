"""Which days of a source are out of date. No I/O."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from hazemap.fingerprint import fingerprint
from hazemap.periods import days_between
from hazemap_pipelines.features.inventory import Inventory
from hazemap_pipelines.features.state import AOD_GAP, SourceDay
from hazemap_pipelines.sources.base import Delivery, Predictor
from hazemap_pipelines.sources.gridded import Source
from hazemap_pipelines.sources.naming import LandProduct, date_of, stamp_in

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LayerJob:
    """One source on one day. Without a delivery, the day's layers are cleared."""

    source: Source
    variables: Mapping[str, Predictor]
    day: date
    delivery: Delivery | None
    entry: SourceDay
    """The record to store if the files can be read."""
    fallback: SourceDay | None = None
    """The record of values whose own files were deleted. They stay if the new files cannot be read."""


@dataclass(frozen=True)
class SourcePlan:
    inventory: Inventory
    variables: Mapping[str, Predictor]
    jobs: list[LayerJob]
    relabelled: dict[date, SourceDay]
    """Days whose values stand, while their files' names or their status changed."""


def plan_source(
    inventory: Inventory, recorded: Mapping[date, SourceDay | None], damaged: Collection[date] = ()
) -> SourcePlan:
    """Compare what each day was built from with what it would be built from now."""
    source, days = inventory.source, list(recorded)
    surveys, variables = inventory.surveys(days), source.variables(inventory.surveys())
    present = source.deliveries(surveys, days) if surveys and days else {}
    # All that is known of a file that never opened is its name. Without a day in it, it may be for any that lacks one.
    suspects: dict[date, str] = {}
    for location in (location for location, entry in inventory.broken.items() if not entry.surveyed):
        named = days if source.static else _days_named(Path(location).name)
        suspects |= dict.fromkeys(named or (day for day in days if day not in present), location)

    jobs, relabelled, outdated = [], {}, 0
    for day, before in recorded.items():
        delivery = present.get(day)
        locations = sorted({survey.file.location for survey in delivery.surveys}) if delivery else []
        if day in suspects:
            locations.append(suspects[day])
        entry = _describe(inventory, locations, delivery)
        lost = _lost(before, entry, inventory)
        if before and day in damaged and delivery and not entry.error and _same_inputs(before, entry):
            jobs.append(LayerJob(source, variables, day, delivery, replace(entry, extent=before.extent), before))
        elif before and _same_inputs(before, entry):
            current = replace(entry, layers=before.layers, extent=before.extent)
            if before.status in ("missing", "failed") and not entry.error:  # as reading the files showed
                current = replace(current, status=before.status, error=before.error)
            if current != before:
                relabelled[day] = current
        elif before and lost and not (delivery and _replaces(before, entry, delivery, inventory, min(lost))):
            outdated += before.settings != inventory.settings
            if before.error:
                relabelled[day] = replace(before, error=None)
        elif delivery and not entry.error:
            entry = replace(entry, extent=source.extent(delivery))
            jobs.append(LayerJob(source, variables, day, delivery, entry, before if lost else None))
        else:
            jobs.append(LayerJob(source, variables, day, None, entry))
    if outdated:
        logger.warning(
            "sources.%s: %d days keep values read with earlier settings, because their files were deleted. "
            "Restore the files to rebuild them.",
            source.name,
            outdated,
        )
    return SourcePlan(inventory, variables, jobs, relabelled)


def _same_inputs(before: SourceDay, now: SourceDay) -> bool:
    if "failed" in (before.status, now.status) and before.versions != now.versions:
        return False
    return (before.settings, before.contents) == (now.settings, now.contents)


def _describe(inventory: Inventory, locations: Sequence[str], delivery: Delivery | None) -> SourceDay:
    if not locations:
        return SourceDay()
    entries = [inventory.entries[location] for location in locations]
    entry = SourceDay(
        files=tuple(Path(location).name for location in locations),
        settings=inventory.settings,
        contents=tuple(sorted(entry.digest for entry in entries)),
        versions=fingerprint([entry.version for entry in entries]),
    )
    error = next((each.error for each in entries if each.error), None)
    if error or not delivery:
        return replace(entry, status="failed", error=error)
    return replace(entry, status="provisional" if delivery.provisional else "final", sensors=tuple(delivery.sensors))


def _lost(before: SourceDay | None, now: SourceDay, inventory: Inventory) -> list[int]:
    """For each deleted file of a built day, the listing that first missed it."""
    gone = set(before.contents) - set(now.contents) if before and before.status != "failed" else ()
    return [inventory.deleted[digest] for digest in gone if digest in inventory.deleted]


def _replaces(before: SourceDay, now: SourceDay, delivery: Delivery, inventory: Inventory, deleted: int) -> bool:
    """Whether files that came since the listing `deleted` make up for all that a day has lost.

    Those that were there earlier had been passed over, as an older production or another platform is.
    """
    entries = (inventory.entries[survey.file.location] for survey in delivery.surveys)
    arrivals = [entry.arrived for entry in entries if entry.digest not in before.contents]
    if now.status == "failed" or not arrivals:
        return False
    if before.status == "missing":
        return True
    source = inventory.source
    return (
        now.status == "final"
        and (before.status == "provisional" or (min(arrivals) >= deleted and {*before.sensors} <= {*now.sensors}))
        and source.extent(delivery) >= before.extent
        and (before.settings != now.settings or before.layers.keys() <= {AOD_GAP, *source.variables(delivery.surveys)})
    )


def _days_named(name: str) -> list[date]:
    """The days that a file is for by its name, if the name gives a day."""
    stamp, product = stamp_in(name), LandProduct.named_in(name)
    if not stamp or stamp.precision not in ("moment", "day"):
        return []
    first = date_of(stamp.seconds)
    length = (product.days if product else None) or 1
    return days_between(first, min(first + timedelta(length - 1), date(first.year, 12, 31)))
