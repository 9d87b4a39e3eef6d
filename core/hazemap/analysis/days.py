"""The days behind a series or a mean."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from hazemap.archive.catalogue import Catalogue, Edition
from hazemap.archive.reader import Archive
from hazemap.errors import DamagedError


def day_states(catalogue: Catalogue, days: Sequence[date]) -> dict[str, list[Any]]:
    """What every series says of each day, whichever variables it holds."""
    states: dict[str, list[Any]] = {
        "status": [entry.status if entry else "unpublished" for entry in map(catalogue.days.get, days)],
        "without_readings": list(map(catalogue.days_without_readings.__contains__, days)),
    }
    if issued := catalogue.issued:
        states |= {"issued": [issued] * len(days), "lead": [(day - issued).days for day in days]}
    return states


def has_observed_aod(archive: Archive, catalogue: Catalogue) -> bool:
    """A project without satellite data still has the layers that rest on them, all blank."""
    years = sorted({str(day.year) for day in catalogue.days}, reverse=True)
    try:
        return any(_observed(archive, catalogue.edition(year)) for year in years)
    except DamagedError:
        return True


@lru_cache(maxsize=256)
def _observed(archive: Archive, year: Edition) -> bool:
    return bool((archive.read(year, ["observed_days"])["observed_days"] > 0).any())
