"""The training rows on the device, and windows of them of a fixed shape."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core.plan import rounded_up
from jaxlogreg.core.rows import Observed, Rows
from jaxlogreg.descent.task import DescentTask, dtype_of
from jaxlogreg.plan.scaling import Scaling
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import programs
from jaxlogreg.runtime.batched import padded
from jaxlogreg.runtime.design import Design
from jaxlogreg.runtime.placement import Placement, aligned
from jaxlogreg.runtime.programs import Fixed
from jaxlogreg.runtime.resources import cores
from jaxlogreg.runtime.sparse import SparseRows
from jaxlogreg.runtime.threads import in_threads

CPU_WINDOW = 512  # rows whose logits, for a whole chunk of trials, fit in a core's cache
GPU_WINDOW = 2**13
LEAST_WINDOW = 16
LEAST_PADDED_ROWS = 2048


class Examples(NamedTuple):
    """All the rows, scaled and padded."""

    X: Any
    observed: Observed
    weights: Array  # with class weights, scaled to a mean of 1 over the training rows
    scoring_weights: Array  # the same for every trial, so that scores compare
    window: Fixed  # the most rows in one product

    @property
    def rows(self) -> Rows:
        return Rows(self.X, self.observed, self.weights)


Placed = dict[tuple[str, str], Examples]  # for each pair of dtype and class_weight


class Selection(NamedTuple):
    """`count` of the `rows`. The padding lets data of similar sizes share a compilation."""

    rows: Any
    count: Any
    bound: Any  # at least `count`


def window_rows(rows: int, placement: Placement) -> int:
    """The most rows in one product."""
    return min(CPU_WINDOW if placement.has_cpu_layout else GPU_WINDOW, max(LEAST_WINDOW, 2 ** rows.bit_length()))


def fixed_bound(rows: int) -> Fixed:
    """For a GPU, which would ask the host at each turn of a loop whose length is traced."""
    return Fixed(2 ** rows.bit_length() if rows < GPU_WINDOW else rounded_up(rows, GPU_WINDOW))


def select(rows: np.ndarray, size: int, placement: Placement) -> Selection:
    count = np.int32(len(rows))
    return Selection(padded(rows, size, np.int32), count, count if placement.has_cpu_layout else fixed_bound(len(rows)))


def place(task: DescentTask, trials: list[Trial]) -> Placed:
    """The examples of these trials, on the device. One matrix serves each dtype."""
    placement = task.placement
    kinds = {(dtype_of(trial), trial["class_weight"]) for trial in trials}
    size = rounded_up(task.design.rows, LEAST_PADDED_ROWS)
    window = window_rows(task.design.rows, placement)
    placed = {}
    for dtype in {dtype for dtype, _ in kinds}:
        with jax.enable_x64(dtype == "float64"):
            X = placement.put(_scaled_matrix(task.design, task.scaling, dtype, window))
            observed = _padded_observations(task, size, dtype)
            for class_weight in {class_weight for _, class_weight in kinds}:
                both = task.weights[class_weight], task.scoring_weights
                weights = [padded(each / each[task.split.train].mean(), size, dtype) for each in both]
                placed[dtype, class_weight] = placement.put(Examples._make([X, observed, *weights, Fixed(window)]))
    return placed


def of_trial(placed: Placed, trial: Trial) -> Examples:
    return placed[dtype_of(trial), trial["class_weight"]]


def among(placed: Placed, rows: np.ndarray, placement: Placement) -> tuple[Placed, np.ndarray]:
    """These rows alone, gathered on the device, and their new places. Sparse rows stay whole."""
    if any(isinstance(examples.X, SparseRows) for examples in placed.values()):
        return placed, rows
    places, found = padded(rows, rounded_up(len(rows), LEAST_PADDED_ROWS), np.int32), {}
    for kind, examples in placed.items():
        with jax.enable_x64(kind[0] == "float64"):
            found[kind] = _taken(examples, placement.put(places))
    return found, np.arange(len(rows))


@programs.jit
def _taken(examples: Examples, rows: Array) -> Examples:
    return Examples._make(jax.tree.map(lambda values: values[rows], examples))


def _padded_observations(task: DescentTask, size: int, dtype: str) -> Observed:
    observed = jax.tree.map(lambda values: padded(values, size, dtype), task.observed)
    # A user's loss is promised a class number that it can index with.
    return observed if task.classes == 2 else observed._replace(y=observed.y.astype(np.int32))


def _scaled_matrix(design: Design, scaling: Scaling, dtype: str, window: int) -> Any:
    """The one copy of the data that training makes. Scaling comes before rounding to `dtype`."""
    if design.is_sparse:
        return SparseRows.of(design, *scaling, dtype, window)
    origin = design.centre + scaling.origin
    factor = 1 / scaling.unit
    capacity = rounded_up(design.rows, LEAST_PADDED_ROWS)
    if design.is_on_device and Placement.current().has_float64:
        with jax.enable_x64(True):
            return _scaled_on_device(design.on_device, origin, factor, capacity, dtype)
    result = aligned((capacity, design.width), dtype)
    result[design.rows :] = 0

    def fill(span: slice) -> None:
        with np.errstate(over="ignore"):  # a value beyond float32 shows as a diverged trial
            if origin.any() or (factor != 1).any():
                np.multiply(design.matrix[span] - origin, factor, out=result[span], casting="same_kind")
            else:
                result[span] = design.matrix[span]

    in_threads(fill, design.spans(), cores())
    return result


@partial(programs.jit, static_argnums=(3, 4))
def _scaled_on_device(X: Array, origin: Array, factor: Array, capacity: int, dtype: str) -> Array:
    scaled = (X.astype(origin.dtype) - origin[None, :]) * factor[None, :]
    return jnp.pad(scaled.astype(dtype), ((0, capacity - len(X)), (0, 0)))


def window(examples: Examples, order: Array, start: Array, stop: Array, size: int) -> Examples:
    """The rows `order[start:stop]`, at most `size` of them, padded with rows of no weight."""
    places = start + jnp.arange(size, dtype=jnp.int32)
    is_real = places < stop
    rows = order[jnp.minimum(places, stop - 1)]
    X = examples.X.batch(rows, is_real) if isinstance(examples.X, SparseRows) else examples.X[rows]
    weights, scoring = (jnp.where(is_real, each[rows], 0) for each in (examples.weights, examples.scoring_weights))
    return Examples(X, examples.observed.take(rows), weights, scoring, examples.window)


def total(visit: Callable[[Examples], Any], zero: Any, examples: Examples, rows: Selection, start: Any = 0) -> Any:
    """`zero` plus the sum of `visit` over `rows.count` rows from `start` on, a window at a time."""
    size = int(examples.window)

    def add(number: Array, so_far: Any) -> Any:
        batch = window(examples, rows.rows, start + number * size, start + rows.count, size)
        return jax.tree.map(jnp.add, so_far, visit(batch))

    return jax.lax.fori_loop(np.int32(0), -(-rows.bound // size), add, zero)


def in_windows(rows: np.ndarray, examples: Examples) -> np.ndarray:
    """The rows as (windows, size), filled up with the first row so that similar counts share a compilation."""
    size = int(examples.window)
    return padded(rows, rounded_up(-(-len(rows) // size)) * size, np.int32).reshape(-1, size)


def by_window(visit: Callable[[Examples], Any], examples: Examples, windows: Array) -> Any:
    """What `visit` finds in each window, stacked."""
    size = windows.shape[1]
    return jax.lax.map(lambda rows: visit(window(examples, rows, jnp.int32(0), jnp.int32(size), size)), windows)
