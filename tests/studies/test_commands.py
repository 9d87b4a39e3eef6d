import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from hazemap.errors import SettingError
from hazemap.project import Project
from hazemap_pipelines.sources.predictors import PREDICTORS
from hazemap_pipelines.sources.registry import configured_sources
from hazemap_pipelines.studies.settings import GROUPS, study_settings
from hazemap_service.cli import app
from hazemap_service.reports.folder import Folder
from tests.studies.planted import assert_complete_and_labelled, planted, run, svg_texts

NAME = "=_<i>$x$"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = planted(days=8)
    rows.loc[rows["pm25"] > 170, "aod"] = np.nan
    rows.to_csv("rows.csv", index=False)
    return rows


def test_predictors_on_a_table_with_the_users_group(table, tmp_path):
    options = ("--quick", "--synthetic", "--set", "grid.xgboost.rounds=5", "--group", f"{NAME}=AOD, pblh")
    result = run("study", "predictors", "rows.csv", *options)
    folder = tmp_path / "studies" / "rows" / "predictors"
    assert [row["model"] for row in result["test_scores"]] == ["random-forest", "svr", "xgboost", "stack"] * 2
    assert result["findings"][1].startswith(f"AOD itself helps in “{NAME}”")
    assert_complete_and_labelled(folder)
    assert NAME in svg_texts(folder / "scores.svg")
    assert set(pd.read_csv(folder / "scores.csv")["group"]) == {f"'{NAME}", f"'{NAME} without AOD"}
    assert "<i>" not in (folder / "index.html").read_text("utf-8")


def test_density_says_that_levels_are_nested_and_estimates_its_time(table, tmp_path, cli):
    options = ("--quick", "--synthetic", "--model", "random-forest", "--cv", "block", "--set", "levels=3")
    finished = cli("study", "density", "rows.csv", *options, "--workers", 0, "--output", "out")
    assert "Rough estimate" in finished.stderr
    assert finished.stdout.startswith("SYNTHETIC DATA")
    assert_complete_and_labelled(tmp_path / "out")
    assert "not independent" in (tmp_path / "out" / "index.html").read_text("utf-8")
    assert pd.read_csv("out/levels.csv")["stations"].tolist() == [20, 18, 16]


def test_gaps_on_a_table_finds_that_the_haziest_days_are_unseen(table):
    result = run("study", "gaps", "rows.csv", "--quick", "--set", "model=idw")
    assert result["coverage_by_season"][0]["observed"] == pytest.approx(100 * (table["pm25"] <= 170).mean())
    assert result["bias_of_stations"][0]["mean_all"] == pytest.approx(table["pm25"].mean())
    assert result["bias_of_stations"][0]["difference"] < -5
    assert "are too low: they differ" in result["findings"][-1]
    assert f"by {result['bias_of_stations'][0]['difference_percent']:.1f}% (" in result["findings"][-1]
    observed, filled = result["accuracy"]
    assert filled["bias"] < -20 < 0 < observed["bias"]


def test_options_lie_over_quick_and_quick_over_the_project():
    project = {"density": {"trees": 7, "levels": 5, "folds": 4, "seed": 1}}
    found = study_settings(project, "density", True, ["folds=6", "seed=2", "cv=block"], {"seed": 3, "rows": None})
    chosen = found.model_dump(include={"trees", "levels", "folds", "seed", "cv"})
    assert chosen == {"trees": 20, "levels": 5, "folds": 6, "seed": 3, "cv": ("block",)}
    with pytest.raises(SettingError, match=r"hazemap.toml: studies.density.tree is not a setting"):
        study_settings({"density": {"tree": 1}}, "predictors", False, [], {})
    with pytest.raises(SettingError, match="The option draws is 0"):
        study_settings({}, "density", False, [], {"draws": 0})
    with pytest.raises(SettingError, match="is not KEY=VALUE"):
        study_settings({}, "density", False, ["draws"], {})


def test_a_folder_loses_only_what_an_earlier_run_wrote(tmp_path):
    Folder(tmp_path, "report").write({"index.html": b"first", "old.csv": b"first"})
    (tmp_path / "mine.csv").write_text("mine")
    Folder(tmp_path, "report").write({"index.html": b"second"})
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == {
        "index.html": "second",
        "mine.csv": "mine",
    }
    with pytest.raises(SettingError, match="would be replaced"):
        Folder(tmp_path, "report").write({"mine.csv": b""})
    for path, kind in ((tmp_path, "study gaps"), (tmp_path.parent, "report"), (tmp_path / "mine.csv", "report")):
        with pytest.raises(SettingError, match="Name a new folder"):
            Folder(path, kind)


EASTERN_CHINA = (
    "aod pblh evaporation humidity pressure temperature wind_u wind_v nh3_emissions nox_emissions so2_emissions "
    "voc_emissions ndvi elevation population"
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bth", [*GROUPS["All"], "elevation", "land_cover", "population"]), ("eastern-china", EASTERN_CHINA.split())],
)
def test_the_presets_have_their_studys_predictors(tmp_path, name, expected):
    CliRunner().invoke(app, ["init", str(tmp_path), "--preset", name], catch_exceptions=False)
    project = Project.load(tmp_path)
    found = [variable for source in configured_sources(project) for variable in source.variables([])]
    if "emissions" in project.settings.sources:  # it yields whichever species its files hold
        found += [name for name in PREDICTORS if name.endswith("_emissions")]
    assert sorted(found) == sorted(expected)
