"""What a page says about the days behind its figures, and about their readings."""

from collections.abc import Mapping, Sequence
from datetime import date

import pandas as pd

from hazemap.archive.captions import span_in_words
from hazemap.archive.catalogue import Catalogue
from hazemap.periods import Period, runs_of
from hazemap_service.reports.page import Page

_MOST_RUNS_NAMED = 20


def span_of(days: Sequence[date]) -> str:
    return span_in_words(days[0], days[-1])


def is_whole(label: str, days: Sequence[date]) -> bool:
    return len(days) == len(Period.parse(label).days)


def name_of(label: str, days: Sequence[date]) -> str:
    """A period's label, or the span of the days that stand in for it."""
    return label if is_whole(label, days) else span_of(days)


def period_table(catalogue: Catalogue, periods: Mapping[str, Sequence[date]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "period": label,
            "first_day": str(days[0]),
            "last_day": str(days[-1]),
            "days": len(days),
            "days_in_period": len(Period.parse(label).days),
            "days_without_readings": len(catalogue.days_without_readings.intersection(days)),
        }
        for label, days in periods.items()
    )


def note_days_without_readings(page: Page, catalogue: Catalogue, days: Sequence[date]) -> None:
    if not (found := sorted(catalogue.days_without_readings.intersection(days))):
        return
    page.csv("days_without_readings", pd.DataFrame({"date": map(str, found)}))
    spans = [span_in_words(*run) for run in runs_of(found)]
    more = " and more, in days_without_readings.csv" * (len(spans) > _MOST_RUNS_NAMED)
    page.notes.append(
        f"Made without monitor readings, and so less certain: {len(found)} of the {len(days)} days "
        f"({', '.join(spans[:_MOST_RUNS_NAMED])}{more})."
    )


def note_set_aside(page: Page, readings: pd.DataFrame) -> None:
    if len(faulty := readings.loc[readings["set_aside"], ["date", "station", "value", "expected"]]):
        page.csv("set_aside", faulty)
        page.notes.append(
            f"Set aside as faulty and kept out of the maps: {len(faulty):,} of the {len(readings):,} readings, listed "
            "in set_aside.csv. Scores of accuracy still count them, so that the screening cannot flatter the model."
        )
