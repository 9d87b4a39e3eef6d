"""What can be drawn for a day or a longer period, and in which colours."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from hazemap.analysis.exceedance import Exceedance, daily_limits
from hazemap.analysis.mean_intervals import bounded_names
from hazemap.aqi import INDICES, LEADING
from hazemap.archive.catalogue import Edition
from hazemap.archive.joint import AQI, JointEdition
from hazemap.archive.variables import APPLICABILITY, AodGap, Product, Values, Variable, day_variables
from hazemap.errors import SettingError
from hazemap.periods import Period, PeriodKind
from hazemap.pollutants import PM25, POLLUTANTS, Pollutant
from hazemap.settings import suggestion
from hazemap.standards import STANDARDS, Class
from hazemap_tiles.scales import COLORMAPS, CONTINUOUS, Classes, Ramp, Scale

KINDS: tuple[PeriodKind, ...] = get_args(PeriodKind)
ADJECTIVES = {"day": "Daily", "month": "Monthly", "season": "Seasonal", "year": "Annual"}


def _coded(basis: str, *meanings: tuple[int, str, str]) -> Classes:
    """From the label and colour of each code."""
    return Classes(basis, tuple(Class(label, color, code, code, "", code + 0.5) for code, label, color in meanings))


# Observed cells have no class, so that the layer can lie over another.
AOD_GAPS = _coded(
    "Cells with observed AOD are blank",
    (AodGap.CLOUD.value, "Cloud", "#bbbbbb"),
    (AodGap.SNOW.value, "Snow", "#66ccee"),
    (AodGap.REJECTED_BY_QA.value, "Rejected by QA", "#ee6677"),
    (AodGap.NO_RETRIEVAL.value, "No retrieval", "#4477aa"),
    (AodGap.NO_FILE.value, "No file", "#332288"),
)
OUTSIDE_THE_AREA = _coded(
    "Cells that the monitors represent are blank",
    (1, "Far from the monitors", "#88ccee"),
    (2, "Unlike their sites", "#ddcc77"),
    (3, "Far from them and unlike them", "#882255"),
)
_CHANCES = tuple(
    Class(label, color, low, high, f"{low}–{high}", high if high < 100 else math.inf)
    for label, color, low, high in (
        ("Very unlikely", "#4575b4", 0, 10),
        ("Unlikely", "#91bfdb", 10, 33),
        ("About as likely as not", "#ffffbf", 33, 66),
        ("Likely", "#fc8d59", 66, 90),
        ("Very likely", "#d73027", 90, 100),
    )
)


@dataclass(frozen=True)
class Style:
    scale: str | None = None
    """By default, the layer's first."""
    colormap: str | None = None
    range: tuple[float, float] | None = None
    exponent: float | None = None


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer for one kind of period."""

    name: str
    title: str
    units: str
    variables: tuple[str, ...]
    """The bands that `values` needs."""
    formula: Callable[..., Values] = np.asarray
    """From those bands, in physical units."""
    high: float | None = None
    """Top of the default range; None for the period's length in days."""
    colormap: str = COLORMAPS[0]
    exponent: float = 1
    """Of the default range. One that the user gives is linear unless it comes with its own."""
    flags: Classes | None = None
    """The meaning of each value, where values are codes that must never be averaged."""
    standards: Mapping[str, Classes] = field(default_factory=dict)
    packing: Mapping[str, Variable] = field(default_factory=dict)
    """Of a day's bands."""
    summary: tuple[str, str] | None = None
    """A short title and a description, whatever the period. Lists leave out a layer that has none."""

    @property
    def timeless(self) -> bool:
        """Whether it is the area of applicability, which is the same for every period."""
        return self.variables == (APPLICABILITY.name,)

    @property
    def is_forecast(self) -> bool:
        """Whether a forecast has it. No satellite has seen those days."""
        return "aod_gap" not in self.variables

    @property
    def scales(self) -> list[str]:
        return [AQI, CONTINUOUS] if AQI in self.standards else [CONTINUOUS, *self.standards]

    def title_for(self, edition: Edition) -> str:
        """The mean of a part of a year is no annual mean."""
        if edition.issued and not self.timeless:
            return f"Forecast: {self.title}"
        return self.title if edition.complete else self.title.replace(f"{ADJECTIVES[edition.period.kind]} mean", "Mean")

    def values(self, stored: Mapping[str, NDArray[Any]]) -> Values:
        """The layer in physical units, NaN where it is blank."""
        bands = ((name, stored[name]) for name in self.variables)
        return self.formula(*(self.packing[name].unpack(band) if self.packing else band for name, band in bands))

    def scale(self, style: Style, period: Period) -> Scale:
        if (name := style.scale or self.scales[0]) not in self.scales:
            raise SettingError(f"scale {name!r} is not offered for {self.name}. {suggestion(name, self.scales)}")
        classes = self.flags or self.standards.get(name)
        if not classes:
            low, high = style.range or (0, self.high or (period.end - period.start).days + 1)
            exponent = style.exponent or (1 if style.range else self.exponent)
            return _ramp(style.colormap or self.colormap, low, high, exponent)
        if style.colormap or style.range or style.exponent:
            raise SettingError("colormap and range do not apply to fixed classes. Leave them out, or change scale.")
        return classes


