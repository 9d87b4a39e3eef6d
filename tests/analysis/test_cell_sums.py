"""Zones' means on a grid of several shards, from the shards themselves and from wherever else the days are."""

import shutil
from datetime import date, timedelta

import numpy as np
import pytest
import shapely

from hazemap.analysis.zones import zonal_means
from hazemap.archive.reader import Archive
from hazemap.archive.writer import ArchiveWriter
from hazemap.integrity import is_marked
from hazemap.storage import Store
from tests.archives import ERROR_MODEL, describe, publish, stage

DESCRIPTION = describe((115.0, 38.0, 117.7, 40.7))
DAYS = [date(2021, 1, 1) + timedelta(offset) for offset in (0, 1, 30, 63, 64, 200)]
WINDOWS = {
    "all": np.s_[0:270, 0:270],
    "across four shards": np.s_[201:263, 250:269],
    "one cell": np.s_[100:101, 47:48],
    "partly unmapped": np.s_[3:50, 20:70],
}
ZONES = {
    name: shapely.box(
        115 + across.start / 100, 40.7 - down.stop / 100, 115 + across.stop / 100, 40.7 - down.start / 100
    )
    for name, (down, across) in WINDOWS.items()
}
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.integers(0, 2000, (len(DAYS), 270, 270)) / 10
VALUES[:, :40, :40] = VALUES[2, 205:230] = np.nan
GAPS, PEOPLE = RANDOM.integers(0, 3, VALUES.shape) + 0 * VALUES, RANDOM.uniform(0, 900, (270, 270))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    days = {day: {"pm25": values, "aod_gap": gaps} for day, values, gaps in zip(DAYS, VALUES, GAPS, strict=True)}
    publish(Store(str(folder := tmp_path_factory.mktemp("archive"))), DESCRIPTION, days, PEOPLE, None, ERROR_MODEL)
    return folder


@pytest.fixture
def store(original, tmp_path):
    return Store(str(shutil.copytree(original, tmp_path / "archive")))


def check(store, chosen=slice(None), values=VALUES):
    days, areas = DAYS[chosen], np.cos(np.radians(DESCRIPTION.grid.lats))[:, None] * np.ones(270)
    found = zonal_means(Archive(store), ZONES, days[0], days[-1]).dropna(subset="pm25")
    assert found["pm25_lower"].between(0, found["pm25"]).all()
    for name, window in WINDOWS.items():
        for column, maps, weights, tolerance in (
            ("pm25", values, areas, 0.0051),
            ("pm25_population", values, areas * PEOPLE, 0.0051),
            ("observed_share", (GAPS == 0) + 0 * GAPS, areas, 0.0001),
        ):
            cells = np.ma.masked_invalid(maps[chosen, *window])
            expected = [np.ma.average(each, weights=weights[window]) for each in cells]
            assert found[found["zone"] == name][column].tolist() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("chosen", [slice(None), slice(1, 3), slice(2, 5)])
def test_sound_shards_give_the_means_by_themselves(store, monkeypatch, chosen):
    monkeypatch.setattr("hazemap.archive.reader._CHUNKS_PER_BLOCK", 10**6)
    monkeypatch.delattr(Archive, "read_days")
    check(store, chosen)


def test_one_day(store):
    check(store, slice(2, 3))


def test_a_damaged_chunk_gives_way_to_the_cogs(store):
    content = bytearray(store.read(key := "pm25.zarr/pm25/c/0/0/0"))
    content[len(content) // 2] ^= 1
    store.write(key, bytes(content))
    check(store)
    assert is_marked(store)


def test_a_day_that_the_cube_does_not_hold_yet(store):
    revised = VALUES.copy()
    revised[1] += 7
    with ArchiveWriter.locked(store) as writer:
        writer.publish({DAYS[1]: stage(store, DESCRIPTION, DAYS[1], revised[1], aod_gap=GAPS[1])})
    check(store, values=revised)


def test_a_zone_whose_box_alone_touches_the_grid_has_no_means(store):
    corner = shapely.Polygon([(114.0, 38.5), (115.5, 37.0), (114.0, 37.0)])
    assert zonal_means(Archive(store), {"corner": corner})["pm25"].isna().all()
