"""Synthetic archives to serve, and traffic from wrk, which takes little of the cores that it shares with the server."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import morecantile
import numpy as np
import psutil
import shapely
from scipy.ndimage import gaussian_filter

from hazemap.archive.writer import ArchiveWriter
from hazemap.storage import Store
from tests.archives import ERROR_MODEL, describe, publish, stage

BTH = (113.4, 36.0, 119.9, 42.7)
FIRST_DAY = date(2021, 1, 1)

_WRK_SCRIPT = """
local paths, sent = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do paths[#paths + 1] = wrk.format("GET", path) end
end
function request()
  sent = sent + 1
  return paths[sent % #paths + 1]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %f, %d, %f, %f]", summary.requests, summary.duration / 1e6,
    e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(50) / 1e6, latency:percentile(99) / 1e6))
end
"""


class Scene:
    """Smooth haze with 3% noise in every cell, and a third of it under cloud."""

    def __init__(self, folder: Path, box: tuple[float, float, float, float]) -> None:
        self.store, self.description = Store(str(folder)), describe(box, "Benchmark")
        self.grid = self.description.grid
        waves = gaussian_filter(np.random.default_rng(0).standard_normal(self.grid.shape, "f4"), 25, mode="wrap")
        self._waves = waves / waves.std()

    def day(self, offset: int, version: int = 0) -> dict[str, np.ndarray]:
        noise = np.random.default_rng([offset, version]).standard_normal(self.grid.shape, "f4")
        waves = np.roll(self._waves, (7 * offset, 17 * offset), (0, 1))
        return {"pm25": 55 * np.exp(0.5 * waves + 0.03 * noise), "aod_gap": (waves[::-1] > 0.4).astype("f4")}

    def write(self, days: int, zones: Sequence[shapely.Geometry] = ()) -> "Scene":
        def staged(offset: int) -> tuple[date, object]:
            day = FIRST_DAY + timedelta(offset)
            return day, stage(self.store, self.description, day, **self.day(offset))

        with ThreadPoolExecutor(2) as threads, ArchiveWriter.locked(self.store, threads.map) as writer:
            writer.describe(self.description)
            writer.set_error_model("test", ERROR_MODEL._asdict())
            writer.publish(dict(threads.map(staged, range(days))))
            writer.update_cube(FIRST_DAY)
        named = {f"zone{index}": zone.__geo_interface__ for index, zone in enumerate(zones)}
        publish(self.store, self.description, {}, 300 * np.exp(self._waves.T.reshape(self.grid.shape)), named)
        return self

    def points(self, count: int, seed: int = 0) -> list[tuple[float, float]]:
        """Cell centres."""
        generator = np.random.default_rng(seed)
        lons, lats = (generator.choice(centres, count).tolist() for centres in (self.grid.lons, self.grid.lats))
        return list(zip(lons, lats, strict=True))

    def tiles(self, count: int, zooms: range) -> list[str]:
        """`z/x/y` at random places, with each zoom as often as the others."""
        mercator = morecantile.tms.get("WebMercatorQuad")
        tiles = (mercator.tile(*point, zooms[index % len(zooms)]) for index, point in enumerate(self.points(count)))
        return [f"{tile.z}/{tile.x}/{tile.y}" for tile in tiles]


def districts(box: tuple[float, float, float, float], count: int, seed: int = 1) -> list[shapely.Geometry]:
    """Polygons that share out a box, with a vertex every half cell."""
    seeds = shapely.multipoints(np.random.default_rng(seed).uniform(box[:2], box[2:], (count, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=shapely.box(*box)))
    return list(shapely.segmentize(shapely.intersection(cells, shapely.box(*box)), 0.005))


@dataclass(frozen=True)
class Traffic:
    requests: int
    seconds: float
    errors: int
    p50: float
    p99: float


def send(url: str, paths: Sequence[str], seconds: int, connections: int) -> Traffic:
    """Ask a server on loopback for the paths in turn, over and over."""
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs wrk. Install it, for example with `apt install wrk`.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.lua").write_text(_WRK_SCRIPT)
        Path(folder, "paths").write_text("\n".join(paths))
        command = f"wrk -t1 -c{connections} -d{seconds} --timeout 60 -s script.lua {url} -- paths".split()
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return Traffic(*json.loads(output.splitlines()[-1]))


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])
