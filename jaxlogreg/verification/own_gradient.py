"""Checking a user's own gradient, written as textbooks write it, and naming the mistake in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa

from jaxlogreg import model
from jaxlogreg.errors import InputError
from jaxlogreg.results.display import Displayed
from jaxlogreg.verification import formulas, step_sizes
from jaxlogreg.verification.report import relative_error
from jaxlogreg.verification.samples import Sample

Textbook = Callable[[Any, Any, Any], Any]  # f(theta, X, y)

TOLERANCE = 1e-6
FLOAT32_TOLERANCE = 1e-4
LOOKS_LIKE = 1e-4  # how closely a gradient must match a known mistake to be named for it
LENGTHS = (1.0, 0.3, 2.0)  # of the random θ at which it is tried
SIGNATURE = "(theta, X, y), where the first column of X is ones and theta[0] is the intercept"


@dataclass(frozen=True, repr=False)
class OwnGradientReport(Displayed):
    """`columns` has each way of finding the gradient at one θ. `mistakes` is empty if the user's is right."""

    theta: np.ndarray
    columns: dict[str, np.ndarray]
    error: float
    mistakes: list[str]
    notes_on_method: list[str]
    errors_by_step: dict[str, np.ndarray]  # of finite differences, against each gradient that they should match

    @property
    def passed(self) -> bool:
        return not self.mistakes

    @property
    def answer(self) -> str:
        if self.passed:
            return f"Your gradient is right: its largest relative error is {self.error:.0e}."
        return " ".join(["Your gradient FAILED the check.", *self.mistakes])

    @property
    def notes(self) -> list[str]:
        return self.notes_on_method

    def summary(self) -> pa.Table:
        names = ["theta[0] (intercept)", *(f"theta[{at}]" for at in range(1, len(self.theta)))]
        figures = {name: pa.array(values, from_pandas=True) for name, values in self.columns.items()}
        return pa.table({"coordinate": names, "at": self.theta, **figures})


def check(gradient: Textbook, objective: Textbook | None, sample: Sample) -> OwnGradientReport:
    if sample.classes != 2:
        raise InputError(f"gradient is checked on two classes, but y has {sample.classes}. Give other labels, or none.")
    X, y = formulas.with_ones(sample.X), sample.y.astype(float)
    directions = np.random.default_rng(1).standard_normal((len(LENGTHS), X.shape[1])) / np.sqrt(X.shape[1])
    points = np.array(LENGTHS)[:, None] * directions
    h = formulas.sigmoid(points @ X.T)
    formula = (h - y) @ X / len(y)
    with jax.enable_x64(True):
        results = [np.asarray(_call("gradient", gradient, theta, X, y)) for theta in points]
        function = objective or _mean_log_loss
        differences = np.array(
            [formulas.central_differences(lambda at: _value(function, at, X, y), at) for at in points]
        )
        autodiff = _by_autodiff(function, points[0], X, y)
        nearby = np.array([_call("objective", function, at, X, y).item() for at in step_sizes.nudged(points[0])])

    expected, shape = formula if objective is None else differences, results[0].shape
    columns = {"yours": np.full(X.shape[1], np.nan), "(h − y)·x": formula[0], "autodiff": autodiff}
    columns["finite differences"] = differences[0]
    notes = [f"It was tried at {len(points)} points on {len(y)} rows, and the table shows the first."]
    if objective is not None:
        notes.append("It is held to finite differences of your objective. (h − y)·x is the mean log-loss's gradient.")
    right = {"(h − y)·x": formula[0]} if objective is None else {"autodiff": autodiff}
    by_step = {name: step_sizes.errors(nearby, each) for name, each in right.items() if np.isfinite(each).all()}
    if shape != points[0].shape:
        by_step = by_step or {"(h − y)·x": step_sizes.errors(nearby, formula[0])}
        return OwnGradientReport(points[0], columns, np.inf, [_wrong_shape(shape, X.shape)], notes, by_step)
    found = np.array(results, float)
    error = relative_error(found, expected)
    is_right = error <= (FLOAT32_TOLERANCE if results[0].dtype == np.float32 else TOLERANCE)
    stray = expected - formula + ((h - y) * h * (1 - h)) @ X / len(y)
    unsquashed = expected - formula + (points @ X.T - y) @ X / len(y)
    mistakes = (
        [] if is_right else _diagnose(found, [expected, stray, unsquashed], points, len(y), objective is not None)
    )
    by_step = {"yours": step_sizes.errors(nearby, found[0])} | by_step
    return OwnGradientReport(points[0], columns | {"yours": found[0]}, error, mistakes, notes, by_step)


def _mean_log_loss(theta: Any, X: Any, y: Any) -> Any:
    return model.loss(model.Params(theta[1:], theta[0]), X[:, 1:], y)


