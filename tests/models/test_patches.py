"""Networks that are too large to krige at once. The fields are synthetic."""

import numpy as np
import pandas as pd
import pytest

from hazemap.grid import Grid, to_points
from hazemap_pipelines.models.base import Scene
from hazemap_pipelines.models.interpolation import Kriging
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.settings import ModelSettings
from tests.models.fields import DAY, cells_as_rows, rmse

GRID = Grid.covering((114, 38, 117, 39.5))
LON, LAT = np.meshgrid(GRID.lons, GRID.lats)


def root(lon, lat, day):
    return 7 + np.sin(3 * lon + day) * np.cos(4 * lat - day)


def network(count, clustered, days=(DAY.day,), seed=0):
    random = np.random.default_rng(seed)
    places = random.uniform((114, 38), (117, 39.5), (count, 2))
    if clustered:
        places[20:] = random.normal(places[random.integers(8, size=count - 20)], 0.05)
    sites = {"station": np.arange(count).astype(str), "lon": places[:, 0], "lat": places[:, 1]}
    values = {day: random.normal(root(*places.T, day), 0.1) ** 2 for day in days}
    frames = (pd.DataFrame(sites | {"date": pd.Timestamp(2021, 1, day), "value": values[day]}) for day in days)
    return pd.concat(frames, ignore_index=True)


def scene_of(table, fields=None):
    return Scene(DAY, GRID, np.ones(GRID.shape, bool), fields or {}, table)


@pytest.mark.parametrize("clustered", [False, True])
def test_patches_give_the_map_of_one_kriging_system_without_seams(clustered):
    table = network(900, clustered)
    found = Kriging.fit(table[:100], [], ModelSettings()).predict_scene(scene_of(table)).value
    sites, cells = to_points(table["lon"], table["lat"]), to_points(LON[::5, ::5], LAT[::5, ::5]).reshape(-1, 3)
    system, right = (np.exp(-np.linalg.norm(sites[:, None] - each, axis=2) / 150) + 1e4 for each in (sites, cells))
    exact = np.linalg.solve(system + 0.05 * np.eye(len(sites)), np.sqrt(table["value"])) @ right
    assert rmse(np.sqrt(found[::5, ::5]).ravel(), exact) < 0.05  # half of a reading's noise
    assert max(np.abs(np.diff(np.sqrt(found), 2, axis)).max() for axis in (0, 1)) < 0.1  # one system has 0.05


def test_far_from_monitors_the_patches_edges_do_not_show():
    """Two towns with other air, and empty land between and beside them."""
    random, towns = np.random.default_rng(0), np.repeat([(114.3, 38.2), (116.7, 38.2)], 450, axis=0)
    lon, lat = random.normal(towns, 0.06).T
    table = network(900, False).assign(lon=lon, lat=lat, value=random.normal(np.where(lon < 115.5, 5, 10), 0.1) ** 2)
    found = np.sqrt(Kriging.fit(table[::9], [], ModelSettings()).predict_scene(scene_of(table)).value)
    # From one town's level to the other's over 240 cells, evenly, would be 0.02 a cell.
    assert np.abs(np.diff(found[LAT[:, 0] > 39])).max() < 0.04


def test_places_get_the_values_of_their_cells_and_a_row_without_a_place_gets_none():
    table = network(900, True)
    model, scene = Kriging.fit(table[:100], [], ModelSettings()), scene_of(table)
    rows, expected = cells_as_rows(scene)[::7].copy(), model.predict_scene(scene).value.ravel()[::7]
    rows.loc[0, "lon"] = expected[0] = np.nan
    np.testing.assert_allclose(model.predict_rows(rows, table).value, expected, atol=0.01)


def test_the_default_model_maps_a_large_network_alike_at_cells_at_points_and_in_windows():
    table, hills = network(500, False, range(8, 12)), np.float32(np.sin(20 * LON) * np.sin(20 * LAT))
    table["elevation"] = hills[GRID.locate(table["lon"], table["lat"])[:2]]
    table["value"] *= 1 - 0.1 * table["elevation"]
    fitted = ScreenedModel.fit(table, ["elevation"], ModelSettings(options={"training_rows": 2000}))
    model, scene = ScreenedModel.load("default", fitted.to_arrays()), scene_of(table, {"elevation": hills})
    whole = model.predict_scene(scene).value
    assert len(model.preset.areas) > 1
    assert rmse(whole, root(LON, LAT, DAY.day) ** 2 * (1 - 0.1 * hills)) < 1.5
    np.testing.assert_allclose(
        fitted.predict_rows(cells_as_rows(scene)[::37], table).value, whole.ravel()[::37], atol=0.2
    )
    window = np.s_[40:100, 130:200]
    part = Scene(DAY, GRID.window(*window), scene.mask[window], {"elevation": hills[window]}, table)
    np.testing.assert_allclose(model.predict_scene(part).value, whole[window], atol=0.2)
