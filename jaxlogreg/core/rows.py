"""The data of a fit: a matrix, and all that is known of each of its rows."""

from typing import Any, NamedTuple

import jax

from jaxlogreg import model
from jaxlogreg.model import Logits, Params


class Observed(NamedTuple):
    """What is known of each row, beside its columns and its weight.

    The engines slice, pad, sample and place this as one pytree. A new per-row input is a field here, and a line
    in the formula that reads it.
    """

    y: Any
    offset: Any = None

    def complete(self, linear: Logits) -> Logits:
        """The rows' logits, from the part that the parameters give."""
        return model.add_offset(linear, self.offset)

    def take(self, rows: Any) -> "Observed":
        return jax.tree.map(lambda values: values[rows], self)


class Rows(NamedTuple):
    """A batch of rows. Losses and derivatives are sums over it, so weights that sum to 1 make them means."""

    X: Any
    observed: Observed
    weights: Any

    def logits(self, params: Params) -> Logits:
        return self.observed.complete(model.linear_logits(params, self.X))
