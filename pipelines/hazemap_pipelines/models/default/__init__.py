"""The `default` preset: kriging with a daily drift on the predictors, under a stack of learners."""

from collections.abc import Sequence

import pandas as pd
from pydantic import Field

from hazemap.settings import Settings
from hazemap_pipelines.models.base import Preset
from hazemap_pipelines.models.default.model import DefaultModel
from hazemap_pipelines.models.settings import ModelSettings


class DefaultOptions(Settings):
    training_rows: int = Field(100_000, ge=1000, le=5_000_000)
    """The most cases to learn from."""


def _fit(table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings) -> DefaultModel:
    from hazemap_pipelines.models.default.fitting import fit_default  # loading a model must not import LightGBM

    return fit_default(table, predictors, settings)


PRESET = Preset(_fit, DefaultModel, DefaultOptions)
