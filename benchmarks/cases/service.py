"""`hazemap serve` against titiler and exactextract, on synthetic archives. Each server has one worker.

Times are seconds per request at full load, so their ratio is that of requests a second. Neither server keeps images.
Once a day is in memory, hazemap keeps its cells, and their means for tiles of zoom 7 and less; `tiles-zoomed-in` is
the case without any such means. `empty` is the limit: a response without content from the same server and client.
"""

import io
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import httpx
import numpy as np
import orjson
import pyproj
import rasterio
import xarray as xr
from exactextract import Operation, exact_extract
from exactextract.raster import NumPyRasterSource
from PIL import Image

import hazemap
from benchmarks.service_setup import BTH, Scene, cpu_seconds, districts, send
from benchmarks.timing import Row, best_of
from hazemap.archive.writer import ArchiveWriter
from hazemap_pipelines.production.zone_sums import update_zone_sums
from tests.archives import stage
from tests.processes import free_port, listening, running, wait_for
from tests.servers import Server, server

_STYLE = "bidx=1&rescale=0,1500&colormap_name=inferno_r"
_RANGE = "range=0,150"  # the same colours, in physical units
_CONNECTIONS = 4


@dataclass(frozen=True)
class Rivals:
    ours: Server
    titiler: Server
    seconds: int
    limit: float = 0
    """Seconds per empty response."""

    def race(self, case: str, ours: Sequence[str], peer: str, theirs: Sequence[str], **notes: object) -> Row:
        (our_time, our_cpu), (their_time, their_cpu) = self.pace(self.ours, ours), self.pace(self.titiler, theirs)
        rates = {"requests_a_second": 1 / our_time, "peer_requests_a_second": 1 / their_time}
        ratios = {"ratio_of_cpu_time": their_cpu / our_cpu, "times_the_limit": our_time / (self.limit or our_time)}
        return Row(case, our_time, peer, their_time, rates | ratios | notes)

    def pace(self, target: Server, paths: Sequence[str], seconds: int | None = None) -> tuple[float, float]:
        """Wall and CPU seconds per request, after a warm-up."""
        send(target.url, paths, 1, _CONNECTIONS)
        before = cpu_seconds(target.pid)
        traffic = send(target.url, paths, seconds or self.seconds, _CONNECTIONS)
        assert traffic.requests and not traffic.errors, (traffic, paths[0])
        return traffic.seconds / traffic.requests, (cpu_seconds(target.pid) - before) / traffic.requests

    def race_images(self, case: str, ours: Sequence[str], theirs: Sequence[str]) -> Row:
        """Colours differ a little by design: titiler takes the nearest cell where hazemap averages."""
        files = [
            (_get(self.ours, a).content, _get(self.titiler, b).content) for a, b in zip(ours[:8], theirs, strict=False)
        ]
        images = [[np.asarray(Image.open(io.BytesIO(file)).convert("RGBA"), int) for file in pair] for pair in files]
        difference = np.mean([np.abs(a - b)[(a[..., 3] > 0) & (b[..., 3] > 0), :3].mean() for a, b in images])
        sizes = np.sum([[len(file) for file in pair] for pair in files], axis=0)
        notes = {"mean_colour_difference_of_255": difference, "bytes_per_byte_of_peer": sizes[0] / sizes[1]}
        return self.race(case, ours, "titiler, same COG", theirs, **notes)


def run(quick: bool, *parts: str) -> Iterator[Row]:
    """With parts, which are `zonal` and `tiles-cold`, only those cases run."""
    seconds = 1 if quick else 3
    with tempfile.TemporaryDirectory() as temporary, _titiler() as titiler:
        folder = Path(temporary)
        wide = Scene(folder / "wide", BTH).write(4 if quick else 32, districts(BTH, 13))
        if parts:
            with server(wide.store.location, "--cache-mb", 1) as ours:
                yield from _zonal(ours, wide) if "zonal" in parts else ()
                yield from [_cold_tiles(Rivals(ours, titiler, seconds), wide)] if "tiles-cold" in parts else ()
            return
        # A series costs the same on any grid, and three years of a large one would take minutes to write.
        long = Scene(folder / "long", (116.0, 39.0, 116.64, 39.64)).write(70 if quick else 1096)
        with _with_empty_route(wide) as idle:
            empty = Rivals(idle, titiler, seconds).race("empty", ["/empty"], "titiler's application", ["/empty"])
        yield empty
        rivals = partial(Rivals, titiler=titiler, seconds=seconds, limit=empty.hazemap_seconds)
        with server(wide.store.location) as ours:
            yield from _tiles(rivals(ours), wide, quick)
            if not quick:
                yield from _wms(rivals(ours), wide)
            yield from _zonal(ours, wide)
            yield from _points(rivals(ours), wide, folder)
        with server(wide.store.location, "--cache-mb", 1) as forgetful:
            yield _cold_tiles(rivals(forgetful), wide)
        with server(long.store.location) as ours:
            yield _series(rivals(ours), long, folder, quick)


