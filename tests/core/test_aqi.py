"""Indices against published values and the standards' own tables."""

import tarfile
from dataclasses import replace
from datetime import date
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from hazemap.aqi import INDICES, LEADING
from hazemap.archive.variables import Product, day_variables
from hazemap.pollutants import POLLUTANTS
from hazemap.standards import Limits

DAY = date(2025, 6, 1)
HOURLY = {
    "so2": (150, 500, 650, 800),
    "no2": (100, 200, 700, 1200, 2340, 3090, 3840),
    "co": (5, 10, 35, 60, 90, 120, 150),
    "o3": (160, 200, 300, 400, 800, 1000, 1200),
}


def test_cnemcs_published_hourly_index(data):
    frames = []
    for path in sorted((data / "stations/cnemc/all_pollutants_2019").iterdir()):
        with tarfile.open(path) as tar:
            frames += [pd.read_csv(tar.extractfile(each), index_col=[2, 0, 1]) for each in islice(tar, 5, None, 11)]
    rows = pd.concat(frames).stack().unstack(0).dropna(subset=["AQI", *(each.label for each in POLLUTANTS.values())])
    edition = INDICES["china"].editions[0]
    hourly = replace(edition, limits=edition.limits | {name: Limits(each) for name, each in HOURLY.items()})
    index, _ = hourly.compute({name: rows[each.label] for name, each in POLLUTANTS.items()})
    assert len(rows) > 200_000
    assert (index == rows["AQI"]).mean() > 0.9998
    assert abs(index - rows["AQI"]).max() <= 1


@pytest.mark.parametrize(
    ("index", "name", "values", "expected"),
    [
        ("china", "pm25", [0, 35, 35.1, 75, 100, 500, 900], [0, 50, 51, 100, 132, 500, 500]),
        ("china", "co", [2, 2.001, 4, 9], [50, 51, 100, 125]),
        ("china", "so2", [150, 475, 2620], [100, 150, 500]),
        ("china", "no2", [40, 60, 565], [50, 75, 300]),
        ("china", "o3", [160, 215, 900], [100, 150, 300]),
        ("us-epa-2024", "pm25", [9.09, 9.1, 12, 35.4, 35.9, 225.5, 325.4], [50, 51, 56, 100, 102, 301, 500]),
        ("us-epa-2024", "pm10", [54.9, 55, 154, 604], [50, 51, 100, 500]),
        ("us-epa-2024", "o3", np.array([54.5, 55.1, 78.5]) * 1.962, [50, 51, 126]),
        ("india", "pm25", [30, 31, 45, 60, 90, 250], [50, 51, 75, 100, 200, 400]),
        ("india", "no2", [80.4, 80.5, 400], [100, 101, 400]),
    ],
)
def test_sub_indices(index, name, values, expected):
    assert INDICES[index].compute({name: np.array(values, "f4")}, DAY)[0].tolist() == expected


def test_china_follows_the_edition_in_force():
    days = np.array(["2026-02-28", "2026-03-01"], "datetime64[D]")[:, None]
    values = {"pm25": np.tile([60.5, 60.6, 10], (2, 1)), "pm10": np.tile([0, 0, 120], (2, 1))}
    index, leading = INDICES["china"].compute(values, days)
    assert index.tolist() == [[82, 82, 85], [100, 101, 100]]
    assert (leading.dtype, leading.tolist()) == ("f4", [[0, 0, 1]] * 2)


def test_the_highest_leads_and_a_gap_in_any_is_a_gap():
    values = {"o3": [215, 50, 215], "pm25": [75, 75, np.nan], "no2": [565, 0, 0]}
    index, leading = INDICES["china"].compute(values, DAY)
    np.testing.assert_equal(index, [300, 100, np.nan])
    assert [LEADING[int(code)][1] for code in leading[:2]] == ["no2", "pm25"]
    assert np.isnan(leading[2])
    assert LEADING[int(INDICES["us-epa-2024"].compute(values, DAY)[1][0])][1] == "o3"


def test_an_index_says_which_sub_indices_it_has():
    note = INDICES["us-epa-2024"].note(["no2", "o3", "pm25"])
    assert "sub-indices of PM2.5, O3. Not mapped, and left out: PM10. Those of NO2" in note
    assert INDICES["india"].pollutants(POLLUTANTS) == ("pm25", "pm10", "no2", "o3", "so2")
    assert [each.range for each in INDICES["india"].classes[1:3]] == ["51–100", "101–200"]


@pytest.mark.parametrize("index", INDICES.values(), ids=INDICES)
def test_a_pollutants_class_is_that_of_its_sub_index(index):
    def class_of(values, classes):
        return np.searchsorted([each.below for each in classes], values, "right")

    for edition in index.editions:
        for name, limits in edition.limits.items():
            stored = np.arange(65_000, dtype="f4") * np.float32(POLLUTANTS[name].packing_step)
            stored = stored[stored <= (limits.beyond or limits.daily)[-1]]
            by_value = class_of(stored, edition.classification.classes(limits.daily, limits.step))
            assert (by_value == class_of(edition.compute({name: stored})[0], index.classes)).all(), name


@pytest.mark.parametrize("index", INDICES.values(), ids=INDICES)
def test_packed_values_give_the_same_index_and_leader(index):
    """Few values and many zeros, so that sub-indices tie."""
    random, days = np.random.default_rng(0), np.array([["2026-02-28"], ["2026-03-01"]], "datetime64[D]")
    choices = np.concatenate([np.zeros(300), np.arange(0, 5000, 50), random.integers(0, 3000, 200), [65534, 65535]])
    variables = {name: day_variables(Product.of(each))[name] for name, each in POLLUTANTS.items()}
    stored = {name: random.choice(choices, (2, 50_000)).astype("u2") for name in variables}
    expected = index.compute({name: each.unpack(stored[name]) for name, each in variables.items()}, days)
    found = index.look_up(variables, stored.get, days, [1, 0])
    np.testing.assert_array_equal(found, np.nan_to_num(expected[::-1], nan=65535))
