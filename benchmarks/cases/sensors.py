"""Whether faulty low-cost sensors harm the `default` map. All is synthetic: 8 days, 250 sensors, 300 tested places.

Each figure is the RMSE with sensors, in percent of that without them. A network that is left out gives 100.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.timing import Times
from hazemap_pipelines.models.base import SENSORS
from hazemap_pipelines.models.screened import ScreenedTable
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.workers import Workers, usable_cores
from tests.models.fields import matched_table, rmse

SETTINGS, FIRST_SEED = ModelSettings(), 200
FACTORS = {
    "all high": lambda rows, random: 1.8 + 20 / rows["value"],
    "high on some days": lambda rows, random: 1 + rows["date"].dt.day % 3 / 2,
    "far too high in the east": lambda rows, random: np.where(rows["lon"] > 115.5, 4, 0.5),
    "high in the east": lambda rows, random: np.where(rows["lon"] > 115.5, 1.5, 0.8),
    "high in a corner": lambda rows, random: np.where((rows["lon"] > 116) & (rows["lat"] > 39), 3, 1),
    "higher northwards": lambda rows, random: np.exp(0.4 * (rows["lat"] - 38.5)),
    "high in patches": lambda rows, random: np.exp(0.5 * np.sin(3 * rows[["lon", "lat"]]).prod(axis=1)),
    "high in moving bands": lambda rows, random: np.exp(0.4 * np.sin(2 * rows["lon"] + 2.1 * rows["date"].dt.day)),
    "each its own bias": lambda rows, random: random.lognormal(0, 0.5, 250)[pd.factorize(rows["station"])[0]],
    "noisy": lambda rows, random: random.lognormal(0, 0.6, len(rows)),
    "shuffled": lambda rows, random: rows.groupby("date")["value"].transform(random.permutation) / rows["value"],
}


def error_of(screened):
    places = matched_table(300, 8, seed=2).assign(station="")
    estimate = screened.fit([], SETTINGS).predict_rows(places, screened.monitors, screened.checks)
    return rmse(estimate.value, places["value"])


def trial(count, seed):
    monitors = matched_table(count, 8, seed).assign(inside=True, **{SENSORS: ""})
    sensors = matched_table(250, 8, 1000 + seed).assign(inside=False, **{SENSORS: "cheap"})
    alone, found = error_of(ScreenedTable.of(monitors, SETTINGS.transform)), {}
    for fault, factor in FACTORS.items():
        values = sensors["value"] * factor(sensors, np.random.default_rng(seed))
        table = pd.concat([monitors, sensors.assign(station="P" + sensors["station"], value=values)], ignore_index=True)
        screened = ScreenedTable.of(table, SETTINGS.transform)
        found[fault] = 100 * error_of(screened) / alone if screened.calibrations["cheap"].noise else 100
    return found


def run(quick):
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if quick else 20))
    with Workers(usable_cores()) as workers:
        trials = pd.DataFrame(each for count in (5, 10, 25, 40) for each in workers.map(partial(trial, count), seeds))
    for fault, own in [*trials.items(), ("all", trials.stack())]:
        yield Times(fault, {"trials": len(own), "worse": (own > 100).sum(), "mean": own.mean(), "worst": own.max()})
