"""Many rows in one call of a kernel, which centres and visits them a block at a time.

A call costs as much as reading thousands of rows, while a block must be small enough for a core's cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxlogreg.core.resident import fold_blocks
from jaxlogreg.core.rows import Observed, Rows


@jax.tree_util.register_static
class Fixed(int):
    """A count that passes through `jit` as a constant."""


class Values(NamedTuple):
    """A matrix as one flat array, in which the rows begin at `first`. They are centred as they are read."""

    flat: Any
    first: Any
    centre: Any


class Stretch(NamedTuple):
    """Consecutive rows, padded to a fixed number. Only the first `blocks` blocks are read. Padding has no weight."""

    values: Any  # `Values`, or a `SparseBatch` that is one block
    observed: Observed
    weights: Any  # (weightings, rows)
    blocks: Any
    block_rows: Fixed
    weighting: Any = 0  # the row of the weights that a block has, or one for each of several trials

    def fold(self, visit: Callable[[Rows], Any], combine: Callable[[Array, Array], Array] = jnp.add) -> Any:
        """Combine what `visit` finds in each block, beginning from zeros."""
        if self.weights.shape[1] == self.block_rows:  # a slice would undo the sharing of rows among devices
            return visit(self._block(0))
        return fold_blocks(lambda number: visit(self._block(number)), self.blocks, combine)

    def _block(self, number: Any) -> Rows:
        size = int(self.block_rows)

        def part(values: Array, start: Any = number * size, length: int = size) -> Array:
            return values if len(values) == length else lax.dynamic_slice_in_dim(values, start, length)

        def own_weights(weighting: Array) -> Array:
            if self.weights.shape[1] == size:
                return self.weights[weighting]
            return lax.dynamic_slice(self.weights, jnp.int32([weighting, number * size]), (1, size))[0]

        X = self.values
        if isinstance(X, Values):
            flat, first, centre = X
            X = part(flat, first + number * size * len(centre), size * len(centre)).reshape(size, len(centre))
            X -= centre[None, :]
        weights = jnp.vectorize(own_weights, signature="()->(rows)")(self.weighting)
        return Rows(X, jax.tree.map(part, self.observed), weights)
