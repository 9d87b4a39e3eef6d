"""The report's section on attributable deaths."""

from datetime import date
from pathlib import Path

import pandas as pd

from hazemap.analysis.burden import FEWEST_DAYS
from hazemap.analysis.risks import Risk
from hazemap.archive.catalogue import Catalogue
from hazemap.errors import SettingError
from hazemap_service.reports.page import Page


def years_within(catalogue: Catalogue, start: date, end: date, *, partial: bool) -> list[str]:
    """Those that have enough days for their deaths."""
    editions = (catalogue.edition(str(year)) for year in sorted({day.year for day in catalogue.days}))
    inside = (each for each in editions if start <= each.first_day and each.last_day <= end)
    if years := [each.period.label for each in inside if each.published_days >= FEWEST_DAYS or partial]:
        return years
    raise SettingError(
        "Deaths need a year with three quarters of its days, and the report holds none. "
        "Name a --period, and pass --partial to let its mean stand for that of a year."
    )


def describe_burden(
    page: Page, risk: Risk, by_period: dict[str, pd.DataFrame], baseline: Path, scenario: float | None
) -> None:
    table = pd.concat(by_period, names=["period"]).reset_index("period").reset_index(drop=True)
    units = page.pollutant.units
    page.section(
        "Attributable deaths",
        f"Deaths in a year that the mean of each period accounts for, and their rate per 100,000 people. The risk "
        f"is {risk} {units}, and the baseline comes from {baseline.name}. The 90% intervals carry the "
        "uncertainty of the risk and of the map, but not that of the baseline or the population.",
    )
    if table["days"].min() < FEWEST_DAYS:
        page.notes.append(f"The deaths let a mean of only {table['days'].min()} days stand for that of a year.")
    if table[f"{page.pollutant.name}_population_lower"].isna().all():
        page.notes.append("These maps have no intervals for means, so those of the deaths are the risk's alone.")
    page.csv("burden", table)
    shown = table.filter(regex="^(period|zone|population|deaths|rate|avoided)")
    caption = "Attributable deaths in a year."
    caption += "" if scenario is None else f" Those avoided if no cell were above {scenario:g} {units}."
    page.table("burden", shown, caption, summary=True)
