"""MODIS and VIIRS land products, as granules or as exports: which band is what, and how to decode it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import PurePath
from typing import Any

import numpy as np

from hazemap_pipelines.sources.exports import ZEROS_OR_GAPS, Sample, day_named
from hazemap_pipelines.sources.files.access import GriddedFile
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.gridded import (
    RasterSettings,
    as_declared,
    chosen_band,
    label,
    one_level,
)
from hazemap_pipelines.sources.naming import (
    DAY,
    LandProduct,
    has_word,
    is_unnamed,
    midnight,
    seconds_of,
    stamp_in,
    words,
)

_STATISTICS = r"stddev|std_dev|variance|err|error|count|min|max|aggregated"
# By their own names, or by the long names that GDAL gives their bands.
_OTHER_LAYERS = (
    r"night(time)?|emis|band_m?\d+_emissivity|view|time_of|clear_sky|percent_land|evi2?|reflectance|refl|angle"
    r"|composite_day|dayofyear|uncertainty|(depth|aod)_?(at_)?(0_?47|470)(nm)?|blue|fine_?mode_?fraction"
    r"|injection_height|angstrom(exp)?|aod_model|background_model|cos[sv]za|relaz|lookup"
    r"|(view|solar|sun)_?zenith|relative_?azimuth|clear_day_cov"
)
_COMMON = 0.02  # a share of the pixels that no real value takes


@dataclass(frozen=True)
class Encoding:
    """How a product stores a quantity: stored x scale + offset, within `valid`."""

    scale: float
    valid: tuple[float, float]
    offset: float = 0.0


@dataclass(frozen=True)
class Family:
    """The products that one kind of source reads."""

    kind: str
    variable: str
    expected: str
    roles: Mapping[str, str]
    """Patterns of the layers' names, tried in order. A role with an encoding is a quantity; others are flags."""
    encodings: Mapping[str, Encoding]
    absent_flags: int
    """What a quality flag means where an export has masked it."""

    def role_of(self, name: str) -> str | None:
        """A layer's role; "" for one that is known not to be needed; None if its name tells nothing."""
        if has_word(_STATISTICS, name) or has_word(_OTHER_LAYERS, name):
            return ""
        return next((role for role, pattern in self.roles.items() if has_word(pattern, name)), None)

    def without_roles(self, name: str) -> str:
        """What the names of a quantity and of its flags have in common."""
        return words(re.sub("|".join(self.roles.values()), "", words(name)))


def product_of(file: GriddedFile) -> LandProduct | None:
    return LandProduct.named_in(file.attributes.get("shortname", "")) or LandProduct.named_in(file.name)


def recognised(family: Family, settings: RasterSettings, file: GriddedFile) -> list[tuple[str, Band]]:
    """A file's bands that have a role, ready to decode."""
    product = product_of(file)
    if product and (product.family != family.kind or product.name.endswith("21A1N")):
        raise UnusableError(f"this is {product.name}, not {family.expected}. Narrow the source's files.")
    roles = _roles(family, settings.band, file)
    found = [
        (role, band if words(band.extra_dimension) in ("orbit", "orbits") else one_level(band))
        for role, band in zip(roles, file.bands, strict=True)
        if role
    ]
    if not found and set(roles) != {""}:
        names = ", ".join(label(band) for band in file.bands[:20]) or "no grid"
        raise UnusableError(f"it holds {names}, not {family.expected}. Narrow the source's files, or set its band.")
    if file.format.startswith("HDF") and (roles.count(family.variable) != 1 or not {"qa", "detailed_qa"} & {*roles}):
        raise UnusableError(f"a granule needs one layer of {family.expected} and its quality flags. Use a whole one.")
    flagged = family.kind == "maiac" and "qa" in roles  # a masked pixel's flags are 0 too, which rejects it
    return [
        (role, _quantity(family, role, band, settings, file, zeros_are_safe=flagged))
        if role in family.encodings
        else (role, _flags(band, file))
        for role, band in found
    ]


