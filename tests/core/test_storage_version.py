"""What format version 2 holds besides PM2.5's days."""

import graphlib
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import dask.array
import grimp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import hazemap
from hazemap.archive.repair import find_damage, repair
from hazemap.archive.variables import NODATA, Variable
from hazemap.archive.writer import ArchiveWriter
from hazemap.errors import NotPublishedError, OutOfRangeError, SettingError, StoreError
from hazemap.pollutants import POLLUTANTS
from hazemap.storage import Store
from tests.archives import describe, publish, stage

BOX, POINT = (116.0, 39.0, 116.2, 39.1), (116.1, 39.05)
PM25, CO = describe(BOX), describe(BOX, pollutant="co")
DAY, NEXT = date(2021, 4, 13), date(2021, 4, 14)


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "archive"))


def test_pollutants_lie_side_by_side_and_are_read_together(store):
    publish(store, CO, {DAY: 1.234})
    assert hazemap.open(store.location).map().co[0, 0] == pytest.approx(1.234)
    publish(store, PM25, {DAY: 10, NEXT: 20})
    archive, names = hazemap.open(store.location), ["pm25", "co_upper"]
    assert archive.pollutants == ["pm25", "co"] and archive.of("co").days == [DAY]
    for dataset in (archive.series(*POINT, variables=names), archive.cube(names).isel(lat=0, lon=0)):
        assert list(dataset) == names and dataset.co_upper.units == "mg m-3"
        np.testing.assert_allclose(dataset.to_array(), [[10, 20], [2.468, np.nan]], rtol=1e-6)
    assert archive.map("2021", ["pm25", "co"]).to_array()[:, 0, 0].values == pytest.approx([15, 1.234])
    assert xr.open_zarr(store.address("co.zarr")).co[0, 0, 0].values == pytest.approx(1.234)
    with pytest.raises(NotPublishedError, match=str(NEXT)):
        archive.map("latest", ["pm25", "co"])
    with pytest.raises(SettingError, match="no maps of no2"):
        archive.map(DAY, ["no2"])
    with pytest.raises(SettingError, match="pm52"):
        archive.cube(["pm52"])


def test_a_writer_keeps_to_its_own_pollutant(store):
    publish(store, CO, {DAY: 1})
    publish(store, PM25, {DAY: 10})
    before = set(store.list_keys())
    with ArchiveWriter.locked(store) as writer:
        with pytest.raises(StoreError, match="co"):
            writer.describe(CO)
        for each, description in ((writer, PM25), (ArchiveWriter(store, lambda: None, map, POLLUTANTS["co"]), CO)):
            each.begin_staging()
            stage(store, description, NEXT, 5)
    with ArchiveWriter.locked(store) as writer:
        writer.clean_up(0)
        assert {key[:3] for key in set(store.list_keys()) - before} == {"co/"}
        ArchiveWriter(store, lambda: None, map, POLLUTANTS["co"]).clean_up(0)
    assert set(store.list_keys()) == before


def test_another_pollutants_damage_is_found_and_mended(store):
    publish(store, CO, {DAY: 1.5})
    catalogue = hazemap.open(store.location).catalogue
    content = store.read(key := catalogue.edition(DAY).key)
    store.write(key, content[:-9])
    assert list(damage := find_damage(store, catalogue)) == [key]
    with ArchiveWriter.locked(store, pollutant=POLLUTANTS["co"]) as writer:
        assert repair(writer, damage) == set()
    assert store.read(key) == content


def test_a_forecast_is_no_part_of_latest_a_series_or_a_mean(store):
    publish(store, ended := replace(PM25, end=DAY), {DAY: 10})
    with ArchiveWriter.locked(store) as writer:
        issues = {DAY - timedelta(1): 70, DAY: 90}
        staged = {day: {2: stage(store, PM25, day + timedelta(2), value, issued=day)} for day, value in issues.items()}
        writer.amend(forecasts=staged)
    publish(store, ended, {DAY: 12})
    archive = hazemap.open(store.location)
    assert [archive.map(period).pm25[0, 0] for period in ("latest", "2021-04", "forecast-2")] == [12, 12, 90]
    assert archive.series(*POINT).pm25.values.tolist() == [12] and archive.cube().sizes["time"] == 1
    older = archive.catalogue.forecast(2, DAY - timedelta(1))
    assert (older.issued, older.period.start) == (DAY - timedelta(1), NEXT)
    for period in (NEXT, "forecast-1"):
        with pytest.raises(NotPublishedError):
            archive.map(period)

    Path(store.address(older.key)).unlink()
    with ArchiveWriter.locked(store) as writer:
        repair(writer, find_damage(store, writer.catalogue))
        assert find_damage(store, writer.catalogue) == {}
    assert archive.map("forecast-2").pm25[0, 0] == 90


@given(st.floats(-1, 7000, width=32))
def test_packing_keeps_a_value_or_refuses_it(value):
    variable, values = Variable("pm25", "", scale=0.1), np.array([value, np.nan], "f4")
    if 0 <= value <= 6553.4:
        assert variable.pack(values)[1] == NODATA
        assert variable.unpack(variable.pack(values))[0] == pytest.approx(value, abs=0.051)
    elif not -0.06 < value < 6553.5:
        with pytest.raises(OutOfRangeError, match=r"only 0 to 6553\.4"):
            variable.pack(values)


def test_the_cube_reads_nothing_until_asked_and_keeps_its_revisions(store, monkeypatch):
    values = np.arange(200, dtype="f4").reshape(10, 20)
    publish(store, PM25, {DAY: values, DAY + timedelta(70): values * 2})
    archive = hazemap.open(store.location)
    with monkeypatch.context() as patch:
        patch.setattr(type(archive), "read_days", lambda *_, **__: pytest.fail("read too early"))
        assert isinstance(archive.cube().pm25.mean("time").data, dask.array.Array)
    cube = archive.cube()
    xr.testing.assert_identical(cube, xr.open_zarr(store.address("pm25.zarr")))
    publish(store, PM25, {DAY: 1})
    np.testing.assert_allclose(cube.pm25.mean("time"), values * 1.5, rtol=1e-6)
    np.testing.assert_allclose(cube.pm25[0, ::-3, [7, 2]], values[::-3, [7, 2]], rtol=1e-6)


def test_core_has_no_import_cycle():
    graph = grimp.build_graph("hazemap", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"hazemap"}}
    assert list(graphlib.TopologicalSorter(imports).static_order())
