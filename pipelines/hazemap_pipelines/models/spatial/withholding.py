"""Training cases made by withholding monitors.

Monitors cluster in cities, and most map cells are far from one. A model that only ever estimated a monitor from its
neighbours would never meet that case, so whole blocks are withheld as well as scattered sites.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hazemap.errors import InputError
from hazemap_pipelines.models.spatial.geometry import Indices, Mask, local_axes
from hazemap_pipelines.models.spatial.network import Network, Readings

_GROUPS = 6
_RUN_DAYS, _SAMPLED_RUN_DAYS = 6, 2  # days that withhold the same sites. Short runs spread a sample over the year
_BLOCK_SIDES = (1.0, 5.0)  # in typical gaps
_THINNED_SHARE = 0.04

NO_OVERLAP = "No two stations have a reading on the same day, so there is nothing to interpolate."


class WithheldCase(NamedTuple):
    """Estimate the wanted readings of a day from the usable sites."""

    usable: Mask
    day: int
    wanted: Readings


class StationGroups:
    """Ways to divide a network's stations into groups."""

    def __init__(self, network: Network, rng: np.random.Generator) -> None:
        _, first, self._station_of = np.unique(network.stations, return_index=True, return_inverse=True)
        if len(first) < 2:
            raise InputError(
                "Interpolation needs readings from at least 2 stations. Add stations, or widen the margin."
            )
        if not network.inside.any():
            raise InputError("Training needs a station inside the region, but all stand in the margin around it.")
        self._rng = rng
        self._plane = network.points[first] @ local_axes(network.points)[:2].T
        within = self._plane[network.inside[first]]
        within = within if len(within) > 1 else self._plane
        places = rng.uniform(within.min(axis=0), within.max(axis=0), (1000, 2))
        self.gap_km = max(float(np.median(KDTree(self._plane).query(places)[0])), 1.0)
        """The typical distance from a place among the monitors to the nearest of them."""

    def scattered(self, groups: int) -> Indices:
        return (self._rng.permutation(len(self._plane)) % groups)[self._station_of]

    def blocks(self, groups: int, side_km: float) -> Indices:
        """Squares at a random offset and angle, dealt into groups."""
        angle = self._rng.uniform(0, np.pi / 2)
        turned = self._plane @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        squares, square_of = np.unique(np.floor(turned / side_km + self._rng.random(2)), axis=0, return_inverse=True)
        if len(squares) == 1:
            return self.scattered(groups)
        return (self._rng.permutation(len(squares)) % groups)[square_of.ravel()][self._station_of]


def withheld_cases(network: Network, rng: np.random.Generator, passes: int, most_rows: int) -> Iterator[WithheldCase]:
    """Withhold every reading `passes` times, or a random share of them if that would exceed `most_rows`."""
    groups, days = StationGroups(network, rng), list(network.days)
    share = most_rows / (passes * network.inside[network.readings.sites].sum())
    run_days = min(_RUN_DAYS if share >= 1 else _SAMPLED_RUN_DAYS, 1 + len(days) // 20)
    for turn in range(passes):
        for run, start in enumerate(range(0, len(days), run_days)):
            if (turn + run) % 5 in (0, 2):
                group_of = groups.scattered(_GROUPS)
            else:
                group_of = groups.blocks(_GROUPS, groups.gap_km * np.exp(rng.uniform(*np.log(_BLOCK_SIDES))))
            for group in np.unique(group_of[network.inside]):
                if rng.random() < share:
                    usable = group_of != group
                    targets = ~usable & network.inside
                    if rng.random() < _THINNED_SHARE:  # most of the network is late or down
                        usable &= rng.random(len(network)) < (2 / len(network)) ** rng.uniform(0.3, 1)
                    for day in days[start : start + run_days] if usable.any() else ():
                        if len((wanted := network.on(day).of(targets)).sites):
                            yield WithheldCase(usable, day, wanted)