def _roles(family: Family, choice: int | str | None, file: GriddedFile) -> list[str | None]:
    """Each band's role: from the `band` setting, its own name, or else the file's name."""
    roles, by_file = [family.role_of(band.name) for band in file.bands], family.role_of(PurePath(file.name).stem)
    unnamed = all(is_unnamed(band.name) for band in file.bands)
    is_one_layer = set(roles) == {None} and (unnamed or len(file.bands) == 1)
    is_other_layer = by_file not in (None, family.variable)
    if is_one_layer and is_other_layer and (choice is None or (by_file and LandProduct.named_in(file.name))):
        return [by_file] * len(file.bands)
    if choice is not None:
        chosen = chosen_band(file.bands, choice)
        others = (None if role == family.variable else role for role in roles)
        return [family.variable if band is chosen else role for role, band in zip(others, file.bands, strict=True)]
    # Several bands of one layer are its orbits or dates.
    is_stack = has_word("optical_depth", file.name) or all(stamp_in(band.name) for band in file.bands)
    if is_one_layer and (by_file or unnamed) and (len(file.bands) == 1 or (by_file and is_stack)):
        return [family.variable] * len(file.bands)
    return roles


def facts(family: Family, file: GriddedFile, bands: list[tuple[str, Band]]) -> dict[str, Any]:
    """The survey of a file with these recognised bands."""
    product = product_of(file)
    identity = f"{file.name} {file.attributes.get('localgranuleid', '')}"
    collection, produced = re.search(r"h\d\dv\d\d[._](\d{3})", identity), re.search(r"[._](\d{13})[._]", identity)
    # Layers in separate files are paired by the granule that they were cut from, or else by the rest of their names.
    has_all_orbits = len(_orbit_stamps(file)) in (0, len(file.bands))
    is_granule = file.format.startswith("HDF") or ("localgranuleid" in file.attributes and has_all_orbits)
    shared = "" if is_granule else family.without_roles(PurePath(file.name).stem)
    layers = [
        {"role": role, "pair": f"{shared}|{pair_of(family, band, bands)}"} | _dated(family, band, file, product)
        for role, band in bands
    ]
    return {
        "product": product.name if product else "",
        "version": [
            not has_word(r"nrt|(mcd|vnp|vj1|vj2)19a2n", f"{identity} {product.name if product else ''}"),
            collection[1] if collection else "",
            produced[1] if produced else "",
        ],
        "layers": layers,
    }


def pair_of(family: Family, band: Band, bands: list[tuple[str, Band]]) -> str:
    """In a stack of orbits or dates, what a quantity's band shares with that of its flags."""
    if len({role for role, _ in bands}) == len(bands):
        return ""
    is_alike = is_unnamed(band.name) or sum(other.name == band.name for _, other in bands) > 1
    return str(band.key) if is_alike else family.without_roles(band.name)


def _orbit_stamps(file: GriddedFile) -> list[tuple[str, str]]:
    stated = file.attributes.get("orbit_time_stamp") or file.attributes.get("timestamp", "")
    return re.findall(r"(\d{11})([TA]?)", stated)


