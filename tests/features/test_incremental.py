import shutil
import subprocess
import sys
from datetime import date, datetime

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

from hazemap_pipelines.features import inventory, reading, surveys
from hazemap_pipelines.features.filling import neighbour_offsets
from hazemap_pipelines.sources.no2 import No2
from hazemap_pipelines.synthetic.formats import write_no2


@pytest.fixture
def reads(monkeypatch):
    """The (source, day of the month) pairs that get decoded and stored."""
    seen, store = [], reading._stored

    def recording(cube, job, window, result):
        if cube and job.delivery:
            seen.append((job.source.name, job.day.day))
        return store(cube, job, window, result)

    monkeypatch.setattr(reading, "_stored", recording)
    return seen


def changed(scene, reference):
    before = reference.fingerprints()
    return [day for day, now in scene.fingerprints().items() if now != before[day]]


def test_a_second_run_does_nothing_and_imports_nothing_heavy(reference):
    script = """
import sys
from hazemap.project import Project
from hazemap_pipelines.features.build import build_features
from hazemap_pipelines.workers import Workers
project = Project.load(sys.argv[1])
heavy = "xarray pandas rasterio shapely pyogrio pyhdf netCDF4 tensorstore zarr numba dask scipy".split()
print(build_features(project, project.days(), Workers()).built, [name for name in heavy if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script, reference.root], text=True) == "[] []\n"


def test_a_copied_project_is_hashed_once_and_not_rebuilt(built, reference, reads, monkeypatch):
    assert built.build().built == []
    assert changed(built, reference) == reads == []
    monkeypatch.setattr(inventory, "file_digest", None)
    moved = type(built)(built.root.rename(built.root.with_name("moved")))
    assert moved.build().built == []


def test_a_replaced_file_rebuilds_its_source_and_day_alone(built, reference, reads):
    with netCDF4.Dataset(built.files("no2/*____20210120T*")[0], "a") as file:
        file["tropospheric_NO2_column_number_density"][:] = 1e-4
    assert built.build().built == [date(2021, 1, 20)]
    assert reads == [("no2", 20)]
    assert changed(built, reference) == [20]


def test_days_whose_values_survive_a_replaced_file_keep_their_fingerprint(built, reference):
    with netCDF4.Dataset(built.files("era5/*")[0], "a") as file:
        file["blh"][3 * 24 + 6] *= 2  # 06:00 UTC on the 19th
    built.build()
    assert changed(built, reference) == [19]


def test_a_late_granule_also_refills_the_days_after_it(unbuilt, reference, reads, tmp_path):
    day = next(d for d in reference.project.days()[2:] if np.isfinite(reference.cube.read(d, ["aod"])["aod"]).any())
    late = {path: path.rename(tmp_path / path.name) for path in unbuilt.files(f"maiac/*.A{day:%Y%j}.*")}
    unbuilt.build()
    assert unbuilt.state.inputs(day)["maiac"].status == "missing"
    assert np.isfinite(unbuilt.cube.read(day, ["aod_filled"])["aod_filled"]).all()
    assert len(changed(unbuilt, reference)) > 1
    for path, aside in late.items():
        aside.rename(path)
    reads.clear()
    assert unbuilt.build(day.day, day.day).built[0] == day
    assert reads == [("maiac", day.day)]
    assert changed(unbuilt, reference) == []


def test_later_days_inform_a_fill_only_when_nothing_else_can():
    assert neighbour_offsets([-3, 0, 1], modelled=False) == (-3,)
    assert neighbour_offsets([0, 1], modelled=False) == ()
    assert neighbour_offsets([1, 4], modelled=True) == ()
    assert neighbour_offsets([1, 4], modelled=False) == (1, 4)


def test_a_replaced_static_raster_changes_every_day(built, reference):
    with rasterio.open(built.files("elevation/*")[0], "r+") as file:
        file.write(file.read() + 1)
    assert len(built.build(20, 20).built) == 1
    assert len(changed(built, reference)) == 10


def test_a_changed_setting_rebuilds_the_sources_that_it_concerns(built):
    before = built.state.inputs(date(2021, 1, 20))
    built.edit("Asia/Shanghai", "Asia/Bangkok")
    built.build()
    after = built.state.inputs(date(2021, 1, 20))
    assert after["era5"].layers != before["era5"].layers
    assert after["elevation"].settings == before["elevation"].settings


@pytest.mark.parametrize("pattern", ["*/*", "maiac/*.A2021020.*", "lst/*.A2021025.*"])
def test_days_outlive_their_raw_files(built, reference, pattern):
    for path in built.files(pattern):
        path.unlink()
    for last in (26, 25):
        report = built.build(17, last)
        assert (report.built, report.failures) == ([], [])
    assert changed(built, reference) == []
    assert built.state.predictors == reference.state.predictors


def test_a_file_that_the_pattern_no_longer_names_leaves_the_cube(built, reference):
    built.edit('"inputs/no2"', '"inputs/no2/*____2021012[0-6]T*"')
    built.build()
    assert built.state.inputs(date(2021, 1, 19))["no2"].status == "missing"
    assert np.isnan(built.cube.read(date(2021, 1, 19), ["no2"])["no2"]).all()
    assert set(changed(built, reference)) <= {17, 18, 19}


def test_a_source_can_leave_and_return_without_its_files(built, reference):
    table = '[sources.era5]\nfiles = "inputs/era5"'
    built.edit(table, "")
    built.build()
    shutil.rmtree(built.root / "inputs" / "era5")
    assert "pblh" not in (*built.state.predictors, *xr.open_zarr(built.root / "features.zarr"))
    assert len(changed(built, reference)) == 10
    built.add(table)
    built.build()
    assert changed(built, reference) == []
    assert xr.open_zarr(built.root / "features.zarr").pblh.notnull().all()


def test_the_period_grows_at_both_ends(unbuilt, reference, reads):
    unbuilt.edit("start = 2021-01-17\nend = 2021-01-26", "start = 2021-01-20\nend = 2021-01-24")
    unbuilt.build()
    reads.clear()
    unbuilt.edit("start = 2021-01-20\nend = 2021-01-24", "start = 2021-01-17\nend = 2021-01-26")
    unbuilt.build()
    assert {day for _, day in reads} == {17, 18, 19, 25, 26}
    assert changed(unbuilt, reference) == []
    grown = xr.open_zarr(unbuilt.root / "features.zarr", chunks=None)
    assert list(grown.time.values) == list(pd.date_range("2021-01-17", "2021-01-26"))
    xr.testing.assert_identical(grown, xr.open_zarr(reference.root / "features.zarr", chunks=None))


def test_a_new_day_writes_one_month_of_records_however_many_are_stored(unbuilt):
    unbuilt.keep()
    unbuilt.edit("start = 2021-01-17", "start = 2011-01-17")
    unbuilt.build(None, 25)
    store = unbuilt.project.features_store
    before = {key: store.stat(key) for key in store.list_keys("_state/days") if key.endswith(".json")}
    assert len(before) == 121
    assert unbuilt.build().built == [date(2021, 1, 26)]
    assert [key for key, seen in before.items() if store.stat(key) != seen] == ["_state/days/2021-01.json"]


def test_a_replaced_file_plans_only_its_months_and_surveys_are_disposable(unbuilt, monkeypatch):
    unbuilt.keep("no2")
    unbuilt.edit("start = 2021-01-17", "start = 2020-01-01")
    lons, lats = np.arange(115.5, 117, 0.1), np.arange(39.5, 41, 0.1)
    for month in range(1, 13):
        write_no2(unbuilt.root / "inputs/no2", datetime(2020, month, 15, 5), month, lons, lats, 1e-5)
    unbuilt.build()
    shutil.rmtree(unbuilt.root / "features.zarr/_state/surveys")
    unbuilt.files("no2/*____20200315T*")[0].unlink()
    before, surveyed, survey = unbuilt.state.fingerprint(date(2020, 3, 15)), [], No2.survey
    monkeypatch.setattr(No2, "survey", lambda self, file: surveyed.append(file.name[20:26]) or survey(self, file))
    write_no2(unbuilt.root / "inputs/no2", datetime(2020, 6, 15, 5), 6, lons, lats, 2e-5)
    assert unbuilt.build().built == [date(2020, 6, 15)]
    assert set(surveyed) == {"202001", "202006", "202101"}  # the first and last serve as examples

    monkeypatch.setattr(surveys, "release", lambda: "a later one")
    assert unbuilt.build(None, 25).built == []
    assert "202009" in surveyed
    assert unbuilt.state.fingerprint(date(2020, 3, 15)) == before
    assert unbuilt.cube.read(date(2020, 3, 15), ["no2"])["no2"].mean() == pytest.approx(1e-5, rel=1e-4)
