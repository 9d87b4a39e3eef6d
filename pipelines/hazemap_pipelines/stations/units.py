"""The unit of a table's readings: by a column or row of units, the heading, the title or the settings."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.pollutants import CO, MOLAR_VOLUME, PM10, PM25, Pollutant
from hazemap_pipelines.stations.fields import Fields
from hazemap_pipelines.stations.formats import Format
from hazemap_pipelines.stations.settings import PLAIN
from hazemap_pipelines.stations.spellings import mentions

Factors = NDArray[np.float64]

_SPELLINGS = {
    "ug/m3": r"μ ?g|(?<![a-z])ug(?![a-z]{2})|microg|微克",
    "mg/m3": r"(?<![a-z])mg ?[/·._]? ?(m|cu)|milligram|毫克",
    "ppb": r"(?<![a-z])ppbv?(?![a-z])|parts ?per ?billion|nmol ?/ ?mol",
    "ppm": r"(?<![a-z])ppmv?(?![a-z])|parts ?per ?million|[μu]mol ?/ ?mol",
}
# Whole cells, without spaces, punctuation and remarks. An earlier program may have garbled the µ or the ³, and a
# Chinese spreadsheet makes 礸 of a Latin-1 µg. StateAir writes µg/mg³.
_GARBLED = r"(?:[^\x00-\x7f]|\?)+"
_PER_CUBIC_METRE = rf"(per)?n?(mg?({_GARBLED})?3n?|m{_GARBLED}|cum|cubicmet(er|re))"
_CELLS = {
    "mg/m3": rf"(mg|milligrams?){_PER_CUBIC_METRE}|毫克每?立方米",
    "ug/m3": rf"((u|mc|micro|{_GARBLED})g(rams?)?|礸){_PER_CUBIC_METRE}|微克每?立方(米|公尺)",
    "ppb": r"ppbv?|partsperbillion|nmolmol1?",
    "ppm": r"ppmv?|partspermillion|[μu]molmol1?",
}
_OTHER_MASS = re.compile(r"(?<![^ (\[_])([npk]g[ /·._]*|g ?[/·.] ?|g (?=m\W))n?m\W{0,3}3|nanogram|纳克")


def factors_of(pollutant: Pollutant) -> dict[str, float]:
    """What turns each unit that it can be given in into its own."""
    micrograms = {"ug/m3": 1.0, "mg/m3": 1000.0}
    if mass := pollutant.molar_mass:
        micrograms |= {"ppb": mass / MOLAR_VOLUME, "ppm": 1000 * mass / MOLAR_VOLUME}
    return {unit: factor / pollutant.micrograms for unit, factor in micrograms.items()}


def by_mass(factors: Factors, pollutant: Pollutant) -> bool:
    """Whether any reading was a mass per volume, which unlike ppb depends on temperature and pressure."""
    return bool(np.isin(factors * pollutant.micrograms, (1, 1000)).any())


def unit_factors(fields: Fields, indices: NDArray[np.intp], values: Factors, used: NDArray[np.bool_]) -> Factors:
    """What turns the values in these columns into the pollutant's units."""
    table, pollutant, heading = fields.table, fields.pollutant, fields.table.names[indices[0]]
    allowed = "µg/m³, mg/m³, ppb or ppm" if pollutant.molar_mass else "µg/m³ or mg/m³"
    cause = f"is not {allowed}. Give concentrations in one of these."
    if not (fields.options.where or fields.names_pollutant or fields.filters_parameter):
        cause += f" If the file holds other things too, choose the rows of {pollutant.label} with where (--where)."
    factors = _heading_factors(table.names, pollutant)[indices]
    if (units := fields.column("unit")) and not _is_for_particles(units.name, fields, factors):
        factors = np.array([_cell_factor(unit, pollutant) for unit in units.distinct], np.float64)
        units.refuse(np.isnan(factors)[units.codes] & used, cause)
        if fields.format.options.unit:  # its provider's, where a cell is empty
            factors[[not text for text in units.distinct]] = _unstated_factor(fields, heading, values)
        if len(stated := {*factors[units.codes[used & ~units.blank]]}) == 1:
            return np.array(list(stated))  # a unit typed once holds for the empty cells below it
        return factors[units.codes, None]
    if (below := table.header + 1) < len(table.sheet.codes) and not (used[0] and table.rows[0] == below):
        under = table.sheet.texts.take(table.sheet.codes[below, indices])
        if pc.any(pc.match_substring_regex(under, r"\pL")).as_py():
            factors = np.fmax(factors, _heading_factors(tuple(under.to_pylist()), pollutant))
    if np.isinf(factors).any() or re.search(r"(?<![a-z])i?aqi(?![a-z])", heading.lower()):
        raise InputError(f"{table.source}: column {table.names[indices[np.isinf(factors).argmax()]]!r} {cause}")
    if (fields.format != Format() and not fields.format.options.unit) or not (unstated := np.isnan(factors)).any():
        return np.nan_to_num(factors, nan=1)
    return np.nan_to_num(factors, nan=_unstated_factor(fields, heading, values[:, unstated]))


