"""Running a pure function on any number of trials or rows, in slabs of one shape, so that it compiles once."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np

from jaxlogreg.runtime import programs
from jaxlogreg.runtime.design import power_of_two_under
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.runtime.threads import in_threads

SLAB_VALUES = 2**16  # of the largest array in a call: enough to outweigh the call, and few enough for a cache
BRIEF_SLAB_VALUES = 2**13  # unoptimised code pays dearly for padding
MOST_TRIALS = 64
BRIEF_VALUES = 450_000  # optimising code that sees no more than this costs more time than it saves
SLABS_A_THREAD = 2  # fewer are not worth starting a thread for


@cache
def compiled(function: Callable[..., Any], is_brief: bool, mapped: bool = False) -> Callable[..., Any]:
    """The function under `jit`, and perhaps `vmap`."""
    return programs.jit(jax.vmap(function) if mapped else function, is_brief)


def map_trials(function: Callable[..., Any], trials: np.ndarray, *trees: Any, into: Any = None) -> Any:
    """`function` of each of these trials' entries in the trees, in float64.

    Every leaf has all the trials first. The results come in the order of `trials`, or are written at their places
    in the tree `into`.
    """
    placement, leaves = Placement.current(), jax.tree.leaves(trees)
    values = max(leaf[0].size for leaf in leaves)
    is_brief = placement.on_cpu and len(leaves[0]) * values <= BRIEF_VALUES
    fitting = power_of_two_under((BRIEF_SLAB_VALUES if is_brief else SLAB_VALUES) // values)
    size = 1 if len(leaves[0]) == 1 else min(MOST_TRIALS, fitting)
    kernel = compiled(function, is_brief, mapped=True)

    def run(slab: np.ndarray) -> Any:
        places = slice(slab[0], slab[0] + 1) if size == 1 else np.resize(slab, size)
        with jax.enable_x64(True):
            found = kernel(*jax.tree.map(lambda leaf: leaf[places], trees))
        found = jax.tree.map(lambda leaf: np.asarray(leaf)[: len(slab)], found)
        return found if into is None else assign(into, slab, found)

    slabs = [trials[start : start + size] for start in range(0, len(trials), size)]
    results = in_threads(run, slabs, max(1, min(placement.threads, len(slabs) // SLABS_A_THREAD)))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results) if into is None else into


def assign(tree: Any, trials: np.ndarray, values: Any) -> None:
    """Write the values at these trials' places in each leaf."""
    for leaf, part in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[trials] = part


def take(tree: Any, trials: Any) -> Any:
    """These trials of each leaf."""
    return jax.tree.map(lambda leaf: leaf[trials], tree)


def padded(values: np.ndarray, size: int, dtype: Any = None) -> np.ndarray:
    """The values followed by zeros, up to `size` along the first axis."""
    result = np.zeros((size, *values.shape[1:]), dtype or values.dtype)
    result[: len(values)] = values
    return result
