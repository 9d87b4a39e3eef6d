from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from rio_cogeo import cog_validate

import hazemap
from hazemap.archive.writer import ArchiveWriter
from hazemap.errors import LockedError, NotPublishedError, StoreError
from hazemap.integrity import seal, unseal
from hazemap.storage import Store
from tests.archives import describe, publish, stage

SMALL = describe((116.0, 39.0, 116.2, 39.1))
DAY = date(2021, 4, 13)


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "archive"))


def test_a_hot_spot_is_at_the_same_place_for_gdal_xarray_and_the_reader(store):
    description = describe((113.0, 36.0, 119.0, 42.0))
    pm25 = np.full((600, 600), 20.0)
    pm25[49, 520], pm25[0, 0] = 321.7, np.nan
    publish(store, description, {DAY: pm25, DAY + timedelta(2): 5})
    archive, lon, lat = hazemap.open(store.location), 118.205, 41.505

    file = store.address(archive.catalogue.edition(DAY).key)
    assert cog_validate(file, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(file) as cog:
        assert next(cog.sample([(lon, lat)]))[0] * cog.scales[0] == pytest.approx(321.7)
        assert (cog.descriptions[0], cog.units[0], cog.tags()["synthetic"]) == ("pm25", "ug m-3", "true")
        assert cog.read(1, masked=True).mask.sum() == 1

    cube = xr.open_zarr(store.address("pm25.zarr"))
    assert cube.pm25.dims == ("time", "lat", "lon") and cube.pm25.rio.crs == "EPSG:4326"
    assert cube.time.dt.date.values.tolist() == [DAY + timedelta(offset) for offset in range(3)]
    expected = [321.7, np.nan, 5]
    np.testing.assert_allclose(cube.pm25.sel(lon=lon, lat=lat, method="nearest"), expected)
    assert cube.aod_gap[1].isnull().all()
    np.testing.assert_allclose(archive.series(lon, lat).pm25, expected)
    assert archive.map(DAY).pm25.sel(lon=lon, lat=lat, method="nearest") == pytest.approx(321.7)
    assert archive.series([lon, 0], [lat, 0]).pm25[:, 1].isnull().all()


@settings(max_examples=6)
@given(st.lists(st.dictionaries(st.integers(0, 140), st.integers(0, 900), min_size=1, max_size=3), max_size=4))
def test_any_order_of_publishing_leaves_the_newest_value_of_each_day(tmp_path_factory, batches):
    store, expected = Store(str(tmp_path_factory.mktemp("archive"))), np.full(141, np.nan)
    for batch in [{70: 1}, *batches]:
        publish(store, SMALL, {DAY + timedelta(offset): value for offset, value in batch.items()})
        expected[list(batch)] = list(batch.values())
    archive = hazemap.open(store.location)
    np.testing.assert_array_equal(archive.series(116.1, 39.05, DAY, DAY + timedelta(140)).pm25, expected)
    np.testing.assert_allclose(archive.cube().pm25[:, 0, 0].dropna("time"), expected[~np.isnan(expected)])
    assert archive.map("2021").pm25[0, 0] == pytest.approx(np.nanmean(expected), abs=1e-3)


def test_means_follow_revisions_and_winter_takes_the_previous_december(store):
    december, january = date(2020, 12, 31), date(2021, 1, 1)
    days = {december: 90, january: {"pm25": 10, "aod_gap": 1}, january + timedelta(1): 20}
    publish(store, SMALL, days | {january + timedelta(2): {"pm25": np.nan, "aod_gap": 2, "status": "provisional"}})
    archive = hazemap.open(store.location)

    def figures(period):
        return archive.map(period).isel(lat=0, lon=0).to_array().values.tolist()

    assert figures("2021-DJF") == [40, 55, 3, 2, 0.5]
    assert figures("2021") == figures("2021-01") == pytest.approx([15, 20, 2, 1, 2 / 3])
    assert (archive.map("2021-DJF").complete, archive.map("2021-DJF").status) == ("false", "provisional")
    publish(store, SMALL, {december: 30})
    assert figures("2021-DJF")[:2] == [20, 25]
    with pytest.raises(NotPublishedError, match="2021-MAM"):
        archive.map("2021-MAM")


def test_series_agree_with_the_cog_while_the_cube_lags(store):
    publish(store, SMALL, {DAY: 10})
    archive = hazemap.open(store.location)
    with ArchiveWriter.locked(store) as writer:
        writer.publish({day: stage(store, SMALL, day, 77) for day in (DAY, DAY + timedelta(1))})
        assert xr.open_zarr(store.address("pm25.zarr")).pm25[0, 0, 0] == 10
        assert archive.cube().pm25[:, 0, 0].values.tolist() == [77, 77]
        assert archive.series(116.1, 39.05).pm25.values.tolist() == [77, 77]
        writer.update_cube(DAY)
    assert archive.cube().pm25[:, 0, 0].values.tolist() == [77, 77]
    assert not archive.catalogue.pending


def test_a_deleted_cube_is_rebuilt_from_the_cogs(store):
    publish(store, SMALL, {DAY: 10})
    store.delete("pm25.zarr")
    publish(store, SMALL, {})
    assert hazemap.open(store.location).cube().pm25[0, 0, 0] == 10


def test_replaced_revisions_last_for_the_grace_period(store):
    publish(store, SMALL, {DAY: 10})
    first = hazemap.open(store.location).catalogue.edition(DAY).key
    publish(store, SMALL, {DAY: 20})
    assert store.stat(first)
    with ArchiveWriter.locked(store) as writer:
        writer.clean_up(keep_days=0)
    assert not store.stat(first)
    assert len(store.list_keys("days")) == 3 and len(store.list_keys("periods")) == 6


def test_a_revision_that_returns_is_not_cleaned_up(store):
    for value in (10, 20, 10):
        publish(store, SMALL, {DAY: value})
    with ArchiveWriter.locked(store) as writer:
        writer.clean_up(keep_days=0)
    assert hazemap.open(store.location).map(DAY).pm25[0, 0] == 10


def test_a_second_writer_is_locked_out(store):
    with ArchiveWriter.locked(store), pytest.raises(LockedError, match="Another run"):
        publish(store, SMALL, {DAY: 1})


def test_a_changed_grid_is_refused_and_changes_nothing(store):
    publish(store, SMALL, {DAY: 10})
    before = {key: store.read(key) for key in store.list_keys()}
    with pytest.raises(StoreError, match="Restore region"):
        publish(store, describe((116.01, 39.0, 116.21, 39.1)), {DAY: 20})
    assert {key: store.read(key) for key in store.list_keys()} == before


def test_a_newer_format_is_refused(store):
    publish(store, SMALL, {DAY: 10})
    file = Path(store.address("catalogue.json"))
    file.write_bytes(seal(unseal(file.read_bytes()) | {"format_version": 3}))
    for use in (lambda: hazemap.open(store.location).days, lambda: publish(store, SMALL, {DAY: 1})):
        with pytest.raises(StoreError, match=r"format version 3.*Upgrade"):
            use()


def test_sources_keep_their_bits_and_share_the_last_when_they_run_out():
    description = SMALL.with_inputs(["era5", "maiac"])
    assert [description.input_flag(name) for name in ("maiac", "stations", "era5")] == [1, 2, 4]
    crowded = description.with_inputs(f"land{number}" for number in range(30))
    assert crowded.input_flag("land10") == 2**13 and crowded.input_flag("land11") == crowded.input_flag("land29")
    assert crowded.with_inputs(["land29"]) == crowded


def test_a_period_counts_its_days_without_readings_and_knows_its_span(tmp_path):
    store, missing = Store(str(tmp_path)), {3: ["maiac"], 4: ["maiac", "stations"], 9: ["stations"]}
    publish(store, describe(), {date(2021, 4, day): {"pm25": 9, "missing": names} for day, names in missing.items()})
    catalogue = hazemap.open(tmp_path).catalogue
    assert catalogue.days_without_readings == {date(2021, 4, 4), date(2021, 4, 9)}
    counts = [catalogue.edition(period).days_without_readings for period in ("2021-04-03", "2021-04-04", "2021")]
    assert counts == [0, 1, 2]
    assert (catalogue.edition("2021").first_day.day, catalogue.edition("2021").last_day.day) == (3, 9)
