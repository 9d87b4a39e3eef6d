"""The presets as scikit-learn regressors on arrays. They fit with the libraries and predict with the kernels.

`options` is the preset's `[model.options]` table. Unlike the maps, predictions are not clipped at zero.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from hazemap.errors import SettingError
from hazemap.settings import suggestion, validate
from hazemap_pipelines.models.blend import Blend
from hazemap_pipelines.models.classic.protocol import FEWEST_ROWS, run_protocol, split_by_year
from hazemap_pipelines.models.classic.search import SearchGrid
from hazemap_pipelines.models.learners import LEARNERS
from hazemap_pipelines.models.stack import fit_single, read_options, stack_learners


class PresetRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, *, options: Mapping[str, Any] | None = None, random_state: Any = 0) -> None:
        self.options = options
        self.random_state = random_state


class _BlendRegressor(PresetRegressor):
    blend_: Blend
    _finite: bool | str = "allow-nan"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._finite is not True
        return tags

    def _training(
        self, X: ArrayLike, y: ArrayLike, fewest: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float64], int]:
        """The checked rows and targets, and the seed."""
        rows, targets = validate_data(
            self, X, y, dtype=np.float32, ensure_all_finite=self._finite, y_numeric=True, ensure_min_samples=fewest
        )
        state = self.random_state
        seed = state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31 - 1)
        return rows, targets.astype(np.float64), int(seed)

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, ensure_all_finite=self._finite, reset=False)
        return self.blend_.predict(rows).astype(np.float64)


class LearnerRegressor(_BlendRegressor):
    """One learner: "random-forest", "extra-trees", "xgboost", "lightgbm" or "svr"."""

    def __init__(
        self, learner: str = "lightgbm", *, options: Mapping[str, Any] | None = None, random_state: Any = 0
    ) -> None:
        super().__init__(options=options, random_state=random_state)
        self.learner = learner

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if self.learner not in LEARNERS:
            raise SettingError(f"There is no learner {self.learner!r}. {suggestion(self.learner, LEARNERS)}")
        learner = validate(LEARNERS[self.learner], self.options or {}, "options")
        self.blend_ = fit_single(self.learner, learner, *self._training(X, y, 2))
        return self


class StackRegressor(_BlendRegressor):
    """The `stack` preset."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` are the rows' stations. Without them, the meta-learner's folds hold out single rows."""
        learners, folds = read_options(self.options or {})
        rows, targets, seed = self._training(X, y, 4)
        stations = np.arange(len(rows)) if groups is None else np.asarray(groups)
        self.blend_ = stack_learners(learners, rows, targets, groups=stations, folds=folds, seed=seed)
        return self


class ClassicRegressor(_BlendRegressor):
    """The `classic` preset, on complete rows. `outcome_` holds the split, the chosen settings and the predictions."""

    _finite = True

    def fit(self, X: ArrayLike, y: ArrayLike, years: ArrayLike | None = None) -> Self:
        """With `years`, each part of the 80:10:10 split keeps their proportions."""
        grid = validate(SearchGrid, self.options or {}, "options")
        rows, targets, seed = self._training(X, y, FEWEST_ROWS)
        check_consistent_length(rows, years)
        split = split_by_year(np.zeros(len(rows)) if years is None else years, seed)
        self.outcome_, self.blend_ = run_protocol(rows, targets, split, grid, seed)
        return self
