"""Downloads become maps through `hazemap run`."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import hazemap
from hazemap.project import Project
from hazemap_pipelines.synthetic import formats
from hazemap_service.cli.run import command

DAYS = [date(2021, 4, 16) + timedelta(offset) for offset in range(5)]
BOX = (115.3, 39.5, 115.5, 39.7)


@pytest.fixture
def run_on(tmp_path, monkeypatch, api):
    """Run a project of four monitors and one gridded source on a given morning. Returns the days published."""
    for number in range(1, 5):
        api.add(number, 115.3 + 0.04 * number, 39.5 + 0.04 * number)
    (folder := tmp_path / "project").mkdir()
    app = typer.Typer()
    app.command()(command)

    def run(today, source, provider):
        (folder / "hazemap.toml").write_text(
            f'synthetic = true\ntimezone = "Asia/Shanghai"\nregion.box = {list(BOX)}\n'
            f"period = {{ start = {DAYS[0]}, end = {DAYS[-1]} }}\n"
            f'sources.{source}.files = "{source}"\nstations.files = "stations"\n'
            f'fetch = {{ {source} = "{provider}", stations = "openaq" }}\n'
            'model = { preset = "idw", validation_folds = 2 }\n'
        )
        monkeypatch.setattr(Project, "today", lambda _: date.fromisoformat(today))
        result = CliRunner().invoke(app, ["--project", str(folder), "--json", "--workers", "0"], catch_exceptions=False)
        assert result.exit_code == 0, result.stdout
        return [date.fromisoformat(day) for day in json.loads(result.stdout)["published"]]

    return run


def test_earthdatas_near_real_time_gives_a_provisional_map_and_its_final_product_a_final_one(nasa, run_on, tmp_path):
    (tile,) = formats.tiles_covering((115.2, 39.4, 115.6, 39.8), whole=False)
    ones = np.ones((1, *tile.shape))

    def publish(day, aod, product="MCD19A2", name=None):
        orbits = [(datetime(day.year, day.month, day.day, 3), "T")]
        path = formats.write_maiac(tmp_path / "provider", day, tile, orbits, aod * ones, ones, product=product)
        nasa.publish(name or path.name, path.read_bytes())

    def statuses():
        return [entry.status for _, entry in sorted(hazemap.open(tmp_path / "project").catalogue.days.items())]

    for day in DAYS[:-1]:
        publish(day, 400)
    publish(DAYS[-1], 300, "MCD19A2N", "MCD19A2N.A2021110.h26v05.061.hdf")
    assert run_on("2021-04-21", "maiac", "earthdata") == DAYS
    assert statuses() == ["final"] * 4 + ["provisional"]

    publish(DAYS[-1], 500)
    assert DAYS[-1] in run_on("2021-04-22", "maiac", "earthdata")
    assert statuses() == ["final"] * 5
    assert len(nasa.asked("GET /MCD")) == 6


@pytest.mark.parametrize(("warming", "revised"), [(0, []), (0.5, DAYS)])
def test_final_era5_revises_maps_only_where_it_differs(ecmwf, run_on, warming, revised):
    assert run_on("2021-04-27", "era5", "cds") == DAYS
    ecmwf.last_final, ecmwf.final_warming = "2021-04-30", warming
    assert run_on("2021-07-10", "era5", "cds") == revised
    assert len(ecmwf.accepted) == 2
