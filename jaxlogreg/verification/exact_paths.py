"""Checks of the exact solver, and of the derivatives that pass through the core's fits."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxlogreg import core
from jaxlogreg.core import passes, plan
from jaxlogreg.core.matrix import Pass
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import Family
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import pack
from jaxlogreg.exact import engine
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.runtime import batched
from jaxlogreg.runtime.chunks import SILENT
from jaxlogreg.runtime.design import Design
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.verification import formulas
from jaxlogreg.verification.report import Comparison
from jaxlogreg.verification.samples import Sample

L2 = 0.2
TOLERANCE = 1e-11
FIT_TOLERANCE = 1e-7  # a fit stops at a residual of 1e-10
DIFFERENCE_TOLERANCE = 1e-6


def compare_solver(sample: Sample, is_sparse: bool) -> Iterator[tuple[str, Comparison]]:
    path = "sparse exact solver" if is_sparse else "exact solver"
    sample = sample.thinned() if is_sparse else sample
    design = Design.of(sparse.csr_array(sample.X) if is_sparse else sample.X)
    task = ExactTask(design, Observed(sample.y), sample.classes, "none", "none")
    likelihood, points = task.likelihood(sample.weights[None]), sample.points()
    block_rows = plan.block_rows(likelihood.shape(Family.RIDGE, len(points)), likelihood.placement.limits)
    matrix = likelihood.on_host(points.size) if is_sparse else likelihood.on_devices(block_rows)

    expected = np.array([formulas.gradient(formulas.cross_entropy, point, sample, 0) for point in points])
    with jax.enable_x64(True):
        gradients, pair_grams, products = jax.device_get(matrix.reduce(Pass(_derivatives), points, expected))
    yield path, Comparison("gradient against (h − y)·x", gradients, expected, TOLERANCE)
    hessians = np.array([formulas.hessian(formulas.cross_entropy, point, sample, 0) for point in points[:2]])
    found = passes.join_pairs(pair_grams[:2])
    yield path, Comparison("Hessian against differences of the formula", found, hessians, DIFFERENCE_TOLERANCE)
    of_formula = np.einsum("kij,kj->ki", hessians, expected[:2].reshape(2, -1))
    yield path, Comparison("Hessian product against the same", products[:2], of_formula, DIFFERENCE_TOLERANCE)

    l2 = np.array([L2, 2 * L2])
    fits = engine.solve(task, sample.weights[None], Penalty(0 * l2, l2), SILENT).theta
    of_loss = np.array([formulas.gradient(formulas.cross_entropy, theta, sample, 0) for theta in fits])
    of_ridge = l2[:, None, None] * formulas.coefficients_of(fits)
    yield path, Comparison("at the optimum, (h − y)·x balances the ridge", -of_ridge, of_loss, FIT_TOLERANCE)


def _derivatives(block: Any, points: Any, vectors: Any) -> tuple[Any, Any, Any]:
    """Three of the solver's passes as one, which is one compilation."""
    _, gradients = passes.LOSS_AND_GRADIENT.visit(block, points)
    return gradients, passes.PAIR_CURVATURES.visit(block, points), passes.HESSIAN_PRODUCT.visit(block, points, vectors)


def compare_implicit(sample: Sample) -> Iterator[tuple[str, Comparison]]:
    """The derivative of a score of the fit, against −H⁻¹·∂g/∂input from the formulas."""
    cotangent = sample.points()[0]
    if sample.classes > 2:
        cotangent = cotangent - cotangent.mean(0)  # so that it ignores what softmax ignores
    kernel = batched.compiled(_score_gradient, Placement.current().has_cpu_layout)
    with jax.enable_x64(True):
        targets = sample.y.astype(float) if sample.classes == 2 else np.eye(sample.classes)[sample.y]
        found, theta = jax.device_get(
            kernel((np.full(cotangent.shape[1] - 1, L2), sample.weights, sample.X), targets, cotangent)
        )

    hessian = formulas.hessian(formulas.cross_entropy, theta, sample, L2)
    pull = -np.linalg.lstsq(hessian, cotangent.ravel(), rcond=DIFFERENCE_TOLERANCE)[0].reshape(cotangent.shape)

    def slope(weights: np.ndarray, X: np.ndarray) -> float:
        changed = sample._replace(X=X, weights=weights / weights.mean())
        return float(np.sum(pull * formulas.gradient(formulas.cross_entropy, theta, changed, L2)))

    def with_first_row(row: np.ndarray) -> float:
        return slope(sample.weights, np.vstack([row, sample.X[1:]]))

    expected = {
        "each column's l2": np.sum(pull * theta, 0)[1:],
        "the row weights": formulas.central_differences(lambda weights: slope(weights, sample.X), sample.weights),
        "a row of X": formulas.central_differences(with_first_row, sample.X[0]),
    }
    for (name, values), ours in zip(expected.items(), (found[0], found[1], found[2][0]), strict=True):
        yield (
            "through core.solve",
            Comparison(f"with respect to {name}", ours[None], values[None], DIFFERENCE_TOLERANCE),
        )


def _score_gradient(
    given: tuple[jax.Array, ...], y: jax.Array, cotangent: jax.Array
) -> tuple[tuple[jax.Array, ...], jax.Array]:
    def score(given: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        l2, weights, X = given
        theta = pack(core.solve(X, y, l2=l2, weights=weights, classes=max(2, len(cotangent))).params)
        return (theta * cotangent).sum(), theta

    gradient, theta = jax.grad(score, has_aux=True)(given)
    return gradient, theta
