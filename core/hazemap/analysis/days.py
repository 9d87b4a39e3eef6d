"""The days behind a series or a mean."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from hazemap.archive.catalogue import Catalogue


def day_states(catalogue: Catalogue, days: Sequence[date]) -> dict[str, list[Any]]:
    """What every series says of each day, whichever variables it holds."""
    states: dict[str, list[Any]] = {
        "status": [entry.status if entry else "unpublished" for entry in map(catalogue.days.get, days)],
        "without_readings": list(map(catalogue.days_without_readings.__contains__, days)),
    }
    if issued := catalogue.issued:
        states |= {"issued": [issued] * len(days), "lead": [(day - issued).days for day in days]}
    return states
