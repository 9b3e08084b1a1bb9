"""The rows and the parameters at which gradients are checked."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.theta import outputs_of
from jaxlogreg.runtime.design import Theta, dense
from jaxlogreg.studies import inputs

EXTREME_LOGITS = (17.0, -17.0, 100.0, -100.0, 1e4, -1e4)  # float32 rounds h to 1 from 17, and overflows from 89
PLACES = {"": slice(1), " at logit 0": slice(1, 2), " at extreme logits": slice(2, None)}
GENERATED_SHAPE = (48, 4)
MAX_ROWS, MAX_COLUMNS = 256, 40


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray  # with a mean of 1
    classes: int
    extremes: tuple[float, ...] = EXTREME_LOGITS

    def points(self) -> Theta:
        """An ordinary θ, then zeros, then those that put every row at an extreme logit. `PLACES` names them."""
        shape = outputs_of(self.classes), self.X.shape[1] + 1
        points = np.zeros((2 + len(self.extremes), *shape))
        points[0] = np.random.default_rng(1).standard_normal(shape) / np.sqrt(shape[1])
        points[2:, -1, 0] = self.extremes
        return points

    def in_precision(self, dtype: str) -> "Sample":
        """Rounded to `dtype`, so that a formula in float64 sees the same numbers."""
        return self._replace(X=self.X.astype(dtype).astype(float), weights=self.weights.astype(dtype).astype(float))

    def thinned(self) -> "Sample":
        """With its smaller values set to zero, so that its rows differ in length when they are stored sparsely."""
        return self._replace(X=np.where(np.abs(self.X) > np.median(np.abs(self.X)), self.X, 0))


def generated(classes: int) -> Sample:
    random, rows = np.random.default_rng(0), GENERATED_SHAPE[0]
    X, weights = random.standard_normal(GENERATED_SHAPE), random.uniform(0.2, 2, rows)
    return Sample(X, np.arange(rows) % classes, weights / weights.mean(), classes)


def of_user(X: Any, y: Any, keys: dict[str, Any]) -> Sample:
    """Some of the user's rows and columns, standardised, so that differences of one size suit them all."""
    data, _ = inputs.prepare(X, y, keys, descent=False)
    random = np.random.default_rng(0)
    order = random.permutation(data.split.train)
    one_of_each = order[np.unique(data.y[order], return_index=True)[1]]
    rows = np.union1d(one_of_each, order[: MAX_ROWS - len(one_of_each)])
    columns = np.sort(random.permutation(data.design.width)[:MAX_COLUMNS])
    sample = dense(data.design.take(rows)[:, columns]) - data.design.centre[columns]
    spread, weights = sample.std(0), data.weights[rows]
    standardised = (sample - sample.mean(0)) / np.where(spread > 0, spread, 1)
    return Sample(standardised, data.y[rows], weights / weights.mean(), data.classes)
