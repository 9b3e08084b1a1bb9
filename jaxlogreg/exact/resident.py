"""One fit of a small dense table, which lies whole on the device while the core's compiled loop drives the step."""

from functools import partial
from typing import Any, NamedTuple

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
from jaxlogreg.runtime.stretch import Stretch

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
    width = slabs.rounded_up(design.width, LEAST_WIDTH, WIDTHS_AN_OCTAVE)
    start = likelihood.with_baseline(starts.intercepts_only(problem))[0, :, :1]
    blocks = PlacedBlocks(design, likelihood.observed, likelihood.weights, likelihood.placement, width - design.width)
    block_rows = BLOCK_ROWS if design.rows <= blocks.room(BLOCK_ROWS) else 2 * power_of_two_under(design.rows)
    with jax.enable_x64(True), likelihood.placement.as_default():
        stretch = blocks.stretch(slice(0, design.rows), block_rows)._replace(weighting=problem.weighting[0])
        arrays = _run(stretch, _table(problem, stop, width), start, rounds, must_prove, problem.penalty.l1 is not None)
    found = Minima._make(np.array(leaf)[None] for leaf in arrays)
    points = found.points[..., : design.width + 1]
    if likelihood.classes > 2:
        shift = points[:, :1] * (likelihood.has_baseline | (np.arange(design.width + 1) == 0))
        points = (points - shift)[:, -likelihood.outputs :]
    return found._replace(points=points, history=found.history[:, : found.passes[0]])


class _ByTerm(NamedTuple):
    """The rows of one table with a column for each term, since every array that a kernel takes costs time."""

    l1: Any
    l2: Any
    reach: Any
    origin: Any
    unit: Any
    enough: Any
    needed: Any
    small_step: Any
    noisy_step: Any


# A spare column is all zeros, and a ridge holds its coefficient at zero.
_OF_A_SPARE_COLUMN = np.array(_ByTerm(1, 1, 1, 0, 1, np.inf, np.inf, 0, 0))


def _table(problem: Problem, stop: Stop, width: int) -> np.ndarray:
    (l1, l2), reach, origin, unit = problem.terms
    table = _OF_A_SPARE_COLUMN[:, None, None].repeat(1 + width, 2)
    # The core settles what softmax ignores in its own way, so it takes no pin on the first class.
    own = _ByTerm(0 if l1 is None else l1, l2[:, -1], reach, origin, unit, *stop)
    for row, values in zip(table[..., : 1 + problem.design.width], own, strict=True):
        row[:] = values
    return table


@partial(programs.jit, static_argnums=(3, 4, 5))
def _run(stretch: Stretch, table: Array, intercepts: Array, rounds: int, must_prove: bool, has_lasso: bool) -> Minima:
    own = _ByTerm(*table)
    terms = Terms(Penalty(own.l1 if has_lasso else None, own.l2), own.reach, own.origin, own.unit)
    fit = Resident(stretch, terms, Stop(own.enough, own.needed, own.small_step[0, 0], own.noisy_step[0, 0]))
    state, history = resident.minimise(fit, jnp.pad(intercepts, ((0, 0), (0, table.shape[-1] - 1))), rounds)
    is_proven = linear.is_definite(fit.hessian(state.theta), matrix_steps.CERTAIN) if must_prove else jnp.array(True)
    return Minima.of(state._replace(converged=state.converged & is_proven), history)
