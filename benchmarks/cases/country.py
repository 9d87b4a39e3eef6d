"""Cold tiles of one synthetic day of all China (6,200 x 3,600 cells), from a folder and from MinIO on loopback.

Before each tile, the cache of cells and the file's checksums are dropped; the operating system's cache is not. Requests
go through the whole application, but through no socket. Each figure is the median of a zoom's tiles, but for `slowest`.
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from fastapi.testclient import TestClient

from benchmarks.service_setup import FIRST_DAY, Scene
from benchmarks.timing import Times
from hazemap.archive.reader import Archive
from hazemap.archive.revisions import files_of, index_of
from hazemap.archive.writer import ArchiveWriter
from hazemap.periods import Period
from hazemap.pollutants import POLLUTANTS
from hazemap.storage import Store
from hazemap_service.api.app import create_app
from hazemap_service.api.context import Resources
from tests.archives import stage
from tests.processes import minio

_CHINA, _ZOOMS = (73.0, 18.0, 135.0, 54.0), (0, 2, 3, 4, 5, 6, 7, 9, 12)


def run(quick: bool) -> Iterator[Times]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        scene = Scene(Path(folder, "archive"), (105.0, 25.0, 120.0, 35.0) if quick else _CHINA)
        _write(scene)
        stores = {"folder": scene.store}
        if shutil.which("minio"):
            stores["S3"] = Store(stack.enter_context(minio(Path(folder, "minio"))) + "/archive")
            for key in scene.store.list_keys():
                stores["S3"].write(key, scene.store.read(key))
        for name, store in stores.items():
            for layer in ("pm25", "pm25_exceedance", "aqi"):
                yield from _cold(f"{layer}, {name}", scene, store, layer, 3 if quick else 15)


def _write(scene: Scene) -> None:
    """Every pollutant gets a copy of one file. Tiles need neither the means nor the cube."""
    entry = stage(scene.store, scene.description, FIRST_DAY, **scene.day(0))
    files = [scene.store.read(key) for key in scene.store.list_keys("days")]
    scene.store.delete("days")
    for pollutant in POLLUTANTS.values():
        with ArchiveWriter.locked(scene.store, pollutant=pollutant) as writer:
            writer.describe(replace(scene.description, product=writer.product, pollutants=[*POLLUTANTS], aqi="china"))
            key = writer.product.cog_key(str(FIRST_DAY), entry.revision)
            for name, content in zip(sorted(files_of(key, sums=True)), files, strict=True):
                scene.store.write(name, content)
            means = {each.label: "" for each in Period.around(FIRST_DAY)}
            writer.commit(replace(writer.catalogue, days={FIRST_DAY: entry}, periods=means))


def _cold(case: str, scene: Scene, store: Store, layer: str, count: int) -> Iterator[Times]:
    read, sizes = Store.read_parts, []

    def counting(*arguments: object) -> Iterator[bytes]:
        for content in read(*arguments):
            sizes.append(len(content))
            yield content

    def timed(tile: str) -> tuple[float, float, float]:
        index_of.cache_clear()
        sizes.clear()
        wall, cpu = time.perf_counter(), time.process_time()
        client.get(f"/tiles/{layer}/latest/{tile}.png").raise_for_status()
        return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu), sum(sizes) / 1000

    app = create_app(Archive(store), resources=Resources(cache_bytes=1))
    with TestClient(app) as client, patch.object(Store, "read_parts", counting):
        timed("0/0/0")  # loads libraries
        found = {f"zoom {z}": np.array([*map(timed, scene.tiles(count, range(z, z + 1)))]) for z in _ZOOMS}
    for column, unit in enumerate(("ms", "CPU ms", "kB read")):
        yield Times(f"{case}: {unit}", {zoom: np.median(each[:, column]) for zoom, each in found.items()})
    yield Times(f"{case}: slowest ms", {zoom: each[:, 0].max() for zoom, each in found.items()})
