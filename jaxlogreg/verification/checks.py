"""Gradient checks: autodiff and training's own gradient, against NumPy formulas and finite differences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa

from jaxlogreg import model
from jaxlogreg.core import descent, losses
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import pack, unpack
from jaxlogreg.descent.batches import Examples, Fixed, Selection
from jaxlogreg.descent.loop import batch_loss
from jaxlogreg.errors import InputError
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.results.display import Displayed
from jaxlogreg.runtime.design import Design, dense
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.studies import inputs
from jaxlogreg.verification import formulas

TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
DIFFERENCE_TOLERANCE = 1e-6
EXTREME_LOGITS = (0.0, 17.0, -17.0, 100.0, -100.0, 1e4, -1e4)
L1, L2 = 0.03, 0.2
MAX_ROWS, MAX_COLUMNS = 256, 40


class Check(NamedTuple):
    loss: str
    dtype: str
    check: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # NaN fails


@dataclass(frozen=True, repr=False)
class GradientReport(Displayed):
    checks: list[Check]
    device: str

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def answer(self) -> str:
        failed = sum(not check.passed for check in self.checks)
        verdict = (
            f"{failed} of {len(self.checks)} gradient checks FAILED"
            if failed
            else f"All {len(self.checks)} gradient checks passed"
        )
        return f"{verdict} on {self.device}."

    def summary(self) -> pa.Table:
        return pa.Table.from_pylist(
            [check._asdict() | {"result": "ok" if check.passed else "FAILED"} for check in self.checks]
        )


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    classes: int


def check_gradients(
    loss: Callable[..., Any] | None = None,
    derivative: Callable[..., Any] | None = None,
    X: Any = None,
    y: Any = None,
    **settings: Any,
) -> GradientReport:
    """Check the built-in losses, or `loss(logit, y)`, on generated rows or on a sample of X and y.

    `derivative(logit, y)` is the claimed ∂loss/∂logit; alone, it is a claim about cross-entropy. Without it, a
    loss that is nearly a built-in one is held to that one's formula, and any other to finite differences.

    >>> check_gradients(loss=lambda z, y: 1.001 * jax.nn.softplus((1 - 2 * y) * z)).passed
    False
    """
    own = loss is not None or derivative is not None
    if X is not None:
        samples = [_users_sample(X, y, settings)]
    elif y is not None or settings:
        raise InputError("y and settings describe data. Pass X too.")
    else:
        samples = [_generated_sample(classes) for classes in ((2,) if own else (2, 3))]
    checks: list[Check] = []
    for sample in samples:
        for each in [loss or "cross_entropy"] if own else list(formulas.BUILT_IN):
            name = (each if isinstance(each, str) else "your loss") + ", softmax" * (sample.classes > 2)
            reference = formulas.reference(each, derivative, sample.classes)
            for dtype in TOLERANCE:
                with jax.enable_x64(dtype == "float64"):
                    checks += [Check(name, dtype, *found) for found in _compare(each, reference, sample, dtype)]
    return GradientReport(checks, Placement.current().describe())


def _generated_sample(classes: int) -> Sample:
    random = np.random.default_rng(0)
    return Sample(random.standard_normal((48, 4)), np.arange(48) % classes, random.uniform(0.2, 2, 48), classes)


def _users_sample(X: Any, y: Any, keys: dict[str, Any]) -> Sample:
    """Some of the user's rows and columns, standardised, so that differences of one size suit them all."""
    data, _ = inputs.prepare(X, y, keys, descent=False)
    random = np.random.default_rng(0)
    rows, columns = (
        np.sort(random.permutation(among)[:most])
        for among, most in ((data.split.train, MAX_ROWS), (data.design.width, MAX_COLUMNS))
    )
    sample = dense(data.design.take(rows)[:, columns]) - data.design.centre[columns]
    spread = sample.std(0)
    return Sample(
        (sample - sample.mean(0)) / np.where(spread > 0, spread, 1), data.y[rows], data.weights[rows], data.classes
    )


def _points(sample: Sample, dtype: str) -> np.ndarray:
    """(points, outputs, terms): an ordinary point, then those that put every row at an extreme logit."""
    shape = 1 if sample.classes == 2 else sample.classes, sample.X.shape[1] + 1
    points = np.zeros((1 + len(EXTREME_LOGITS), *shape))
    points[0] = np.random.default_rng(1).standard_normal(shape) / np.sqrt(shape[1])
    points[1:, -1, 0] = EXTREME_LOGITS
    return points.astype(dtype)


