"""Models of format 1. The parts that they lack get no weight, so they estimate what they always did."""

import numpy as np

from hazemap.transform import SQUARE_ROOT
from hazemap_pipelines.models.arrays import within
from hazemap_pipelines.models.base import Arrays, Model
from hazemap_pipelines.models.blend import BlendModel
from hazemap_pipelines.models.default.climatology import Climatology, Lasting
from hazemap_pipelines.models.default.drift import Drift
from hazemap_pipelines.models.default.inputs import BACKGROUND_TERMS, TERMS, TrainingRange
from hazemap_pipelines.models.default.kriging import RegionalFit
from hazemap_pipelines.models.default.land_use import LandUse
from hazemap_pipelines.models.default.model import DefaultModel
from hazemap_pipelines.models.default.pooled import PooledRegression
from hazemap_pipelines.models.default.stack import Stack
from hazemap_pipelines.models.interpolation import Idw, Kriging
from hazemap_pipelines.models.intervals import Intervals
from hazemap_pipelines.models.kernels.rbf import RbfExpansion
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.spatial.covariance import Covariance


def model_of_format_1(preset: str, arrays: Arrays) -> Model:
    if preset == "idw":
        return Idw(Intervals(SQUARE_ROOT, arrays["intervals"]), float(arrays["power"]))
    if preset not in ("kriging", "default"):
        return BlendModel.from_arrays(arrays)
    rough_km, nugget, smooth_sill, smooth_km = arrays["covariance"].tolist()
    covariance = Covariance(rough_km, nugget, smooth_sill, smooth_km, arrays["covariance_stretch"])
    if preset == "kriging":
        return Kriging(Intervals(SQUARE_ROOT, arrays["intervals"]), covariance)

    (centre, spread, variance), predictors = arrays["drift"], tuple(arrays["predictors"].tolist())
    drift = Drift(centre, spread, variance, no_slopes := np.zeros(len(centre)))
    climatology = Climatology(arrays["stations"], arrays["positions"], arrays["normals"], arrays["noise"])
    lasting = Lasting(Covariance(), 1.0, np.zeros(len(climatology.stations)))
    region = RegionalFit(predictors, SQUARE_ROOT, covariance, drift, climatology, lasting, np.ones(len(centre), bool))
    seen = TrainingRange(arrays["departures"], float(arrays["roughness"]))
    stack = _stack(within("stack", arrays), len(TERMS))
    background = _stack(within("quiet", arrays), len(BACKGROUND_TERMS))
    return DefaultModel(region, LandUse(), seen, np.inf, stack, background, PooledRegression(0.0, 0.0, no_slopes), ())


def _stack(arrays: Arrays, terms: int) -> Stack:
    """The terms that it lacks come first."""
    weights = np.pad(arrays["term_weights"], [(0, 0), (terms - arrays["term_weights"].shape[1], 0)])
    trees, kernel = Trees.from_arrays(within("trees", arrays)), RbfExpansion.from_arrays(within("kernel", arrays))
    intervals = Intervals(SQUARE_ROOT, arrays["intervals"])
    return Stack(float(arrays["middle_km"]), weights, trees, kernel, arrays["member_weights"], intervals)
