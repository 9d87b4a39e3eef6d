from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hazemap.transform import SQUARE_ROOT
from hazemap_pipelines.models.default import PRESET
from hazemap_pipelines.models.screened import ScreenedModel, screen_readings
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.network import Network
from hazemap_pipelines.models.spatial.residuals import History
from tests.models.fields import DAY, bounded, cells_as_rows, scene_of

TODAY = pd.Timestamp(DAY)


def towns(monitors_each):
    """Six towns 60 km apart, whose monitors stand 3 km apart and read 50 give or take a tenth."""
    town, number, day = np.indices((6, monitors_each, 20)).reshape(3, -1)
    place = {"lon": 114.5 + 0.7 * (town % 3) + 0.035 * number, "lat": 38 + 0.55 * (town // 3)}
    value = 50 * np.random.default_rng(0).normal(1, 0.1, len(day))
    names = [f"{a}-{b}" for a, b in zip(town, number, strict=True)]
    dates = pd.Timestamp(2021, 1, 1) + pd.to_timedelta(day, "D")
    return pd.DataFrame({"station": names, "date": dates, **place, "value": value})


def planted(table, value, *stations):
    return table.assign(value=table["value"].mask(table["station"].isin(stations) & (table["date"] == TODAY), value))


def marked(table, flag):
    return table["station"][screen_readings(History.of(Network(table), SQUARE_ROOT), table)[flag]].tolist()


@given(st.integers(2, 5), st.integers(0, 5), st.integers(0, 1), st.floats(0, 5) | st.floats(350, 3000))
def test_a_gross_fault_is_set_aside_and_its_neighbours_are_not(monitors_each, town, number, value):
    station = f"{town}-{number}"
    assert marked(planted(towns(monitors_each), value, station), "set_aside") == [station]


def test_two_faults_do_not_confirm_each_other_against_a_majority():
    assert marked(planted(towns(7), 900, "1-0", "1-6"), "set_aside") == ["1-0", "1-6"]


def test_a_whole_town_in_smoke_is_believed():
    table = planted(towns(3), 900, "1-0", "1-1", "1-2")
    assert not {"1-0", "1-1", "1-2"} & {*marked(table, "set_aside"), *marked(table, "confined")}


@pytest.mark.parametrize("value", [900, 1])
def test_a_reading_that_nothing_can_refute_shows_only_around_its_monitor(value):
    table = towns(1)
    model = ScreenedModel.fit(table, [], ModelSettings(preset="kriging"))
    scene = scene_of(planted(table, value, "1-0"))[1]
    assert marked(scene.monitors, "confined") == ["1-0"]
    estimate, (row, column, _) = model.predict_scene(scene), scene.grid.locate(115.2, 38.0)
    assert estimate.value[row, column] == pytest.approx(value, abs=8)
    assert estimate.lower[row, column] < 50 < estimate.upper[row, column]
    assert np.sum(np.abs(estimate.value / 50 - 1) > 0.25) < 2000
    at_cells = model.predict_rows(cells_as_rows(scene), scene.monitors)
    np.testing.assert_allclose(bounded(at_cells), bounded(estimate).reshape(3, -1), rtol=1e-3, atol=0.01)


def test_faults_are_not_learnt(table):
    faulty = table.assign(value=table["value"].mask(np.arange(len(table)) % 83 == 0, 2000))
    model = ScreenedModel.fit(faulty, ["aod_filled", "elevation"], ModelSettings(preset="random-forest"))
    assert model.predict_scene(scene_of(table)[1]).value.max() <= table["value"].max()


def test_a_model_stored_without_a_history_is_screened_too():
    table = towns(3)
    model = ScreenedModel(History.unknown(SQUARE_ROOT), PRESET.fit(table, [], ModelSettings()), {})
    scene = scene_of(table)[1]
    assert model.predict_scene(replace(scene, monitors=planted(table, 900, "1-0"))).value.max() < 70
