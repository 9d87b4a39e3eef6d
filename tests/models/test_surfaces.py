import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hazemap.grid import Grid, to_points
from hazemap_pipelines.models.spatial.covariance import Covariance, InverseDistance, Subsets
from hazemap_pipelines.models.spatial.surfaces import Surfaces, map_batches


def scattered(random, count):
    return to_points(random.uniform(110, 123, count), random.uniform(27, 41, count))


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (Covariance(20, 0.1, 1, 40), lambda km: np.exp(-km / 20) + (1 + km / 40) * np.exp(-km / 40)),
        (Covariance(500), lambda km: np.exp(-km / 500)),
        (InverseDistance(4, 3), lambda km: (km**2 + 9) ** -2),
    ],
)
def test_a_map_of_many_batches_is_the_sum_over_all_sites(kernel, formula):
    random, grid = np.random.default_rng(0), Grid(11500, 3500, 289, 200)
    sites, weights = scattered(random, 300), random.normal(size=(2, 300))
    weights -= weights.mean(axis=1, keepdims=True)
    mask = random.random(grid.shape) < 0.05
    mask[:60, :60], mask[144:, :144] = True, False
    surfaces = Surfaces(kernel, sites, weights)
    found = map_batches(grid, mask, 2, surfaces.at)
    expected = weights @ formula(cdist(sites, to_points(grid.lons, grid.lats[:, None])[mask]))
    np.testing.assert_allclose(found[:, mask], expected, atol=2e-6 * np.abs(expected).max())
    assert np.isnan(found[:, ~mask]).all()


@pytest.mark.parametrize("power", [0.5, 2, 4, 6, 8])
def test_an_inverse_distance_mean_is_right_to_a_packing_step_at_any_power(power):
    random, grid = np.random.default_rng(0), Grid.covering((116, 33, 118.7, 35))
    sites, readings = to_points(random.uniform(115, 119, 40), random.uniform(32, 36, 40)), random.uniform(5, 300, 40)
    sums = Surfaces(InverseDistance(power, 0.001), sites, np.array([readings, np.ones(40)]))
    found = np.divide(*map_batches(grid, np.ones(grid.shape, bool), 2, sums.at))
    weights = cdist(sites, to_points(grid.lons, grid.lats[:, None]).reshape(-1, 3)) ** -power
    np.testing.assert_allclose(found.ravel(), readings @ weights / weights.sum(axis=0), atol=0.1)


@pytest.mark.parametrize("nugget", [0.05, 0.001])
@pytest.mark.parametrize("kept", [449, 20])
def test_a_subset_of_a_large_network_is_kriged_as_in_the_textbook(nugget, kept):
    random, covariance = np.random.default_rng(0), Covariance(400, nugget)
    points, places = np.repeat(scattered(random, 225), 2, axis=0), scattered(random, 50)
    sites, roots = np.sort(random.permutation(450)[:kept]), random.uniform(8, 12, kept)
    system = np.pad(np.exp(-cdist(points[sites], points[sites]) / 400) + nugget * np.eye(kept), (0, 1), "constant")
    system[:kept, kept] = system[kept, :kept] = 1
    *weights, mean = np.linalg.solve(system, [*roots, 0])
    found = Subsets(covariance.among(points)).solve(sites, roots) @ covariance.between(points[sites], places)
    np.testing.assert_allclose(found, mean + weights @ np.exp(-cdist(points[sites], places) / 400), atol=2e-4)
