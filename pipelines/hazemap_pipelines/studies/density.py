"""How much AOD matters as the monitors thin out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.errors import InputError, SettingError
from hazemap.settings import suggestion
from hazemap.storage import Store
from hazemap_pipelines.models.base import Arrays
from hazemap_pipelines.models.evaluation.folds import SCHEMES
from hazemap_pipelines.models.metrics import scores
from hazemap_pipelines.studies.arms import fit_arm, fit_seconds
from hazemap_pipelines.studies.jobs import StudyJob, job_key, run_jobs
from hazemap_pipelines.studies.rows import complete_rows, digest, present
from hazemap_pipelines.studies.settings import DensitySettings
from hazemap_pipelines.studies.trends import fit_trend
from hazemap_pipelines.workers import Workers

MEASURES = ("relative_gap", "impurity_importance", "permutation_importance")
_KEPT_SHARE = 0.9
_FEWEST_STATIONS = 5
_NEVER_USED = {"aod_filled", "aod_gap", "longitude", "latitude", "x", "y"}


@dataclass(frozen=True)
class DensityResult:
    rows: pd.DataFrame
    predictors: list[str]
    stations: pd.DataFrame
    """The last level that each station is in, for each draw."""
    levels: pd.DataFrame
    """Scores and measures by `cv`, `model`, `draw` and `level`."""
    trends: pd.DataFrame
    bands: pd.DataFrame
    """Each measure's mean over the draws at each level, with its line and 95% band."""
    notes: list[str]


def study_density(
    table: pd.DataFrame, settings: DensitySettings, workers: Workers, saved: Store | None = None
) -> DensityResult:
    """`table` comes from `study_table`."""
    notes: list[str] = []
    predictors = _chosen_predictors(present(table), settings.predictors)
    rows = complete_rows(table[["station", "date", "lon", "lat", "value", *predictors]], ["aod"], settings, notes)
    if patchy := [name for name in predictors if rows[name].isna().any()]:
        notes.append(f"Gaps in {', '.join(patchy)} take the median of each fold's training rows.")
    names = np.unique(rows["station"].to_numpy(str))
    if len(names) < _FEWEST_STATIONS:
        raise InputError(f"The study needs {_FEWEST_STATIONS} stations with observed AOD, but has {len(names)}.")
    counts = level_sizes(len(names), settings.levels)
    if len(counts) < settings.levels:
        notes.append(f"{len(names)} stations give only {len(counts)} different levels.")

    source = job_key("density", digest(rows), settings.model_dump(exclude={"models", "cv", "levels", "draws", "rows"}))
    trials, jobs, stations = [], [], []
    for draw in range(1, settings.draws + 1):
        order = np.random.default_rng([settings.seed, draw]).permutation(names)
        last_level = (np.arange(len(order))[:, None] < counts).sum(axis=1)
        stations.append(pd.DataFrame({"draw": draw, "station": order, "last_level": last_level}))
        for level, count in enumerate(counts, 1):
            kept, share = sorted(order[:count].tolist()), count / len(names)
            for cv, model in product(dict.fromkeys(settings.cv), dict.fromkeys(settings.models)):
                seconds = 2 * settings.folds * fit_seconds(model, share * len(rows), len(predictors), settings)
                run = partial(_compare_arms, rows, kept, predictors, cv, model, settings)
                jobs.append(StudyJob(job_key(source, kept, cv, model), seconds, run))
                trial = {"cv": cv, "model": model, "draw": draw, "level": level}
                trials.append(trial | {"stations": count, "share": 100 * share})
    found = dict(run_jobs(jobs, workers, saved, "Cross-validating"))
    levels = pd.DataFrame(
        trial | {name: value.item() for name, value in found[job.key].items()}
        for trial, job in zip(trials, jobs, strict=True)
    )
    skilful = levels["r2_with"].where(levels["r2_with"] > 0)
    levels["relative_gap"] = 100 * (levels["r2_with"] - levels["r2_without"]) / skilful
    if skilful.isna().any():
        notes.append(
            f"In {skilful.isna().sum()} of {len(levels)} trials R² is not positive, so it has no relative gap."
        )
    return DensityResult(rows, predictors, pd.concat(stations), levels, *_trends(levels), notes)