def _tiles(rivals: Rivals, scene: Scene, quick: bool) -> Iterator[Row]:
    day, cog = _cogs(scene)[0]
    for case, zooms in {"tiles": range(5, 13), **({} if quick else {"tiles-zoomed-in": range(8, 13)})}.items():
        tiles = scene.tiles(800, zooms)
        ours = [f"/tiles/pm25/{day}/{tile}.png?{_RANGE}" for tile in tiles]
        yield rivals.race_images(
            case, ours, [f"/cog/tiles/WebMercatorQuad/{tile}.png?url={cog}&{_STYLE}" for tile in tiles]
        )


def _cold_tiles(rivals: Rivals, scene: Scene) -> Row:
    """The cache holds about one day, so it has lost each day by the time that day comes round again."""
    cogs = _cogs(scene)
    count = len(cogs) - 1  # odd, so that each day meets each zoom
    asked = [(*cogs[index % count], tile) for index, tile in enumerate(scene.tiles(8 * count * 4, range(5, 13)))]
    ours = [f"/tiles/pm25/{day}/{tile}.png?{_RANGE}" for day, _, tile in asked]
    theirs = [f"/cog/tiles/WebMercatorQuad/{tile}.png?url={cog}&{_STYLE}" for _, cog, tile in asked]
    return rivals.race_images("tiles-cold", ours, theirs)


def _wms(rivals: Rivals, scene: Scene) -> Iterator[Row]:
    """Screens of 1024 x 768 pixels, from half a degree to eight degrees wide."""
    day, cog = _cogs(scene)[0]
    for case, code in (("wms", "EPSG:3857"), ("wms-utm", "EPSG:32650")):
        project, ours, theirs = pyproj.Transformer.from_crs(4326, code, always_xy=True), [], []
        for index, point in enumerate(scene.points(200)):
            (x, y), half = project.transform(*point), 25_000 * 2 ** (index % 5)
            box = f"{x - half},{y - half * 0.75},{x + half},{y + half * 0.75}"
            ours.append(
                f"/wms?REQUEST=GetMap&LAYERS=pm25&TIME={day}&CRS={code}&BBOX={box}&WIDTH=1024&HEIGHT=768"
                f"&TRANSPARENT=TRUE&{_RANGE}"
            )
            theirs.append(f"/cog/bbox/{box}/1024x768.png?url={cog}&coord_crs={code}&dst_crs={code}&{_STYLE}")
        yield rivals.race_images(case, ours, theirs)


def _zonal(ours: Server, scene: Scene) -> Iterator[Row]:
    """Thirteen districts: means of the estimate and of its bounds, by area and by people, and the observed share.

    Only hazemap's time includes HTTP, and the narrowing of the bounds to those of a mean. It keeps no answers.
    The project's own districts have their daily sums stored at publication, at the cost in the first row's notes.
    Those that are `posted` are thirteen others, of which nothing is stored.
    """
    archive, grid = hazemap.open(scene.store.location), scene.grid
    named, posted = (
        [{"type": "Feature", "geometry": zone.__geo_interface__} for zone in districts(BTH, 13, seed)]
        for seed in (1, 2)
    )
    # The server keeps the population in memory too.
    people = NumPyRasterSource(archive.population(archive.catalogue), *grid.bounds, name="people")

    def peer(zones: list[dict], cogs: list[str]) -> dict[str, np.ndarray]:
        # All days in one call, so that each district's coverage is found once.
        pm25, bounds, observed = [], [], []
        for index, cog in enumerate(cogs):
            with rasterio.open(cog) as file:
                values, lower, upper, gaps = file.read([1, 2, 3, 4])
            pm25.append(NumPyRasterSource(values.view("i2"), *grid.bounds, nodata=-1, name=f"p{index}"))
            bounds += [
                NumPyRasterSource(band.view("i2"), *grid.bounds, nodata=-1, name=f"{side}{index}")
                for side, band in (("l", lower), ("u", upper))
            ]
            observed.append(NumPyRasterSource((gaps == 0).view("i1"), *grid.bounds, name=f"o{index}"))
        pm25 += bounds
        by_area = {"coverage_weight": "area_spherical_km2"}
        operations = [Operation("mean", f"{raster.name()}_mean", raster, None, by_area) for raster in pm25 + observed]
        operations += [
            Operation("weighted_mean", f"{raster.name()}_people", raster, people, by_area) for raster in pm25
        ]
        found = exact_extract(pm25 + observed, zones, operations, weights=people)

        def table(column: str) -> np.ndarray:
            return np.array([[zone["properties"][column.format(day)] for day in range(len(cogs))] for zone in found])

        means = {"pm25": table("p{}_mean") / 10, "pm25_population": table("p{}_people") / 10}
        return means | {"observed_share": table("o{}_mean")}

    def ask(zones: list[dict], span: dict[str, str]) -> httpx.Response:
        body = None if zones is named else collection
        return _CLIENT.request("POST" if body else "GET", f"{ours.url}/zonal", params=span, content=body)

    collection = orjson.dumps({"type": "FeatureCollection", "features": posted})
    notes, days = _cost_of_storing(scene), _cogs(scene)
    for (case, zones), (ending, chosen) in product(
        (("zonal", named), ("zonal-posted", posted)), (("", days), ("-day", days[:1]))
    ):
        our_time, answer = best_of(partial(ask, zones, {"start": chosen[0][0], "end": chosen[-1][0]}))
        their_time, expected = best_of(partial(peer, zones, [cog for _, cog in chosen]))
        notes |= {
            f"largest_difference_of_{name}": np.abs([zone[name] for zone in answer.json()["zones"]] - values).max()
            for name, values in expected.items()
        }
        yield Row(case + ending, our_time, "exactextract, same COGs", their_time, {"days": len(chosen), **notes})
        notes = {}


