"""What pictures, files and answers say about the days behind an edition."""

import calendar
from datetime import date
from typing import Any

from hazemap.archive.catalogue import Edition
from hazemap.periods import LEAST_SHARE_OF_DAYS


def facts(edition: Edition) -> dict[str, Any]:
    """What any answer or file of a period says about it."""
    names = "revision", "status", "published_days", "complete", "days_without_readings"
    forecast = {"issued": str(edition.issued), "lead": edition.lead} if edition.issued else {}
    span = {"first_day": str(edition.first_day), "last_day": str(edition.last_day)}
    return {"period": edition.period.label, **{name: getattr(edition, name) for name in names}, **forecast, **span}


def stands_for_its_period(edition: Edition) -> bool:
    return edition.published_days >= LEAST_SHARE_OF_DAYS * len(edition.period.days)


def span_in_words(first: date, last: date) -> str:
    """Such as `1 to 31 Jan 2019` or `1 Dec 2018 to 28 Feb 2019`."""
    start, end = ([str(day.day), calendar.month_abbr[day.month], str(day.year)] for day in (first, last))
    while start and start[-1] == end[len(start) - 1]:
        start.pop()
    return " ".join([*start, "to", *end] if start else end)


def published_span(edition: Edition) -> str:
    return span_in_words(edition.first_day, edition.last_day)


def label_of(edition: Edition) -> str:
    """The period's label, or the days that stand in for it."""
    if edition.issued:
        return f"forecast for {edition.period.start}"
    return edition.period.label if edition.complete else published_span(edition)


def notes_on(edition: Edition) -> str:
    """Its caveats as sentences."""
    return " ".join(f"{note}." for note in caveats(edition))


def caveats(edition: Edition) -> list[str]:
    """Whether it is a forecast, and which of its days are absent or were made without readings."""
    period, notes = edition.period, []
    if edition.issued:
        notes.append(f"Forecast for {period.start}, from readings up to {edition.issued}")
    if not edition.complete:
        notes.append(f"{period.label} is incomplete: {edition.published_days} of {len(period.days)} days")
    if count := edition.days_without_readings:
        days = period.label if period.kind == "day" else f"{count} of its days"
        notes.append(f"{days} {'was' if count == 1 else 'were'} made without monitor readings")
    return notes
