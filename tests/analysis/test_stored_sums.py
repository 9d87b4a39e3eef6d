from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import shapely

from hazemap.analysis.mean_intervals import window_pairs, zone_pairs
from hazemap.analysis.zones import zonal_means
from hazemap.archive.reader import Archive
from hazemap.archive.repair import find_damage, repair
from hazemap.archive.writer import ArchiveWriter
from hazemap.integrity import is_marked
from hazemap.storage import Store
from hazemap_pipelines.production.zone_sums import update_zone_sums
from tests.archives import ERROR_MODEL, describe, publish, stage

DESCRIPTION = describe((116.0, 39.0, 116.3, 39.2))
DAYS = [date(2021, 1, 1) + timedelta(offset) for offset in (0, 1, 3, 64)]
ZONES = {
    "disc": shapely.Point(116.1, 39.1).buffer(0.08),
    "edge": shapely.box(116.2, 39.0, 116.4, 39.1),
    "elsewhere": shapely.box(0, 0, 1, 1),
}
PEOPLE = np.random.default_rng(0).uniform(0, 900, DESCRIPTION.grid.shape)


def field(seed):
    values = np.random.default_rng(seed).uniform(5, 200, DESCRIPTION.grid.shape)
    values[:, :5] = np.nan
    return values


@pytest.fixture
def store(tmp_path):
    store, zones = Store(str(tmp_path)), {name: zone.__geo_interface__ for name, zone in ZONES.items()}
    publish(store, DESCRIPTION, {day: field(day.toordinal()) for day in DAYS}, PEOPLE, zones, ERROR_MODEL)
    return store


@pytest.fixture
def spans_read(monkeypatch):
    spans, read_chunks = set(), Archive.read_chunks

    def noting(archive, names, start, end, *others):
        spans.add((start, end))
        return read_chunks(archive, names, start, end, *others)

    monkeypatch.setattr(Archive, "read_chunks", noting)
    return spans


def check_against_cells(store, **options):
    archive = Archive(store)

    class WithoutSums(Archive):
        catalogue = replace(archive.catalogue, zone_sums={})

    found = zonal_means(archive, **options)
    assert found["pm25_population_lower"].notna().any()
    pd.testing.assert_frame_equal(found, zonal_means(WithoutSums(store), **options), atol=0.011)


def test_the_projects_zones_read_no_cells_and_have_the_means_of_their_cells(store, spans_read):
    zonal_means(Archive(store))
    assert not spans_read
    check_against_cells(store)
    check_against_cells(store, start=DAYS[1], end=DAYS[2], total=True)


def test_other_outlines_and_people_are_not_taken_for_the_stored_ones(store):
    check_against_cells(store, zones=ZONES | {"disc": shapely.affinity.translate(ZONES["disc"], 0.01)})
    check_against_cells(store, population={2021: PEOPLE[::-1].astype("f4")})


def test_only_revised_days_are_added_up_again(store, spans_read):
    with ArchiveWriter.locked(store) as writer:
        writer.publish({day: stage(store, DESCRIPTION, day, field(1)) for day in (DAYS[0], DAYS[2])})
        check_against_cells(store)
        writer.publish({DAYS[0]: stage(store, DESCRIPTION, DAYS[0], field(DAYS[0].toordinal()))})
        writer.update_cube(DAYS[0])
        spans_read.clear()
        update_zone_sums(writer)
        generation = writer.catalogue.generation
        update_zone_sums(writer)
    zonal_means(Archive(store))
    assert spans_read == {(DAYS[2], DAYS[2])} and writer.catalogue.generation == generation
    check_against_cells(store)


def test_cells_that_are_no_longer_mapped_narrow_no_interval(store, spans_read):
    for revised in (DAYS[1:], DAYS[:1]):
        smaller = {day: np.where(np.arange(30) < 16, np.nan, field(1)) for day in revised}
        publish(store, DESCRIPTION, smaller, error_model=ERROR_MODEL)
        check_against_cells(store, start=revised[0], end=revised[0])
        check_against_cells(store)
    spans_read.clear()
    zonal_means(Archive(store))
    assert not spans_read


def test_damaged_sums_give_way_to_the_cells_and_are_made_again(store):
    sound = store.read(key := Archive(store).catalogue.zone_sums[0])
    store.write(key, sound[:400] + bytes(64) + sound[464:])
    check_against_cells(store)
    assert is_marked(store)
    with ArchiveWriter.locked(store) as writer:
        repair(writer, find_damage(store, writer.catalogue))
        update_zone_sums(writer)
    assert store.read(key) == sound


@pytest.mark.parametrize("shape", [(1, 1), (3, 90), (120, 70)])
def test_a_window_has_the_pairs_of_its_cells_as_scattered_places(shape):
    random, lons, lats = np.random.default_rng(0), 20 + np.arange(shape[1]) / 100, 60 - np.arange(shape[0]) / 100
    errors = random.uniform(1, 9, (2, *shape)).astype("f4") * (random.random(shape) < 0.7)
    errors[:, : shape[0] // 3] = 0
    rows, columns = np.nonzero(errors[0])
    reaches = [np.array([5.0, 80.0]), 40.0]
    expected = zone_pairs(errors[:, None, rows, columns], lons[columns], lats[rows], reaches)
    for found, each in zip(window_pairs(errors, lons, lats, reaches), expected, strict=True):
        np.testing.assert_allclose(np.broadcast_arrays(*found), np.broadcast_arrays(*each), rtol=1e-4, atol=1e-6)
