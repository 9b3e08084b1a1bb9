"""One fit of a small dense table, which lies whole on the device while the core's compiled loop drives the step."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import linear, resident
from jaxlogreg.core.newton import Stop, Terms
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.resident import Resident
from jaxlogreg.exact import matrix_steps, starts
from jaxlogreg.exact.problem import Minima, Problem
from jaxlogreg.runtime import programs, slabs
from jaxlogreg.runtime.blocks import PlacedBlocks
from jaxlogreg.runtime.design import power_of_two_under

BLOCK_ROWS = 512
LEAST_WIDTH, WIDTHS_AN_OCTAVE = 4, 4  # so that a search among sets of columns seldom compiles


def suits(problem: Problem) -> bool:
    """Whether a fresh Hessian at every step is cheap, and nothing needs the host between steps."""
    design, likelihood = problem.design, problem.likelihood
    is_whole = not design.is_sparse and not design.is_shared and len(likelihood.placement.devices) == 1
    return len(problem) == 1 and is_whole and matrix_steps.are_cheap(problem) and not problem.is_firth


def minimise(problem: Problem, stop: Stop, rounds: int, must_prove: bool) -> Minima:
    """With `must_prove`, the fit has converged only if its last step was accurate enough to show that it exists."""
    likelihood, design = problem.likelihood, problem.design
    spare = slabs.rounded_up(design.width, LEAST_WIDTH, WIDTHS_AN_OCTAVE) - design.width

    def widened(by_term: Any, of_spare: float) -> Any:
        """A spare column is all zeros, and a ridge holds its coefficient at zero."""
        return np.concatenate([by_term, np.full((len(by_term), spare), of_spare)], 1)

    (l1, l2), reach, origin, unit = slabs.take(problem.terms, 0)
    # The core settles what softmax ignores in its own way, so it takes every class and no pin.
    penalty = Penalty(None if l1 is None else widened(l1, 1.0), widened(l2[-1:], 1.0))
    terms = Terms(penalty, widened(reach, 1.0), widened(origin, 0.0), widened(unit, 1.0))
    enough, needed = (widened(np.full(problem.terms.unit.shape, limit)[0], np.inf) for limit in stop[:2])
    start = widened(likelihood.with_baseline(starts.intercepts_only(problem))[0], 0.0)

    blocks = PlacedBlocks(design, likelihood.observed, likelihood.weights, likelihood.placement, spare)
    block_rows = BLOCK_ROWS if design.rows <= blocks.room(BLOCK_ROWS) else 2 * power_of_two_under(design.rows)
    with jax.enable_x64(True), likelihood.placement.as_default():
        stretch = blocks.stretch(slice(0, design.rows), block_rows)._replace(weighting=problem.weighting[0])
        found = _run(Resident(stretch, terms, stop._replace(enough=enough, needed=needed)), start, rounds, must_prove)
    found = Minima._make(np.array(leaf)[None] for leaf in jax.device_get(found))
    found = found._replace(points=found.points[..., : design.width + 1])
    if likelihood.classes > 2:
        shift = found.points[:, :1] * (likelihood.has_baseline | (np.arange(design.width + 1) == 0))
        found = found._replace(points=(found.points - shift)[:, -likelihood.outputs :])
    return found._replace(history=found.history[:, : found.passes[0]])


@partial(programs.jit, static_argnums=(2, 3))
def _run(fit: Resident, start: Array, rounds: int, must_prove: bool) -> Minima:
    state, history = resident.minimise(fit, start, rounds)
    is_proven = linear.is_definite(fit.hessian(state.theta), matrix_steps.CERTAIN) if must_prove else jnp.array(True)
    return Minima.of(state._replace(converged=state.converged & is_proven), history)
