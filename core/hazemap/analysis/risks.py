"""How the risk of death grows with long-term exposure: the log of the relative risk is a coefficient times a shape."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hazemap.analysis.ages import AgeGroup
from hazemap.errors import InputError, SettingError
from hazemap.settings import suggestion

_Z_95 = NormalDist().inv_cdf(0.975)
_ADULTS = AgeGroup(25)
# Burnett et al. (2018), NCD+LRI with the Chinese cohort: theta and its standard error.
_GEMM = {
    AgeGroup(25, 29): (0.1585, 0.01477),
    AgeGroup(30, 34): (0.1577, 0.0147),
    AgeGroup(35, 39): (0.1570, 0.01463),
    AgeGroup(40, 44): (0.1558, 0.0145),
    AgeGroup(45, 49): (0.1532, 0.01425),
    AgeGroup(50, 54): (0.1499, 0.01394),
    AgeGroup(55, 59): (0.1462, 0.01361),
    AgeGroup(60, 64): (0.1421, 0.01325),
    AgeGroup(65, 69): (0.1374, 0.01284),
    AgeGroup(70, 74): (0.1319, 0.01234),
    AgeGroup(75, 79): (0.1253, 0.01174),
    AgeGroup(80): (0.1141, 0.01071),
}
_GEMM_THRESHOLD = 2.4
_WHO_GUIDELINES = {"pm25": 5.0, "pm10": 15.0, "no2": 10.0, "o3": 60.0}


class Coefficient(NamedTuple):
    """With its standard error on either side, since published intervals are often lopsided."""

    value: float
    below: float
    above: float


@dataclass(frozen=True)
class Gemm:
    """The Global Exposure Mortality Model, for deaths at 25+ from non-communicable diseases and lung infections."""

    counterfactual: float = _GEMM_THRESHOLD

    def shape(self, concentration: NDArray[np.float64]) -> NDArray[np.float64]:
        excess = np.maximum(concentration - _GEMM_THRESHOLD, 0)
        return np.asarray(np.log1p(excess / 1.6) / (1 + np.exp((15.5 - excess) / 36.8)))

    def coefficient(self, ages: AgeGroup | None) -> Coefficient:
        """A group that spans several of the model's takes their mean."""
        if ages is None or ages == _ADULTS:
            return Coefficient(0.1430, 0.01807, 0.01807)
        if not ages.overlaps(_ADULTS):
            return Coefficient(0, 0, 0)
        if not ages.within(_ADULTS):
            raise InputError(f"GEMM is for ages from 25, so it cannot use the group {ages}. Split that at 25.")
        theta, error = np.mean([each for group, each in _GEMM.items() if ages.overlaps(group)], axis=0).tolist()
        return Coefficient(theta, error, error)

    def __str__(self) -> str:
        return f"GEMM NCD+LRI, above {self.counterfactual:g}"


@dataclass(frozen=True)
class LogLinear:
    """A relative risk for each 10 units, with the bounds of its 95% confidence interval."""

    per_10: float
    lower: float
    upper: float
    counterfactual: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.lower <= self.per_10 <= self.upper < 10 and self.per_10 >= 1):
            raise SettingError("Give a relative risk of 1 or more, and then its bounds, such as 1.08,1.06,1.09.")

    def shape(self, concentration: NDArray[np.float64]) -> NDArray[np.float64]:
        return concentration / 10

    def coefficient(self, ages: AgeGroup | None) -> Coefficient:
        value, lower, upper = map(math.log, (self.per_10, self.lower, self.upper))
        return Coefficient(value, (value - lower) / _Z_95, (upper - value) / _Z_95)

    def __str__(self) -> str:
        return f"relative risk {self.per_10:g} ({self.lower:g} to {self.upper:g}) per 10, above {self.counterfactual:g}"


Risk = Gemm | LogLinear

_PER_10 = {
    "hrapie-2": {
        "pm25": (1.10, 1.06, 1.13),
        "pm10": (1.08, 1.05, 1.11),
        "no2": (1.05, 1.03, 1.07),
        "o3": (1.05, 1.02, 1.08),  # of respiratory deaths
    },
    "who-2021": {"pm25": (1.08, 1.06, 1.09), "no2": (1.02, 1.01, 1.04)},
}


def risk_of(pollutant: str, name: str | None = None, counterfactual: float | None = None) -> Risk:
    """A published risk by its name, or one written as `1.08,1.06,1.09`. By default, the pollutant's first."""
    if counterfactual is not None and not 0 <= counterfactual < math.inf:
        raise SettingError(f"The counterfactual is {counterfactual}. Give a concentration of 0 or more.")
    known = ["gemm"] * (pollutant == "pm25") + [each for each, risks in _PER_10.items() if pollutant in risks]
    name = (name or next(iter(known), "")).strip().lower()
    if name == "gemm" and name in known:
        return Gemm(_GEMM_THRESHOLD if counterfactual is None else counterfactual)
    try:
        per_10, lower, upper = _PER_10[name][pollutant] if name in known else map(float, name.split(","))
    except ValueError:
        raise SettingError(
            f"There is no published risk{f' {name!r}' * bool(name)} of {pollutant}. {suggestion(name, known)} "
            "Or give a relative risk per 10 units with its 95% bounds, as in 1.08,1.06,1.09."
        ) from None
    return LogLinear(
        per_10, lower, upper, _WHO_GUIDELINES.get(pollutant, 0) if counterfactual is None else counterfactual
    )