def _cost_of_storing(scene: Scene) -> dict[str, float]:
    """The zones' sums of all days, and then of one revised day, beside the rest of writing and publishing that day."""
    with ArchiveWriter.locked(scene.store) as writer:
        writer.commit(replace(writer.catalogue, zone_sums={}))
        all_days, _ = best_of(partial(update_zone_sums, writer), 1)

        def revise() -> None:
            day = writer.catalogue.last_day
            writer.publish({day: stage(scene.store, scene.description, day, **scene.day(0, version=1))})
            writer.update_cube(day)

        rest, one_day = (best_of(step, 1)[0] for step in (revise, partial(update_zone_sums, writer)))
    return {"seconds_to_store_all_days": all_days, "to_store_one_day": one_day, "to_publish_one_day": rest}


def _points(rivals: Rivals, scene: Scene, folder: Path) -> Iterator[Row]:
    points, cube = scene.points(10_000), scene.store.address("pm25.zarr")
    address, body = "/series?variables=pm25", {"points": points}
    our_time, answer = best_of(lambda: _CLIENT.post(rivals.ours.url + address, json=body).raise_for_status())
    lon, lat = (xr.DataArray(list(values), dims="point") for values in zip(*points, strict=True))
    cells = xr.open_zarr(cube, chunks=None).pm25
    # Reading everything first is several times faster than letting Zarr pick the points.
    xarray_time, expected = best_of(lambda: cells.compute().sel(lon=lon, lat=lat, method="nearest").to_numpy())
    notes = {"largest_difference": np.abs([point["pm25"] for point in answer.json()["points"]] - expected.T).max()}
    yield Row("points", our_time, "xarray on the same cube, without HTTP", xarray_time, notes)
    each, _ = rivals.pace(rivals.titiler, _titiler_series(_rechunked(scene, folder, 16), points), 1)
    yield Row("points-titiler", our_time, "titiler.xarray, a request each (timed on a sample)", each * len(points))


def _series(rivals: Rivals, scene: Scene, folder: Path, quick: bool) -> Row:
    points = scene.points(500)
    copies = {
        side: _titiler_series(_rechunked(scene, folder, side), points) for side in ((8,) if quick else (2, 8, 16))
    }
    side = min(copies, key=lambda side: 0 if quick else rivals.pace(rivals.titiler, copies[side], 1)[0])
    ours = [f"/series?lon={lon}&lat={lat}&variables=pm25" for lon, lat in points]
    values = _get(rivals.ours, ours[0]).json()["pm25"]
    difference = np.abs(np.subtract(values, _get(rivals.titiler, copies[side][0]).json()["values"])).max()
    peer = f"titiler.xarray, chunks of all days x {side} x {side}"
    return rivals.race("series", ours, peer, copies[side], days=len(values), largest_difference=difference)


def _rechunked(scene: Scene, folder: Path, side: int) -> Path:
    cube, copy = hazemap.open(scene.store.location).cube()[["pm25"]].load(), folder / f"{scene.grid.width}-{side}.zarr"
    packing = {"dtype": "uint16", "scale_factor": 0.1, "_FillValue": 65535, "chunks": (cube.time.size, side, side)}
    cube.drop_encoding().to_zarr(copy, encoding={"pm25": packing})
    return copy


def _titiler_series(cube: Path, points: Sequence[tuple[float, float]]) -> list[str]:
    return [f"/zarr/point/{lon},{lat}?url={cube}&variable=pm25" for lon, lat in points]


def _cogs(scene: Scene) -> list[tuple[str, str]]:
    catalogue = hazemap.open(scene.store.location).catalogue
    return [(str(day), scene.store.address(catalogue.edition(day).key)) for day in catalogue.days]


_CLIENT = httpx.Client(timeout=120, trust_env=False)


def _get(target: Server, path: str) -> httpx.Response:
    return _CLIENT.get(target.url + path).raise_for_status()


@contextmanager
def _with_empty_route(scene: Scene) -> Iterator[Server]:
    command = [sys.executable, "-m", "benchmarks.service_empty", scene.store.location, port := free_port()]
    with running(*command, cwd=Path(__file__).parents[2]) as process:
        wait_for(lambda: listening(port))
        _get(idle := Server(f"http://127.0.0.1:{port}", process.pid, Path()), "/empty")
        yield idle


@contextmanager
def _titiler() -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-P", Path(__file__).parents[1] / "service_peer.py", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                _get(titiler := Server(f"http://127.0.0.1:{listener.getsockname()[1]}", process.pid, Path()), "/empty")
                yield titiler
            finally:
                process.terminate()
