"""Hourly ERA5 and ERA5-Land weather, with ECMWF's open forecast standing in until they arrive."""

from dataclasses import replace

import numpy as np

from hazemap_pipelines.sources.base import Field
from hazemap_pipelines.sources.files.access import GriddedFile
from hazemap_pipelines.sources.files.band import Band
from hazemap_pipelines.sources.naming import DAY, HOUR
from hazemap_pipelines.sources.series import cadence_of
from hazemap_pipelines.sources.timeline import Parameter, Recipe, TimelineSource

_INSTANT = ("t2m", "d2m", "u10", "v10", "sp")
_HOURS_EXAMINED = 24 * 10


def relative_humidity(temperature: Field, dewpoint: Field) -> Field:
    """In percent, over water, by the Magnus formula of Alduchov and Eskridge (1996). Inputs are in Celsius."""
    exponent = 17.625 * (dewpoint / (243.04 + dewpoint) - temperature / (243.04 + temperature))
    return np.asarray(np.minimum(100 * np.exp(exponent), 100))


def _not_negative(amount: Field) -> Field:
    """Packing leaves dry hours a little below zero."""
    return np.maximum(amount, 0)


_HOURLY = [
    replace(recipe, origin="ERA5", cadence=HOUR)
    for recipe in (
        Recipe("temperature", ("t2m",)),
        Recipe("humidity", ("t2m", "d2m"), relative_humidity),
        Recipe("wind_speed", ("u10", "v10"), np.hypot),
        Recipe("wind_u", ("u10",)),
        Recipe("wind_v", ("v10",)),
        Recipe("pblh", ("blh",)),
        Recipe("pressure", ("sp",)),
        Recipe("evaporation", ("e",), np.negative, summed=True),  # ECMWF counts downward fluxes as positive
        Recipe("precipitation", ("tp",), _not_negative, summed=True),
    )
]
# ERA5's totals are of one hour, so every third of them does not add up to a day.
_THREE_HOURLY = [replace(recipe, cadence=3 * HOUR) for recipe in _HOURLY if not recipe.summed]
_STAND_INS = [
    replace(recipe, origin="ECMWF forecast", cadence=hours * HOUR, stands_in=True)
    for hours in (1, 3)
    for recipe in _HOURLY
]


class Era5(TimelineSource):
    expected = "ERA5 single levels are needed: t2m, d2m, u10, v10, blh, sp, e or tp."
    recipes = (*_HOURLY, *_THREE_HOURLY, *_STAND_INS)
    inputs = {  # noqa: RUF012 (declared a class variable in the base)
        "t2m": Parameter("t2m|(var_)?2t|var167|2m_temperature|temperature_2m", "K", "degC"),
        "d2m": Parameter("d2m|(var_)?2d|var168|2m_dewpoint_temperature|dewpoint_temperature_2m", "K", "degC"),
        "u10": Parameter("u10|(var_)?10u|var165|10m_u_component_of_wind|u_component_of_wind_10m", "m s-1", "m s-1"),
        "v10": Parameter("v10|(var_)?10v|var166|10m_v_component_of_wind|v_component_of_wind_10m", "m s-1", "m s-1"),
        "blh": Parameter("blh|var159|boundary_layer_height", "m", "m"),
        "sp": Parameter("sp|var134|surface_pressure", "Pa", "hPa"),
        "e": Parameter("e|var182|(total_)?evaporation", "m", "mm"),
        "tp": Parameter("tp|var228|total_precipitation", "m", "mm"),
    }

    def examined(self, name: str, band: Band, file: GriddedFile) -> Band:
        if file.format == "GRIB":
            # CDO drops ECMWF's class and labels all hours as steps of one run. The open forecast is not hourly.
            if file.attributes["class"] or cadence_of(band.times or ()) != HOUR:
                return band
            band, has_runs = replace(band, starts=None), False
        else:  # fields of an instant have lead times only in a forecast
            instants = (each for each in file.bands if each.name in _INSTANT)
            has_runs = any(each.starts and each.starts != each.times for each in instants)
        if name in ("e", "tp") and not has_runs:
            running = _runs_from_midnight(band, file)
            starts = [(time - 1) // DAY * DAY if running else time - HOUR for time in band.times or ()]
            band = replace(band, starts=starts)
        return replace(band, forecast=True) if has_runs else super().examined(name, band, file)


def _runs_from_midnight(band: Band, file: GriddedFile) -> bool:
    """Whether totals run on from 00 UTC, as in ERA5-Land. netCDF does not say, but they fall only at midnight."""
    geometry, times = band.geometry, np.array(band.times)
    rows, columns = (
        slice(max(size // 2 - 64, 0), min(size // 2 + 64, size)) for size in (geometry.height, geometry.width)
    )
    in_order = np.argsort(times)
    for first in range(0, len(times), _HOURS_EXAMINED):  # a dry spell tells nothing
        order = in_order[max(min(first, len(times) - _HOURS_EXAMINED), 0) :][:_HOURS_EXAMINED]
        stored = file.files.stored(file.stored_file, band, [band.steps[each] for each in order], rows, columns)
        amounts = np.abs(band.decode(stored))
        within_a_day = (np.diff(times[order]) == HOUR) & (times[order][:-1] % DAY != 0)
        changes = np.diff(amounts, axis=0)[within_a_day]
        rise, fall = np.nansum(changes.clip(min=0)), -np.nansum(changes.clip(max=0))
        if rise or fall:
            break
    midnights = np.flatnonzero((np.diff(times[order]) == HOUR) & ~within_a_day)
    before, after = np.nansum(amounts[midnights]), np.nansum(amounts[midnights + 1])
    restarts = after < before / 2
    if np.isclose(abs(geometry.transform[0]), 0.1, rtol=0.01):  # ERA5-Land's own grid, so less evidence will do
        return bool(fall <= 0.6 * rise and (restarts or not before or (rise and len(midnights) < 3)))
    return bool(restarts and within_a_day.sum() >= 46 and fall < 0.02 * rise)
