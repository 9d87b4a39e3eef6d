"""From kriged values and a place's own predictors to what a stack reads. Arrays are (kinds, places).

No input is a coordinate or a distance, on which trees would draw stripes or rings.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hazemap_pipelines.models.default.climatology import year_angle
from hazemap_pipelines.models.default.kriging import REFERENCES, KrigedValues, RegionalFit
from hazemap_pipelines.models.spatial.geometry import Floats, Mask
from hazemap_pipelines.models.spatial.surfaces import soft_distance

# The linear terms, each with its largest weight at a monitor and far from all. The covariance and the drift are
# fitted to the very sites that then judge them, so near monitors they are averaged with plain kriging.
TERMS = {"lasting": (0.5, 1.0), "land use": (1.0, 1.0), "fitted covariance": (0.5, 1.0), "drift": (0.5, 1.5)}
TERMS |= dict.fromkeys(REFERENCES, (1.0, 1.0))
BACKGROUND_TERMS = dict.fromkeys(("land use", "neighbouring days", "both neighbouring days"), (1.0, 1.0))
_PRIOR_MONITORS = 3
_LEAST_SILL = 1e-6
_ROUNDING = 2e-4
_DEPARTURE_QUANTILE = 0.998


class StackInputs(NamedTuple):
    first_guess: Floats
    """On the transformed scale."""
    terms: Floats
    """Corrections to it that enter linearly."""
    most_weights: list[tuple[float, float]]
    features: Floats
    distance_km: Floats
    width_terms: Floats
    """For the intervals."""
    substitutes: slice = slice(0)
    """The terms that stand in for the same silent monitors, and so may together count only once."""


@dataclass(frozen=True)
class TrainingRange:
    departures: Floats
    """Each predictor's largest. Greater ones are cut to it, so that the drift does not extrapolate."""
    sill: float
    """The days' mean. Zero if no case had two monitors that differed, as in a network of two."""

    @classmethod
    def of(cls, kriged: KrigedValues, scaled: Floats) -> Self:
        sizes = np.abs(_difference(scaled, kriged.predictors))
        largest = np.array([np.quantile(each, _DEPARTURE_QUANTILE) for each in sizes], np.float32)
        return cls(largest, float(kriged.misfit.sum() / max((kriged.monitors - 1).sum(), 1)))


def _or_zero(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.float32(0), values)


def _difference(a: Floats, b: Floats) -> Floats:
    """Zero where unknown, and where only rounding parts the two: the learners would magnify that into seams."""
    difference = _or_zero(a - b)
    difference -= difference.clip(-_ROUNDING, _ROUNDING)
    return difference


def spatial_only(region: RegionalFit, scaled: Floats) -> Floats:
    return scaled if region.spatial.all() else np.where(region.spatial[:, None], scaled, np.float32("nan"))


def _season(kriged: KrigedValues) -> list[Floats]:
    angle = year_angle(kriged.day).astype(np.float32)
    return [np.sin(angle), np.cos(angle)]


def with_readings(
    region: RegionalFit, kriged: KrigedValues, scaled: Floats, absent: Mask, seen: TrainingRange
) -> StackInputs:
    """`scaled` holds the predictors, and `absent` marks missing inputs."""
    # How each predictor differs from what the monitors' own values suggest. Kriging cannot know this part.
    departure = _difference(scaled, kriged.predictors).clip(-seen.departures[:, None], seen.departures[:, None])
    today, drifts = kriged.today, departure * kriged.slopes
    drift, land_use = drifts.sum(axis=0), drifts[-1] if region.has_land_use else np.zeros_like(today)
    lasting = _difference(kriged.lasting, kriged.lasting_as_daily) * (kriged.mean / region.lasting.level)
    # What monitors that are silent today showed on other days.
    silent = _difference(kriged.references, kriged.references_at_today)
    terms = np.vstack([lasting, land_use, today - kriged.plain, drift - land_use, silent])
    relative_sill = np.ones_like(today)
    if seen.sill > _LEAST_SILL:
        relative_sill = (kriged.misfit / seen.sill + _PRIOR_MONITORS) / (kriged.monitors - 1 + _PRIOR_MONITORS)
    features = [
        today + drift,
        terms[2:],
        _or_zero(kriged.adjacent - today),
        kriged.annual,
        kriged.monthly - kriged.annual,
    ]
    features += [kriged.mean - today, np.sqrt(relative_sill * seen.sill), *_season(kriged)]
    features += [departure, kriged.slopes, spatial_only(region, scaled)]
    # The intervals take the first for the day's spread.
    width_terms = [np.log(relative_sill) / 2, 1 / np.sqrt(kriged.monitors), np.isnan(kriged.adjacent), absent]
    return StackInputs(
        kriged.plain,
        terms,
        [*TERMS.values()],
        np.vstack(features),
        soft_distance(kriged.closeness),
        np.vstack(width_terms, dtype=np.float32),
        slice(-len(silent), None),
    )


def without_readings(region: RegionalFit, kriged: KrigedValues, scaled: Floats, absent: Mask) -> StackInputs:
    """For the background, which is the estimate of a day on which no monitor reports."""
    monthly, anomalies = kriged.monthly, kriged.adjacent - kriged.monthly
    known = np.isfinite(anomalies).sum(axis=0, dtype=np.float32)
    anomaly = _or_zero(anomalies).sum(axis=0) / known.clip(1)
    effect = _or_zero(scaled[-1]) * np.float32(region.lasting.level) if region.has_land_use else 0
    terms = np.vstack([_or_zero(kriged.lasting + effect - kriged.annual), anomaly, anomaly * (known == 2)])
    features = np.vstack([monthly, kriged.annual, anomalies, *_season(kriged), scaled])
    width_terms = np.vstack([known < 2, known < 1, absent], dtype=np.float32)
    return StackInputs(monthly, terms, [*BACKGROUND_TERMS.values()], features, np.ones_like(monthly), width_terms)
