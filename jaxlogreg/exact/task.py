"""What the exact engine is given, and what it gives back."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.plan import Allowance
from jaxlogreg.core.rows import Observed
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.plan.sections import Scale
from jaxlogreg.plan.weights import ClassWeight, weigh_classes
from jaxlogreg.runtime.design import Design, Theta


class FitStatus(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    UNIDENTIFIED = 2  # some term is constant or collinear over this trial's rows
    UNCONVERGED = 3


class Ridges(NamedTuple):
    """For ridge fits in which each weighting has its own strength, and need only come near its minimum."""

    factors: np.ndarray  # of l2, for each weighting
    gaps: np.ndarray  # likewise, the `relative_gap` of its `Stop`
    must_converge: bool = True  # if not, a trial that the first method leaves short stays so

    def under(self, weightings: slice) -> "Ridges":
        return self._replace(factors=self.factors[weightings], gaps=self.gaps[weightings])


@dataclass(frozen=True)
class ExactTask:
    """What all trials share."""

    design: Design
    observed: Observed
    classes: int
    scale: Scale
    class_weight: ClassWeight
    firth: bool = False
    tol: float | None = None
    allowance: Allowance | None = None
    ridges: Ridges | None = None

    def likelihood(self, weights: np.ndarray) -> Likelihood:
        own = self.observed.y_by_weighting
        weights = weigh_classes(weights, self.observed.y if own is None else own.T, self.class_weight)
        return Likelihood(self.design, self.observed, self.classes, weights)

    def coefficients(self, penalised: bool) -> int:
        """The number of values that one trial estimates."""
        outputs = self.classes if penalised and self.classes > 2 else self.classes - 1
        return outputs * (self.design.width + 1)


class ExactTrials(NamedTuple):
    """What each trial came to. Every array has the trials first."""

    theta: Theta  # a baseline among more than two classes is a row of zeros
    status: np.ndarray  # a FitStatus
    dropped: np.ndarray  # for each term, whether it was left out as collinear
    separation: Theta  # a direction along which a separated trial goes on improving, on its terms' typical sizes
    objective: np.ndarray
    loss: np.ndarray  # the objective without l1 and l2
    residual: np.ndarray
    passes: np.ndarray
    history: np.ndarray  # the objective after each pass, then NaN
    solver: np.ndarray  # a place in `batches.SOLVERS`
    held_out_loss: Any = None
    gap: Any = None  # under `Ridges`, a bound on how far the objective is above its minimum
