"""Checks of the exact solver, and of the derivatives that pass through the core's fits."""

from collections.abc import Iterator

import jax
import numpy as np
from scipy import sparse

from jaxlogreg import core
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import pack
from jaxlogreg.exact import engine
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.runtime import slabs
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
    likelihood, points = task.likelihood(sample.weights[None], penalised=True), sample.points()
    weighting = np.zeros(len(points), int)

    expected = np.array([formulas.gradient(formulas.cross_entropy, point, sample, 0) for point in points])
    yield (
        path,
        Comparison("gradient against (h − y)·x", likelihood.evaluate(points, weighting).gradient, expected, TOLERANCE),
    )
    hessians = np.array([formulas.hessian(formulas.cross_entropy, point, sample, 0) for point in points[:2]])
    found = (likelihood.host_hessians if is_sparse else likelihood.hessians)(points[:2], weighting[:2])
    yield path, Comparison("Hessian against differences of the formula", found, hessians, DIFFERENCE_TOLERANCE)
    products = likelihood.hessian_products(points[:2], weighting[:2])(expected[:2], np.arange(2))
    bent = np.einsum("kij,kj->ki", hessians, expected[:2].reshape(2, -1))
    yield path, Comparison("Hessian product against the same", products, bent, DIFFERENCE_TOLERANCE)

    # One strength is fitted by the compiled loop, where the rows are dense, and two are driven by the host.
    for l2 in [np.array([L2, 2 * L2])] if is_sparse else [np.array([L2]), np.array([L2, 2 * L2])]:
        fits = engine.solve(task, sample.weights[None], np.zeros(len(l2), int), Penalty(0 * l2, l2), SILENT).theta
        of_loss = np.array([formulas.gradient(formulas.cross_entropy, theta, sample, 0) for theta in fits])
        of_ridge = l2[:, None, None] * formulas.coefficients_of(fits)
        yield path, Comparison(f"{len(l2)} at once: (h − y)·x balances the ridge", -of_ridge, of_loss, FIT_TOLERANCE)


def compare_implicit(sample: Sample) -> Iterator[tuple[str, Comparison]]:
    """The derivative of a score of the fit, against −H⁻¹·∂g/∂input from the formulas."""
    probe = sample.points()[0]
    probe = probe if sample.classes == 2 else probe - probe.mean(0)  # so that it ignores what softmax ignores
    kernel = slabs.compiled(_score_gradient, Placement.current().on_cpu)
    with jax.enable_x64(True):
        targets = sample.y.astype(float) if sample.classes == 2 else np.eye(sample.classes)[sample.y]
        found, theta = jax.device_get(
            kernel((np.full(probe.shape[1] - 1, L2), sample.weights, sample.X), targets, probe)
        )

    hessian = formulas.hessian(formulas.cross_entropy, theta, sample, L2)
    pull = -np.linalg.lstsq(hessian, probe.ravel(), rcond=DIFFERENCE_TOLERANCE)[0].reshape(probe.shape)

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
    given: tuple[jax.Array, ...], y: jax.Array, probe: jax.Array
) -> tuple[tuple[jax.Array, ...], jax.Array]:
    def score(given: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        l2, weights, X = given
        theta = pack(core.solve(X, y, l2=l2, weights=weights, classes=max(2, len(probe))).params)
        return (theta * probe).sum(), theta

    gradient, theta = jax.grad(score, has_aux=True)(given)
    return gradient, theta
