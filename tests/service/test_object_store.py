"""The same answers from an archive on a real S3-compatible server."""

import re
from datetime import date

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hazemap.archive.reader import Archive
from hazemap.storage import Store
from tests.archives import describe, publish
from tests.servers import serving
from tests.service import scene


@pytest.fixture(scope="module")
def remote(bucket):
    scene.write(Store(f"{bucket}/archive"))
    with serving(f"{bucket}/archive") as url, httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    "route",
    [
        *("/days", "/tiles/pm25/latest/7/105/48.png", "/series?lon=116.45&lat=39.95", "/zonal", "/stations"),
        *("/cog/2021.tif", "/pm25.zarr/zarr.json", "/pm25.zarr/pm25/c/9/0/0"),
    ],
)
def test_answers_equal_those_from_a_folder(client, remote, route):
    local, other = (each.get(route, follow_redirects=True) for each in (client, remote))
    assert (other.status_code, other.content) == (local.status_code, local.content)


@pytest.mark.parametrize(
    "wanted", ["bytes=0-0", "bytes=100-199", "bytes=-50", "bytes=300-", "bytes=9-99999999", "bytes=99999999-"]
)
def test_ranges_equal_those_of_a_file(client, remote, wanted):
    for method in ("GET", "HEAD"):
        local, other = (
            each.request(method, "/cog/latest.tif", headers={"Range": wanted}, follow_redirects=True)
            for each in (client, remote)
        )
        assert (other.status_code, other.content) == (local.status_code, local.content)
        assert all(other.headers[name] == local.headers[name] for name in ("content-range", "content-length"))


@given(st.sampled_from(["bytes=", "items="]), st.lists(st.sampled_from([*"--,017 x", "300", "9" * 30]), max_size=5))
def test_any_range_gets_the_bytes_that_the_answer_names(client, remote, unit, pieces):
    whole = client.get("/pm25.zarr/pm25/c/0/0/0").content
    answer = remote.get("/pm25.zarr/pm25/c/0/0/0", headers={"Range": (unit + "".join(pieces)).strip()})
    if answer.status_code == 206:
        first, last, size = map(int, re.findall(r"\d+", answer.headers["content-range"]))
        assert (answer.content, size) == (whole[first : last + 1], len(whole))
    else:
        assert (answer.status_code, answer.content) in [(200, whole), (416, b"")]


def test_an_export_reads_the_store(remote, bucket, cli, tmp_path):
    finished = cli("export", tmp_path / "mean.tif", "--period", "2020", "--partial", "--project", f"{bucket}/archive")
    assert finished.stdout == f"{tmp_path / 'mean.tif'}\n"


def test_catalogues_follow_new_days_and_pollutants(bucket, monkeypatch):
    monkeypatch.setattr("hazemap.archive.reader._REMOTE_CATALOGUE_SECONDS", 0)
    archive = Archive(store := Store(f"{bucket}/growing"))
    for pollutant, day in (("pm25", 1), ("no2", 1), ("no2", 2)):
        publish(store, describe(pollutant=pollutant), {date(2021, 1, day): 10})
        assert archive.catalogues()[pollutant].last_day.day == day
    monkeypatch.setattr("hazemap.archive.reader._REMOTE_CATALOGUE_SECONDS", 60)
    monkeypatch.delattr(Store, "stat")  # which takes a round trip for each file
    archive.of("no2")._checked = archive._checked = -60
    assert list(archive.catalogues()) == ["pm25", "no2"]


def test_a_change_is_told_from_none(bucket):
    (store := Store(f"{bucket}/versions")).write("one", b"1")
    versions = {"one": store.stat("one").version, "two": None}
    assert store.still_has(versions) and not store.still_has({"one": None})
    store.write("one", b"2")
    assert not store.still_has(versions)
    store.delete("one")
    assert not store.still_has(versions)