def _dated(family: Family, band: Band, file: GriddedFile, product: LandProduct | None) -> dict[str, Any]:
    """A band with its times; whether they are overpasses or dates; and its period in days, if the file states it."""
    attributes = file.attributes
    stamps = _orbit_stamps(file)
    platform = product.platform if product else ""
    if stamps and not file.format.startswith("HDF") and len(band.steps) == 1:  # a band for each orbit, or for some
        keys = [each.key for each in file.bands]
        stamps = [stamps[keys.index(band.key)]] if len(keys) == len(stamps) else []
    if stamps and not band.times:
        if len(stamps) != len(band.steps):
            raise ValueError(f"it has {len(band.steps)} orbits but {len(stamps)} time stamps")
        times = [seconds_of(datetime.strptime(stamp, "%Y%j%H%M")) for stamp, _ in stamps]
        platforms = [platform or {"T": "Terra", "A": "Aqua"}.get(letter, "") for _, letter in stamps]
        return {"band": replace(band, times=times).to_json(), "moments": True, "platforms": platforms}

    dated: dict[str, Any] = {}
    if band.times:
        dated["moments"] = any(time % DAY for time in band.times)
    elif (first := attributes.get("rangebeginningdate")) and not stamp_in(band.name):  # a stack keeps its first's tags
        band = replace(band, times=[midnight(date.fromisoformat(first))] * len(band.steps))
        dated["days"] = (
            date.fromisoformat(attributes.get("rangeendingdate", first)) - date.fromisoformat(first)
        ).days + 1
    elif stamp := day_named(file, band, daily=family.kind == "maiac"):
        band, dated["moments"] = replace(band, times=[stamp.seconds] * len(band.steps)), stamp.precision == "moment"
    else:
        raise UnusableError("it has no date. Put one in its name, such as 2021-04-13 or A2021103.")
    return dated | {"band": band.to_json()}


def _flags(band: Band, file: GriddedFile) -> Band:
    if not band.integer and (Sample(file, band).positive % 1).any():
        raise UnusableError(
            f"its {label(band)} flags have been averaged. Screen before averaging, and export no flags."
        )
    return band


def _was_multiplied(file: GriddedFile, band: Band) -> bool:
    """Whether a tool took the vegetation products' divisor for a factor, which gives tens of millions."""
    return not band.integer and Sample(file, replace(band, valid=(1e5, 1e8))).positive.size > 0


def _quantity(
    family: Family, role: str, band: Band, settings: RasterSettings, file: GriddedFile, *, zeros_are_safe: bool
) -> Band:
    """A band that decodes to the predictor's units, whether the export kept the stored numbers or scaled them."""
    encoding = family.encodings[role]
    if band.scale > 1:  # the vegetation products' scale_factor is a divisor
        band = replace(band, scale=1 / band.scale)
    own_scale = settings.scale if role == family.variable else None
    band = as_declared(band, settings.model_copy(update={"scale": own_scale}))
    low, high = (limit * encoding.scale for limit in encoding.valid)
    is_temperature = bool(encoding.offset)
    # Tools that scale the values often leave the product's scale on them, so it proves nothing of floats.
    if doubted := not (band.integer or band.offset) and math.isclose(band.scale, encoding.scale, rel_tol=1e-6):
        band, own_scale = replace(band, scale=1.0, valid=None), None
    scale_known = band.scale != 1 or own_scale is not None
    if not (scale_known and band.fills):
        sample = Sample(file, replace(band, valid=(min(encoding.valid[0], -100) + 1, encoding.valid[1])))
        if sample.may_hide_gaps(band) and not (is_temperature or zeros_are_safe or settings.nodata is not None):
            raise UnusableError(ZEROS_OR_GAPS)
        if not sample.has_gaps and sample.minus_ones > _COMMON:  # as unmask(-1) leaves them
            band = replace(band, fills=(-1,))
        typical = float(np.median(sample.positive)) if sample.positive.size else 0
        peak = sample.positive.max(initial=0)
        is_stored = typical > high or (doubted and peak > 2 * high) or (peak > high and not (sample.positive % 1).any())
        if not scale_known and family.kind == "ndvi" and _was_multiplied(file, band):
            band = replace(band, scale=encoding.scale**2, valid=None)
        elif not scale_known and (is_stored or (band.integer and not is_temperature)):
            band = replace(band, scale=encoding.scale)
        elif is_temperature and band.scale == 1 and typical < low:  # already in Celsius
            return replace(band, valid=(low + encoding.offset, 100), fills=(*band.fills, 0))
    if band.offset and is_temperature and band.offset < -200:  # packed, and in Celsius
        return band
    limits = sorted(round((limit - band.offset) / band.scale, 6) for limit in (low, high))
    return replace(band, valid=band.valid or tuple(limits)).converted(1, encoding.offset)
