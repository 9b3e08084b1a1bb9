"""The Newton iteration as one compiled loop, for rows that lie whole on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlogreg import model
from jaxlogreg.core import derivatives, lasso, linear, newton
from jaxlogreg.core.newton import ByTerm, Direction, Evaluation, State, Stop, Terms
from jaxlogreg.core.rows import Observed, Rows
from jaxlogreg.core.theta import pack, unpack


class Blocks(NamedTuple):
    """Rows stacked in equal blocks. Padding has no weight."""

    stacked: Rows

    @property
    def observed(self) -> Observed:
        return self.stacked.observed

    def fold(self, visit: Callable[[Rows], Any], combine: Callable[[Array, Array], Array] = jnp.add) -> Any:
        """Combine what `visit` finds in each block, beginning from zeros."""

        def visit_number(number: Any) -> Any:
            return visit(jax.tree.map(lambda values: values[number], self.stacked))

        count = len(self.stacked.weights)
        return visit_number(0) if count == 1 else fold_blocks(visit_number, count, combine)


def fold_blocks(visit: Callable[[Any], Any], count: Any, combine: Callable[[Array, Array], Array]) -> Any:
    """Combine the results of `visit` for the numbers under `count`, beginning from zeros."""
    visit, first = jax.jit(visit), jnp.int32(0)  # so that it is traced once for its shapes and the loop
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit, first))
    return jax.lax.fori_loop(first, jnp.int32(count), lambda at, total: jax.tree.map(combine, total, visit(at)), zeros)


class Resident(NamedTuple):
    """One fit, and the `newton.Oracle` that answers for it with a fresh Hessian at every step."""

    blocks: Any  # `Blocks`, or other rows that have its `observed` and `fold`
    terms: Terms
    stop: Stop

    def evaluate(self, state: State) -> Evaluation:
        params = unpack(state.candidate)
        loss, gradient = self.blocks.fold(lambda rows: derivatives.loss_and_gradient(params, rows))
        return Evaluation(loss, pack(gradient))

    def direction(self, state: State) -> Direction:
        if self.stop.needed is None:  # then even the last round needs a direction, and a branch would only cost time
            return self._new_direction(state)
        return jax.lax.cond(state.has_moved, self._new_direction, lambda state: state.direction, state)

    def _new_direction(self, state: State) -> Direction:
        theta, hessian, l1 = state.theta, self.hessian(state.theta), self.terms.penalty.l1
        if l1 is None:
            flat, is_exact = -linear.factorise(hessian).solve(state.gradient.ravel()), jnp.array(True)
        else:
            strengths = jnp.broadcast_to(l1, theta.shape).ravel()
            flat, is_exact = lasso.newton_step(hessian, state.gradient.ravel(), theta.ravel(), strengths)
        step = flat.reshape(theta.shape)
        if len(theta) == 1 and self.blocks.observed.offset is None:
            step = jnp.where(state.passes == 1, newton.lengthened(step, theta, state.gradient), step)
        # The size costs a pass, and decides nothing until the residuals are small.
        is_level = newton.is_level(state, self.terms, self.stop)
        size = jax.lax.cond(is_level, lambda: self.largest_move(theta, step), lambda: jnp.array(jnp.inf, step.dtype))
        return Direction(step, jnp.zeros_like(step), size, is_exact)

    def apply(self, update: Any, state: State, answer: Any) -> State:
        return update(state, answer, self.terms, self.stop)

    def hessian(self, theta: ByTerm) -> Float[Array, "size size"]:
        """The Hessian of the loss and the ridge, made definite along the shifts that softmax ignores."""
        params = unpack(theta)
        of_loss = self.blocks.fold(lambda rows: derivatives.hessian(params, rows))
        with_ridge = linear.add_diagonal(of_loss, jnp.broadcast_to(self.terms.penalty.l2, theta.shape).ravel())
        if len(theta) == 1:
            return with_ridge
        stiffness = jnp.diag(self.shift_stiffness(of_loss, theta)[0])
        return with_ridge + jnp.tile(stiffness, (len(theta), len(theta)))

    def shift_stiffness(self, hessian: Array, theta: ByTerm) -> ByTerm:
        """A curvature for shifting a term in all classes at once. No slope leads that way, so no step changes.

        The lasso does have such a slope, so a term under it gets none.
        """
        typical = jnp.diagonal(hessian).reshape(theta.shape).mean(0, keepdims=True) / len(theta)
        l1 = self.terms.penalty.l1
        return typical if l1 is None else jnp.where(l1 > 0, 0, typical)

    def largest_move(self, theta: ByTerm, step: ByTerm) -> Array:
        """The most that the step changes any row's logit, relative to that logit or to 1.

        Unlike the gradient, this stays large while the classes are separated, or an outlier is still sliding away.
        """

        def visit(rows: Rows) -> Array:
            z, moves = rows.logits(unpack(theta)), model.linear_logits(unpack(step), rows.X)
            if not model.is_binary(z):  # softmax sees only each logit's distance from the greatest
                likeliest = z.argmax(0, keepdims=True)
                z, moves = (each - jnp.take_along_axis(each, likeliest, 0) for each in (z, moves))
            return jnp.max(jnp.where(rows.weights[None, :] > 0, jnp.abs(moves) / (1 + jnp.abs(z)), 0))

        return self.blocks.fold(visit, jnp.maximum)


def minimise(fit: Resident, start: ByTerm, rounds: int) -> tuple[State, Float[Array, " rounds"]]:
    """From intercepts alone: the state after at most `rounds` rounds, and the objective after each, then NaN."""

    def goes_on(carried: tuple[State, Array]) -> Array:
        state, _ = carried
        return state.running & (state.passes < rounds)

    def one_round(carried: tuple[State, Array]) -> tuple[State, Array]:
        state, history = carried
        after = newton.step(state, fit)
        return after, history.at[state.passes].set(after.objective)

    return jax.lax.while_loop(goes_on, one_round, (newton.init(start), jnp.full(rounds, jnp.nan, start.dtype)))
