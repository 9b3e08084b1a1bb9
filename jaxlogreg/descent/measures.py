"""The objective, its gap to the minimum and the size of its gradient, at any number of points."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxlogreg import model
from jaxlogreg.core import derivatives, descent
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.theta import unpack
from jaxlogreg.descent import batches, loop, planning
from jaxlogreg.descent.batches import Examples, Selection
from jaxlogreg.descent.task import DescentTask
from jaxlogreg.model import Params
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import programs, slabs
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.threads import in_threads

MOST_AT_ONCE = 128


class Anchor(NamedTuple):
    """An objective's minimum, on the scaled columns."""

    point: Points
    pull: np.ndarray  # the gradient of the smooth part there, for each coefficient, which a lasso balances


class Sample(NamedTuple):
    """Training rows, and how many rows each stands for."""

    rows: np.ndarray
    multiples: np.ndarray


class Measures(NamedTuple):
    height: np.ndarray  # the objective or, given an anchor, how far it is above the minimum
    gradient_norm: np.ndarray  # of the least subgradient, on the scaled columns


class Gauge:
    """Measures points in the precision of their trials. It holds the scaled rows on the device."""

    def __init__(self, task: DescentTask, trials: list[Trial]) -> None:
        self._task, self._slab = task, task.placement.divisible(min(MOST_AT_ONCE, planning.widest(task)))
        self._examples = batches.place(task, {(trial["dtype"], trial["class_weight"]) for trial in trials})

    def measure(self, points: Points, trial: Trial, sample: Sample, anchor: Anchor | None) -> Measures:
        """The measures of the points, on the objective of `trial`."""
        placement, dtype = self._task.placement, trial["dtype"]
        examples = self._examples[dtype, trial["class_weight"]]
        # Weights are divided by the number of rows in a batch, and so by that of the sample.
        factors = np.zeros(len(examples.weights))
        factors[sample.rows] = sample.multiples * len(sample.rows) / len(self._task.split.train)
        selection = batches.select(sample.rows, len(factors), placement)
        penalty = Penalty(*np.array([trial["l1"], trial["l2"]], dtype))
        with jax.enable_x64(dtype == "float64"):
            examples = examples._replace(weights=placement.put((np.asarray(examples.weights) * factors).astype(dtype)))

        def run(start: int) -> Any:
            slab = slabs.padded(points[start : start + self._slab], self._slab, float)
            with jax.enable_x64(dtype == "float64"), np.errstate(all="ignore"):
                if anchor is None:
                    params = placement.put(unpack(slab.astype(dtype)), split=0)
                    return jax.device_get(_objectives(params, penalty, examples, selection, trial["loss"]))
                # The difference is taken in float64, so that a small one keeps its digits.
                both = placement.put([unpack(each.astype(dtype)) for each in (slab, slab - anchor.point)], split=0)
                origin = unpack(anchor.point.astype(dtype)), anchor.pull.astype(dtype)
                return jax.device_get(_gaps(*both, *origin, penalty, examples, selection))

        found = in_threads(run, range(0, len(points), self._slab), placement.threads)
        return Measures._make(np.concatenate(part, dtype=float)[: len(points)] for part in zip(*found, strict=True))


@partial(programs.jit, static_argnames="loss")
def _objectives(
    params: Params, penalty: Penalty, examples: Examples, rows: Selection, loss: Any
) -> tuple[Array, Array]:
    def one(params: Params) -> tuple[Array, Array]:
        value, slope = descent.objective_and_slope(params, loop.batch_loss(examples, rows, 0, loss, None), penalty)
        return value, optax.tree.norm(slope)

    return jax.vmap(one)(params)


@partial(programs.jit, effort=programs.Effort.FULL)
def _gaps(
    params: Params, changes: Params, minimum: Params, pull: Array, penalty: Penalty, examples: Examples, rows: Selection
) -> tuple[Array, Array]:
    """The gap as a sum of parts that cannot be negative: docs/method.md derives it."""

    def one(params: Params, change: Params) -> tuple[Array, Array]:
        def visit(batch: Examples) -> tuple[Array, Params]:
            weights = batch.weights / jnp.asarray(rows.count, batch.weights.dtype)
            moves = model.linear_logits(change, batch.X)
            excess, slopes = derivatives.excess_and_slopes(batch.rows.logits(minimum), batch.observed.y, weights, moves)
            return excess, derivatives.pull_back(slopes, batch.X)

        zero = jnp.zeros((), pull.dtype), jax.tree.map(jnp.zeros_like, change)
        excess, gradient = batches.total(visit, zero, examples, rows)
        of_lasso = jnp.sum(jnp.abs(params.coef) * (penalty.l1 + pull * jnp.sign(params.coef)))
        slope = penalty.least_subgradient(penalty.add_ridge(gradient.coef, change.coef) + pull, params.coef)
        gap = excess + model.penalty(change.coef, 0.0, penalty.l2) + of_lasso
        return gap, optax.tree.norm(gradient._replace(coef=slope))

    return jax.vmap(one)(params, changes)
