"""The spatial folds as scikit-learn splitters. `X` is a data frame with `lon`, `lat` and optionally `station`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from hazemap_pipelines.models.evaluation.folds import SCHEMES, Fold, buffered
from hazemap_pipelines.models.spatial.estimators import monitor_table
from hazemap_pipelines.models.spatial.geometry import Indices


class _SpatialKFold(BaseCrossValidator):  # type: ignore[misc]
    _scheme: str

    def __init__(self, n_splits: int = 10, *, buffer_km: float = 0, random_state: int = 0) -> None:
        self.n_splits = n_splits
        self.buffer_km = buffer_km
        self.random_state = random_state

    def _folds(self, table: pd.DataFrame) -> list[Fold]:
        return SCHEMES[self._scheme](table, self.n_splits, self.random_state)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """The rows to train on and to test. Monitors within `buffer_km` of a tested one are in neither."""
        folds = self._folds(table := monitor_table(X))
        for fold in buffered(table, folds, self.buffer_km) if self.buffer_km else folds:
            yield np.flatnonzero(fold.train), np.flatnonzero(fold.test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Fewer than `n_splits` if `X` has fewer stations or blocks."""
        return self.n_splits if X is None else len(self._folds(monitor_table(X)))


class StationKFold(_SpatialKFold):
    """Holds out whole stations, as `hazemap evaluate --cv station` does."""

    _scheme = "station"


class BlockKFold(_SpatialKFold):
    """Holds out squares of longitude and latitude, as `hazemap evaluate --cv block` does."""

    _scheme = "block"
