"""One fit of a small dense table, which lies whole on the device while the core's compiled loop drives the step."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import linear, resident
from jaxlogreg.core.newton import Stop
from jaxlogreg.core.resident import Resident
from jaxlogreg.exact import matrix_steps, starts, streamed
from jaxlogreg.exact.problem import Minima, Problem
from jaxlogreg.runtime import programs, slabs
from jaxlogreg.runtime.design import power_of_two_under

BLOCK_ROWS = 512


def suits(problem: Problem) -> bool:
    """Whether a fresh Hessian at every step is cheap, and nothing needs the host between steps."""
    design, likelihood = problem.design, problem.likelihood
    is_whole = not design.is_sparse and not design.is_shared and len(likelihood.placement.devices) == 1
    return len(problem) == 1 and is_whole and matrix_steps.are_cheap(problem) and not problem.is_firth


def minimise(problem: Problem, stop: Stop, rounds: int, must_prove: bool) -> Minima:
    """With `must_prove`, the fit has converged only if its last step was accurate enough to show that it exists."""
    likelihood = problem.likelihood
    terms, rule = slabs.take((problem.terms, streamed.for_each_trial(stop, problem)), 0)
    # The core settles what softmax ignores in its own way, so it takes every class and no pin.
    terms = terms._replace(penalty=terms.penalty._replace(l2=terms.penalty.l2[-1:]))
    (start,) = likelihood.with_baseline(starts.intercepts_only(problem))
    blocks, rows = likelihood.on_device.blocks, problem.design.rows
    block_rows = BLOCK_ROWS if rows <= blocks.room(BLOCK_ROWS) else 2 * power_of_two_under(rows)
    with jax.enable_x64(True), likelihood.placement.as_default():
        stretch = blocks.stretch(slice(0, rows), block_rows)._replace(weighting=problem.weighting[0])
        found = _run(Resident(stretch, terms, rule), start, rounds, must_prove)
    found = Minima._make(np.array(leaf)[None] for leaf in found)
    if likelihood.classes > 2:
        shift = found.points[:, :1] * (likelihood.has_baseline | (np.arange(start.shape[1]) == 0))
        found = found._replace(points=(found.points - shift)[:, -likelihood.outputs :])
    return found._replace(history=found.history[:, : found.passes[0]])


@partial(programs.jit, static_argnums=(2, 3))
def _run(fit: Resident, start: Array, rounds: int, must_prove: bool) -> Minima:
    state, history = resident.minimise(fit, start, rounds)
    is_proven = linear.is_definite(fit.hessian(state.theta), matrix_steps.CERTAIN) if must_prove else jnp.array(True)
    return Minima.of(state._replace(converged=state.converged & is_proven), history)