def level_sizes(stations: int, levels: int) -> list[int]:
    """Each level keeps nine tenths of the one before, to the nearest station, and at least two."""
    return list(dict.fromkeys(max(2, round(stations * _KEPT_SHARE**level)) for level in range(levels)))


def _chosen_predictors(available: list[str], wanted: Sequence[str] | None) -> list[str]:
    """AOD comes first. No other predictor may be made from it, or be a coordinate."""
    if "aod" not in available:
        raise InputError("The study needs observed AOD, but the data have no values under the name `aod`.")
    allowed = [name for name in available if name not in _NEVER_USED]
    for name in wanted or ():
        if name.lower() not in allowed:
            raise SettingError(f"predictors: {name!r} is not a predictor of this study. {suggestion(name, allowed)}")
    names = list(dict.fromkeys(["aod", *map(str.lower, wanted or allowed)]))
    if len(names) < 2:
        raise InputError("The study needs a predictor besides AOD, for the models without it. Add weather.")
    return names


def _compare_arms(
    rows: pd.DataFrame, stations: list[str], predictors: list[str], cv: str, model: str, settings: DensitySettings
) -> Arrays:
    """Cross-validate one model with and without AOD, on the same folds. Scores pool the held-out rows."""
    rows = rows[rows["station"].isin(stations)].reset_index(drop=True)
    without, shuffled = np.full(len(rows), np.nan), np.full((1 + settings.shuffles, len(rows)), np.nan)
    importances = []
    for number, fold in enumerate(SCHEMES[cv](rows, settings.folds, settings.seed)):
        train, test = rows[fold.train], rows[fold.test]
        aod = aod_variants(test["aod"].to_numpy(), settings, number)
        shuffled[:, fold.test], importance = fit_arm(model, train, test, predictors, aod, settings)
        without[fold.test] = fit_arm(model, train, test, predictors[1:], None, settings)[0][0]
        importances.append(importance)
    first, *others = (scores(rows["value"], predicted) for predicted in shuffled)
    found: dict[str, float] = {"n": len(rows)}
    for arm, own in (("with", first), ("without", scores(rows["value"], without))):
        found |= {f"{name}_{arm}": own[name] for name in ("r2", "rmse", "mae")}
    found["impurity_importance"] = 100 * np.mean(importances)
    found["permutation_importance"] = first["r2"] - np.mean([own["r2"] for own in others])
    return {name: np.array(value) for name, value in found.items()}


def aod_variants(aod: NDArray[np.float32], settings: DensitySettings, fold: int) -> NDArray[np.float32]:
    """The held-out AOD as it is, and then shuffled several times."""
    random = np.random.default_rng([settings.seed, fold])
    return np.array([aod, *(random.permutation(aod) for _ in range(settings.shuffles))])


def _trends(levels: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lines go through the means over the draws, so that more draws do not pass for more levels."""
    trends, bands = [], []
    for measure, ((cv, model), own) in product(MEASURES, levels.groupby(["cv", "model"], sort=False)):
        draws = own.pivot(index="share", columns="draw", values=measure)
        means, label = draws.mean(axis=1), {"measure": measure, "cv": cv, "model": model}
        trend, margin = fit_trend(draws.index, means)
        each = pd.Series([fit_trend(draws.index, draws[draw])[0]["slope"] for draw in draws])
        ends = {"at_all_stations": means.iloc[-1], "at_fewest_stations": means.iloc[0]}
        per_ten = {"per_10_fewer": -10 * trend["slope"], "margin_95": 10 * trend.pop("slope_margin")}
        trends.append(label | ends | trend | per_ten | {"sd_of_draws": 10 * each.std()})
        line = trend["intercept"] + trend["slope"] * draws.index.to_numpy()
        band = {"line": line, "lower": line - margin, "upper": line + margin}
        bands.append(pd.DataFrame(label | {"share": draws.index, "mean": means.to_numpy()} | band))
    return pd.DataFrame(trends), pd.concat(bands, ignore_index=True)
