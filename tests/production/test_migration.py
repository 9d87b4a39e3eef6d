"""A project that the release of format version 1 made is served as it is, and migrated by the first run."""

import io
import itertools
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fastapi.testclient import TestClient

import hazemap
from hazemap.errors import DamagedError
from hazemap.project import Project
from hazemap.storage import Store
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.store import ModelStore
from hazemap_service.api.app import create_app
from tests.models.fields import PREDICTORS, bounded, matched_table
from tests.production.projects import DAYS, append, assert_consistent, correct_readings, revisions, run
from tests.production.test_damage import COG, flip, spoil, stored, verify, zero

RELEASE = "4f43e36"
PACKAGES = ("core", "pipelines", "tiles", "service")
CUBES = ("archive/pm25.zarr", "features.zarr")


def released_python(project, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(project.parent / name) for name in PACKAGES)}
    subprocess.run([sys.executable, *arguments], cwd=project, env=environment, check=True)


@pytest.fixture(scope="module")
def released(untouched, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    try:
        code = subprocess.check_output(["git", "archive", RELEASE, *PACKAGES], cwd=Path(__file__).parents[2])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"this is not a git checkout with commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(code)) as files:
        files.extractall(folder, filter="data")
    project = shutil.copytree(untouched, folder / "project")
    released_python(project, "-m", "hazemap_service", "run", "--workers", "0")
    assert hazemap.open(project).catalogue.format_version == 1
    return project


@pytest.fixture
def old(released, tmp_path):
    return shutil.copytree(released, tmp_path / "old")


def assert_same_values(folder, released):
    assert revisions(folder) == revisions(released)
    for cube in CUBES:
        xr.testing.assert_equal(*(xr.open_zarr(each / cube, chunks=None) for each in (folder, released)))


def test_version_1_is_served_and_verified_without_a_write(old):
    before = {file: file.stat().st_mtime_ns for file in old.rglob("*")}
    archive, project = hazemap.open(old), Project.load(old)
    assert_consistent(archive)
    plain = xr.open_zarr(old / CUBES[0], chunks=None)
    xr.testing.assert_identical(archive.cube(), plain)
    assert archive.series(116.305, 39.905).pm25.values == pytest.approx(plain.pm25[:, 29, 30].values)
    with TestClient(create_app(archive)) as client:
        for route in ("/tiles/pm25/2021/7/105/48.png", "/cog/latest.tif", "/stations", "/pm25.zarr/pm25/c/0/0/0"):
            client.get(route).raise_for_status()
    layer = FeatureCube.open(project).read(DAYS[2], ["pblh"])["pblh"]
    assert (layer == xr.open_zarr(old / CUBES[1], chunks=None).pblh[2]).all()
    assert (models := ModelStore(project.models_store)).load(models.current()).card["preset"] == "lightgbm"
    assert verify(old) == []
    assert {file: file.stat().st_mtime_ns for file in old.rglob("*")} == before


def test_the_interpolating_models_of_version_1_estimate_what_they_did(released, tmp_path):
    monitors, rows = matched_table(40, 8), matched_table(10, 9, seed=1).assign(station="")  # the last day is silent
    pd.to_pickle((monitors.rename(columns={"value": "pm25"}), rows), tmp_path / "tables")
    script = f"""
import sys, numpy as np, pandas as pd
from hazemap_pipelines.models.registry import get_preset
monitors, rows = pd.read_pickle(sys.argv[1] + "/tables")
for name in ("default", "kriging", "idw"):
    model = get_preset(name).fit(monitors, {PREDICTORS}, 0, {{}})
    found = model.predict_rows(rows, monitors)
    np.savez(sys.argv[1] + "/" + name, expected=[found.lower, found.pm25, found.upper], **model.to_arrays())
"""
    released_python(released, "-c", script, tmp_path)
    for name in ("default", "kriging", "idw"):
        arrays = dict(np.load(tmp_path / f"{name}.npz"))
        found = ScreenedModel.load(name, arrays).preset.predict_rows(rows, monitors)
        np.testing.assert_allclose(bounded(found), arrays["expected"], atol=0.01)


def test_the_first_run_migrates_without_raw_files_and_changes_no_value(old, released):
    for source in ("maiac", "era5", "no2"):
        shutil.rmtree(old / "inputs" / source)
    report = run(old)
    assert (report.features, report.trained, report.failures) == ([], None, [])
    assert_same_values(old, released)
    assert [xr.open_zarr(old / cube).format_version for cube in CUBES] == [2, 2]
    assert verify(old) == []
    correct_readings(old, DAYS[3])
    assert DAYS[3] in run(old).published
    assert_consistent(hazemap.open(old))


def test_damage_from_before_the_migration_is_not_given_a_checksum(old, released):
    files = [spoil(old, COG, zero), spoil(old, "features.zarr/pblh/c.2.0.0", flip)]
    with pytest.raises(DamagedError, match=files[0].name):
        hazemap.open(old).map(DAYS[6])
    assert all(str(file) in " ".join(verify(old)) for file in files)
    spoil(old, "**/.damaged", Path.unlink)
    assert run(old).failures == []
    assert_same_values(old, released)
    assert verify(old) == []


def test_a_changed_figure_in_a_card_of_version_1_is_noticed(old):
    (card,) = old.glob("models/*/card.json")
    card.write_text(card.read_text().replace('"seed": ', '"seed": 1'))
    assert [str(card.parent) in problem for problem in verify(old)] == [True]


class Killed(BaseException):
    pass


def test_a_migration_that_is_killed_again_and_again_loses_nothing(old, released, tmp_path, monkeypatch):
    run(undisturbed := shutil.copytree(old, tmp_path / "undisturbed"))
    expected, write, seen = hazemap.open(released).series(116.305, 39.905), Store.write, set()

    def write_and_die(store, key, content):
        """After the first file of each kind, and each new content of the records that steer the migration."""
        write(store, key, content)
        steers = Path(key).name.startswith(("cube.json", "catalogue.json"))
        kind = (key, content) if steers else (store.location, key[:7] * key.startswith(("_", "pm25.")), key[-4:])
        if kind not in seen:
            seen.add(kind)
            raise Killed

    for kills in itertools.count():
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Store, "write", write_and_die)
            assert run(old).failures == []
            break
        xr.testing.assert_identical(hazemap.open(old).series(116.305, 39.905), expected)
        assert kills < 100
    assert kills > 15
    assert stored(old) == stored(undisturbed)
    assert_same_values(old, released)
    assert verify(old) == []


