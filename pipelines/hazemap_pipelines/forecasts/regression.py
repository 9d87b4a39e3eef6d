"""How a monitor's reading moves on, as a factor on its recent mean. Each lead has regressions of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hazemap.errors import InputError
from hazemap.transform import Transform
from hazemap_pipelines.forecasts.terms import WEATHER, Panel, shifted
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask

_YEAR = 365
_FEWEST_DAYS, _FEWEST_DAYS_WITH_PREDICTORS = 3, 30
_MOST_ROWS, _MOST_TREE_ROWS = 40_000, 20_000
_PRIOR_DAYS = 10  # the ridge penalty, in days: a day's monitors share their weather, and count as one case
_LOG_FACTORS, _MOST_DEVIATIONS = (-3, 2), 6
_FOLDS = 4
_LOST_IN_A_NEW_SEASON = 0.3  # of a weak signal, which held-out days of the same seasons flatter
_LIGHTGBM = {
    "objective": "poisson",
    "poisson_max_delta_step": 0.1,
    "learning_rate": 0.08,
    "num_leaves": 12,
    "min_data_in_leaf": 150,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "max_bin": 63,
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
}
_ROUNDS = 200
# An assumption: the share of what analysed weather explains that a forecast of it loses with each day of lead.
_LOST_EACH_DAY = 0.1


class _Cases(NamedTuple):
    """Readings and means have the pollutant's `log_offset` added."""

    terms: Floats
    reading: Floats
    mean: Floats
    day: Indices

    def only(self, rows: Mask | slice) -> "_Cases":
        return _Cases(self.terms[rows], self.reading[rows], self.mean[rows], self.day[rows])


def _fit_linear(cases: _Cases, lead: int, *, seasonal: bool) -> Floats:
    """Poisson ridge regression of the factor. Returns (3, 1 + terms): centres, inverse spreads and coefficients."""
    from sklearn.linear_model import PoissonRegressor

    centre, spread = cases.terms.mean(axis=0), cases.terms.std(axis=0)
    scale = 1 / np.where(spread > 1e-4, spread, np.inf)
    penalty = _PRIOR_DAYS * (1 if seasonal else lead**2)
    fitted = PoissonRegressor(alpha=penalty / len(np.unique(cases.day)), solver="newton-cholesky")
    fitted.fit((cases.terms - centre) * scale, cases.reading / cases.mean, cases.mean)
    # Within a year, the drift of the seasons that it has seen says nothing of the next one's.
    drift = 0 if seasonal else np.log(cases.reading.sum() / cases.mean.sum())
    return np.array([[0, *centre], [0, *scale], [fitted.intercept_ - drift, *fitted.coef_]])


def _log_factor(linear: Floats, terms: Floats) -> Floats:
    centre, scale, coefficients = linear[:, 1:]
    scaled = ((terms - centre) * scale).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return np.asarray(linear[2, 0] + scaled @ coefficients).clip(*_LOG_FACTORS)


def _fit_trees(cases: _Cases, linear: Floats) -> tuple[Trees, ...]:
    """One set that starts afresh, and one that corrects the linear fit. Both give the log of the factor."""
    import lightgbm

    start, found = _log_factor(linear, cases.terms), []
    terms, weight = np.column_stack([cases.terms, start]).astype(np.float32), cases.mean / cases.mean.mean()
    for first in (None, start):
        data = lightgbm.Dataset(terms, cases.reading / cases.mean, weight=weight, init_score=first)
        text = lightgbm.train(_LIGHTGBM, data, _ROUNDS).model_to_string()
        found.append(Trees.from_estimator(lightgbm.Booster(model_str=text.replace("=poisson", "=regression", 1))))
    return tuple(found)


