"""One fit of a small dense table, which lies whole on the device while the core's compiled loop drives the step."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import linear, resident
from jaxlogreg.core.newton import Stop
from jaxlogreg.core.resident import Blocks, Resident
from jaxlogreg.core.rows import Rows
from jaxlogreg.exact import matrix_steps, starts, streamed
from jaxlogreg.exact.problem import Minima, Problem
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.placement import aligned

BLOCK_ROWS = 512
BLOCKS = 16  # always allotted, so that every such table of one width shares a compilation


def suits(problem: Problem) -> bool:
    """Whether a fresh Hessian at every step is cheap, and nothing needs the host between steps."""
    design, likelihood = problem.design, problem.likelihood
    is_whole = not design.is_sparse and not design.is_shared and len(likelihood.placement.devices) == 1
    is_small = design.rows <= BLOCKS * BLOCK_ROWS and matrix_steps.are_cheap(problem)
    return len(problem) == 1 and is_whole and is_small and not problem.is_firth


def minimise(problem: Problem, stop: Stop, rounds: int, must_prove: bool) -> Minima:
    """With `must_prove`, the fit has converged only if its last step was accurate enough to show that it exists."""
    likelihood = problem.likelihood
    terms, rule = slabs.take((problem.terms, streamed.for_each_trial(stop, problem)), 0)
    # The core settles what softmax ignores in its own way, so it takes every class and no pin.
    terms = terms._replace(penalty=terms.penalty._replace(l2=terms.penalty.l2[-1:]))
    (start,) = likelihood.with_baseline(starts.intercepts_only(problem))
    kernel = slabs.compiled(_kernel(rounds, must_prove), is_brief=likelihood.placement.on_cpu)
    with jax.enable_x64(True), likelihood.placement.as_default():
        found = jax.tree.map(lambda leaf: np.array(leaf)[None], kernel(Resident(_blocks(problem), terms, rule), start))
    if likelihood.classes > 2:
        shift = found.points[:, :1] * (likelihood.has_baseline | (np.arange(start.shape[1]) == 0))
        found = found._replace(points=(found.points - shift)[:, -likelihood.outputs :])
    return found._replace(history=found.history[:, : found.passes[0]])


@cache
def _kernel(rounds: int, must_prove: bool) -> Any:
    return partial(_run, rounds=rounds, must_prove=must_prove)


def _run(fit: Resident, start: Array, rounds: int, must_prove: bool) -> Minima:
    state, history = resident.minimise(fit, start, rounds)
    is_proven = linear.is_definite(fit.hessian(state.theta), matrix_steps.CERTAIN) if must_prove else jnp.array(True)
    return Minima.of(state._replace(converged=state.converged & is_proven), history)


def _blocks(problem: Problem) -> Blocks:
    design, likelihood = problem.design, problem.likelihood
    used = -(-design.rows // BLOCK_ROWS)

    def stacked(values: np.ndarray) -> np.ndarray:
        whole = aligned((BLOCKS * BLOCK_ROWS, *values.shape[1:]))  # the blocks beyond `used` are never touched
        whole[: design.rows], whole[design.rows : used * BLOCK_ROWS] = values, 0
        return whole.reshape(BLOCKS, BLOCK_ROWS, *values.shape[1:])

    rows = Rows(design.block(slice(0, design.rows)), likelihood.observed, likelihood.weights[problem.weighting[0]])
    return Blocks(jax.tree.map(stacked, rows), np.int32(used))
