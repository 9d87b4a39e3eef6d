"""Two steps from a first estimate to the final one, each weighted by the distance from monitors.

The first adds linear terms on the transformed scale, which gives z. The second adds the learners, and two terms for
the bias of transforming back. It works on `(value - inverse(z)) / inverse_slope(z)`, which is linear in the value, so
its result needs no correction.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hazemap.transform import Transform
from hazemap_pipelines.models.default.inputs import StackInputs
from hazemap_pipelines.models.intervals import Intervals
from hazemap_pipelines.models.kernels.rbf import RbfExpansion
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.spatial.geometry import Floats

MEMBERS = ("trees", "kernel", "constant bias", "proportional bias")
_LEAST_Z = 0.5
_LEAST_SHARE = 0.25


def remoteness(distance_km: Floats, middle_km: float) -> Floats:
    """From 0 at a monitor, through a half at `middle_km`, towards 1."""
    return distance_km / (distance_km + middle_km)


def blended(weights: Floats, parts: Floats, far: Floats) -> Floats:
    """`weights` is (2, parts): at a monitor, and far from all."""
    near, remote = weights.astype(parts.dtype) @ parts
    total: Floats = near + far * (remote - near)
    return total


def first_step(inputs: StackInputs, weights: Floats, far: Floats) -> Floats:
    return (inputs.first_guess + blended(weights, inputs.terms, far)).clip(_LEAST_Z)


def members(z: Floats, far: Floats, learned: Sequence[Floats]) -> Floats:
    """The learners have nothing to add at a monitor, so they fade towards it."""
    return np.vstack([*(far * each for each in learned), 1 / z, z])


def second_step(transform: Transform, z: Floats, correction: Floats) -> Floats:
    value = transform.inverse(z)
    return np.asarray(np.maximum(value + transform.inverse_slope(z) * correction, _LEAST_SHARE * value))


@dataclass(frozen=True)
class Stack:
    middle_km: float
    term_weights: Floats
    trees: Trees
    kernel: RbfExpansion
    member_weights: Floats
    intervals: Intervals

    def value(self, inputs: StackInputs) -> Floats:
        far = remoteness(inputs.distance_km, self.middle_km)
        z = first_step(inputs, self.term_weights, far)
        learners = zip((self.trees.predict, self.kernel.predict), self.member_weights.sum(axis=0), strict=False)
        learned = [predict(inputs.features.T) if used else np.zeros_like(far) for predict, used in learners]
        return second_step(self.intervals.transform, z, blended(self.member_weights, members(z, far, learned), far))

    def bounded(self, value: Floats, inputs: StackInputs, widening: Floats) -> Floats:
        """(3, places): the value and its bounds."""
        return self.intervals.around(value, inputs.distance_km, inputs.width_terms, widening)

    def details(self, terms: Iterable[str]) -> dict[str, Any]:
        weights = np.hstack([self.term_weights, self.member_weights]).T.round(4).tolist()
        return {"middle_km": self.middle_km, "weights_near_far": dict(zip([*terms, *MEMBERS], weights, strict=True))}
