import csv
import io
from datetime import date, timedelta

import numpy as np
import orjson
import pandas as pd
import pyproj
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st

from hazemap.analysis.footprints import cell_areas
from hazemap.analysis.zones import zonal_means
from hazemap.archive.reader import Archive
from hazemap.errors import SettingError
from hazemap.grid import Grid
from tests.archives import describe, publish
from tests.service.scene import SECOND, ZONES

BEIJING, SOUTH = ZONES


def statistics(client, outline, **options):
    return client.post("/zonal", json=outline.__geo_interface__, params=options).raise_for_status().json()["zones"][0]


def test_named_zones_are_weighted_by_area_and_by_people(client):
    beijing, south = client.get("/zonal?threshold=30").json()["zones"]
    # The second day's hot spot fills Beijing's eastern half, where three quarters of its people live.
    assert (beijing["name"], beijing["pm25"]) == (BEIJING, [10, 80, 30, None, 50])
    assert beijing["pm25_population"] == [10, 110, 30, None, 50]
    assert (beijing["days_above"], beijing["valid_days"], beijing["mean"]) == (2, 4, 42.5)
    area = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(ZONES[BEIJING])[0]) / 1e6
    assert (beijing["area_km2"], beijing["population"]) == pytest.approx((area, area * 200), rel=0.003)
    assert south["observed_share"] == [1, 0.25, 0.25, None, 1]


def test_python_gives_the_table_of_the_service(client, store):
    frame = zonal_means(Archive(store), start=SECOND)
    np.testing.assert_equal(frame["pm25_population"][frame["zone"] == BEIJING].tolist(), [110, 30, np.nan, 50])
    served = pd.read_csv(io.StringIO(client.get("/zonal", params={"format": "csv", "start": SECOND}).text))
    served = served.assign(zone=served["zone"].str.lstrip("'"), time=pd.to_datetime(served["time"]))
    pd.testing.assert_frame_equal(frame, served[frame.columns], check_dtype=False)


def test_python_takes_any_polygons_and_needs_no_population(empty):
    store, _ = empty
    publish(store, describe(), {date(2021, 1, 1): 12.5})
    (row,) = zonal_means(Archive(store), {"half": shapely.box(115.9, 39.1, 116.1, 39.2)}).to_dict("records")
    assert (row["zone"], row["pm25"], row["covered_share"]) == ("half", 12.5, 0.5) and np.isnan(row["pm25_population"])
    bow_tie = shapely.Polygon([(116.3, 39.9), (116.5, 40.0), (116.5, 39.9), (116.3, 40.0)])
    for outline in (bow_tie, shapely.box(4e5, 4e6, 5e5, 5e6), shapely.Point(116.4, 39.9), shapely.Polygon()):
        with pytest.raises(SettingError, match="'bad' is not a valid polygon in degrees"):
            zonal_means(Archive(store), {"bad": outline})
    with pytest.raises(SettingError, match="no zones"):
        zonal_means(Archive(store))


def test_zones_are_chosen_by_name_and_stay_text_in_csv(client):
    table = client.get("/zonal", params={"zone": BEIJING, "format": "csv", "start": SECOND}).text
    rows = [(row["zone"], row["pm25"], row["status"]) for row in csv.DictReader(io.StringIO(table))]
    assert rows[::2] == [(f"'{BEIJING}", "80.0", "final"), (f"'{BEIJING}", "", "unpublished")]
    assert [each["properties"]["name"] for each in client.get("/zones").json()["features"]] == [BEIJING, SOUTH]


def test_parts_of_cells_count_by_their_share(client):
    assert statistics(client, shapely.box(116.397, 39.951, 116.401, 39.953))["pm25"][1] == (3 * 20 + 140) / 4


def test_a_zone_partly_outside_the_region_says_how_much_is_covered(client):
    zone = statistics(client, shapely.box(114.8, 39.0, 115.2, 39.2))
    assert (zone["pm25"][0], zone["covered_share"]) == (10, [0.5, 0.5, 0.5, None, 0.5])
    zone = statistics(client, shapely.box(115.1, 38.1, 115.3, 38.3))
    assert (zone["pm25"], zone["mean"], zone["days_above"]) == ([None] * 5, None, None)


