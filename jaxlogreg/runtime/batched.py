"""Arrays that have the trials or the rows first: compiling a function for them, and cutting and padding them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxlogreg.core import batching
from jaxlogreg.runtime import programs
from jaxlogreg.runtime.programs import Effort


def compiled(function: Callable[..., Any], is_brief: bool, mapped: bool = False) -> Callable[..., Any]:
    """The function under `jit`, and perhaps `vmap`."""
    effort = Effort.BRIEF if is_brief else Effort.USUAL
    return programs.compiled(*[batching.mapped, function] if mapped else [function], effort=effort)


def assign(tree: Any, trials: np.ndarray | slice, values: Any) -> None:
    """Write the values at these trials' places in each leaf."""
    for leaf, part in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[trials] = part


def take(tree: Any, trials: Any) -> Any:
    """These trials of each leaf."""
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [leaf[trials] for leaf in leaves])


def in_order(tree: Any, trials: np.ndarray) -> Any:
    """`take`, with no copy if these are the first trials, in their order."""
    return take(tree, slice(len(trials)) if np.array_equal(trials, np.arange(len(trials))) else trials)


@np.errstate(all="ignore")  # a diverged trial's values may overflow
def group_means(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean of each group along the first axis, where the groups follow one another and have these sizes."""
    sums = np.add.reduceat(values, sizes.cumsum() - sizes, dtype=float)
    return np.asarray((sums.T / sizes).T)


def padded(values: np.ndarray, size: int, dtype: Any = None, axis: int = 0) -> np.ndarray:
    """The values followed by zeros, up to `size` along the axis."""
    shape = list(values.shape)
    shape[axis] = size
    result = np.zeros(shape, dtype or values.dtype)
    result.swapaxes(0, axis)[: values.shape[axis]] = values.swapaxes(0, axis)
    return result