def _call(role: str, function: Textbook, *arguments: np.ndarray) -> Any:
    """The function on copies, which it may change: as NumPy arrays or, if it cannot take those, as JAX's."""
    try:
        try:
            found = function(*map(np.copy, arguments))
        except AttributeError:
            found = function(*map(jnp.asarray, arguments))
        if found is None:
            raise InputError(f"{role} returned None. End it with a return statement.")
        if isinstance(found, tuple) and len(set(map(np.shape, found))) > 1:
            raise InputError(f"{role} returned {len(found)} things of different shapes. Return the {role} alone.")
        return np.asarray(found, getattr(found, "dtype", float))
    except InputError:
        raise
    except Exception as error:  # the function is the user's, and may fail in any way
        theta, X, y = (each.shape for each in arguments)
        raise InputError(
            f"{role} raised {type(error).__name__}: {error!s:.200}. It is called as {role}{SIGNATURE}. "
            f"The shapes were {theta}, {X} and {y}."
        ) from error


def _value(objective: Textbook, theta: np.ndarray, X: np.ndarray, y: np.ndarray) -> float:
    value = _call("objective", objective, theta, X, y)
    if value.size != 1 or not np.isfinite(value).all():
        raise InputError(f"objective must return one finite number, not {value!r:.80}. Take the mean over the rows.")
    return float(value.item())


def _by_autodiff(objective: Textbook, theta: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """NaN for an objective in NumPy, which JAX cannot differentiate."""
    try:
        return np.asarray(jax.grad(lambda at: jnp.sum(objective(at, jnp.asarray(X), jnp.asarray(y))))(theta))
    except (TypeError, ValueError, AttributeError):
        return np.full(len(theta), np.nan)


def _wrong_shape(shape: tuple[int, ...], of_X: tuple[int, ...]) -> str:
    rows, terms = of_X
    hints = {
        (terms - 1,): "The intercept is missing: theta[0] has a gradient too, from the column of ones.",
        (): "That looks like the objective, or a sum over the coordinates. Sum over the rows alone.",
        (rows,): "That is one value a row. Multiply h − y by X, and take the mean over the rows.",
        (rows, terms): "That is one gradient a row. Take their mean, with axis=0.",
        (terms, rows): "A column was broadcast against a row. Keep h and y both of the shape (rows,).",
    }
    hint = hints.get(shape, "Flatten it, or check for a stray axis.")
    return f"It has the wrong shape, {shape}, where theta has {(terms,)}. {hint}"


def _diagnose(
    found: np.ndarray, variants: list[np.ndarray], points: np.ndarray, rows: int, has_objective: bool
) -> list[str]:
    """The fewest of the usual mistakes that would give what was found.

    `variants` has the right gradient, that with an extra factor h·(1 − h), and that with no sigmoid.
    """
    expected, stray, unsquashed = variants
    if not np.isfinite(found).all():
        return ["It is not finite. Look for a division by zero, or for the log of a number that is not positive."]
    sign = "The sign is reversed: the gradient of a loss has h − y, not y − h."
    summed = f"It is a sum where the objective is a mean: divide by the number of rows, {rows}."
    averaged = f"It is a mean where the objective is a sum: do not divide by the number of rows, {rows}."
    extra = "It has a stray factor h·(1 − h). That belongs to squared error; for log-loss it cancels."
    bases = [
        (expected, []),
        (stray, [extra]),
        (unsquashed, ["The sigmoid is missing: h is sigmoid(X @ theta), not X @ theta."]),
    ]
    sizes = [(1, []), (rows, [summed]), (1 / rows, [averaged])]
    for base, of_base in bases:
        for size, of_size in sizes:
            for direction, of_sign in ((1, []), (-1, [sign])):
                rest = _explain_rest(found / (size * direction), base, points, has_objective)
                if rest is not None and (named := of_sign + of_size + of_base + rest):
                    return named
    ratio = np.sum(found * expected) / np.sum(expected**2)
    if relative_error(found, ratio * expected) < LOOKS_LIKE * abs(ratio):
        return [f"It is {ratio:.6g} times what it should be. Check the constant in front."]
    worst = int(np.abs(found - expected).max(0).argmax())
    return [f"It differs most at theta[{worst}], and matches none of the usual mistakes."]


def _explain_rest(found: np.ndarray, expected: np.ndarray, points: np.ndarray, has_objective: bool) -> list[str] | None:
    """The mistakes with the intercept or a ridge that account for the whole difference, or None if none do."""

    def matches(guess: np.ndarray) -> bool:
        return relative_error(found, guess) < LOOKS_LIKE

    def strength(part: np.ndarray) -> float:
        return float(np.sum((found - expected) * part) / np.sum(part**2))

    coefficients = formulas.coefficients_of(points)
    intercept = points - coefficients
    if matches(expected):
        return []
    if matches(formulas.coefficients_of(expected)):
        return ["The intercept is missing: its gradient is the mean of h − y, not 0."]
    on_intercept, on_coefficients = strength(intercept), strength(coefficients)
    penalised = f"The intercept is penalised, by {on_intercept:.4g}·theta[0]. Leave theta[0] out of the penalty."
    if matches(expected + on_intercept * intercept):
        return [penalised if on_intercept > 0 else "The objective penalises the intercept, but the gradient does not."]
    if not matches(expected + on_intercept * intercept + on_coefficients * coefficients):
        return None
    if has_objective:
        ridge = f"Its ridge differs from the objective's by {on_coefficients:.4g}·theta."
    else:
        ridge = (
            f"It has a ridge of {on_coefficients:.4g}·theta, which the mean log-loss lacks: pass your objective too."
        )
    return [ridge] if matches(expected + on_coefficients * coefficients) else [penalised, ridge]
