"""Preconditioned conjugate gradients for a Newton step, in which the trials share each pass.

The forcing rule, which solves more tightly as the optimum nears, is that of Nocedal and Wright's Newton-CG.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core.penalties import Penalty
from jaxlogreg.exact.matrix_steps import FLAT
from jaxlogreg.exact.problem import Problem
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Points

MAX_PRODUCTS = 250
FORCING = (1e-4, 0.02)  # the least and the most that a solve leaves of its first squared residual


class _System(NamedTuple):
    scale: Any  # the inverse of the diagonal, and 0 for a term that is held
    ridge: Any
    goal: Any


class _Search(NamedTuple):
    step: Any
    residual: Any
    direction: Any
    size: Any  # of the residual, squared and preconditioned


def solve(problem: Problem, trials: np.ndarray, points: Points, slope: Points, free: np.ndarray) -> Points:
    """For each of these trials, the Δ on its free terms that nearly satisfies H·Δ = −slope."""
    likelihood, weighting = problem.likelihood, problem.weighting[trials]
    diagonal, times = likelihood.hessian_diagonals(points, weighting), likelihood.hessian_products(points, weighting)
    penalty = slabs.take(problem.penalty, trials)
    system, search = slabs.map_trials(_begin, np.arange(len(trials)), slope, diagonal, free, penalty)
    bent = np.empty_like(points)
    for _ in range(MAX_PRODUCTS):
        if not len(unfinished := np.flatnonzero(search.size > system.goal)):
            break
        bent[unfinished] = times(search.direction[unfinished], unfinished)
        slabs.map_trials(_advance, unfinished, search, bent, system, into=search)
    return np.asarray(search.step)


def _begin(slope: Array, diagonal: Array, free: Array, penalty: Penalty) -> tuple[_System, _Search]:
    diagonal = diagonal + penalty.l2
    scale, residual = jnp.where(free, 1 / jnp.maximum(diagonal, FLAT), 0), jnp.where(free, -slope, 0)
    size = jnp.sum(scale * residual**2)
    ridge = penalty.l2
    if penalty.l1 is not None:
        # Damping keeps a lasso's step bounded where the free terms outnumber the rows.
        ridge += jnp.where(penalty.l1 > 0, diagonal * jnp.sqrt(jnp.minimum(size, 1)), 0)
    system = _System(scale, ridge, goal=size * jnp.clip(jnp.sqrt(size), *FORCING))
    return system, _Search(jnp.zeros_like(slope), residual, scale * residual, size)


def _advance(search: _Search, bent: Array, system: _System) -> _Search:
    bent = bent + system.ridge * search.direction
    length = search.size / jnp.maximum(jnp.sum(search.direction * bent), jnp.finfo(bent.dtype).tiny)
    residual = search.residual - length * bent
    size = jnp.sum(system.scale * residual**2)
    direction = system.scale * residual + size / search.size * search.direction
    return _Search(search.step + length * search.direction, residual, direction, size)
