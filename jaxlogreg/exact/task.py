"""What the exact engine is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxlogreg.core.rows import Observed
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.plan.weights import weigh_classes
from jaxlogreg.runtime.design import Design, Theta


@dataclass(frozen=True)
class ExactTask:
    """What all trials share."""

    design: Design
    observed: Observed
    classes: int
    scale: str | float
    class_weight: str
    firth: bool = False
    tol: float | None = None

    def likelihood(self, weights: np.ndarray, penalised: bool) -> Likelihood:
        """A penalty treats more than two classes alike. With none, the first is the baseline."""
        weights = weigh_classes(weights, self.observed.y, self.class_weight)
        shares = weights * (1 / weights.sum(1, keepdims=True))
        return Likelihood(self.design, self.observed, self.classes, self.classes > 2 and not penalised, shares)

    def coefficients(self, penalised: bool) -> int:
        """The number of values that one trial estimates."""
        outputs = self.classes if penalised and self.classes > 2 else self.classes - 1
        return outputs * (self.design.width + 1)


class ExactTrials(NamedTuple):
    """What each trial came to. Every array has the trials first."""

    theta: Theta  # a baseline among more than two classes is a row of zeros
    status: np.ndarray  # a FitStatus
    dropped: np.ndarray  # for each term, whether it was left out as collinear
    blame: np.ndarray  # each term's part in a separation
    objective: np.ndarray
    loss: np.ndarray  # the objective without l1 and l2
    residual: np.ndarray
    passes: np.ndarray
    history: np.ndarray  # the objective after each pass, then NaN
