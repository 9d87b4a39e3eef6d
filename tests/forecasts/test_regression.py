"""The regression on made-up readings whose future is known."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hazemap.pollutants import PM25
from hazemap_pipelines.forecasts.regression import Forecaster
from hazemap_pipelines.forecasts.terms import Panel, means_around
from hazemap_pipelines.forecasts.verification import recalibrated
from hazemap_pipelines.models.arrays import from_arrays, from_npz, to_arrays, to_npz


def westerly(days):
    """Each day's air moves on by one monitor, 110 km to the east. The wind of a day then thins it."""
    random = np.random.default_rng(0)
    air, wind = random.normal(0, 0.4, days + 4), random.uniform(1, 5, (days, 1)).repeat(4, axis=1)
    logs = np.column_stack([air[4 - place : days + 4 - place] for place in range(4)])
    values = 60 * np.exp(logs - 0.2 * (wind - 3) + random.normal(0, 0.05, logs.shape))
    monitors = pd.DataFrame({"station": [*"ABCD"], "lon": np.arange(4.0), "lat": 0.0, "inside": [False, *[True] * 3]})
    readings = {"pm25": np.array([values, values, 60 * np.exp(logs)])}
    return Panel(PM25, pd.date_range("2020-01-01", periods=days), monitors, readings, {"wind_speed": wind})


@pytest.mark.parametrize("learnt", [150, 400])
def test_it_learns_from_upwind_and_from_the_weather_and_its_intervals_hold(learnt):
    panel, days = westerly(learnt + 201), np.arange(learnt, learnt + 200)
    fitted = Forecaster.fit(panel, panel.days[learnt].date(), [1])
    stored = from_arrays(Forecaster, from_npz(to_npz(to_arrays(fitted))))
    with_wind, alone = stored.of_lead(1)
    assert (with_wind.predictors, alone.predictors, bool(alone.trees)) == (("wind_speed",), (), learnt > 365)
    np.testing.assert_array_equal(with_wind.predict(panel, days), fitted.of_lead(1)[0].predict(panel, days))

    truth, errors = panel.values[days + 1, 1:], []
    for regression in (with_wind, alone):
        forecast = regression.predict(panel, days)[:, 1:]
        below, above = regression.sides(PM25.transform, forecast)
        error = np.sqrt(truth) - np.sqrt(forecast)
        # Before recalibration. The widths are the linear fit's, which trees cannot improve on here.
        assert (0.8 if regression.trees else 0.85) < np.mean((error > -below) & (error < above)) < 0.98
        errors.append(np.sqrt(np.mean((truth - forecast) ** 2)))
    assert errors[0] < 0.75 * errors[1] < 0.75 * 0.75 * truth.std()
    assert stored.allowance(with_wind) > 1.05
    assert stored.allowance(alone) == 1


def test_later_readings_change_neither_the_fit_nor_a_forecast():
    panel, day = westerly(120), 90
    changed = panel.readings["pm25"].copy()
    changed[:, day + 1 :] *= 3
    found = [
        Forecaster.fit(each, panel.days[day].date(), [2]).of_lead(2)[0].predict(each, np.array([day]))
        for each in (panel, replace(panel, readings={"pm25": changed}))
    ]
    assert np.isfinite(found[0]).all()
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(("days", "expected"), [(0, 1.2), (10, 1.35), (290, 1.49)])
def test_intervals_move_from_the_allowance_to_what_verified_forecasts_call_for(days, expected):
    """The bounds lie 1 from the forecast on the square-root scale, and a tenth of the errors exceed 1.5."""
    errors = np.tile(np.linspace(-1.5 / 0.9, 1.5 / 0.9, 401), days)
    table = pd.DataFrame({"reading": (10 + errors) ** 2, "issued": np.arange(days).repeat(401)})
    table = table.assign(value=100.0, lower=81.0, upper=121.0, widening=1.0)
    assert recalibrated(table, PM25.transform, 1.2) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("km", "offset"), [(25, 0), (55, 110j), (140, -280)])
def test_means_around_a_large_network_are_near_the_exact_ones(km, offset):
    """A table of all pairs of these monitors would take 20 GB."""
    random = np.random.default_rng(0)
    lon, lat = random.uniform(0, 6, (2, 50_000)) - [[0], [3]]
    values = np.where(random.random((2, len(lon))) < 0.2, np.nan, [np.sin(lon / 3), np.sin(lat / 3)])
    found = means_around(lon, lat, values, km, offset)
    for monitor in range(20):
        apart = 111.2 * (lon - lon[monitor] + 1j * (lat - lat[monitor])) - offset
        exact = np.ma.average(np.ma.masked_invalid(values), 1, np.exp(-0.5 * (abs(apart) / km) ** 2))
        np.testing.assert_allclose(found[:, monitor], exact, atol=0.12)


def test_no_flipped_bit_hides_a_stored_array():
    """The caller refits on a ValueError."""
    sound = to_npz({"first": np.arange(3), "second": np.arange(4)})
    for bit in range(8 * sound.index(b"PK\x01\x02"), 8 * len(sound)):  # the zip file's directory
        content = bytearray(sound)
        content[bit // 8] ^= 1 << bit % 8
        with suppress(ValueError):
            assert {name: len(each) for name, each in from_npz(bytes(content)).items()} == {"first": 3, "second": 4}
