"""The objective, its gap to the minimum and the size of its gradient, at any number of points."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxlogreg import model
from jaxlogreg.core import derivatives, descent, losses
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.theta import unpack
from jaxlogreg.descent import batches, loop, planning
from jaxlogreg.descent.batches import Examples, Placed, Selection
from jaxlogreg.descent.task import DescentTask, dtype_of
from jaxlogreg.model import Params
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import batched, programs
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.runtime.threads import in_threads

CPU_POINTS, GPU_POINTS = 128, 256  # that are measured at once, at most
CPU_LOGITS = 512  # of a row, for those


class Minimiser(NamedTuple):
    """A point at or near an objective's minimum, on the scaled columns."""

    point: Points
    gradient: Points  # of the loss and the ridge there, on all training rows


class Measures(NamedTuple):
    height: np.ndarray  # the objective or, given a minimiser, how far it is above that
    gradient_norm: np.ndarray  # of the least subgradient, on the scaled columns. NaN unless it was asked for.


@dataclass(frozen=True)
class Evaluator:
    """Measures points on scaled rows that it holds on the device, in the precision of their trials."""

    placement: Placement
    points_at_once: int
    has_intercept: bool
    placed: Placed
    rows: np.ndarray  # any first few are a fair sample too
    factors: np.ndarray | None = None  # of their weights, if they were drawn with unequal chances

    @classmethod
    def of(cls, task: DescentTask, placed: Placed) -> "Evaluator":
        """On all the training rows."""
        most = min(CPU_POINTS, max(1, CPU_LOGITS // task.classes)) if task.placement.has_cpu_layout else GPU_POINTS
        most = min(most, planning.widest(task))
        return cls(task.placement, task.placement.divisible(most), task.design.has_intercept, placed, task.split.train)

    def among(self, rows: np.ndarray, chances: np.ndarray) -> "Evaluator":
        """On a sample of the rows. It lets go of the others, so that a result can keep it."""
        factors = len(rows) / len(self.rows) / chances
        placed, places = batches.among(self.placed, rows, self.placement)
        return replace(self, placed=placed, rows=places, factors=factors)

    def measure(
        self,
        points: Points,
        trial: Trial,
        minimiser: Minimiser | None,
        with_gradient: bool = True,
        most_rows: Any = None,
    ) -> Measures:
        """The measures of the points, on the objective of `trial`."""
        placement, dtype, size = self.placement, dtype_of(trial), self.points_at_once
        rows, penalty = self.rows[:most_rows], Penalty(*np.array([trial["l1"], trial["l2"]], dtype))
        examples = self._examples(trial, rows, has_unit_mean=minimiser is None)
        about = [Minimiser._make(each.astype(dtype) for each in minimiser)] if minimiser else []
        with jax.enable_x64(dtype == "float64"):
            fixed = *placement.put([*about, penalty, examples]), batches.select(rows, len(examples.weights), placement)

        @np.errstate(all="ignore")
        def run(start: int) -> tuple[np.ndarray, np.ndarray]:
            own = points[start : start + size]
            changes = own if minimiser is None else own - minimiser.point  # in float64, to keep a small one's digits
            with jax.enable_x64(dtype == "float64"):
                placed = placement.put(batched.padded(changes, size, dtype), split=0)
                if minimiser is None:
                    return tuple(
                        jax.device_get(_objectives(placed, *fixed, trial["loss"], with_gradient, self.has_intercept))
                    )
                excess, norms = jax.device_get(_excesses(placed, *fixed, with_gradient, self.has_intercept))
            gaps = excess[: len(own)] + _beside_the_excess(own, changes, minimiser, trial)
            return np.maximum(gaps, 0), norms[: len(own)]

        found = in_threads(run, range(0, len(points), size), placement.threads)
        return Measures._make(np.concatenate(part, dtype=float)[: len(points)] for part in zip(*found, strict=True))

    def _examples(self, trial: Trial, rows: np.ndarray, has_unit_mean: bool) -> Examples:
        examples = batches.of_trial(self.placed, trial)
        if self.factors is None:
            return examples
        weights: Any = np.array(examples.weights)
        weights[self.rows] *= self.factors
        return examples._replace(weights=weights / weights[rows].mean() if has_unit_mean else weights)


def _beside_the_excess(points: Points, changes: Points, minimiser: Minimiser, trial: Trial) -> np.ndarray:
    """The part of a gap that needs no rows: docs/method.md derives it."""
    of_tangent = np.tensordot(changes, minimiser.gradient, 2)
    of_ridge = trial["l2"] / 2 * np.einsum("pkt,pkt->p", changes[..., 1:], changes[..., 1:])
    of_lasso = trial["l1"] and trial["l1"] * np.sum((np.abs(points) - np.abs(minimiser.point))[..., 1:], (1, 2))
    return np.asarray(of_tangent + of_ridge + of_lasso)


@partial(programs.jit, effort=programs.Effort.FULL, static_argnums=(4, 5, 6))
def _objectives(
    points: Array,
    penalty: Penalty,
    examples: Examples,
    rows: Selection,
    loss: Any,
    with_gradient: bool,
    has_intercept: bool,
) -> tuple[Array, Array]:
    def one(params: Params) -> tuple[Array, Any]:
        value, slope = descent.objective_and_slope(params, loop.batch_loss(examples, rows, 0, loss, None), penalty)
        return value, _norm(slope, has_intercept) if with_gradient else jnp.nan

    return jax.vmap(one)(unpack(points))


@partial(programs.jit, effort=programs.Effort.FULL, static_argnums=(5, 6))
def _excesses(
    changes: Array,
    about: Minimiser,
    penalty: Penalty,
    examples: Examples,
    rows: Selection,
    with_gradient: bool,
    has_intercept: bool,
) -> tuple[Array, Array]:
    """How far the mean loss lies above its tangent at the minimiser, and the gradient's norm from its change since."""
    minimiser, at_minimiser = map(unpack, about)

    def one(change: Params) -> tuple[Array, Any]:
        def visit(batch: Examples) -> tuple[Array, Params]:
            weights = batch.weights / jnp.asarray(rows.count, batch.weights.dtype)
            moves = model.linear_logits(change, batch.X)
            excess, slopes = derivatives.excess_and_slopes(
                batch.rows.logits(minimiser), batch.observed.y, weights, moves
            )
            return excess, derivatives.pull_back(slopes, batch.X)

        zero = jnp.zeros((), change.coef.dtype), jax.tree.map(jnp.zeros_like, change)
        excess, of_change = batches.total(visit, zero, examples, rows)
        gradient = jax.tree.map(jnp.add, at_minimiser, of_change)
        slope = penalty.least_subgradient(penalty.add_ridge(gradient.coef, change.coef), minimiser.coef + change.coef)
        return excess, _norm(gradient._replace(coef=slope), has_intercept) if with_gradient else jnp.nan

    return jax.vmap(one)(unpack(changes))


def _norm(gradient: Params, has_intercept: bool) -> Any:
    return optax.tree.norm(gradient if has_intercept else gradient.coef)


def row_losses(evaluator: Evaluator, points: Points, trial: Trial, rows: np.ndarray) -> np.ndarray:
    """The log-loss (points, rows) of each point on each of these rows."""
    placement, dtype, size = evaluator.placement, dtype_of(trial), evaluator.points_at_once
    examples, found = batches.of_trial(evaluator.placed, trial), []
    with jax.enable_x64(dtype == "float64"), np.errstate(all="ignore"):
        for start in range(0, len(points), size):
            params = placement.put(unpack(batched.padded(points[start : start + size], size, dtype)), split=0)
            found.append(_row_losses(params, examples, batches.in_windows(rows, examples)))
    return np.concatenate([np.concatenate(each, 1) for each in jax.device_get(found)])[: len(points), : len(rows)]


@programs.jit
def _row_losses(params: Params, examples: Examples, windows: Array) -> Array:
    def visit(batch: Examples) -> Array:
        return jax.vmap(lambda own: losses.values(losses.CROSS_ENTROPY, batch.rows.logits(own), batch.observed.y))(
            params
        )

    return batches.by_window(visit, examples, windows)


def needs(evaluator: Evaluator, point: Points, trial: Trial) -> np.ndarray:
    """For each of its rows, how much of a gap it can hold near this point: by its weight and its leverages."""
    examples = batches.of_trial(evaluator.placed, trial)
    dtype = dtype_of(trial)
    rows = evaluator.rows
    with jax.enable_x64(dtype == "float64"):
        selection = batches.select(rows, len(examples.weights), evaluator.placement)
        found = _shares(unpack(point.astype(dtype)), examples, selection, batches.in_windows(rows, examples))
    shares = np.nan_to_num(np.concatenate(np.asarray(found, float), 1)[:, : len(rows)], posinf=0)
    return np.asarray(np.sum(shares / np.maximum(shares.sum(1, keepdims=True), np.finfo(float).tiny), 0))


@programs.jit
def _shares(params: Params, examples: Examples, rows: Selection, windows: Array) -> Array:
    """A row's weight, and its shares of the columns' sums of squares: under that weight, and times its doubt."""

    def weightings(batch: Examples) -> Array:
        doubt = 1 - model.class_probabilities(batch.rows.logits(params)).max(0)
        return jnp.stack([batch.weights, batch.weights * doubt])

    def column_sums(batch: Examples) -> Params:
        return derivatives.pull_back(weightings(batch), batch.X**2)

    def visit(batch: Examples) -> Array:
        return jnp.concatenate([batch.weights[None], weightings(batch) * model.linear_logits(inverse, batch.X**2)])

    zero = model.zeros(params.coef.shape[-1], dtype=params.coef.dtype)
    totals = batches.total(column_sums, jax.tree.map(lambda part: jnp.stack([part, part]), zero), examples, rows)
    inverse = jax.tree.map(lambda total: jnp.where(total > 0, 1 / total, 0), totals)
    return batches.by_window(visit, examples, windows)
