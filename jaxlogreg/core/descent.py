"""One step of gradient descent, with any optax optimizer."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxlogreg.core.penalties import Penalty
from jaxlogreg.model import Params

# The mean loss of a batch, without the penalty, and its gradient. What an optimizer does not use is not compiled.
BatchLoss = Callable[[Params], tuple[Array, Params]]


class State(NamedTuple):
    """The parameters that an optimizer moves, and what it remembers.

    The intercept has an axis here even for two classes, since some optimizers cannot take a scalar.
    """

    params: Params
    memory: Any
    average: "Average | None" = None


class Average(NamedTuple):
    """Of the iterates after each step. With a `decay` under 1, it comes to forget the early ones."""

    params: Params
    steps: Array
    decay: Array

    def including(self, params: Params) -> "Average":
        share = jnp.maximum(1 / (self.steps + 1).astype(self.decay.dtype), 1 - self.decay)
        return Average(optax.incremental_update(params, self.params, share), self.steps + 1, self.decay)


def init(optimizer: optax.GradientTransformation, start: Params, decay: Array | None = None) -> State:
    """With a `decay`, the answer is an average of the iterates."""
    params = start._replace(intercept=jnp.reshape(start.intercept, -1))
    return State(params, optimizer.init(params), None if decay is None else Average(params, jnp.int32(0), decay))


def without_intercept(params: Params) -> Params:
    return params._replace(intercept=jnp.zeros_like(params.intercept))


def with_intercept_held(batch_loss: BatchLoss) -> BatchLoss:
    def held(params: Params) -> tuple[Array, Params]:
        loss, gradient = batch_loss(params)
        return loss, without_intercept(gradient)

    return held


def objective_and_slope(params: Params, batch_loss: BatchLoss, penalty: Penalty) -> tuple[Array, Params]:
    """The objective, and the slope that a step follows: its gradient or, with a lasso, its least subgradient."""
    loss, gradient = batch_loss(params)
    slope = penalty.least_subgradient(penalty.add_ridge(gradient.coef, params.coef), params.coef)
    return loss + penalty.value(params.coef), Params(slope, gradient.intercept.reshape(params.intercept.shape))


def step(
    state: State,
    optimizer: optax.GradientTransformation,
    batch_loss: BatchLoss,
    penalty: Penalty,
    has_intercept: bool = True,
) -> State:
    """Move by the optimizer's update. It is offered the objective too, which line searches and Polyak steps need."""
    params = state.params
    batch_loss = batch_loss if has_intercept else with_intercept_held(batch_loss)
    value, slope = objective_and_slope(params, batch_loss, penalty)
    optimizer = optax.with_extra_args_support(optimizer)
    extras = _extra_arguments(optimizer, state.memory, value, slope, _as_function(batch_loss, penalty))
    updates, memory = optimizer.update(slope, state.memory, params, **extras)
    # Some optimizers start a count or a sum in float32 and let it grow wider, which no loop could carry.
    memory = jax.tree.map(_in_dtype_of, memory, state.memory)
    moved = optax.apply_updates(params, updates)
    if penalty.l1 is not None:
        moved = moved._replace(coef=_through_the_kink(params.coef, moved.coef, slope.coef, penalty))
    moved = moved if has_intercept else without_intercept(moved)  # which an optimizer's noise would move
    return State(moved, memory, state.average and state.average.including(moved))


def answer(state: State) -> Params:
    """The parameters to score and keep. A schedule-free optimizer takes its gradients at a different point."""
    params = (state.average or state).params
    averaging = part_of(state.memory, optax.contrib.ScheduleFreeState)
    if averaging is not None:
        params = optax.contrib.schedule_free_eval_params(averaging, params)
    return params._replace(intercept=params.intercept.reshape(params.coef.shape[:-1]))


def part_of(memory: Any, kind: type) -> Any:
    """The part of an optimizer's memory that is of this kind, wherever it lies in a chain, or None."""
    parts = jax.tree.leaves(memory, is_leaf=lambda part: isinstance(part, kind))
    return next((part for part in parts if isinstance(part, kind)), None)


def _extra_arguments(optimizer: Any, memory: Any, value: Array, slope: Params, objective: Any) -> dict[str, Any]:
    """What optax's optimizers ask for beside the gradient, each in its own way. A line search refuses any others."""
    if "grad_fn" in inspect.signature(optimizer.update).parameters:
        return {"grad_fn": lambda params, _: jax.grad(objective)(params)}
    function_name = "value_fn" if part_of(memory, optax.contrib.SophiaState) is None else "obj_fn"
    return {"value": value, "grad": slope, function_name: objective}


def _in_dtype_of(new: Any, old: Any) -> Any:
    return new if jnp.result_type(new) == jnp.result_type(old) else jnp.asarray(new, jnp.result_type(old))


def _as_function(batch_loss: BatchLoss, penalty: Penalty) -> Callable[[Params], Array]:
    """The objective as a function whose derivative is our slope, so a line search need not differentiate a loop."""

    @jax.custom_jvp
    def objective(params: Params) -> Array:
        return objective_and_slope(params, batch_loss, penalty)[0]

    @objective.defjvp
    def along(primals: tuple[Params], tangents: tuple[Params]) -> tuple[Array, Array]:
        value, slope = objective_and_slope(primals[0], batch_loss, penalty)
        return value, optax.tree.vdot(slope, tangents[0])

    return objective


def _through_the_kink(before: Array, after: Array, slope: Array, penalty: Penalty) -> Array:
    """Correct a move that has met the lasso's kink at zero, which leaves exact zeros.

    Beyond zero the lasso's slope is reversed, so an overshoot is cut back by 2·l1 times the rate that the move
    implies. For plain descent, that makes the step exactly the proximal one. For any optimizer, the points at which
    it can rest are the lasso's optima.
    """
    signs = penalty.orthant(slope, before)
    has_crossed = (penalty.l1 > 0) & (after * signs <= 0)
    # The overshoot survives if |after| > 2·l1·rate, where rate = |after − before| / |slope|.
    cut = 2 * penalty.l1 * jnp.abs(after - before)
    survives = has_crossed & (before != 0) & (jnp.abs(after * slope) > cut)
    overshoot = after - jnp.sign(after) * cut / jnp.where(survives, jnp.abs(slope), 1)
    return jnp.where(has_crossed, jnp.where(survives, overshoot, 0), after)
