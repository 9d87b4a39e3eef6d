import itertools
import signal
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from datetime import date

import netCDF4
import numpy as np
import pytest
import xarray as xr

from hazemap.errors import InputError, SettingError, StoreError
from hazemap.grid import Grid
from hazemap.integrity import seal, unseal
from hazemap.storage import Store
from hazemap_pipelines.features import layout, reading
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.synthetic.ground import write_raster
from hazemap_pipelines.workers import Workers

DAY = date(2021, 1, 20)


def contents(scene):
    files = (scene.root / "features.zarr").glob("[!_]*/**/*")
    return {
        str(file.relative_to(scene.root)): file.read_bytes()
        for file in files
        if file.is_file() and "lock" not in file.name
    }


def snapshot(scene):
    return {file: file.read_bytes() for file in (scene.root / "features.zarr").rglob("*") if file.is_file()}


@pytest.mark.parametrize("built_before", [False, True])
def test_a_truncated_granule_is_reported_until_it_is_replaced(unbuilt, reference, built_before):
    if built_before:
        unbuilt.build()
    granule = unbuilt.files("maiac/*.A2021020.*")[0]
    whole = granule.read_bytes()
    granule.write_bytes(whole[: len(whole) // 2])
    (failure,) = unbuilt.build().failures
    assert granule.name in failure
    failed = [day for day in unbuilt.project.days() if unbuilt.state.inputs(day)["maiac"].status == "failed"]
    assert failed == [DAY]
    assert unbuilt.state.inputs(DAY)["era5"].status == "final"
    assert np.isnan(unbuilt.cube.read(DAY, ["aod"])["aod"]).all()
    assert None not in unbuilt.fingerprints().values()
    for last in (26, 25):
        again = unbuilt.build(17, last)
        assert (again.built, again.failures) == ([], [failure])
    granule.write_bytes(whole)
    assert unbuilt.build().failures == []
    assert unbuilt.fingerprints() == reference.fingerprints()


def test_a_file_that_spoils_many_days_is_reported_once(built):
    built.files("lst/*.A2021017.*")[0].write_bytes(b"<html>Access denied</html>")
    assert len(built.build().failures) == 1
    assert [built.state.inputs(day)["lst"].status for day in built.project.days()] == 8 * ["failed"] + 2 * ["final"]


def test_an_empty_weather_day_is_missing_but_a_cloudy_day_is_not(built):
    with netCDF4.Dataset(built.files("era5/*")[0], "a") as file:
        for name in ("t2m", "d2m", "u10", "v10", "blh", "sp", "e", "tp"):
            file[name][4 * 24 : 4 * 24 + 12] = np.nan
    with netCDF4.Dataset(built.files("no2/*____20210120T*")[0], "a") as file:
        file["tropospheric_NO2_column_number_density"][:] = np.nan
    built.build()
    assert built.state.inputs(DAY)["no2"].status == "final"
    assert [day for day in built.project.days() if built.state.inputs(day)["era5"].status == "missing"] == [DAY]
    cloudy = [day for day in built.project.days() if np.isnan(built.cube.read(day, ["aod"])["aod"]).all()]
    assert cloudy
    assert {built.state.inputs(day)["maiac"].status for day in cloudy} == {"final"}


def add_raster(scene, variable, values, box=(115, 39, 117, 41), settings=""):
    grid = Grid.covering(box)
    for day, value in values.items():
        write_raster(scene.root / "extra" / f"x_202101{day}.tif", grid, np.full(grid.shape, value, "f4"))
    scene.add(f'[sources.extra]\nkind = "raster"\nfiles = "extra"\nvariable = "{variable}"\n{settings}')


@pytest.mark.parametrize(
    ("replaces", "variable", "value", "box", "message"),
    [
        ("era5", "temperature", 275, (115, 39, 117, 41), "temperature is typically 275.*sources.extra"),
        ("maiac", "aod", 420, (115, 39, 117, 41), "aod is typically 420.*scale"),
        ("maiac", "aod", 0.00042, (115, 39, 117, 41), "scaled twice"),
        ("no2", "roads", 1, (10, 39, 11, 41), "sources.extra: no file has a value inside the region"),
    ],
)
def test_a_wrongly_declared_source_stops_before_anything_changes(built, replaces, variable, value, box, message):
    before = snapshot(built)
    built.edit(f'[sources.{replaces}]\nfiles = "inputs/{replaces}"', "")
    add_raster(built, variable, {18: value, 19: value}, box)
    with pytest.raises(InputError, match=message):
        built.build()
    assert snapshot(built) == before


def test_a_setting_that_fits_no_file_stops_the_run(built):
    add_raster(built, "roads", {18: 1, 19: 2}, settings="band = 3")
    with pytest.raises(InputError, match=r"none of its 2 files.*band is 3"):
        built.build()


def test_one_implausible_file_later_on_fails_only_its_day(built):
    built.edit('[sources.maiac]\nfiles = "inputs/maiac"', "")
    add_raster(built, "aod", {18: 0.4, 20: 400, 21: 0.5})
    (failure,) = built.build().failures
    assert "x_20210120.tif" in failure
    assert [built.state.inputs(date(2021, 1, day))["extra"].status for day in (18, 19, 20)] == [
        "final",
        "missing",
        "failed",
    ]
    assert np.isnan(built.cube.read(date(2021, 1, 23), ["aod"])["aod"]).all()


def test_a_pattern_must_match_unless_files_are_fetched(unbuilt):
    unbuilt.edit('"inputs/no2"', '"inputs/n02"')
    with pytest.raises(SettingError, match=r"sources\.no2\.files: no file matches inputs/n02"):
        unbuilt.build()
    unbuilt.add("[fetch]")
    assert unbuilt.build(20, 20).built == [DAY]
    assert unbuilt.state.inputs(DAY)["no2"].status == "missing"


def test_two_sources_cannot_share_a_predictor(unbuilt):
    add_raster(unbuilt, "aod", {18: 0.4})
    with pytest.raises(SettingError, match=r"sources\.maiac"):
        unbuilt.build()


def test_a_changed_grid_or_newer_format_is_refused(built):
    before = snapshot(built)
    built.edit("115.9, 39.8, 116.5", "115.91, 39.8, 116.51")
    with pytest.raises(StoreError, match="the region now has"):
        built.build()
    assert snapshot(built) == before
    header = built.root / "features.zarr" / "_state" / "cube.json"
    header.write_bytes(seal(unseal(header.read_bytes()) | {"format_version": 3}))
    with pytest.raises(StoreError, match="Upgrade hazemap"):
        built.build()


def test_a_folder_that_is_no_cube_is_not_written_to(unbuilt):
    unbuilt.add('[storage]\nfeatures = "inputs"')
    with pytest.raises(StoreError, match="not a hazemap feature cube"):
        unbuilt.build()


class Killed(BaseException):
    pass


def dying(write, countdown):
    def write_and_die(*arguments):
        result = write(*arguments)
        if not next(countdown):
            raise Killed
        return result

    return write_and_die


def test_a_run_stopped_after_any_write_never_lies_and_is_repaired(unbuilt, tmp_path, monkeypatch):
    unbuilt.keep("maiac", "elevation")
    unbuilt.edit("start = 2021-01-17\nend = 2021-01-26", "start = 2021-01-18\nend = 2021-01-19")
    unbuilt.build()
    unbuilt.edit("start = 2021-01-18", "start = 2021-01-17")
    unbuilt.files("maiac/*.A2021019.*")[0].write_bytes(b"cut")
    undisturbed = unbuilt.copy(tmp_path / "undisturbed")
    undisturbed.build()
    known = {
        scene.state.fingerprint(day): scene.cube.read(day, ["aod", "aod_filled"])
        for scene in (unbuilt, undisturbed)
        for day in scene.project.days()
    }

    for last_write in itertools.count(1):
        scene, countdown = unbuilt.copy(tmp_path / str(last_write)), itertools.count(last_write - 1, -1)
        with monkeypatch.context() as patch, suppress(Killed):
            for owner, name in ((Store, "write"), (FeatureCube, "write"), (layout, "_rename")):
                patch.setattr(owner, name, dying(getattr(owner, name), countdown))
            scene.build()
            break
        for day in scene.project.days():
            if (stamp := scene.state.fingerprint(day)) and stamp in known:
                np.testing.assert_equal(scene.cube.read(day, ["aod", "aod_filled"]), known[stamp])
        scene.build()
        assert scene.fingerprints() == undisturbed.fingerprints()
        assert contents(scene) == contents(undisturbed)
    assert last_write > 20


def test_a_killed_process_and_a_cluster_give_the_same_cube(unbuilt, reference):
    script = """
import os, signal, sys, threading
from hazemap.project import Project
from hazemap_pipelines.features import build, cube
from hazemap_pipelines.workers import Workers
write = cube.FeatureCube.write
def dying(self, day, *rest):
    if day.day == 19:
        threading.Timer(0.001, os.kill, (os.getpid(), signal.SIGKILL)).start()
    return write(self, day, *rest)
cube.FeatureCube.write = dying
project = Project.load(sys.argv[1])
build.build_features(project, project.days(), Workers(0))
"""
    assert subprocess.run([sys.executable, "-c", script, unbuilt.root]).returncode == -signal.SIGKILL
    assert set(unbuilt.fingerprints().values()) == {None}
    with Workers(2) as workers:
        unbuilt.build(workers=workers)
    assert unbuilt.fingerprints() == reference.fingerprints()
    xr.testing.assert_identical(*(xr.open_zarr(s.root / "features.zarr", chunks=None) for s in (unbuilt, reference)))


def test_memory_does_not_grow_with_the_days(unbuilt, tmp_path):
    file, peaks = unbuilt.root / "hazemap.toml", []
    file.write_text(file.read_text().split("[sources.")[0].replace("115.9, 39.8, 116.5, 40.3", "114, 38, 117, 41"))
    unbuilt.edit("start = 2021-01-17\nend = 2021-01-26", "start = 2021-01-01\nend = 2021-01-31")
    add_raster(unbuilt, "aod", {f"{day:02}": 0.4 for day in range(1, 32)})
    for last in (11, 31):
        scene = unbuilt.copy(tmp_path / str(last))
        tracemalloc.start()
        scene.build(1, last)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0]


def test_damage_that_only_decoding_finds_is_reported_without_decoding_again(built, monkeypatch):
    granule = built.files("maiac/*.A2021018.*")[0]
    content = bytearray(granule.read_bytes())
    stream = content.index(b"\x78\x5e")  # the header of the first deflated layer
    content[stream + 2 : stream + 200] = b"\xff" * 198
    granule.write_bytes(content)
    (failure,) = built.build().failures
    assert granule.name in failure
    assert built.state.inputs(date(2021, 1, 18))["maiac"].status == "failed"
    monkeypatch.setattr(reading, "read_job", None)
    assert built.build(17, 25).failures == [failure]


def test_model_aod_fills_a_cloudy_day_and_changes_no_other(built, reference):
    cloudy = next(day for day in built.project.days() if np.isnan(built.cube.read(day, ["aod"])["aod"]).all())
    add_raster(built, "model_aod", {cloudy.day: 2.5})
    built.build()
    assert built.cube.read(cloudy, ["aod_filled"])["aod_filled"].mean() == pytest.approx(2.5, rel=0.02)
    assert [day for day, _ in built.fingerprints().items() - reference.fingerprints().items()] == [cloudy.day]
