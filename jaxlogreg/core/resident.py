"""The Newton iteration as one compiled loop, for rows that lie whole on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxlogreg import model
from jaxlogreg.core import derivatives, lasso, linear, newton
from jaxlogreg.core.newton import ByTerm, Direction, Evaluation, State, Stop, Terms
from jaxlogreg.core.rows import Rows
from jaxlogreg.core.theta import pack, unpack

INVERSE_ITERATIONS = 2  # enough to turn any vector toward a direction that only damping holds up
REAL_CURVATURE = 0.5  # the part of a factor's curvature that the data must confirm


class Blocks(NamedTuple):
    """Rows stacked in equal blocks, of which the first `count` are in use. Padding has no weight."""

    stacked: Rows
    count: Any

    def fold(self, visit: Callable[[Rows], Any], combine: Callable[[Array, Array], Array] = jnp.add) -> Any:
        """Combine what `visit` finds in each block, beginning from zeros."""

        def visit_number(number: Any) -> Any:
            return visit(jax.tree.map(lambda values: values[number], self.stacked))

        if len(self.stacked.weights) == 1:
            return visit_number(0)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit_number, 0))
        return jax.lax.fori_loop(0, self.count, lambda at, total: jax.tree.map(combine, total, visit_number(at)), zeros)


class Resident(NamedTuple):
    """One fit, and the `newton.Oracle` that answers for it with a fresh Hessian at every step."""

    blocks: Blocks
    terms: Terms
    stop: Stop

    def evaluate(self, state: State) -> Evaluation:
        params = unpack(state.candidate)
        loss, gradient = self.blocks.fold(lambda rows: derivatives.loss_and_gradient(params, rows))
        return Evaluation(loss, pack(gradient))

    def direction(self, state: State) -> Direction:
        theta, hessian, l1 = state.theta, self.hessian(state.theta), self.terms.penalty.l1
        if l1 is None:
            flat, is_exact = -linear.factorise(hessian).solve(state.gradient.ravel()), jnp.array(True)
        else:
            strengths = jnp.broadcast_to(l1, theta.shape).ravel()
            flat, is_exact = lasso.newton_step(hessian, state.gradient.ravel(), theta.ravel(), strengths)
        step = flat.reshape(theta.shape)
        return Direction(step, jnp.zeros_like(step), self._largest_move(theta, step), is_exact)

    def apply(self, update: Any, state: State, answer: Any) -> State:
        return update(state, answer, self.terms, self.stop)

    def hessian(self, theta: ByTerm) -> Float[Array, "size size"]:
        """The Hessian of the loss and the ridge, made definite along the shifts that softmax ignores."""
        params = unpack(theta)
        of_loss = self.blocks.fold(lambda rows: derivatives.hessian(params, rows))
        with_ridge = linear.add_diagonal(of_loss, jnp.broadcast_to(self.terms.penalty.l2, theta.shape).ravel())
        if len(theta) == 1:
            return with_ridge
        stiffness = jnp.diag(self._shift_stiffness(of_loss, theta)[0])
        return with_ridge + jnp.tile(stiffness, (len(theta), len(theta)))

    def _shift_stiffness(self, hessian: Array, theta: ByTerm) -> ByTerm:
        """A curvature for shifting a term in all classes at once. No slope leads that way, so no step changes.

        The lasso does have such a slope, so a term under it gets none unless the shift is flat and free.
        """
        typical = jnp.diagonal(hessian).reshape(theta.shape).mean(0, keepdims=True) / len(theta)
        l1 = self.terms.penalty.l1
        return typical if l1 is None else jnp.where(l1 > 0, 0, typical)

    def _largest_move(self, theta: ByTerm, step: ByTerm) -> Array:
        """The most that the step changes any row's logit, relative to that logit or to 1.

        Unlike the gradient, this stays large while the classes are separated, or an outlier is still sliding away.
        """
        step = step if len(step) == 1 else step - step.mean(0, keepdims=True)

        def visit(rows: Rows) -> Array:
            moves = jnp.abs(model.linear_logits(unpack(step), rows.X)).max(0)
            sizes = jnp.abs(rows.logits(unpack(theta))).max(0)
            return jnp.max(jnp.where(rows.weights > 0, moves / (1 + sizes), 0))

        return self.blocks.fold(visit, jnp.maximum)

    def is_determined(self, theta: ByTerm, free: Bool[Array, "outputs terms"]) -> Bool[Array, ""]:
        """Whether the data pin down the free terms, to within the precision.

        Where columns are collinear or probabilities have rounded to 1, a factor owes its weakest curvature to
        rounding and damping. A Hessian product goes through the rows, so it does not share that error.
        """
        hessian = self.hessian(theta)
        factor = linear.factorise(linear.restrict(hessian, free.ravel()))
        probe = jnp.where(free.ravel(), jnp.sin(jnp.arange(1, theta.size + 1, dtype=theta.dtype) ** 2), 0)
        weakest = probe * factor.scale
        for _ in range(INVERSE_ITERATIONS):
            force = weakest / factor.scale
            force = force / jnp.linalg.norm(force) / factor.scale
            weakest = factor.solve(force)
        direction = weakest.reshape(theta.shape)
        return self._curvature(theta, direction, hessian) > REAL_CURVATURE * jnp.sum(weakest * force)

    def _curvature(self, theta: ByTerm, direction: ByTerm, hessian: Array) -> Array:
        params, vector = unpack(theta), unpack(direction)
        bent = pack(self.blocks.fold(lambda rows: derivatives.hessian_product(params, rows, vector)))
        curvature = jnp.sum(direction * self.terms.penalty.add_ridge(bent, direction))
        if len(theta) == 1:
            return curvature
        return curvature + jnp.sum(self._shift_stiffness(hessian, theta) * direction.sum(0, keepdims=True) ** 2)


def minimise(fit: Resident, start: ByTerm, rounds: int) -> tuple[State, Float[Array, " rounds"]]:
    """The state after at most `rounds` rounds, and the objective after each, followed by NaN."""

    def goes_on(carried: tuple[State, Array]) -> Array:
        state, _ = carried
        return state.running & (state.passes < rounds)

    def one_round(carried: tuple[State, Array]) -> tuple[State, Array]:
        state, history = carried
        after = newton.step(state, fit)
        return after, history.at[state.passes].set(after.objective)

    return jax.lax.while_loop(goes_on, one_round, (newton.init(start), jnp.full(rounds, jnp.nan, start.dtype)))
