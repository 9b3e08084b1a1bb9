"""Labelled rows under several weightings, and the passes over them that give losses and derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.core import losses
from jaxlogreg.core.newton import Evaluation
from jaxlogreg.core.rows import Observed
from jaxlogreg.exact.device_passes import DevicePasses
from jaxlogreg.exact.host_passes import HostPasses
from jaxlogreg.runtime.design import Design, Points
from jaxlogreg.runtime.placement import Placement

SCATTERED = 0.1  # with a larger share of entries filled, a dense product forms a Hessian faster than a sparse one
SYMMETRIC_WIDTH = 256  # from here on, a CPU forms a Hessian faster by BLAS, which computes only one triangle
SPARING_WIDTH, FEW_IN_USE = 2048, 0.25

# H·vector for the vectors of some of the trials, which the second argument picks.
Products = Callable[[Points, np.ndarray], Points]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each row of `weights` is a weighting of the rows that sums to 1. A trial names its own by number.

    Points are (trials, outputs, terms). With `has_baseline`, the first of more than two classes has logits of
    zero, and no place in them.
    """

    design: Design
    observed: Observed
    classes: int
    has_baseline: bool
    weights: np.ndarray
    placement: Placement = field(default_factory=Placement.current)
    is_temporary: bool = False  # whether these columns are a choice for a few passes, which would not repay compiling

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves behind the passes, which hold blocks on the devices."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def outputs(self) -> int:
        return self.classes - 1 if self.has_baseline or self.classes == 2 else self.classes

    def evaluate(self, points: Points, weighting: np.ndarray) -> Evaluation:
        """Each trial's mean loss, and its gradient."""
        points = self.with_baseline(points)
        if (columns := self._few_in_use(points)) is None:
            loss, gradient = self._passes.evaluate(points, weighting)
        else:
            loss, gradient = self.on_host.evaluate_few(points, weighting, columns)
        return Evaluation(loss, gradient[:, -self.outputs :])

    def hessians(self, points: Points, weighting: np.ndarray) -> np.ndarray:
        """The Hessian of each trial's mean loss, over its flattened point."""
        design = self.design
        is_scattered = design.is_sparse and design.matrix.nnz < SCATTERED * np.prod(design.matrix.shape, dtype=float)
        if is_scattered or (self._is_dense_on_a_cpu and design.width >= SYMMETRIC_WIDTH):
            return self.host_hessians(points, weighting)
        return self._free_part(self.on_device.outer_sums(losses.pair_curvatures, self.with_baseline(points), weighting))

    def host_hessians(self, points: Points, weighting: np.ndarray) -> np.ndarray:
        """`hessians` with the matrix kept on the host, where its number of columns compiles nothing."""
        return self._free_part(self.on_host.hessians(self.with_baseline(points), weighting))

    def gradient_spreads(self, points: Points, weighting: np.ndarray) -> np.ndarray:
        """Σ weight·g·gᵀ over the rows' gradients: the middle of a sandwich."""
        return self._free_part(self.on_device.outer_sums(losses.pair_spreads, self.with_baseline(points), weighting))

    def group_gradients(self, point: Points, groups: np.ndarray) -> np.ndarray:
        """The gradient (groups, flattened point) of each group's rows, for one trial under the first weighting."""
        has_weight = self.weights[0] > 0
        names, numbers = np.unique(groups[has_weight], return_inverse=True)
        places = np.zeros(len(groups), int)
        places[has_weight] = numbers
        totals = self.on_host.group_gradients(self.with_baseline(point), places, len(names))
        return totals[:, -self.outputs :].reshape(len(names), -1)

    def hessian_diagonals(self, points: Points, weighting: np.ndarray) -> Points:
        return self._passes.hessian_diagonals(self.with_baseline(points), weighting)[:, -self.outputs :]

    def hessian_products(self, points: Points, weighting: np.ndarray) -> Products:
        """The trials' Hessians as an operator, for when they are too large to form."""
        times = self._passes.hessian_products(self.with_baseline(points), weighting)
        return lambda vectors, trials: times(self.with_baseline(vectors), trials)[:, -self.outputs :]

    def with_baseline(self, points: Points) -> Points:
        """The points with a row of zeros for any baseline, as the core's softmax needs them."""
        return np.pad(points, ((0, 0), (1, 0), (0, 0))) if self.has_baseline else points

    @property
    def _is_dense_on_a_cpu(self) -> bool:
        return self.placement.on_cpu and isinstance(self.design.matrix, np.ndarray) and self.design.basis is None

    def _few_in_use(self, points: Points) -> np.ndarray | None:
        """The columns that the points use, if those are a small part of a wide table, as a lasso's are."""
        if not self._is_dense_on_a_cpu or self.design.width < SPARING_WIDTH:
            return None
        columns = np.flatnonzero(points[..., 1:].any((0, 1)))
        return columns if len(columns) < FEW_IN_USE * self.design.width else None

    def _free_part(self, matrices: np.ndarray) -> np.ndarray:
        of_baseline = matrices.shape[1] // self.classes if self.has_baseline else 0
        return matrices[:, of_baseline:, of_baseline:]

    @cached_property
    def on_device(self) -> DevicePasses:
        return DevicePasses(self.design, self.observed, self.weights, self.placement)

    @cached_property
    def on_host(self) -> HostPasses:
        return HostPasses(self.design, self.observed, self.weights, self.placement.host)

    @property
    def _passes(self) -> DevicePasses | HostPasses:
        """On a CPU, SciPy's sparse products are quicker than JAX's."""
        stays = self.is_temporary or (self.design.is_sparse and self.placement.on_cpu)
        return self.on_host if stays else self.on_device
