"""Solving with a Hessian that is too large to form, by preconditioned conjugate gradients, for one trial.

As a direction, this is Newton's method for a trial that L-BFGS could not finish. Each step has the true curvature,
so it copes where an outlier's curvature changes faster than L-BFGS can learn it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxlogreg.core import passes, preconditioner, shifts
from jaxlogreg.core.iteration import Proposal, State
from jaxlogreg.core.objective import ByTerm, Objective
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.preconditioner import Preconditioner

STEP_ACCURACY, STEP_PRODUCTS = 1e-2, 500  # for a Newton step: the relative residual, and the most Hessian products


class System(NamedTuple):
    """The Hessian at `theta`, over the terms that are `free`."""

    theta: ByTerm
    free: ByTerm
    approximate: Preconditioner


class _Search(NamedTuple):
    solution: ByTerm
    residual: ByTerm
    direction: ByTerm
    size: Any  # of the residual, squared and preconditioned
    first_size: Any
    unit: Any  # of the right-hand side, whose sums of squares would underflow if it were small
    products: Any
    goes_on: Any


@jax.tree_util.register_static
@dataclass(frozen=True)
class ConjugateGradients:
    has_correlations: bool  # in the preconditioner

    def init(self, objective: Objective, start: ByTerm) -> None:
        return None

    def step(self, objective: Objective, state: State, memory: None) -> tuple[Proposal, None]:
        driver = objective.matrix.driver
        descent, free = driver.call(_descent)(state, objective.terms.penalty)

        def solved() -> tuple[ByTerm, Any]:
            system = System(state.theta, free, preconditioner.at(objective, state.theta, self.has_correlations))
            return solve(objective, system, descent, STEP_ACCURACY, STEP_PRODUCTS)

        step, is_exact = driver.cond(driver.any(state.has_moved), solved, lambda: (descent, False))
        return Proposal(step, is_exact, keeps_signs=True), None


def _descent(state: State, penalty: Penalty) -> tuple[ByTerm, ByTerm]:
    slope = penalty.least_subgradient(state.gradient, state.theta)
    return -slope, penalty.free_terms(slope, state.theta)


def solve(objective: Objective, system: System, vector: ByTerm, accuracy: float, most: int) -> tuple[ByTerm, Any]:
    """H⁻¹·vector, and whether `most` Hessian products brought its relative residual under `accuracy`."""
    driver, penalty = objective.matrix.driver, objective.terms.penalty

    def advance(search: _Search) -> _Search:
        product = objective.matrix.reduce(passes.HESSIAN_PRODUCT, system.theta, search.direction)
        return driver.call(_advance, accuracy, most)(search, product, system, penalty)

    search = driver.while_loop(lambda search: search.goes_on, advance, driver.call(_begin)(vector, system, penalty))
    return driver.call(_finish, accuracy)(search)


def _preconditioned(residual: ByTerm, system: System, penalty: Penalty) -> ByTerm:
    approximate = system.approximate
    solved = approximate.apply(residual.astype(approximate.scales.dtype)[None], system.free)[0]
    return shifts.without_shift(solved.astype(residual.dtype), penalty)


def _begin(vector: ByTerm, system: System, penalty: Penalty) -> _Search:
    unit = jnp.where(vector.any(), jnp.abs(vector).max(), 1)
    residual = shifts.without_shift(jnp.where(system.free, vector / unit, 0), penalty)
    direction = _preconditioned(residual, system, penalty)
    size = jnp.sum(residual * direction)
    return _Search(jnp.zeros_like(vector), residual, direction, size, size, unit, jnp.int32(0), size > 0)


def _advance(accuracy: float, most: int, search: _Search, of_loss: ByTerm, system: System, penalty: Penalty) -> _Search:
    product = shifts.without_shift(jnp.where(system.free, penalty.add_ridge(of_loss, search.direction), 0), penalty)
    length = search.size / jnp.sum(search.direction * product)
    residual = search.residual - length * product
    preconditioned = _preconditioned(residual, system, penalty)
    size, products = jnp.sum(residual * preconditioned), search.products + 1
    return search._replace(
        solution=search.solution + length * search.direction,
        residual=residual,
        direction=preconditioned + size / search.size * search.direction,
        size=size,
        products=products,
        goes_on=(size > accuracy**2 * search.first_size) & (products < most),
    )


def _finish(accuracy: float, search: _Search) -> tuple[ByTerm, Any]:
    return search.unit * search.solution, search.size <= accuracy**2 * search.first_size
