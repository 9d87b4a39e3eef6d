"""How `default` bears faulty monitors, thin days, small networks and other seasons, on real readings.

Figures are percentages. The Yangtze delta played no part in choosing any constant.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from benchmarks.stock_stack import benchmark_table
from benchmarks.timing import SHARED_DATA, Times
from hazemap.grid import to_points
from hazemap.project import Project
from hazemap_pipelines.features.build import build_features
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import derived_names, read_with_derived
from hazemap_pipelines.models.evaluation.folds import block_folds
from hazemap_pipelines.models.metrics import scores
from hazemap_pipelines.models.screened import ScreenedModel, screen_readings
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.production.table import project_table
from hazemap_pipelines.workers import Workers

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/bth-2019/hazemap.toml"
SEED = 2027
DRIFT_DAYS = 8


def real_2019(box=None):
    """The matched table of the BTH example, or of its files in a box, and 2,000 of the region's cells."""
    text = EXAMPLE.read_text("utf-8").replace("../../../shared/data", str(SHARED_DATA)).partition("[zones]")[0]
    text = text.replace(text[text.index("pollutants =") : text.index("[region]")], "")
    if box:  # the example's other files end at the north of China
        text = text[: text.index("# VIIRS")].replace("bth_static/dem_0.00833_north", "dem/china-dem")
        text = text.replace("all_pollutants_2019", "pm25_rows_2019")
        text = text[: text.index("boundary =")] + f"box = {box}\n" + text[text.index("[period]") :]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "hazemap.toml").write_text(text, "utf-8")
        project, workers = Project.load(folder), Workers(0)
        build_features(project, project.days(), workers)
        rows, columns = np.random.default_rng(SEED).choice(np.argwhere(project.region.mask), 2000, replace=False).T
        cube = FeatureCube.open(project)
        layers = read_with_derived(cube, project.days()[0], [*cube.state.predictors, *derived_names(cube)])
        cells = {name: layer[rows, columns] for name, layer in layers.items()}
        place = {"station": "", "lon": project.region.grid.lons[columns], "lat": project.region.grid.lats[rows]}
        return *project_table(project, workers), pd.DataFrame(place | cells)


def around(table, day):
    return table[(table["date"] - day).abs().dt.days <= 1]


def rmse(rows, estimate):
    return scores(rows["value"], estimate.value)["rmse"]


def covered(rows, estimate):
    return 100 * rows["value"].between(estimate.lower, estimate.upper).mean()


def faults(table, cells, model, count):
    """The share of planted faults that move under 1% of the cells by more than 25%."""
    rng, inside, found = np.random.default_rng(SEED), table[table["inside"]], {}
    lacking = [name for name in model.predictors if name not in cells]
    for kind in ("900", "3 in haze", "0", "drift", "drift's end"):
        outcomes = []
        for _, fault in (
            inside[inside["value"] >= 100 * (kind == "3 in haze")].sample(count, random_state=rng).iterrows()
        ):
            monitors, rows = around(table, fault["date"]), cells.assign(date=fault["date"])
            today, offset = monitors[monitors["date"] == fault["date"]], (monitors["date"] - fault["date"]).dt.days
            nearest = KDTree(today[["lon", "lat"]]).query(rows[["lon", "lat"]])[1]
            rows[lacking] = today[lacking].to_numpy()[nearest]
            own = monitors["station"] == fault["station"]
            if kind.startswith("drift"):
                elapsed = offset + (rng.integers(1, DRIFT_DAYS + 1) if kind == "drift" else DRIFT_DAYS)
                value = monitors["value"] * (1 + 2 * own * elapsed.clip(0, DRIFT_DAYS) / DRIFT_DAYS)
            else:
                value = monitors["value"].mask(own & (offset == 0), float(kind.split()[0]))
            clean, faulty = (model.predict_rows(rows, each).value for each in (monitors, monitors.assign(value=value)))
            outcomes.append(np.mean(np.abs(faulty - clean) > 0.25 * clean) < 0.01)
        found[kind] = 100 * np.mean(outcomes)
    checks = screen_readings(model.history, table)
    return found | {f"real {flag}": 100 * checks[flag].mean() for flag in ("set_aside", "confined")}


def nearest_to(rows, at, count):
    points = to_points(rows["lon"], rows["lat"])
    return rows.iloc[np.argsort(((points - points[at]) ** 2).sum(axis=1))[:count]]


