"""The objectives of a batch of trials: a matrix, a penalty for each trial, and what is known of each term."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxlogreg.core import passes
from jaxlogreg.core.matrix import STATIC, Matrix
from jaxlogreg.core.penalties import Penalty

ByTerm = Annotated[Any, "(trials, outputs, terms), where an axis of one serves all"]
ByTrial = Annotated[Any, "(trials, 1, 1)"]


def sum_by_trial(values: ByTerm) -> ByTrial:
    return values.sum((1, 2), keepdims=True)


class Terms(NamedTuple):
    """What the solver knows of each term of θ. Each field is `ByTerm`.

    Residuals are measured on the columns (x − origin) / unit, which need not be those that the fit works with.
    """

    penalty: Penalty
    largest: ByTerm  # the largest absolute value in the term's column
    spread: ByTerm  # its root mean square, or a little more
    origin: ByTerm  # 0 for the intercept
    unit: ByTerm  # 1 for the intercept
    typical: ByTerm = None  # a size that no outlier can inflate. Only a lasso's test of existence needs it.


class Evaluation(NamedTuple):
    """The loss at a point, without the penalty, and its gradient."""

    loss: Any
    gradient: ByTerm


class Precisions(NamedTuple):
    """The machine epsilon of the first passes, and of the last."""

    first: float
    last: float


class Sampling(NamedTuple):
    """The strides of the passes: each reads one block in so many."""

    of_gradients: Any = 1
    of_curvatures: Any = 1
    row_share: Any = 0.0  # the weight of a typical row, which stands in for a rare one that a sample has missed


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """Products are formed in the first of `dtypes` for as long as that suffices, and then in the last."""

    matrix: Matrix
    terms: Terms
    sampling: Sampling
    dtypes: tuple[str, ...] = field(metadata=STATIC)
    curvature_dtype: str = field(metadata=STATIC)

    @property
    def precisions(self) -> Precisions:
        return Precisions(float(jnp.finfo(self.dtypes[0]).eps), float(jnp.finfo(self.dtypes[-1]).eps))

    def evaluate(self, theta: ByTerm, precision: Any) -> Evaluation:
        def in_dtype(dtype: str) -> Any:
            stride = self.sampling.of_gradients
            return lambda theta: self.matrix.reduce(passes.LOSS_AND_GRADIENT, theta, dtype=dtype, stride=stride)

        if len(self.dtypes) == 1:
            return Evaluation(*in_dtype(self.dtypes[0])(theta))
        is_rough = precision > self.precisions.last
        return Evaluation(*self.matrix.driver.cond(is_rough, *map(in_dtype, self.dtypes), theta))

    def hessians(self, theta: ByTerm) -> Any:
        """Each trial's Hessian of the loss, without the ridge, over its flattened θ."""
        pair_grams = self.matrix.reduce(passes.PAIR_CURVATURES, theta, dtype=self.curvature_dtype)
        return self.matrix.driver.call(passes.join_pairs)(pair_grams)

    def largest_moves(self, theta: ByTerm, steps: ByTerm) -> Any:
        """For each trial, the size of its step: the most that it changes a logit, relative to that logit or to 1."""
        return self.matrix.reduce(passes.LARGEST_MOVE, theta, steps, dtype=self.curvature_dtype)