@dataclass(frozen=True)
class Regression:
    lead: int
    predictors: tuple[str, ...]
    """Those that it needs for the days ahead."""
    linear: Floats
    trees: tuple[Trees, ...]
    """It has trees, and seasonal terms, once it has a year to learn from."""
    weight: float
    """How much of its departure from the recent mean held on days that it had not seen."""
    relative_error: float
    """Its squared error on those days, as a share of the recent mean's."""
    widths: Floats
    """The power of the level with which errors grow, and the factors on that for the two bounds."""

    @classmethod
    def fit(cls, panel: Panel, until: date, lead: int, predictors: Sequence[str]) -> Self | None:
        """On readings up to a day. None if there are too few."""
        transform, later = panel.pollutant.transform, shifted(panel.values, lead)
        usable = panel.active & np.isfinite(later) & panel.monitors["inside"].to_numpy()
        usable[panel.days > pd.Timestamp(until - timedelta(lead))] = False
        for term in panel.terms(lead, predictors, seasonal=False).values():
            usable &= np.isfinite(term)
        if (days := usable.any(axis=1).sum()) < (_FEWEST_DAYS_WITH_PREDICTORS if predictors else _FEWEST_DAYS):
            return None
        seasonal, places = days >= _YEAR, np.argwhere(usable)
        day, monitor = np.random.default_rng(0).permutation(places)[:_MOST_ROWS].T
        terms = np.column_stack(
            [each[day, monitor] for each in panel.terms(lead, predictors, seasonal=seasonal).values()]
        )
        reading, mean = (each[day, monitor] + transform.log_offset for each in (later, panel.mean))
        cases = _Cases(terms, reading, mean, day)

        order = np.unique(day, return_inverse=True)[1]
        fold, factor = order * _FOLDS // (order.max() + 1), np.empty(len(day))
        for held in (fold == each for each in np.unique(fold)):
            factor[held] = np.exp(_log_factor(_fit_linear(cases.only(~held), lead, seasonal=seasonal), terms[held]))
        expected, happened = cases.mean * (factor - 1), cases.reading - cases.mean
        weight = 1 if seasonal else np.clip(expected @ happened / (expected @ expected + 1e-9), 0, 1)
        relative_error = (np.mean((happened - weight * expected) ** 2) + 1e-9) / (np.mean(happened**2) + 1e-9)
        weight *= 1 if seasonal else 1 - _LOST_IN_A_NEW_SEASON * relative_error**2
        forecast = (cases.mean + weight * expected - transform.log_offset).clip(0)
        widths = _fit_widths(transform, later[day, monitor], forecast, days)
        linear = _fit_linear(cases, lead, seasonal=seasonal)
        trees = _fit_trees(cases.only(slice(_MOST_TREE_ROWS)), linear) if seasonal else ()
        return cls(lead, tuple(predictors), linear, trees, float(weight), float(relative_error), widths)

    def predict(self, panel: Panel, days: Indices) -> Floats:
        """(days, monitors), as issued on those days of the panel. NaN where a term is missing."""
        named = panel.terms(self.lead, self.predictors, seasonal=bool(self.trees))
        terms = np.stack([each[days] for each in named.values()], axis=-1)
        usable = panel.active[days] & np.isfinite(terms).all(axis=-1)
        logs = _log_factor(self.linear, terms := terms[usable])
        if self.trees and len(terms):
            afresh, correction = (each.predict(np.column_stack([terms, logs])) for each in self.trees)
            logs = ((afresh + logs + correction) / 2).clip(*_LOG_FACTORS)
        offset, found = panel.pollutant.transform.log_offset, np.full(usable.shape, np.nan)
        found[usable] = (panel.mean[days][usable] + offset) * (1 + self.weight * np.expm1(logs)) - offset
        return found.clip(0)

    def sides(self, transform: Transform, value: Floats) -> Floats:
        """(2, ...): how far the bounds lie from a forecast at a monitor, on the transformed scale."""
        power, *factors = self.widths.tolist()
        growth = (value + transform.log_offset) ** power
        return np.array([factor * growth for factor in factors])


def _fit_widths(transform: Transform, reading: Floats, forecast: Floats, days: int) -> Floats:
    error, level = transform.forward(reading) - transform.forward(forecast), forecast + transform.log_offset
    logs = np.log(level) - np.log(level).mean()
    power = np.clip(logs @ np.log(np.abs(error) + 1e-3) / (logs @ logs + 1e-9), 0, transform.exponent)
    low, high = np.quantile(error / level**power, [0.05, 0.95]) * np.sqrt(1 + _PRIOR_DAYS / days)
    return np.array([power, *np.maximum([-low, high], (high - low) / 4)])  # a few days may all err on one side


@dataclass(frozen=True)
class Forecaster:
    regressions: tuple[Regression, ...]
    """For each lead: from monitors alone, and with weather, a chemistry model or both, as the panel had them."""

    @classmethod
    def fit(cls, panel: Panel, until: date, leads: Iterable[int]) -> Self:
        weather = tuple(name for name in panel.ahead if name in WEATHER)
        choices = dict.fromkeys(
            [(), weather, tuple(name for name in panel.ahead if name not in weather), (*panel.ahead,)]
        )
        regressions: list[Regression] = []
        for lead in leads:
            fitted = [Regression.fit(panel, until, lead, predictors) for predictors in choices]
            if not fitted[0]:
                raise InputError(
                    f"Up to {until}, too few days have readings of {panel.pollutant.label} inside the region to learn "
                    f"a forecast of lead {lead}. It takes {lead + 5} in a row."
                )
            regressions += filter(None, fitted)
        return cls(tuple(regressions))

    def of_lead(self, lead: int) -> list[Regression]:
        """The best first."""
        return sorted((each for each in self.regressions if each.lead == lead), key=lambda each: each.relative_error)

    def allowance(self, regression: Regression) -> float:
        """A factor on its intervals, as it has learnt from analysed weather and is given forecasts of it."""
        alone = next(each for each in self.of_lead(regression.lead) if not each.predictors)
        gain = max(alone.relative_error / regression.relative_error - 1, 0)
        return float(np.sqrt(1 + _LOST_EACH_DAY * regression.lead * gain))