def _is_for_particles(heading: str, fields: Fields, stated: Factors) -> bool:
    """Whether a column of units is not this gas's: it states its own, or it is CO in a row with particles."""
    pollutant = fields.pollutant
    if not pollutant.molar_mass or mentions(heading, pollutant):
        return False
    beside_particles = fields.names_pollutant and any(map(fields.table.has, (PM25.name, PM10.name)))
    return bool(np.isfinite(stated).all()) or (pollutant.name == CO.name and beside_particles)


def _unstated_factor(fields: Fields, heading: str, values: Factors) -> float:
    """For columns that state no unit themselves: that of the title, of the settings, or else the pollutant's own."""
    pollutant, options, known = fields.pollutant, fields.options, factors_of(fields.pollutant)
    titled = _units_in(" ".join(chain(*fields.title_rows, [heading])) if fields.table.header else "", pollutant)
    given = options.value_for("unit", pollutant)
    given = given if given in known else None  # a plain ppb is for the gases
    unit = titled[0] if len(titled) == 1 else given or options.unit.get(PLAIN)
    factor = known.get(unit or "", 1)
    remedy = f'Set unit = {{ {pollutant.name} = "UNIT" }} (--unit) to one of {", ".join(known)}.'
    if pollutant.name in fields.format.varying_units and not unit:
        raise InputError(f"{fields.table.source}: its provider gives {pollutant.label} in several units. {remedy}")
    if len(titled) > 1 and not given:
        raise InputError(f"{fields.table.source}: {pollutant.label} may be in {' or '.join(titled)}. {remedy}")
    # What a title or one setting says of all the columns is seldom meant for CO.
    if given and unit != given and pollutant.name == CO.name:
        return known[given]
    if not given and (unit not in known or pollutant.name == CO.name):
        (low, high), positive = pollutant.usual_range, values[values > 0] * factor
        for wrong, how in ((positive < low, f"below {low:g}"), (positive > high, f"above {high:g}")):
            if wrong.sum() > max(9 * (~wrong).sum(), 1):
                other = "mg/m³" if how.startswith("below") else "µg/m³"
                raise InputError(
                    f"{fields.table.source} states no unit for {pollutant.label}, and its readings are {how} "
                    f"{pollutant.units}, as they would be in {other}. {remedy}"
                )
    return factor


def _units_in(text: str, pollutant: Pollutant) -> list[str]:
    """Those that a heading or title may give to the pollutant."""
    text = unicodedata.normalize("NFKC", text).casefold()
    found = [unit for unit in factors_of(pollutant) if re.search(_SPELLINGS[unit], text)]
    large = [unit for unit in found if unit in ("mg/m3", "ppm")]
    if pollutant.name == CO.name:
        return large or found
    # Beside µg/m³ or CO, the large units are CO's.
    return [unit for unit in found if unit not in large] if "ug/m3" in found or mentions(text, CO) else found


@lru_cache(maxsize=64)  # a folder of daily files repeats one header
def _heading_factors(headings: tuple[str, ...], pollutant: Pollutant) -> Factors:
    """NaN for a heading that states no unit, and infinity for another mass, such as nanograms."""
    known = factors_of(pollutant)

    def factor(heading: str) -> float:
        if units := _units_in(heading, pollutant):
            return known[units[0]]
        return np.inf if _OTHER_MASS.search(unicodedata.normalize("NFKC", heading).casefold()) else np.nan

    return np.array(list(map(factor, headings)))


def _cell_factor(unit: str, pollutant: Pollutant) -> float:
    """NaN for a unit that the pollutant cannot be in."""
    text = unicodedata.normalize("NFKC", unit).casefold().strip()
    text = re.sub(r"^\(([^()]*)\)$", r"\1", text)  # brackets around all of it make no remark
    text = re.sub(r"\(.*\)| (lc|stp)$|[-−\s/·._^*]", "", text)
    named = next((name for name, spellings in _CELLS.items() if re.fullmatch(spellings, text)), "")
    return factors_of(pollutant).get(named, np.nan) if text else 1
