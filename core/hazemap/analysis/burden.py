"""Deaths that are attributable to long-term exposure, with an interval that carries the risk's and the map's error."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hazemap.analysis.demography import PER, ByAge, by_zone, deaths_at
from hazemap.analysis.footprints import Footprint
from hazemap.analysis.risks import Risk, risk_of
from hazemap.analysis.zone_series import BOUNDED, zone_series
from hazemap.analysis.zones import Population, Zones, checked_zones, footprints_of, ranked
from hazemap.archive.reader import Archive
from hazemap.archive.variables import Values
from hazemap.errors import InputError, SettingError

FEWEST_DAYS = 274
"""Three quarters of a year. Risks are for long-term means, for which a season's does not stand."""

_Z_OF_MAPS = NormalDist().inv_cdf(0.95)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exposed:
    """People with one set of death rates: their baseline deaths in a year, and how many breathe each concentration."""

    deaths: ByAge
    concentration: ArrayLike
    people: Sequence[float] | Values | None = None


def attributable_deaths(
    risk: Risk,
    groups: Sequence[Exposed],
    *,
    scenario: float = 0,
    map_bounds: Sequence[float] = (1, 1),
    level: float = 0.9,
) -> NDArray[np.float64]:
    """The deaths avoided if no concentration were above `scenario` or the counterfactual, and their interval.

    `map_bounds` are those of the 90% interval of the people's mean exposure, as multiples of that mean. The two
    errors are independent, so what each does by itself is added in quadrature on either side (Zou's MOVER).
    """
    if not 0.5 <= level < 1:
        raise SettingError(f"The level is {level}. Give one from 0.5 to below 1, such as 0.95.")
    if not 0 <= scenario < np.inf:
        raise SettingError(f"The scenario is {scenario}. Give a concentration of 0 or more.")
    z = NormalDist().inv_cdf((1 + level) / 2)

    def deaths(errors: float, factor: float) -> float:
        return sum(_avoided(risk, group, scenario, errors, factor) for group in groups)

    central, found = deaths(0, 1), []
    for side, bound in zip((-1, 1), map_bounds, strict=True):
        by_risk, by_map = deaths(side * z, 1), deaths(0, bound ** (z / _Z_OF_MAPS))
        found.append(central + side * np.hypot(by_risk - central, by_map - central))
    # The map's error can take the deaths to zero, but only a risk below 1 takes them further.
    return np.array([central, max(found[0], min(deaths(-z, 1), 0)), found[1]])


def _avoided(risk: Risk, group: Exposed, scenario: float, errors: float, factor: float) -> float:
    """With the coefficients moved by so many standard errors, and the concentrations multiplied by `factor`."""
    present = np.maximum(np.asarray(group.concentration, np.float64) * factor, risk.counterfactual)
    shapes = [risk.shape(each) for each in (np.minimum(present, max(scenario, risk.counterfactual)), present)]
    total = 0.0
    for ages, deaths in group.deaths.items():
        value, below, above = risk.coefficient(ages)
        coefficient = value + errors * (below if errors < 0 else above)
        reduced, actual = (np.average(np.exp(coefficient * shape), weights=group.people) for shape in shapes)
        total += deaths * float(1 - reduced / actual)
    return total


def zonal_burden(
    archive: Archive,
    period: str,
    baseline: pd.DataFrame,
    zones: Zones | None = None,
    *,
    population: Population = None,
    risk: Risk | None = None,
    scenario: float | None = None,
    level: float = 0.9,
    total: bool = False,
    partial: bool = False,
) -> pd.DataFrame:
    """A row for each zone, with its attributable deaths in a year and their rate. The most deaths come first.

    `baseline` has `deaths` or their `rate` per 100,000, by `zone` and perhaps `age` and `year`.
    """
    catalogue, name = archive.catalogue, archive.pollutant.name
    edition, outlines, risk = catalogue.edition(period), checked_zones(archive, catalogue, zones), risk or risk_of(name)
    if edition.period.kind == "day":
        raise SettingError(f"Risks are for long-term means, and {period} is one day. Name a year.")
    if edition.published_days < FEWEST_DAYS and not partial:
        raise SettingError(
            f"Risks are for the mean of a year, but that of {period} rests on {edition.published_days} days. "
            "Name a year with three quarters of its days, or pass --partial to let this mean stand for one."
        )
    year = edition.period.end.year
    footprints = list(footprints_of(archive, catalogue, outlines, population, year, total=total))
    if not footprints[0].has_people:
        raise InputError(
            "Deaths need a population. Give rasters or a table, or add a population source to the project."
        )
    deaths = _baseline_deaths(baseline, population, footprints[: len(outlines)], year)
    means = archive.read(edition, [name])[name]
    exposed = {each.name: group for each in footprints if (group := _exposed(each, deaths.get(each.name), means))}

    rows = []
    for series in zone_series(archive, catalogue, footprints, edition.period.days):
        zone, mean = series.footprint.name, series.mean(by_people=True)
        parts = [series.footprint] if zone in outlines else [each for each in footprints if each.name in exposed]
        groups = [exposed[each.name] for each in parts if each.name in exposed]
        people = sum(each.people for each in parts)
        bounds = np.nan_to_num(mean[1:] / (mean[0] or np.nan), nan=1).tolist()
        estimate = functools.partial(attributable_deaths, risk, groups, map_bounds=bounds, level=level)
        known = 1 if groups else np.nan
        figures = {f"{name}_population": mean, "deaths": known * estimate()}
        figures["rate"] = figures["deaths"] * PER / (people or np.nan)
        if scenario is not None:
            figures["avoided"] = known * estimate(scenario=scenario)
        row = {"zone": zone, "population": round(people)}
        row["baseline_deaths"] = round(known * sum(sum(group.deaths.values()) for group in groups), 2)
        row |= {
            key + bound: round(each, 2) for key in figures for bound, each in zip(BOUNDED, figures[key], strict=True)
        }
        rows.append(row | {"covered_share": series.covered_share})
    frame = pd.DataFrame(rows).assign(days=edition.published_days, days_without_readings=edition.days_without_readings)
    if (frame["deaths"].notna() & frame[f"{name}_population_lower"].isna()).any():
        log.warning("These maps have no intervals for means, so those of the deaths carry only the risk's uncertainty.")
    return ranked(frame, "deaths", len(outlines))


def _baseline_deaths(
    baseline: pd.DataFrame, population: Population, footprints: Sequence[Footprint], year: int
) -> dict[str, ByAge]:
    names = [each.name for each in footprints]
    if "deaths" in baseline:
        return by_zone(baseline, "deaths", names, year)
    people: dict[str, ByAge] = {each.name: {None: each.people} for each in footprints}
    if isinstance(population, pd.DataFrame):
        people = by_zone(population, "population", names, year)
    return {name: deaths_at(rates, people[name]) for name, rates in by_zone(baseline, "rate", names, year).items()}


def _exposed(footprint: Footprint, deaths: ByAge | None, means: Values) -> Exposed | None:
    """None where nobody lives on a cell with an estimate."""
    concentration, people = means[footprint.rows, footprint.columns], footprint.weights[1]
    known = np.isfinite(concentration) & (people > 0)
    return Exposed(deaths, concentration[known], people[known]) if deaths and known.any() else None
