"""A region of several windows, from synthetic granules to the archive, beside the same region as one window."""

import gc
import pickle
import shutil
import weakref
from functools import partial

import numpy as np
import pytest
import xarray as xr

import hazemap
from hazemap.archive import cog
from hazemap.errors import InputError
from hazemap.project import Project
from hazemap_pipelines.features import layout
from hazemap_pipelines.features.build import build_features
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import derived_names, read_with_derived
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.production.publish import predict_project
from hazemap_pipelines.production.run import run_project
from hazemap_pipelines.sources.maiac import Maiac
from hazemap_pipelines.synthetic.scene import write_project
from hazemap_pipelines.workers import Workers
from tests.production.projects import START, append, assert_consistent, assert_same_archive, revisions


def shrink(change):
    """Make 30 x 80 cells a country: four windows, whose COGs wait on disk."""
    change(layout, "TILE_SIDE", 20)
    change(cog, "_BYTES_IN_MEMORY", 0)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("whole"), START, 4, (116, 39.7, 116.8, 40), stations=20)
    append(folder, "[model]\nvalidation_folds = 2\noptions = { training_rows = 2000 }")
    project = Project.load(folder)
    assert not run_project(project, project.days(), Workers(0)).failures
    return project


def mapped_again(whole, folder, workers):
    """With the same model."""
    project = Project.load(shutil.copytree(whole.root, folder, ignore=shutil.ignore_patterns("archive", "*.zarr")))
    assert len(layout.windows_of(project.region.grid)) == 4
    assert not build_features(project, project.days(), workers).failures
    assert predict_project(project, project.days(), workers).published == project.days()
    return project


@pytest.fixture(scope="module")
def windowed(whole, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        return mapped_again(whole, tmp_path_factory.mktemp("windowed") / "project", Workers(0))


def test_features_do_not_depend_on_the_windows(whole, windowed):
    one, several = (xr.open_zarr(each.features_store.location) for each in (whole, windowed))
    assert set(one) == set(several) >= {"aod_filled", "no2", "lst", "pblh", "elevation"}
    for name in one:
        np.testing.assert_allclose(several[name], one[name], rtol=1e-4, atol=1e-6, err_msg=name)


def test_land_use_predictors_reach_across_windows(whole):
    cube, window = FeatureCube.open(whole), np.s_[11:25, 40:80]
    expected = read_with_derived(cube, START, names := derived_names(cube))
    assert "elevation@above_32km" in names
    for name, values in read_with_derived(cube, START, names, window).items():
        np.testing.assert_array_equal(values, expected[name][window])


def test_maps_do_not_depend_on_the_windows(whole, windowed):
    one, several = hazemap.open(whole.root), hazemap.open(windowed.root)
    for period in (*map(str, whole.days()), f"{START:%Y-%m}", f"{START:%Y}"):
        expected, found = one.map(period), several.map(period)
        xr.testing.assert_allclose(found, expected, atol=0.101)  # rounding may take a cell to the next step
        assert (found["pm25"] != expected["pm25"]).mean() < 0.02
    assert several.catalogue.assets == one.catalogue.assets  # their names hold their content's hash
    assert {*one.catalogue.assets} >= {"applicability", "population"}
    assert_consistent(several)
    assert not list(windowed.root.rglob("*.partial"))


def test_maps_do_not_depend_on_the_workers(whole, windowed, tmp_path):
    with pytest.MonkeyPatch.context() as patch, Workers(2) as workers:
        shrink(patch.setattr)
        list(workers.map(abs, [0]))
        workers.in_every_process(partial(shrink, setattr))
        project = mapped_again(whole, tmp_path / "project", workers)
    assert revisions(project.root) == revisions(windowed.root)


def test_a_file_that_fails_in_one_window_leaves_none_of_its_day(windowed, tmp_path, monkeypatch):
    def read(self, day, delivery, sound=Maiac.read):
        if day == last and self.grid.bounds[:2] == (116, 39.7):
            raise InputError("A block is corrupt.")
        return sound(self, day, delivery)

    shrink(monkeypatch.setattr)
    monkeypatch.setattr(Maiac, "read", read)
    project = Project.load(shutil.copytree(windowed.root, tmp_path / "copy", ignore=shutil.ignore_patterns("*.zarr")))
    last = project.days()[-1]
    assert build_features(project, project.days(), Workers(0)).failures == ["A block is corrupt."]
    assert xr.open_zarr(windowed.features_store.location)["aod"][-1].notnull().any()
    assert xr.open_zarr(project.features_store.location)["aod"][-1].isnull().all()


def test_a_window_is_freed_without_the_garbage_collector(whole, tmp_path, monkeypatch, request):
    def predict_scene(self, *given, plain=ScreenedModel.predict_scene):
        assert not any(earlier() for earlier in made)
        made.append(weakref.ref(estimate := plain(self, *given)))
        return estimate

    def as_on_a_worker(self, task, items, description=""):
        return (pickle.loads(pickle.dumps(task))(item) for item in items)

    made = []
    shrink(monkeypatch.setattr)
    monkeypatch.setattr(Workers, "map", as_on_a_worker)
    monkeypatch.setattr(ScreenedModel, "predict_scene", predict_scene)
    request.addfinalizer(gc.enable)
    gc.disable()
    mapped_again(whole, tmp_path / "project", Workers(0))
    assert len(made) == 16


def test_windows_meet_in_an_archive_on_an_object_store(windowed, bucket, tmp_path, monkeypatch):
    shrink(monkeypatch.setattr)
    folder = shutil.copytree(windowed.root, tmp_path / "project", ignore=shutil.ignore_patterns("archive"))
    append(folder, f'[storage]\narchive = "{bucket}/windows"')
    project = Project.load(folder)
    assert predict_project(project, project.days(), Workers(0)).published == project.days()
    assert_same_archive(folder, windowed.root)
