"""What static predictors say about a place: how its usual level differs, and whether any monitor stands in its like."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hazemap_pipelines.models.default.drift import asinh_scaled
from hazemap_pipelines.models.spatial.geometry import Floats
from hazemap_pipelines.models.spatial.network import columns

EFFECT = "land use"
"""The regression's result, as the last predictor of the drift."""
MARGIN = 0.15
"""A place is like the monitors up to this share of their range beyond it. The regression goes no further."""


@dataclass(frozen=True)
class LandUse:
    predictors: tuple[str, ...] = ()
    numbers: Floats = field(default_factory=lambda: np.zeros((7, 0)))
    """By predictor: centre and spread; then, once scaled, the monitors' mean, least and greatest value, the slope, and
    1 if it bounds the area of applicability."""

    @property
    def slopes(self) -> Floats:
        return np.asarray(self.numbers[5])

    def at(self, fields: Iterable[Floats], shape: tuple[int, ...]) -> Floats:
        """From a field of this shape for each predictor, two more.

        The first is the effect, as a share of the mean on the transformed scale, and NaN if no predictor is known. The
        second is how far the place lies beyond the margin, as a share of the monitors' range.
        """
        found, known = np.zeros((2, *shape), np.float32), np.zeros(shape, bool)
        effect, beyond = found
        for values, numbers in zip(fields, self.numbers.T.astype(np.float32), strict=True):
            centre, spread, mean, least, most, slope, bounds = numbers
            scaled, span = asinh_scaled(values, centre, spread), max(most - least, 1)
            within = scaled.clip(least - MARGIN * span, most + MARGIN * span)
            np.fmax(beyond, bounds / span * np.abs(scaled - within), out=beyond)
            if slope:
                known |= (present := ~np.isnan(within))
                np.add(effect, slope * (within - mean), out=effect, where=present)
        effect[~known] = np.nan
        return found

    def added_to(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{EFFECT: self.at(columns(table, self.predictors).T, (len(table),))[0]})
