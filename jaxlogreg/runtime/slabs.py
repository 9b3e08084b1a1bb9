"""Running a pure function on any number of trials or rows, in slabs of one shape, so that it compiles once."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
import numpy as np

from jaxlogreg.runtime import programs
from jaxlogreg.runtime.design import power_of_two_under
from jaxlogreg.runtime.placement import Placement, on_the_host
from jaxlogreg.runtime.programs import Effort
from jaxlogreg.runtime.threads import in_threads, worth_sharing

SLAB_VALUES = 2**16  # of the largest array in a call: enough to outweigh the call, and few enough for a cache
BRIEF_SLAB_VALUES = 2**13  # unoptimised code pays dearly for padding
GPU_SLAB_VALUES = 2**22
FEW_TRIALS, MANY_TRIALS = 64, 256  # the sizes of a slab, if its trials are small enough
BRIEF_VALUES = 2**18  # optimising code that sees no more than this costs more time than it saves


@cache
def compiled(function: Callable[..., Any], is_brief: bool, mapped: bool = False) -> Callable[..., Any]:
    """The function under `jit`, and perhaps `vmap`."""
    return programs.jit(_for_each_trial(function) if mapped else function, Effort.BRIEF if is_brief else Effort.USUAL)


def _for_each_trial(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, which a lone trial does without, since it doubles the time that tracing takes."""

    @wraps(function)
    def mapped(*trees: Any) -> Any:
        if len(jax.tree.leaves(trees)[0]) > 1:
            return jax.vmap(function)(*trees)
        found = function(*jax.tree.map(lambda leaf: jax.lax.squeeze(leaf, [0]), trees))
        return jax.tree.map(lambda leaf: jax.lax.expand_dims(leaf, [0]), found)

    return mapped


@on_the_host()
def map_trials(function: Callable[..., Any], trials: np.ndarray, *trees: Any, into: Any = None) -> Any:
    """`function` of each of these ascending trials' entries in the trees, in float64 and on the host.

    Every leaf has all the trials first. The results come in the order of `trials`, or are written at their places
    in the tree `into`.
    """
    leaves, structure = jax.tree.flatten(trees)
    count = len(leaves[0])
    values = max(leaf.size for leaf in leaves) // count
    size, is_brief = _layout(count, values, Placement.current())
    kernel = compiled(function, is_brief, mapped=True)

    def run(slab: np.ndarray) -> Any:
        places = as_span(slab)
        read = places if len(slab) == size else np.resize(slab, size)
        with jax.enable_x64(True):
            found, kind = jax.tree.flatten(kernel(*jax.tree.unflatten(structure, [leaf[read] for leaf in leaves])))
        found = [np.asarray(leaf)[: len(slab)] for leaf in found]
        return jax.tree.unflatten(kind, found) if into is None else assign(into, places, found)

    slabs = [trials[start : start + size] for start in range(0, len(trials), size)]
    results = _for_slabs(run, slabs, size * values)
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results) if into is None else into


def as_span(trials: np.ndarray) -> np.ndarray | slice:
    """Ascending trials as a slice if they are consecutive, which reads and writes them without a copy."""
    first, last = int(trials[0]), int(trials[-1])
    return slice(first, last + 1) if last - first == len(trials) - 1 else trials


class Lasting:
    """An array for each trial, in slabs that stay on the device from one call to the next. Few stay on the host."""

    def __init__(self, values: np.ndarray) -> None:
        self._placement = Placement.current() if values.size > BRIEF_VALUES else Placement.current().host
        self._size, self._is_brief = _layout(len(values), values[0].size, self._placement)
        self._slabs: list[Any] = [self._slab_of(values, number) for number in range(-(-len(values) // self._size))]

    def __getitem__(self, trial: int) -> np.ndarray:
        number, place = divmod(trial, self._size)
        return np.asarray(np.asarray(self._slabs[number])[place])

    def __setitem__(self, trials: np.ndarray, values: np.ndarray) -> None:
        numbers, places = np.divmod(trials, self._size)
        for number in np.unique(numbers):
            self._slabs[number] = slab = np.array(self._slabs[number])
            slab[places[numbers == number]] = values[numbers == number]

    def update(self, function: Callable[..., Any], trials: np.ndarray, *per_trial: np.ndarray) -> Any:
        """Apply `function(own, ...) -> own, result` to every slab that holds one of these ascending trials.

        Only the other arguments, which have all the trials first, and these trials' results cross to the host.
        """
        kernel, (numbers, places) = compiled(function, self._is_brief, mapped=True), np.divmod(trials, self._size)

        def run(number: int) -> Any:
            with jax.enable_x64(True):
                self._slabs[number], found = kernel(
                    self._slabs[number], *(self._slab_of(each, number) for each in per_trial)
                )
            return jax.tree.map(lambda leaf: np.asarray(leaf)[places[numbers == number]], found)

        with self._placement.as_default():
            results = _for_slabs(run, np.unique(numbers).tolist(), self._slabs[0].size)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    def _slab_of(self, values: np.ndarray, number: int) -> np.ndarray:
        own = values[number * self._size :][: self._size]
        return own if len(own) == self._size else np.resize(own, (self._size, *own.shape[1:]))


def _layout(trials: int, values: int, placement: Placement) -> tuple[int, bool]:
    """The size of a slab of trials that have so many values each, and whether the work is brief."""
    if not placement.on_cpu:
        return min(power_of_two_under(GPU_SLAB_VALUES // values), MANY_TRIALS if trials > 1 else 1), False
    is_brief = trials * values <= BRIEF_VALUES
    fitting = power_of_two_under((BRIEF_SLAB_VALUES if is_brief else SLAB_VALUES) // values)
    most = FEW_TRIALS if trials <= MANY_TRIALS else MANY_TRIALS
    return min(fitting, most if trials > 1 else 1), is_brief


def _for_slabs(run: Callable[[Any], Any], slabs: list[Any], values_a_slab: int) -> list[Any]:
    return in_threads(run, slabs, min(Placement.current().threads, worth_sharing(len(slabs) * values_a_slab)))


def assign(tree: Any, trials: np.ndarray | slice, values: Any) -> None:
    """Write the values at these trials' places in each leaf."""
    for leaf, part in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[trials] = part


def take(tree: Any, trials: Any) -> Any:
    """These trials of each leaf."""
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [leaf[trials] for leaf in leaves])


def padded(values: np.ndarray, size: int, dtype: Any = None) -> np.ndarray:
    """The values followed by zeros, up to `size` along the first axis."""
    result = np.zeros((size, *values.shape[1:]), dtype or values.dtype)
    result[: len(values)] = values
    return result


def rounded_up(count: int, least_step: int = 1, sizes_an_octave: int = 8) -> int:
    """One of a few sizes in each doubling, so that similar counts share a compilation."""
    return count + -count % max(least_step, power_of_two_under(count) // sizes_an_octave)