@lru_cache(maxsize=64)
def _ramp(colormap: str, low: float, high: float, exponent: float) -> Ramp:
    ramp = Ramp(colormap, low, high, exponent)
    _ = ramp.palette  # refuses an unknown colormap
    return ramp


def _where_observed(values: Values, gap: Values) -> Values:
    return np.where(gap == AodGap.OBSERVED.value, values, np.nan)


def _exceedance_layer(exceedance: Exceedance) -> Layer:
    """A standard as its scale gives the limit, unless its name gives another."""
    pollutant, name = exceedance.pollutant, exceedance.name
    standards = {
        standard: Classes(f"{STANDARDS[standard].title}, {pollutant.averaging_time} limit", _CHANCES)
        for standard in daily_limits(pollutant)
        if name.endswith(("_exceedance", standard))
    }
    layer = Layer(name, exceedance.title, "%", bounded_names(pollutant.name), exceedance.percent, 100, "cividis")
    return replace(layer, standards=standards, packing=day_variables(Product.of(pollutant)))


def standard_scales(pollutant: Pollutant, kind: PeriodKind) -> dict[str, Classes]:
    """The classes of each standard that limits a pollutant. Months and seasons take those of a day."""
    scales = {}
    for name, limits in pollutant.limits.items():
        standard = STANDARDS[name]
        rules, bounds = (standard.annual, limits.annual) if kind == "year" else (standard.daily, limits.daily)
        if bounds:
            basis = rules.basis.replace("24-hour", pollutant.averaging_time)
            scales[name] = Classes(basis, rules.classes(bounds, limits.step))
    return scales


def layer_name(pollutant: str, name: str) -> str:
    """That of a layer such as `uncertainty`, which every pollutant has. Those of PM2.5 have no prefix."""
    return name if pollutant == PM25.name else f"{pollutant}_{name}"


@cache
def layers_of(pollutant: Pollutant, kind: PeriodKind) -> dict[str, Layer]:
    name, label, units, tops = pollutant.name, pollutant.label, pollutant.units, pollutant.ramp_tops
    observed, named = f"{name}_observed", partial(layer_name, name)
    statistic = "" if pollutant.daily_statistic == "mean" else f" of each day's {pollutant.daily_statistic}"
    title = (
        f"Daily {pollutant.daily_statistic} {label}" if kind == "day" else f"{ADJECTIVES[kind]} mean{statistic} {label}"
    )
    mean = Layer(name, title, units, (name,), high=tops[kind], standards=standard_scales(pollutant, kind))
    bounds = f"{name}_upper", f"{name}_lower"
    if kind == "day":
        mean = replace(mean, exponent=0.5)  # one fixed ramp must show the pattern of a clean day and of a winter haze
        seen = replace(mean, variables=(name, "aod_gap"), formula=_where_observed)
        width = "Width of the 90% prediction interval"
        others = [
            replace(seen, name=observed, title=f"{title} where AOD was observed"),
            Layer(named("aod_gap"), "Why AOD is missing", "", ("aod_gap",), flags=AOD_GAPS),
            Layer(named("uncertainty"), width, units, bounds, np.subtract, tops["uncertainty"], "viridis"),
            _exceedance_layer(Exceedance.of(f"{name}_exceedance", pollutant)),
        ]
    else:
        share, days = f"Share of the {kind}'s days without AOD", f"Days of the {kind} with"
        width = f"Width of the 90% interval of the {kind}'s mean"
        others = [
            replace(mean, name=observed, title=f"{title} of days with observed AOD", variables=(observed,)),
            Layer(named("aod_gap"), share, "%", ("aod_gap_share",), partial(np.multiply, 100), 100, "cividis"),
            Layer(named("uncertainty"), width, units, bounds, np.subtract, tops[kind] / 2, "viridis"),
            Layer(named("valid_days"), f"{days} an estimate", "days", ("valid_days",), colormap="viridis"),
            Layer(named("observed_days"), f"{days} observed AOD", "days", ("observed_days",), colormap="viridis"),
        ]
    if pollutant is not PM25:  # a GIS lists titles alone
        others = [each if label in each.title else replace(each, title=f"{label}: {each.title}") for each in others]
    for side in ("lower", "upper"):
        bound = f"{name}_{side}"
        others.append(replace(mean, name=bound, title=f"{title}, {side} bound (90%)", variables=(bound,)))
    summaries = {
        name: (label, f"{pollutant.daily_statistic.capitalize()} {label} in every cell of the region."),
        observed: (f"{label} with observed AOD", "The same, only where and when the satellite saw the cell."),
        named("aod_gap"): ("AOD gaps", "Why a cell has no AOD; over a longer period, the share of such days."),
        named("uncertainty"): ("Uncertainty", "Width of the 90% interval of the day or of the mean."),
        f"{name}_exceedance": ("Exceedance", "Probability that the day is above a standard's limit."),
        named("valid_days"): ("Valid days", "Days behind the mean of all days."),
        named("observed_days"): ("Observed days", "Days behind the mean of days with observed AOD."),
    }
    packing = day_variables(Product.of(pollutant)) if kind == "day" else {}
    return {each.name: replace(each, packing=packing, summary=summaries.get(each.name)) for each in (mean, *others)}


