"""The studies and the report on a small synthetic project, from the providers' formats to the browser."""

import base64
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from hazemap_pipelines.synthetic.scene import write_project
from hazemap_service.cli import app
from hazemap_service.reports.page import Page
from hazemap_service.reports.validation import _add_errors_by_distance
from tests.studies.planted import assert_complete_and_labelled, run

SETTINGS = """
[model]
preset = "idw"

[studies.predictors]
station_rounds = 1
grid.random-forest = { trees = 5, leaf = 3 }
grid.svr = { c = 100, epsilon = 1, gamma = "scale" }
grid.xgboost = { rounds = 5, depth = 3, rate = 0.5 }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("scene"), days=8, box=(116, 39.6, 116.4, 40), stations=40)
    with (folder / "hazemap.toml").open("a") as file:
        file.write(SETTINGS)
    result = CliRunner().invoke(app, ["run", "--project", str(folder), "--workers", "0"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder


def test_all_four_groups_run_with_the_projects_settings(project):
    result = run("study", "predictors", "--project", project)
    assert result["synthetic"]
    groups = {"AOD", "AOD + weather", "AOD + satellite", "All", "All without AOD"}
    assert {row["group"] for row in result["test_scores"]} == groups
    assert_complete_and_labelled(project / "studies" / "predictors")
    assert pd.read_csv(project / "studies/predictors/choices.csv")["setting"][0].startswith("trees 5,")


def test_held_out_stations_give_the_errors_at_distances_that_blocks_miss():
    def report(**counts):
        figures = {"rmse": 9.0, "bias": 0, "coverage": None, "width": None, "kriging": {"rmse": 10.0}}
        return {"by": {"distance": {names[name]: figures | {"n": n} for name, n in counts.items()}}}

    names = {"near": "0-10 km", "middle": "10-25 km", "far": "over 100 km", "none": "no readings"}
    validation = {"station": report(near=500, middle=200, far=99), "block": report(middle=3, far=40, none=50)}
    validation["block"]["degrees"] = 1
    _add_errors_by_distance(page := Page("", "", True), validation, np.array([5.0, 13, 14, 120]))
    assert page.summaries["errors_by_distance"][1][["share_of_cells", "n", "cv"]].to_numpy().tolist() == [
        [0.25, 500, "stations"],
        [0.5, 200, "stations"],
        [0.25, 40, "1° blocks"],
    ]
    assert "Held out 10-25 km from the nearest one" in page.findings[0]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_shows_the_validation_and_needs_no_other_file(project, tmp_path):
    result = run("report", "--project", project, "--period", "2021-01")
    assert [row["method"] for row in result["validation"]] == ["idw", "kriging"] * 2
    alone = tmp_path / "alone.html"
    shutil.copy(result["page"], alone)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        page.goto(alone.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 4 and min(widths) > 200
        assert page.get_by_text("SYNTHETIC DATA: not measurements").is_visible()
        page.set_viewport_size({"width": 390, "height": 700})
        page.wait_for_function("() => [...document.images].every(each => each.complete && each.currentSrc != each.src)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        for address, pixels in page.evaluate(
            "[...document.images].map(each => [each.currentSrc, each.getBoundingClientRect().width])"
        ):
            svg = base64.b64decode(address.partition(",")[2]).decode()
            smallest = min(map(float, re.findall(r"font(?:-size)?: (?:\d+ )?([\d.]+)px", svg)))
            assert smallest * pixels / float(re.search(r'width="([\d.]+)pt"', svg)[1]) > 9.5
        table = page.locator(".scroll", has_text="Median km to a monitor")
        assert table.evaluate("each => (each.scrollLeft = 1000, each.scrollLeft)") > 50
        assert table.locator("td").first.bounding_box()["x"] == table.bounding_box()["x"]
    near = result["errors_by_distance"]
    assert sum(row["share_of_cells"] for row in near) == pytest.approx(1, abs=0.05)
    assert any(f"RMSE of {row['rmse']:.1f} µg/m³ ({row['n']} " in " ".join(result["findings"]) for row in near)
