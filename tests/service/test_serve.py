import os
import re
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date
from urllib.parse import quote

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from hazemap.archive.reader import Archive
from hazemap.errors import SettingError
from hazemap.storage import Store
from hazemap_service.api.app import create_app
from hazemap_service.api.context import Resources
from hazemap_service.api.server import serve
from hazemap_service.cli.serve import command
from tests import processes
from tests.archives import publish
from tests.servers import server
from tests.service.scene import DESCRIPTION, GREEN, LAST, PLAIN, YELLOW, color_at

PUBLIC = "https://example.org/air/pm25"
FORWARDED = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "example.org", "X-Forwarded-Prefix": "/air/pm25/"}
LINKING = [
    "/tiles/pm25/latest/tilejson.json",
    "/wms",
    "/wmts",
    "/stac",
    "/stac/search?limit=1",
    "/edr",
    "/edr/collections",
]


@pytest.mark.parametrize("prefix", ["", "/air/pm25"], ids=["prefix taken off", "prefix passed on"])
@pytest.mark.parametrize(
    ("public_url", "headers"), [(f"{PUBLIC}/", {"X-Forwarded-Host": "testserver"}), (None, FORWARDED)]
)
def test_links_lead_through_the_proxy(store, public_url, headers, prefix):
    with TestClient(
        create_app(Archive(store), public_url=public_url), headers=headers, follow_redirects=False
    ) as client:
        for route in LINKING:
            text = client.get(prefix + route).raise_for_status().text
            assert PUBLIC in text and "testserver" not in text and "pm25/air" not in text, route
        assert client.get(f"{prefix}/cog/latest.tif").headers["location"].startswith(f"{PUBLIC}/cog/{LAST}/")
        assert client.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/air/pm25"}]
        files = re.findall(r'(?:src|href)="([^"]+)"', client.get(f"{prefix}/docs").text)
        assert files and all(client.get(prefix + file.removeprefix("/air/pm25")).is_success for file in files)
        assert client.get(f"{prefix}/").is_success


@pytest.mark.parametrize(("headers", "front"), [({}, "http://testserver"), (FORWARDED, PUBLIC)])
def test_mounted_archives_link_to_themselves_and_share_one_cache(store, tmp_path, headers, front):
    other, resources, outer = Store(str(tmp_path)), Resources(), FastAPI()
    publish(other, DESCRIPTION, {date.fromisoformat(LAST): 10})
    for path, each in {"/a": store, "/regions/b": other}.items():
        outer.mount(path, create_app(Archive(each), resources=resources))
    for path, color in {"/a": YELLOW, "/regions/b": GREEN}.items():
        client, root = TestClient(outer, f"http://testserver{path}", headers=headers), front + path
        for route in LINKING:
            links = re.findall(r"https?://(?:testserver|example.org)[^\"<]*", client.get(route).raise_for_status().text)
            assert links and all(link.startswith(f"{root}/") and link.count(f"{path}/") == 1 for link in links), route
        assert client.get("/cog/latest.tif", follow_redirects=False).headers["location"].startswith(f"{root}/cog/")
        assert client.get("/openapi.json").json()["servers"] == [{"url": httpx.URL(root).path}]
        assert client.get("/viewer/main.js").is_success
        held = resources.cache.bytes
        assert color_at(client, PLAIN, "latest", scale="china-2026") == color
        assert resources.cache.bytes > held


@pytest.mark.parametrize(
    "public_url", ["example.org/pm25", "https://example.org/a b", "https://example.org/?a", "http://["]
)
def test_a_wrong_public_url_is_refused(store, public_url):
    with pytest.raises(SettingError, match="--public-url"):
        serve(Archive(store), port=0, public_url=public_url)


def test_a_port_in_use_gets_a_remedy(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SettingError, match="--port"):
        serve(Archive(store), port=taken.getsockname()[1])


