"""The rasters and readings that `inference` maps: real ones of Mexico City, and synthetic rasters of any size."""

import tempfile
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from benchmarks.inference_cache import Cache
from benchmarks.projects import hazemap
from benchmarks.timing import SHARED_DATA
from hazemap.grid import Grid
from hazemap.project import Project
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import read_with_derived
from hazemap_pipelines.models.base import DERIVED_MARK, Scene
from hazemap_pipelines.production.table import project_table
from hazemap_pipelines.stations.readings import load_readings
from hazemap_pipelines.workers import Workers

EASTERN_CHINA = (110, 27, 123, 41)
_RUNS = 16


def bth_grid(quick):
    side = 1.28 if quick else 4.64
    return Grid.covering((114, 36.5, 114 + side, 36.5 + side))


def eastern_grid(quick):
    return Grid.covering((118, 31, 119.5, 32.5) if quick else EASTERN_CHINA)


def synthetic_rasters(shape, smoothness):
    """Smooth and noisy rasters by the suffix of their cases. `smoothness` gives each one's blur in cells, by name."""
    random = np.random.default_rng(1)
    smooth = [gaussian_filter(random.normal(size=shape), cells) for cells in smoothness.values()]
    smooth = np.array([0.5 * field / field.std() for field in smooth])
    textures = {"": smooth, "-noisy": smooth + 0.5 * random.normal(size=smooth.shape)}
    return {suffix: dict(zip(smoothness, np.float32(fields), strict=True)) for suffix, fields in textures.items()}


def sample_of(mask, most, peer="peer"):
    """At most so many of the mask's cells, and a note if that is not all. They come in long runs, as in a map."""
    cells = np.flatnonzero(mask)
    if len(cells) <= most:
        return cells, {}
    starts = np.linspace(0, len(cells) - most // _RUNS, _RUNS, dtype=int)
    sample = cells[starts[:, None] + np.arange(most // _RUNS)].ravel()
    return sample, {f"{peer} timed on": f"{len(sample):,} of {len(cells):,} cells, and scaled"}


def around(table, day):
    return table[abs((table["date"] - np.datetime64(day)).dt.days) <= 1]


@contextmanager
def temporary_project(settings):
    with tempfile.TemporaryDirectory() as root:
        Path(root, "hazemap.toml").write_text(settings, "utf-8")
        yield Project.load(root)


def mexico_city():
    """The example's matched table, the scene of its middle day, and the predictors at 100 cells of every day."""

    def prepare():
        settings = (Path(__file__).parents[1] / "examples/mexico-city/hazemap.toml").read_text("utf-8")
        with temporary_project(settings.replace("../../../shared/data", SHARED_DATA.as_posix())) as project:
            hazemap("features", project.root, "--workers", 0)
            table, predictors = project_table(project, Workers(0))
            cube, region, day = FeatureCube.open(project), project.region, date(2022, 1, 30)
            random, drawn = np.random.default_rng(0), []
            for other in project.days():
                cells = random.choice(np.flatnonzero(region.mask), 100)
                drawn.append(pd.DataFrame({name: x.take(cells) for name, x in cube.read(other, predictors).items()}))
            names = [*predictors, *(name for name in table if DERIVED_MARK in name)]
            fields = read_with_derived(cube, day, names, np.s_[:, :])
            scene = Scene(day, region.grid, region.mask, fields, around(table, day))
            return table, scene, pd.concat(drawn)

    return Cache("inputs").value("mexico-city", prepare)


def eastern_readings():
    """The real daily means of 1 to 3 January 2019, in eastern China and the margin around it."""

    def prepare():
        folder = (SHARED_DATA / "stations/cnemc").as_posix()
        with temporary_project(
            f"timezone = 'Asia/Shanghai'\n[region]\nbox = {list(EASTERN_CHINA)}\n"
            "[period]\nstart = 2019-01-01\nend = 2019-01-03\n"
            f"[stations]\nfiles = '{folder}/originals/china_sites_201901*.csv'\n"
            f"sites = '{folder}/station_lists/站点列表-*.csv'\n"
        ) as project:
            daily = load_readings(project).daily.rename(columns={"pm25": "value"})
            return daily[["station", "date", "lon", "lat", "value"]]

    return Cache("inputs").value("eastern-readings", prepare)
