"""The model's own functions on any number of rows, in float64 and in blocks of a fixed shape.

Each row is read once, so the work is done where the rows are: on the host, unless they are a JAX array.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg import model
from jaxlogreg.core import losses
from jaxlogreg.core.batching import mapped
from jaxlogreg.core.plan import power_of_two_under, rounded_up
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import unpack
from jaxlogreg.model import Params
from jaxlogreg.runtime import batched, programs
from jaxlogreg.runtime.design import Design, Theta
from jaxlogreg.runtime.placement import Placement, on_the_host
from jaxlogreg.runtime.threads import in_threads, worth_sharing

BLOCK_LOGITS, LEAST_BLOCK_ROWS = 2**13, 128
MOST_BLOCK_LOGITS = 2**22  # of one product
BRIEF_LOGITS = 2**22  # for fewer, optimising the code would take longer than running it
FEW_OUTPUTS = 16  # for which a block is cheap, however few of its rows are used


class Judged(NamedTuple):
    """What the scores need of each prediction. Each array is (models, rows)."""

    loss: np.ndarray
    predicted: np.ndarray
    rank: np.ndarray  # the number of classes that were thought likelier than the label


def logits(design: Design, theta: Theta, rows: np.ndarray) -> np.ndarray:
    """The logits (rows, outputs) of ascending rows, from whichever processes hold them."""
    found = _in_blocks(lambda part, z: np.asarray(z)[:, : len(part)], design, theta, design.local(rows))
    return design.from_all(np.concatenate(found, 1).T if found else np.empty((0, len(theta))))


def judged(design: Design, thetas: Theta, rows: np.ndarray, labels: Observed, threshold: float) -> Judged:
    """Several models (models, outputs, terms) on ascending rows. Their logits stay where they were computed.

    `labels.y` has class numbers, (rows, models) or (rows, 1) for all the models.
    """
    mine, (models, outputs, terms) = design.local(rows), thetas.shape
    labels = labels.take(np.searchsorted(rows, design.held.start) + np.arange(len(mine)))
    kernel = batched.compiled(_judge_models, Placement.current().has_cpu_layout and models * outputs <= FEW_OUTPUTS)

    def of_block(part: range, z: Any) -> np.ndarray:
        own = jax.tree.map(partial(_padded, part, z.shape[1]), labels)
        with jax.enable_x64(True), nullcontext() if isinstance(z, Array) else on_the_host():
            return np.asarray(kernel(z, own, threshold, programs.Fixed(models))).T[: len(part)]

    found = _in_blocks(of_block, design, thetas.reshape(-1, terms), mine)
    return _as_judged(design.from_all(np.concatenate([np.empty((0, models, len(Judged._fields))), *found])).T)


def judged_logits(logits: np.ndarray, y: np.ndarray, threshold: float) -> Judged:
    """One model, from its logits (rows, outputs)."""
    return _as_judged(_by_row(_judge, logits, y, np.full(len(y), threshold)).T[:, None])


def _as_judged(stacked: np.ndarray) -> Judged:
    loss, predicted, rank = stacked
    return Judged(loss, predicted.astype(int), rank)


def _judge(z: Array, y: Array, threshold: Array) -> Array:
    loss = losses.values(losses.CROSS_ENTROPY, z, y)
    if not model.is_binary(z):
        return jnp.stack([loss, losses.likeliest(z), losses.rank_of_label(z, y)])
    predicted = model.decide(z, threshold).astype(z.dtype)
    return jnp.stack([loss, predicted, jnp.abs(predicted - y)])


def _judge_models(z: Array, labels: Observed, threshold: Array, models: int) -> Array:
    y = jnp.broadcast_to(labels.y.T, (models, z.shape[1]))
    by_model = z.reshape(models, -1, z.shape[1])
    return mapped(lambda own, y: _judge(labels.complete(own), y, threshold), by_model, y).swapaxes(0, 1)


def _padded(part: range, size: int, values: np.ndarray) -> np.ndarray:
    return batched.padded(values[part.start : part.stop], size, float)


def _in_blocks(
    use: Callable[[range, Any], np.ndarray], design: Design, theta: Theta, rows: np.ndarray
) -> list[np.ndarray]:
    """`use` is given a block's places among these rows, and its logits (outputs, size), which may have spare rows."""
    most = power_of_two_under(MOST_BLOCK_LOGITS // max(len(theta), design.width if design.is_on_device else 1))
    is_on_device = design.is_on_device and Placement.current().has_float64
    size = min(rounded_up(len(rows) + 1) if is_on_device else design.block_rows, most)
    if len(theta) > FEW_OUTPUTS:
        size = min(size, rounded_up(len(rows) + 1, LEAST_BLOCK_ROWS, sizes_an_octave=2))
    with jax.enable_x64(True):
        params = jax.device_put(unpack(theta)) if is_on_device else unpack(theta)

    def of_block(start: int) -> np.ndarray:
        part = rows[start : start + size]
        with jax.enable_x64(True):
            if is_on_device:
                z = _logits_of_rows(params, design.on_device, batched.padded(part, size))
            else:
                z = _on_the_host(params, design.matrix[part], size)
        return use(range(start, start + len(part)), z)

    threads = 1 if is_on_device else worth_sharing(len(rows) * (design.width + len(theta)))
    return in_threads(of_block, range(0, len(rows), size), threads)


@programs.jit
def _logits_of_rows(params: Params, X: Array, rows: Array) -> Array:
    return _logits(params, X[rows])


def _logits(params: Params, X: Array) -> Array:
    return model.linear_logits(params, X.astype(params.coef.dtype))


@on_the_host()
def _on_the_host(params: Params, block: Any, size: int) -> np.ndarray:
    """A sparse block is multiplied by SciPy. XLA widens half precision ten times as fast as NumPy does."""
    if hasattr(block, "tocsr"):
        return batched.padded(np.asarray(model.linear_logits(params, block)), size, axis=1)
    rows = batched.padded(block, size, block.dtype.newbyteorder("=") if block.dtype.itemsize == 2 else float)
    return np.asarray(batched.compiled(_logits, is_brief=False)(params, rows))


def probabilities(logits: np.ndarray) -> np.ndarray:
    """(rows, classes) from (rows, outputs)."""
    return _by_row(model.class_probabilities, logits)


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    return _by_row(model.log_probabilities, logits)


def decide(logits: np.ndarray, threshold: float) -> np.ndarray:
    """The number of each row's predicted class."""
    return _by_row(model.decide, logits, np.full(len(logits), threshold))


@on_the_host()
def _by_row(function: Callable[..., Array], logits: np.ndarray, *per_row: np.ndarray) -> np.ndarray:
    """`function(z, ...)` of the model, with the rows first in what it is given and in what it returns."""
    kernel = batched.compiled(function, Placement.current().has_cpu_layout and logits.size <= BRIEF_LOGITS)
    size, found = max(LEAST_BLOCK_ROWS, power_of_two_under(BLOCK_LOGITS // logits.shape[1])), []
    with jax.enable_x64(True):
        for start in range(0, max(len(logits), 1), size):
            block = (batched.padded(values[start : start + size], size, float).T for values in (logits, *per_row))
            found.append(np.asarray(kernel(*block)).T)
    return np.concatenate(found)[: len(logits)]