def test_several_workers_serve_a_project_folder_on_loopback(store, tmp_path):
    settings = (
        f"timezone = 'UTC'\nregion.box = [1, 1, 2, 2]\nperiod.start = 2021-01-01\nstorage.archive = '{store.location}'"
    )
    (tmp_path / "hazemap.toml").write_text(settings)
    with server(tmp_path, "--workers", 2) as running, httpx.Client(base_url=running.url, trust_env=False) as client:
        assert running.url.startswith("http://127.0.0.1:")
        assert color_at(client, PLAIN, "latest", scale="china-2026") == YELLOW
        assert LAST in running.log.read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_server_stops_quietly_while_its_workers_start(store, tmp_path, stop):
    # A terminal and systemd signal every process. These workers take a while to start, and show when they do.
    slow = "import os, sys, time\nif '--multiprocessing-fork' in sys.orig_argv: os.write(2, b'slow\\n'); time.sleep(2)"
    (tmp_path / "sitecustomize.py").write_text(slow)
    command = [sys.executable, "-m", "hazemap_service", "serve", "--project", store.location, "--port=0", "--workers=2"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with processes.running(*command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, **options) as process:
        assert "slow\n" in process.stderr
        time.sleep(0.7)  # into the first health check
        os.killpg(process.pid, stop)
        _, said = process.communicate(timeout=30)  # the pipe closes when every worker has ended too
    assert process.returncode == 0 and "Traceback" not in said, said


def test_other_sites_may_read(client):
    origin = {"Origin": "https://example.org"}
    for route in ("/tiles/pm25/latest/0/0/0.png", "/series", "/pm25.zarr/zarr.json"):
        assert client.get(route, headers=origin).headers["access-control-allow-origin"] == "*"
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type, range"}
    assert client.options("/zonal", headers=origin | asking).is_success


@pytest.mark.parametrize(
    "route",
    [
        *LINKING,
        *("/days", "/legend", "/stations", "/stations?format=csv", "/zones", "/zonal", "/zonal?format=csv", "/metrics"),
        *("/series?lon=116&lat=39", "/stac/collections/pm25", "/edr/collections/pm25/position?coords=POINT(116 39)"),
    ],
)
def test_a_synthetic_archive_says_so(client, route):
    assert re.search(
        r'"(hazemap:)?synthetic":true|Synthetic data|,synthetic[,\r]|synthetic 1\.0', client.get(route).text
    )


def test_several_projects_are_listed_and_served_side_by_side(store, tmp_path):
    other = Store(str(tmp_path / "北京 city" / "archive"))
    publish(other, replace(DESCRIPTION, name="<b>Other</b>"), {date.fromisoformat(LAST): 10})
    options = "--project", other.location, "--public-url", PUBLIC
    with (
        server(f"first={store.location}", *options) as running,
        httpx.Client(base_url=running.url, trust_env=False) as client,
    ):
        for prefix in ("", "/air/pm25"):
            page = client.get(f"{prefix}/").text
            addresses = re.findall(r'<h2><a href="([^"]+)/"', page)
            assert addresses == [f"{PUBLIC}/first", f"{PUBLIC}/{quote('北京-city')}"] and "&lt;b&gt;Other" in page
            for address, value in zip(addresses, (50, 10), strict=True):
                path = prefix + address.removeprefix(PUBLIC)
                assert client.get(f"{path}/series?lon={PLAIN[0]}&lat={PLAIN[1]}").json()["pm25"][-1] == value
                assert client.get(f"{path}/stac").json()["links"][0]["href"] == f"{address}/stac"
        inner = {"X-Forwarded-Proto": "http", "X-Forwarded-Host": "inner.test"}  # --public-url overrules a proxy
        assert client.get("/first/stac", headers=inner).json()["links"][0]["href"] == f"{PUBLIC}/first/stac"
        assert client.get("/first").headers["location"] == f"{PUBLIC}/first/"
        assert client.get("/healthz").json()["readable"] == {"first": True, "北京-city": True}
    with pytest.raises(SettingError, match="--project north="):
        command([f"{tmp_path}/a/same", f"{tmp_path}/b/same"])


def test_a_tile_needs_only_the_catalogue_and_the_files_of_its_day(store, empty):
    copy, client = empty
    cog = Archive(store).catalogue.edition("latest").key
    for key in ("catalogue.json", cog, cog.replace(".tif", ".json"), cog.replace(".tif", ".sums")):
        copy.write(key, store.read(key))
    assert color_at(client, PLAIN, "latest", scale="china-2026") == YELLOW


def test_serving_loads_no_learning_library():
    heavy = "{'sklearn', 'xgboost', 'lightgbm', 'numba', 'dask', 'pandas', 'xarray'}"
    script = f"import sys, hazemap_service.api.server; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