def _error(found: Any, expected: np.ndarray, floor: float = 1e-2) -> float:
    """The largest error of any point, relative to that point's largest component."""
    found, expected = (np.reshape(np.asarray(each, float), (len(expected), -1)) for each in (found, expected))
    with np.errstate(invalid="ignore"):
        return float(np.max(np.abs(found - expected).max(1) / np.maximum(np.abs(expected).max(1), floor)))


def _compare(
    loss: Any, reference: formulas.Reference, sample: Sample, dtype: str
) -> Iterator[tuple[str, float, float]]:
    X, weights = sample.X.astype(dtype), (sample.weights / sample.weights.mean()).astype(dtype)
    y, points = sample.y.astype(dtype if sample.classes == 2 else np.int32), _points(sample, dtype)

    def objective(point: Any) -> jax.Array:
        params = unpack(point)
        row_losses = losses.values(loss, model.linear_logits(params, X), jnp.asarray(y))
        return jnp.average(row_losses, weights=weights) + model.penalty(params.coef, L1, L2)

    def trained(point: jax.Array) -> jax.Array:
        examples = Examples(
            jnp.asarray(X), Observed(jnp.asarray(y)), jnp.asarray(weights), jnp.asarray(weights), Fixed(32)
        )
        of_rows = batch_loss(examples, Selection(jnp.arange(len(X)), len(X), len(X)), 0, loss, None)
        return pack(descent.objective_and_slope(unpack(point), of_rows, Penalty(None, L2))[1])

    def formula(point: np.ndarray, l1: float = L1) -> np.ndarray:
        return formulas.gradient(
            reference.derivative, point.astype(float), X.astype(float), sample.y, weights.astype(float), l1, L2
        )

    tolerance, against = max(TOLERANCE[dtype], reference.accuracy), f"against {reference.name}"
    expected, smooth = (np.array([formula(point, l1) for point in points]) for l1 in (L1, 0))
    values, autodiff = jax.jit(jax.vmap(jax.value_and_grad(objective)))(points)
    training = jax.jit(jax.vmap(trained))(points)
    yield f"autodiff, alone, {against}", _error(jax.grad(objective)(points[0]), expected[:1]), tolerance
    for place, at in (("", slice(1)), (" at logit 0", slice(1, 2)), (" at ±17, ±100, ±1e4", slice(2, None))):
        yield f"autodiff, jit and vmap{place}", _error(np.asarray(autodiff)[at], expected[at]), tolerance
        yield f"training gradient{place}", _error(np.asarray(training)[at], smooth[at]), tolerance
    yield "loss values that are not finite", float(np.sum(~np.isfinite(values))), 0.0
    if dtype == "float64":
        differences = formulas.central_differences(
            lambda point: np.asarray(objective(jnp.asarray(point))), points[0], 1e-6
        )
        yield (
            "autodiff against finite differences",
            _error(np.asarray(autodiff)[:1], differences[None]),
            DIFFERENCE_TOLERANCE,
        )

    if reference.accuracy == 0:  # differences of differences are too rough to judge by
        second = np.array(
            [
                formulas.central_differences(lambda point: formula(point, 0), point.astype(float), 1e-5)
                for point in points[:2]
            ]
        )
        limit = max(tolerance, DIFFERENCE_TOLERANCE)
        yield (
            "Hessian against differences of the formula",
            _error(jax.jit(jax.vmap(jax.hessian(objective)))(points[:2]), second),
            limit,
        )
        if loss == "cross_entropy" and dtype == "float64":
            ridge = L2 * np.diag(np.tile(np.arange(points.shape[2]) > 0, points.shape[1]))
            likelihood = ExactTask(Design.of(X), Observed(sample.y), sample.classes, "none", "none").likelihood(
                weights[None], penalised=True
            )
            weighting = np.zeros(len(points), int)
            gradient = likelihood.evaluate(points, weighting)[1] + (points.reshape(len(points), -1) @ ridge).reshape(
                points.shape
            )
            yield "exact solver's gradient", _error(gradient, smooth), tolerance
            yield (
                "exact solver's Hessian",
                _error(likelihood.hessians(points[:2], weighting[:2]) + ridge, second),
                limit,
            )
