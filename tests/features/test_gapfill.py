import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from benchmarks.cases import gapfill as benchmark

ROWS, COLUMNS = np.mgrid[:90, :121]
HOLE = np.hypot(ROWS - 45, COLUMNS - 60) < 25
BASIN = (0.2 + 0.5 * np.exp(-(np.hypot(ROWS - 45, COLUMNS - 60) ** 2) / 300) + 0.1 * np.sin(COLUMNS / 9)).astype("f4")
NOTHING = np.full(BASIN.shape, np.nan, "f4")


def hide(aod, where):
    return np.where(where, np.float32(np.nan), aod)


def fill_gaps(aod, neighbours, model=None, side=10_000):
    filler = benchmark.InMemory(aod.shape, side)
    return filler.fill(aod, {offset: filler.layer(day) for offset, day in neighbours.items()}, model)


def error_in_hole(filled):
    return np.sqrt(np.mean((filled - BASIN)[HOLE] ** 2))


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 3), st.integers(0, 2**16))
def test_observations_stay_and_every_gap_is_filled(height, width, cloud, others, seed):
    random = np.random.default_rng(seed)
    days = random.uniform(-0.05, 4, (others + 1, height, width)).astype("f4")
    gaps = random.random(days.shape) < cloud
    gaps[:, 0, 0] = False
    today, *earlier = hide(days, gaps)
    filled = fill_gaps(today, {-age: day for age, day in enumerate(earlier, 1)})
    assert filled.dtype == np.float32
    assert np.array_equal(filled[~gaps[0]], days[0][~gaps[0]])
    assert ((filled[gaps[0]] >= 0) & (filled[gaps[0]] < 8)).all()


def test_a_constant_field_keeps_its_value_under_heavy_cloud():
    gaps = np.random.default_rng(0).random(BASIN.shape) < 0.99
    assert fill_gaps(hide(np.full_like(BASIN, 0.4), gaps), {}) == pytest.approx(0.4, abs=1e-4)


def test_other_days_and_the_model_each_reveal_a_basin_under_cloud():
    clouded = hide(BASIN, HOLE)
    alone = error_in_hole(fill_gaps(clouded, {}))
    assert error_in_hole(fill_gaps(clouded, {-1: BASIN * np.float32(1.3)})) < alone / 3
    assert error_in_hole(fill_gaps(clouded, {}, BASIN * np.float32(0.7))) < alone / 3


def test_the_fill_has_no_step_at_its_own_gaps_or_at_those_of_other_days():
    hazy, clean = np.full_like(BASIN, 1.5), np.full_like(BASIN, 0.05)
    neighbours = {-1: hide(hazy, COLUMNS > 60), -2: hide(clean, COLUMNS <= 60)}
    slope = (0.2 + 0.004 * COLUMNS).astype("f4")
    filled = fill_gaps(hide(slope, HOLE), neighbours)
    assert max(np.abs(np.diff(filled, axis=axis)).max() for axis in (0, 1)) < 0.012


def test_a_day_without_observations_takes_the_model_or_else_other_days():
    yesterday = {-1: np.full_like(BASIN, 0.3)}
    assert fill_gaps(NOTHING, yesterday, NOTHING) == pytest.approx(0.3, abs=1e-3)
    assert fill_gaps(NOTHING, yesterday, hide(np.full_like(BASIN, 0.9), HOLE)) == pytest.approx(0.9, abs=1e-3)
    assert np.isnan(fill_gaps(NOTHING, {}, NOTHING)).all()


@pytest.mark.parametrize("side", [67, 150])
@pytest.mark.parametrize("cloud", [0.3, 0.97, 1])
def test_the_fill_does_not_depend_on_the_windows(side, cloud):
    random = np.random.default_rng(side)
    days = random.uniform(0, 2, (4, 301, 395)).astype("f4")
    cover = gaussian_filter(random.normal(size=days.shape), (0, 20, 20))
    shares = cloud, 0.5, 0.9, 0.2
    today, *earlier, model = (
        hide(d, c <= np.quantile(c, share)) for d, c, share in zip(days, cover, shares, strict=True)
    )
    neighbours = dict(zip((-1, -3), earlier, strict=True))
    whole = fill_gaps(today, neighbours, model)
    assert np.isfinite(whole).all()
    np.testing.assert_array_equal(fill_gaps(today, neighbours, model, side), whole)


def test_it_beats_nearest_neighbour_under_real_clouds(data):
    notes = next(benchmark.run(quick=True)).notes
    assert notes["hazemap RMSE"] < 0.85 * notes["nearest RMSE"]
    assert abs(notes["hazemap bias"]) < 0.01