def test_geojson_as_people_save_it_gives_the_same_means(client):
    west, east = shapely.box(116.3, 39.9, 116.4, 40.0), shapely.box(116.4, 39.9, 116.5, 40.0)
    outlines = {
        "with heights": shapely.force_3d(ZONES[BEIJING], 50),
        "clockwise": ZONES[BEIJING].reverse(),
        "overlapping parts": shapely.MultiPolygon([ZONES[BEIJING], east]),
        "collection": shapely.GeometryCollection([west, east, shapely.Point(117, 39)]),
        "bow tie": shapely.Polygon([(116.3, 39.9), (116.5, 40.0), (116.5, 39.9), (116.3, 40.0)]),
    }
    features = [
        {"type": "Feature", "properties": {"县": n}, "geometry": g.__geo_interface__} for n, g in outlines.items()
    ]
    body = b"\xef\xbb\xbf" + orjson.dumps({"type": "FeatureCollection", "features": features})
    zones = client.post("/zonal?name_field=县", content=body).json()["zones"]
    assert {zone["name"]: zone["pm25"][1] for zone in zones} == dict.fromkeys(outlines, 80)


@pytest.mark.parametrize("values_per_read", [1, 4_000_000])
def test_means_equal_those_from_clipping_each_cell(empty, monkeypatch, values_per_read):
    store, client = empty
    monkeypatch.setattr("hazemap.analysis.cell_sums._VALUES_PER_READ", values_per_read)
    description, generator = describe((20.0, 69.0, 20.3, 69.4)), np.random.default_rng(1)
    grid, offsets = description.grid, [0, 1, 2, 63, 64, 65, 200]
    values = generator.integers(0, 3000, (len(offsets), *grid.shape)) / 10
    values[generator.random(values.shape) < 0.2] = np.nan
    people = generator.uniform(0, 900, grid.shape)
    days = {date(2021, 1, 1) + timedelta(offset): each for offset, each in zip(offsets, values, strict=True)}
    publish(store, description, days, people)
    outline = shapely.Point(20.17, 69.17).buffer(0.15).difference(shapely.Point(20.15, 69.2).buffer(0.04))
    lon, lat = np.meshgrid(grid.lons, grid.lats)
    cells = shapely.box(lon - 0.005, lat - 0.005, lon + 0.005, lat + 0.005)
    areas = shapely.area(shapely.intersection(cells, outline)) * np.cos(np.radians(lat))
    zone = statistics(client, outline)
    for name, weights in (("pm25", areas), ("pm25_population", areas * people)):
        expected = [np.ma.average(np.ma.masked_invalid(each), weights=weights) for each in values]
        assert [zone[name][offset] for offset in offsets] == pytest.approx(expected, abs=0.006)
    assert zone["valid_days"] == len(offsets)


@given(st.lists(st.tuples(st.integers(-20, 100), st.integers(-20, 80)), min_size=3, max_size=14))
def test_cell_areas_equal_those_of_geos(corners):
    """Corners fall on quarters of a cell, so that many edges run along the grid's lines or beyond the grid."""
    grid = Grid.covering((116.0, 39.0, 116.2, 39.15))
    outline = shapely.make_valid(
        shapely.Polygon((116, 39) + np.array(corners) / 400), method="structure", keep_collapsed=False
    )
    assume(outline.area > 0)
    lon, lat = np.meshgrid(grid.lons, grid.lats)
    shared = shapely.intersection(shapely.box(lon - 0.005, lat - 0.005, lon + 0.005, lat + 0.005), outline)
    expected = shapely.area(shared) * 111.195**2 * np.cos(np.radians(lat))
    np.testing.assert_allclose(cell_areas(outline, grid), expected, atol=1e-5)


def test_zones_read_together_equal_zones_read_alone(client):
    outlines = [*(shapely.Point(116.4 + n / 9, 39.9 - n / 7).buffer(0.7) for n in range(4)), shapely.box(0, 0, 1, 1)]
    features = [{"type": "Feature", "id": 0, "geometry": outline.__geo_interface__} for outline in outlines]
    *together, elsewhere = client.post("/zonal", json={"type": "FeatureCollection", "features": features}).json()[
        "zones"
    ]
    assert together == [statistics(client, outline) for outline in outlines[:-1]]
    assert (elsewhere["valid_days"], elsewhere["covered_share"]) == (0, [0, 0, 0, None, 0])