@cache
def _index_layers(standard: str, pollutants: tuple[str, ...], aqi: Variable, leading: Variable) -> dict[str, Layer]:
    flags = _coded(aqi.comment, *((code, label, color) for code, name, label, color in LEADING if name in pollutants))
    levels = Classes(aqi.comment, INDICES[standard].classes)
    index = Layer(aqi.name, aqi.long_name, "", (aqi.name,), high=500, standards={AQI: levels}, packing={aqi.name: aqi})
    first = Layer(leading.name, leading.long_name, "", (leading.name,), flags=flags, packing={leading.name: leading})
    return {
        index.name: replace(index, summary=("AQI", aqi.comment)),
        first.name: replace(first, summary=("Leading pollutant", "The pollutant whose sub-index sets the AQI.")),
    }


@cache
def _applicability_layer(pollutant: Pollutant) -> Layer:
    title, name = f"{pollutant.label}: outside the area of applicability", APPLICABILITY.name
    summary = "Applicability", "Cells that the monitors do not represent, in distance or in predictors."
    return Layer(layer_name(pollutant.name, name), title, "", (name,), flags=OUTSIDE_THE_AREA, summary=summary)


def layers_in(edition: Edition) -> dict[str, Layer]:
    """Those of one pollutant's edition, or of one of the AQI."""
    if isinstance(edition, JointEdition) and AQI in edition.variables:
        catalogue = edition.catalogue
        return _index_layers(catalogue.description.aqi, catalogue.indexed, *edition.variables.values())
    pollutant = POLLUTANTS[next(iter(edition.variables))]
    layers, area = layers_of(pollutant, edition.period.kind), _applicability_layer(pollutant)
    layers = {name: layer for name, layer in layers.items() if layer.is_forecast} if edition.issued else layers
    return layers | {area.name: area} if edition.applicability_key else layers


def layer_for(name: str, edition: Edition, scale: str | None = None) -> Layer:
    """`edition` is from `archive.catalogue_for([name])`. A name without a prefix means that edition's layer."""
    layers = layers_in(edition)
    own = next(iter(layers))
    layer = layers.get(name) or layers.get(f"{own}_{name}")
    if layer and layer.name == f"{own}_exceedance" and scale in layer.standards:
        name = f"{layer.name}_{scale}"
    if name.startswith(f"{own}_exceedance_") and f"{own}_exceedance" in layers:
        return _exceedance_layer(Exceedance.of(name, POLLUTANTS[own]))
    if not layer:
        kind = "forecast" if edition.issued else edition.period.kind
        raise SettingError(f"layer {name!r} does not exist for a {kind}. Choose from: {', '.join(layers)}.")
    # A mean without an interval lacks those bands, where a day has them empty.
    lacking = not layer.timeless and any(band not in edition.variables for band in layer.variables)
    return replace(layer, variables=(own,), formula=partial(np.full_like, fill_value=np.nan)) if lacking else layer
