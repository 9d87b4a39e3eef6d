import shutil
import signal
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from hazemap.errors import HazemapError, SettingError, StoreError
from hazemap_service.export.clip import Clip


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.jpg", "names no format"),
        ("out.csv", "needs --points"),
        ("out.tif --scale who-2021", "--scale does not apply"),
        ("out.tif --period 2021 --start 2021-04-01", "either --period"),
        ("out.tif --period 04/2021", "is not a period"),
        ("out.tif --period 2021-04-03", "Nothing is published for 2021-04-03"),
        ("out.nc --start 2022-01-01", "spans 2021-04-01 to 2021-04-04"),
        ("out.nc --start 2021-04-04 --end 2021-04-01", "is after --end"),
        ("out.nc --start 0001-01-01", "limit of 50 years"),
        ("out.nc --variables pm10", "no maps of pm10"),
        ("out.nc --box 39,116,40,117", "is not west, south, east, north"),
        ("out.nc --box nan,39,117,40", "is not west, south, east, north"),
        ("out.nc --box 10,50,11,51", "lies outside the maps"),
        ("out.nc --box 116,39,117,40 --zone Baoding", "only one of"),
        ("out.nc --zone Baodin", "Did you mean 'Baoding'"),
        ("out.nc --boundary nowhere.shp", "does not exist"),
        ("out.png --layer valid_days", "does not exist for a day"),
        ("out.png --scale china", "is not offered"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(export, arguments, message):
    with pytest.raises(HazemapError, match=message):
        export(*arguments.split())
    assert not list(Path().iterdir())


def test_an_existing_file_stops_a_range_before_it_starts(export):
    mine = Path("pm_2021-04-04.tif")
    mine.write_text("mine")
    with pytest.raises(SettingError, match="--overwrite"):
        export("pm.tif", "--start", "2021-04-01")
    assert (list(Path().iterdir()), mine.read_text()) == ([mine], "mine")
    export("pm.tif", "--start", "2021-04-01", "--overwrite")
    assert mine.read_bytes().startswith(b"II*")


def test_inputs_are_never_overwritten(export, archive):
    Path("homes.csv").write_text("lon,lat\n116.5,39.5\n")
    for arguments in (["homes.csv", "--points", "homes.csv"], [next(archive.rglob("*.tif"))]):
        with pytest.raises(SettingError, match="which the export reads"):
            export(*arguments, "--overwrite")


def test_a_failure_halfway_keeps_the_old_file(export, archive, tmp_path):
    damaged = shutil.copytree(archive, tmp_path / "damaged")
    (damaged / "pm25.zarr/pm25/c/0/0/0").write_bytes(b"")
    next(damaged.glob("days/*/2021-04-04.*.tif")).write_bytes(b"")
    Path("out.nc").write_text("old")
    with pytest.raises(StoreError, match="is damaged"):
        export("out.nc", "--overwrite", project=damaged)
    assert Path("out.nc").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"out.nc", "damaged"}


def test_the_command_prints_the_file_and_warns_on_standard_error(cli, archive, tmp_path):
    finished = cli("export", "day.tif", "--project", archive, cwd=tmp_path)
    assert finished.stdout == "day.tif\n"
    assert "synthetic" in finished.stderr
    assert "Provisional" in finished.stderr


@pytest.mark.parametrize(("output", "finished"), [("out.nc", set()), ("out.tif", {"out_2021-04-01.tif"})])
def test_an_interruption_keeps_old_and_finished_files_and_leaves_no_other(export, monkeypatch, output, finished):
    old, masked, days = {"out.nc", "out_2021-04-02.tif"}, Clip.masked, count(1)

    def interrupted_on_the_second_day(clip, bands):
        if next(days) == 2:
            signal.raise_signal(signal.SIGINT)
        return masked(clip, bands)

    for name in old:
        Path(name).write_text("old")
    monkeypatch.setattr(Clip, "masked", interrupted_on_the_second_day)
    with suppress(SystemExit):
        export(output, "--start", "2021-04-01", "--overwrite")
    assert {path.name for path in Path().iterdir()} == old | finished
    assert {Path(name).read_text() for name in old} == {"old"}