def thin_days(table, model, count):
    """RMSE at the withheld monitors, against that of the map without readings."""
    rng = np.random.default_rng(SEED)
    survivors = {
        "most remote": lambda rows: rows.iloc[[np.argmax(rows["lat"])]],
        "12 clustered": lambda rows: nearest_to(rows, rng.integers(len(rows)), 12),
        "3 cleanest": lambda rows: rows.nsmallest(3, "value"),
        "3 dirtiest": lambda rows: rows.nlargest(3, "value"),
        "20 scattered": lambda rows: rows.sample(20, random_state=rng),
    }
    sizes = table.groupby("date").size()
    for name, survive in survivors.items():
        cases = []
        for day in sizes[sizes >= 50].sample(count, random_state=rng).index:
            monitors = around(table, day)
            today, others = monitors[monitors["date"] == day], monitors[monitors["date"] != day]
            kept = survive(today)
            rows = today[today["inside"]].drop(kept.index, errors="ignore").assign(station="")
            none, few = (model.predict_rows(rows, given) for given in (others, pd.concat([others, kept])))
            cases.append([100 * rmse(rows, few) / rmse(rows, none), covered(rows, few)])
        ratios, coverages = np.transpose(cases)
        yield name, {"mean RMSE": ratios.mean(), "worst RMSE": ratios.max(), "coverage": coverages.mean()}


def small_networks(table, predictors, draws):
    """Means over draws, at all other monitors on every fifth day. The width is a share of their mean reading."""
    rng, table = np.random.default_rng(SEED), table[table["inside"]]
    days = table.groupby("station")["date"].transform("size")
    sites = table[days > days.max() / 2].drop_duplicates("station")
    for layout in ("scattered", "clustered"):
        for count in (2, 3, 5, 10):
            cases = []
            for _ in range(draws):
                chosen = sites.sample(count, random_state=rng)
                if layout == "clustered":
                    chosen = nearest_to(sites, rng.integers(len(sites)), count)
                given = table[table["station"].isin(chosen["station"])]
                rows = table[table["date"].isin(np.unique(given["date"])[::5])].drop(given.index, errors="ignore")
                default, kriging = (
                    ScreenedModel.fit(given, predictors, ModelSettings(preset=name)).predict_rows(rows, given)
                    for name in ("default", "kriging")
                )
                width = 100 * np.mean(default.upper - default.lower) / rows["value"].mean()
                cases.append([100 - 100 * rmse(rows, default) / rmse(rows, kriging), covered(rows, default), width])
            names = "under kriging", "coverage", "width"
            yield f"{count} {layout}", dict(zip(names, np.mean(cases, axis=0), strict=True))


def other_seasons(table, predictors):
    """Coverage in a third of the blocks, for each pair of a month of training and another month."""
    fold, month, cases = block_folds(table, 3)[0], table["date"].dt.month, []
    for trained in month.unique():
        model = ScreenedModel.fit(table[fold.train & (month == trained)], predictors, ModelSettings())
        for tested in set(month) - {trained}:
            rows, given = (table[each & (month == tested)] for each in (fold.test, fold.given))
            found = (model.predict_rows(rows.drop(columns="value"), each) for each in (given, given[:0]))
            cases.append([covered(rows, estimate) for estimate in found])
    for case, own in zip(("with readings", "without"), np.transpose(cases), strict=True):
        yield case, {"pairs": len(own), "coverage": own.mean(), "least": own.min(), "most": own.max()}


def run(quick, *parts):
    parts, (table_2019, predictors_2019, cells) = parts or ("faults", "thin", "small", "seasons"), real_2019()
    table_2015, predictors_2015 = benchmark_table(quick)
    data = {"BTH 2015": (table_2015.assign(inside=True), predictors_2015), "BTH 2019": (table_2019, predictors_2019)}
    if {"faults", "thin"} & {*parts}:
        models = {name: (each[0], ScreenedModel.fit(*each, ModelSettings())) for name, each in data.items()}
        for name, (table, model) in models.items() if "faults" in parts else ():
            yield Times(name, faults(table, cells, model, 5 if quick else 200))
        for name, (table, model) in models.items() if "thin" in parts else ():
            yield from (Times(f"{name}, {case}", found) for case, found in thin_days(table, model, 3 if quick else 40))
    if "small" in parts:
        for name, each in (data | {"Yangtze delta 2019": real_2019([118, 29.5, 122, 33])[:2]}).items():
            yield from (Times(f"{name}, {case}", found) for case, found in small_networks(*each, 1 if quick else 10))
    for name, each in data.items() if "seasons" in parts and not quick else ():
        yield from (Times(f"{name}, other seasons, {case}", found) for case, found in other_seasons(*each))