def test_on_an_object_store_it_is_migrated_and_later_repaired(old, released, bucket):
    places = {"archive": "archive", "features": "features.zarr", "models": "models"}
    remote = Store(f"{bucket}/migrated")
    for folder in places.values():
        remote.filesystem.put(str(old / folder), remote.address(folder), recursive=True)
    append(old, "[storage]\n" + "\n".join(f'{name} = "{remote.address(folder)}"' for name, folder in places.items()))
    assert run(old).failures == [] and revisions(old) == revisions(released)

    keys = [f"archive/{hazemap.open(old).catalogue.edition(DAYS[6]).key}", "features.zarr/pblh/c.2.0.0"]
    keys.append("archive/pm25.zarr/pm25/c/0/0/0")
    contents = [remote.read(key) for key in keys]
    remote.delete(keys[2])
    for read in (lambda archive: archive.series(116.305, 39.905), lambda archive: archive.map("2021")):
        xr.testing.assert_identical(read(hazemap.open(old)), read(hazemap.open(released)))
    for key in keys[:2]:
        remote.write(key, remote.read(key)[:-9])
    assert len(verify(old)) == 3
    assert run(old).failures == [] and verify(old) == []
    # The day was mapped again: the same image, but a record in today's form and so another revision and stamp.
    keys[0] = f"archive/{hazemap.open(old).catalogue.edition(DAYS[6]).key}"
    assert [remote.read(key) for key in keys[:2]] == contents[:2]
    assert hazemap.open(old).cube().pm25.equals(hazemap.open(released).cube().pm25)
