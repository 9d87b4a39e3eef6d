"""The service while the archive changes under it."""

import math
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hazemap.archive.reader import Archive
from hazemap.archive.writer import ArchiveWriter
from tests.archives import describe, publish, stage
from tests.service.scene import GREEN, RED, color_at

DESCRIPTION = describe((116.0, 39.0, 116.2, 39.2))
DAY, NEXT_DAY, PLACE = date(2021, 4, 13), date(2021, 4, 14), (116.105, 39.105)
TILE = f"/tiles/pm25/{DAY}/7/105/48.png"
DATA_ROUTES = ["/tiles/pm25/latest/0/0/0.png", "/series?lon=116.1&lat=39.1", "/cog/latest.tif", "/stations", "/legend"]
DATA_ROUTES += ["/wms", "/wmts", "/stac/collections", "/edr/collections"]


def values(client):
    return client.get("/series", params={"lon": PLACE[0], "lat": PLACE[1]}).json()["pm25"]


def gauges(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("hazemap_"), s.labels.get("route"), s.labels.get("status")): s.value for s in samples}


@pytest.mark.parametrize("begun", [False, True])
def test_a_server_without_maps_says_so_and_then_picks_them_up(empty, begun):
    store, client = empty
    if begun:
        with ArchiveWriter.locked(store) as writer:
            writer.describe(DESCRIPTION)
    for route in DATA_ROUTES:
        response = client.get(route)
        assert (response.status_code, "Nothing is published yet" in response.text) == (404, True), route
    assert client.get("/days").json()["days"] == []
    assert "Nothing is published yet" in client.get("/healthz").raise_for_status().json()["message"]
    assert gauges(client)["newest_map_age_seconds", None, None] == math.inf
    publish(store, DESCRIPTION, {DAY: 20})
    assert [route for route in DATA_ROUTES if not client.get(route).is_success] == []


def test_a_revision_changes_tile_etag_series_mean_and_cog_together(empty):
    store, client = empty

    def colors():
        return {
            color_at(client, PLACE, p, zoom=z, scale="china-2026") for p in (DAY, "latest", "2021-04") for z in (5, 9)
        }

    publish(store, DESCRIPTION, {DAY: 20})
    old_cog, known = client.get(f"/cog/{DAY}.tif"), {"If-None-Match": client.get(TILE).headers["etag"]}
    assert (colors(), values(client), client.get(TILE, headers=known).status_code) == ({GREEN}, [20], 304)

    publish(store, DESCRIPTION, {DAY: 140})
    assert (colors(), values(client), client.get(TILE, headers=known).status_code) == ({RED}, [140], 200)
    assert client.get(f"/cog/{DAY}.tif").url != old_cog.url
    assert client.get(str(old_cog.url)).content == old_cog.content

    with ArchiveWriter.locked(store) as writer:
        writer.clean_up(keep_days=0)
    assert client.get(str(old_cog.url)).status_code == 404


def test_a_day_that_becomes_final_says_so_at_once(empty):
    store, client = empty
    for status in ("provisional", "final"):
        publish(store, DESCRIPTION, {DAY: {"pm25": 20, "status": status}})
        assert client.get("/series?lon=116.1&lat=39.1").json()["status"] == [status]


def test_days_that_the_cube_lacks_yet_come_from_their_cogs(empty):
    store, client = empty
    publish(store, DESCRIPTION, {DAY: 20})
    with ArchiveWriter.locked(store) as writer:
        writer.publish({day: stage(store, DESCRIPTION, day, value) for day, value in ((DAY, 30), (NEXT_DAY, 40))})
    assert values(client) == [30, 40]
    assert gauges(client)["pending_days", None, None] == 2


@pytest.mark.parametrize("other_day", [NEXT_DAY, DAY - timedelta(100)], ids=["appended", "cube rebuilt"])
def test_a_query_keeps_to_the_state_that_it_began_with(empty, other_day):
    store, _ = empty
    archive, days = Archive(store), [DAY + timedelta(2 * offset) for offset in range(10)]
    publish(store, DESCRIPTION, dict.fromkeys(days, 20))
    began = archive.catalogue
    publish(store, DESCRIPTION, {DAY: 99, other_day: 99})
    block = archive.read_points(["pm25"], DAY, days[-1], [PLACE[0]], [PLACE[1]], began)
    assert block.stored["pm25"][:, 0].tolist() == ([200, 65535] * 10)[:-1]


def test_the_age_of_the_newest_map_counts_from_the_end_of_its_local_day(empty):
    store, client = empty
    publish(store, DESCRIPTION, {DAY: 20, NEXT_DAY: {"pm25": 20, "status": "provisional"}})
    client.get(TILE)
    found, age = gauges(client), time.time() - datetime(2021, 4, 14, 16, tzinfo=UTC).timestamp()
    assert found["newest_map_age_seconds", None, None] == pytest.approx(age, abs=600)
    assert client.get("/healthz").json()["age_seconds"] == pytest.approx(age, abs=600)
    assert found["published_days", None, "provisional"] == found["request_seconds_count", "tile", "200"] == 1


@pytest.mark.parametrize(
    ("pattern", "routes"),
    [
        ("catalogue.json", [*DATA_ROUTES, "/days", "/healthz"]),
        ("days/*/*", [TILE, "/stations", "/wmts/1.0.0/pm25/default/default/WebMercatorQuad/7/48/105.png"]),
        ("pm25.zarr/*/c/*/*/*", ["/pm25.zarr/pm25/c/0/0/0"]),
    ],
)
def test_a_damaged_archive_is_a_503_whose_path_only_the_log_has(empty, caplog, pattern, routes):
    store, client = empty
    publish(store, DESCRIPTION, {DAY - timedelta(offset): 20 for offset in range(5)})
    for file in Path(store.location).glob(pattern):
        file.write_bytes(b"damaged")
    for route in routes:
        response = client.get(route)
        assert (response.status_code, store.location in response.text) == (503, False), route
    assert store.location in caplog.text
    assert gauges(client)["archive_readable", None, None] == (pattern != "catalogue.json")
