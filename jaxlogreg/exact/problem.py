"""A batch of exact fits as one minimisation problem."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.newton import Evaluation, State, Terms
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.exact import firth
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.plan.scaling import Scaling
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Design, Points

DEFAULT_TOL = 1e-10
GRADIENT_ROUNDING = 1e-14  # of a column's largest value
PIN = 0.1  # a ridge on one intercept. Softmax ignores a shift of them all, so this settles it at no cost.


class FitStatus(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    UNIDENTIFIED = 2  # some term is constant or collinear over this trial's rows
    UNCONVERGED = 3


class Minima(NamedTuple):
    """Where each trial of a problem stopped."""

    points: Points
    objective: np.ndarray
    loss: np.ndarray
    residual: np.ndarray
    converged: np.ndarray
    passes: np.ndarray
    history: np.ndarray  # the objective after each pass, then NaN

    @classmethod
    def of(cls, state: State, history: Any) -> "Minima":
        found: Any = state.theta, state.objective, state.loss, state.residual, state.converged, state.passes, history
        return cls._make(found)

    def adopt(self, trials: np.ndarray, other: "Minima") -> None:
        """Take the answers of a further attempt at these trials."""
        self.points[trials], self.objective[trials], self.loss[trials] = other.points, other.objective, other.loss
        self.residual[trials], self.converged[trials] = other.residual, other.converged
        self.passes[trials] += other.passes


class Limits(NamedTuple):
    """What each residual should come under, (trials, 1, terms)."""

    wanted: np.ndarray  # the tolerance, or less for a tiny column
    possible: np.ndarray  # that, or rounding if it is more


@dataclass(frozen=True)
class Problem:
    """Each array has the trials first. A trial's scaling lives in its `terms`, so none needs a matrix of its own."""

    likelihood: Likelihood
    weighting: np.ndarray
    terms: Terms
    prior_weight: np.ndarray  # of Firth's prior: 1 / the total weight of the rows, or 0 for any other fit
    freedom: np.ndarray | None = None  # projections onto the moves that each trial may make, if any are barred

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        weighting: np.ndarray,
        scaling: Scaling,
        strengths: Penalty,
        prior_weight: np.ndarray,
    ) -> "Problem":
        """The trials whose `strengths` apply to the columns under their weighting's `scaling`."""

        def by_term(by_column: np.ndarray, of_intercept: float) -> np.ndarray:
            return np.concatenate([np.full((len(by_column), 1), float(of_intercept)), by_column], 1)[:, None]

        origin, unit = scaling.origin[weighting], scaling.unit[weighting]
        l1 = by_term(strengths.l1[:, None] * unit, 0) if strengths.l1.any() else None
        l2 = by_term(strengths.l2[:, None] * unit**2, 0).repeat(likelihood.outputs, 1)
        if likelihood.outputs == likelihood.classes:
            l2[:, 0, 0] = PIN
        reach = np.broadcast_to(likelihood.design.reach, (len(weighting), 1, l2.shape[-1]))
        terms = Terms(Penalty(l1, l2), reach, by_term(origin, 0), by_term(unit, 1))
        return cls(likelihood, weighting, terms, prior_weight)

    def __len__(self) -> int:
        return len(self.weighting)

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @property
    def penalty(self) -> Penalty:
        return self.terms.penalty

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the points."""
        return tuple(self.penalty.l2.shape)

    @property
    def is_firth(self) -> bool:
        return bool(self.prior_weight.any())

    def subset(self, trials: np.ndarray) -> "Problem":
        terms = slabs.take(self.terms, trials)
        own = slabs.take(
            {"weighting": self.weighting, "prior_weight": self.prior_weight, "freedom": self.freedom}, trials
        )
        return replace(self, terms=terms, **own)

    def on_columns(self, columns: np.ndarray) -> "Problem":
        """The same trials, with every other coefficient held at zero."""
        terms = jax.tree.map(lambda by_term: by_term[..., np.r_[0, 1 + columns]], self.terms)
        likelihood = replace(self.likelihood, design=self.design.extract(columns), is_temporary=True)
        return replace(self, likelihood=likelihood, terms=terms)

    def evaluate(self, points: Points, trials: np.ndarray) -> Evaluation:
        """The loss, less any prior, and its gradient at a point of each of these trials."""
        loss, gradient = self.likelihood.evaluate(points, self.weighting[trials])
        if self.is_firth:
            prior, slope = firth.log_prior(self.likelihood, points, self.weighting[trials])
            share = self.prior_weight[trials]
            loss, gradient = loss - share * prior, gradient - share[:, None, None] * slope
        if self.freedom is not None:
            gradient = (self.freedom[trials] @ gradient.reshape(len(trials), -1, 1)).reshape(gradient.shape)
        return Evaluation(loss, gradient)

    def hessians(self, points: Points, trials: np.ndarray) -> np.ndarray:
        """The Hessians of the loss, without the ridge. Along a barred move, each is the identity."""
        hessians = self.likelihood.hessians(points, self.weighting[trials])
        if self.freedom is None:
            return hessians
        free = self.freedom[trials]
        return np.asarray(free @ hessians @ free + np.eye(free.shape[1]) - free)

    def limits(self, tol: float | None) -> Limits:
        reach = self.terms.reach / self.terms.unit
        wanted = (tol or DEFAULT_TOL) * np.minimum(reach, 1)
        rounding = GRADIENT_ROUNDING * (reach + np.abs(self.terms.origin) / self.terms.unit)
        return Limits(wanted, np.maximum(wanted, rounding))
