"""Every strength under every weighting of the rows as one problem: its penalties, tolerances and precisions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.core import plan, starts
from jaxlogreg.core.objective import Terms
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import DOUBLE, SINGLE, Allowance, Family, Plan
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.exact.task import Ridges
from jaxlogreg.plan.scaling import Scaling, spreads_of
from jaxlogreg.plan.weights import class_totals
from jaxlogreg.runtime.design import Design, Points

DEFAULT_TOL = 1e-10
GRADIENT_ROUNDING = 1e-14  # of a column's values: a huge column is held to no less than this
OUTLIER_TOL = 1e-8  # of a column's typical value: the most that the rounding of its outliers may excuse
SINGLE_RANGE = (1e-12, 1e12)  # of the columns whose products float32 can hold
SINGLE_ACCURACY = 4 * float(np.finfo(np.float32).eps)  # of a column's spread: the residual that float32 can show


@dataclass(frozen=True, eq=False)
class Problem:
    """A trial's scaling lives in its penalty and its residuals, so no weighting needs a matrix of its own."""

    likelihood: Likelihood
    family: Family
    strengths: Penalty  # (strengths,), on the scaled columns
    scaling: Scaling  # for each weighting, or one for all
    tol: float | None
    observations: np.ndarray | None = None  # of each weighting, if there is Firth's prior for them to weigh
    freedom: np.ndarray | None = None  # for a `FirthObjective`
    allowance: Allowance | None = None
    ridges: Ridges | None = None

    def __len__(self) -> int:
        """The number of trials."""
        return len(self.strengths.l1) * self.weightings

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @property
    def weightings(self) -> int:
        return len(self.likelihood.weights)

    def under(self, weightings: slice) -> "Problem":
        def part(values: Any) -> Any:
            return values if values is None or len(values) == 1 else values[weightings]

        if (likelihood := self.likelihood.under(weightings)) is self.likelihood:
            return self
        scaling = Scaling._make(map(part, self.scaling))
        ridges = self.ridges and self.ridges.under(weightings)
        return replace(
            self, likelihood=likelihood, scaling=scaling, observations=part(self.observations), ridges=ridges
        )

    def at(self, strengths: Any) -> "Problem":
        """The trials of these strengths, by their places."""
        chosen = Penalty._make(each[strengths] for each in self.strengths)
        return self if len(chosen.l1) == len(self.strengths.l1) == 1 else replace(self, strengths=chosen)

    def alone(self, trial: int) -> "Problem":
        strength, weighting = divmod(trial, self.weightings)
        return self.under(slice(weighting, weighting + 1)).at([strength])

    def on_columns(self, columns: np.ndarray) -> "Problem":
        """The same trials, with every other coefficient held at zero."""
        likelihood = replace(self.likelihood, design=self.design.extract(columns))
        return replace(self, likelihood=likelihood, scaling=Scaling._make(each[:, columns] for each in self.scaling))

    @cached_property
    def plan(self) -> Plan:
        shape = self.likelihood.shape(self.family, len(self.strengths.l1))
        if self._may_use_float32:
            weakest = replace(self, strengths=Penalty._make(each.min(keepdims=True) for each in self.strengths))
            shape = shape._replace(dtypes=weakest._dtypes())
        chosen = plan.choose(shape, self.likelihood.placement.limits)
        if self.ridges and not self.ridges.must_converge:
            return chosen._replace(fallbacks=())
        return plan.within(chosen, shape, self.allowance.cost) if self.allowance else chosen

    @property
    def _may_use_float32(self) -> bool:
        shape = self.likelihood.shape(self.family)
        return not (shape.is_cheap or shape.needs_a_working_set or self.likelihood.stays_on_host)

    def _dtypes(self) -> tuple[str, ...]:
        """A tiny column needs no float64 if the penalty, and not its own products, decides its coefficient."""
        terms, (least, most) = self.terms, SINGLE_RANGE
        of_penalty = np.sqrt(terms.penalty.l2) + (0 if terms.penalty.l1 is None else terms.penalty.l1)
        if terms.largest.max() > most or np.min(terms.largest + of_penalty) < least:
            return (DOUBLE,)
        if self.ridges:  # a trial that float32 leaves short goes on alone
            return (SINGLE,)
        accuracy = SINGLE_ACCURACY * (terms.spread + np.abs(terms.origin)) / terms.unit
        return (SINGLE,) if np.all(accuracy <= self.tolerances) else (SINGLE, DOUBLE)

    @cached_property
    def terms(self) -> Terms:
        (l1, l2), (origin, unit), size = self.strengths, self.scaling, 1 + self.design.width

        def by_term(by_column: np.ndarray, of_intercept: float) -> np.ndarray:
            values = np.empty((len(l1), self.weightings, size))
            values[..., 0], values[..., 1:] = of_intercept, by_column
            return values.reshape(-1, 1, size)

        lasso = by_term(l1[:, None, None] * unit, 0) if self.family is Family.LASSO else None
        ridge = l2[:, None, None] * (self.ridges.factors[:, None] if self.ridges else 1)
        penalty, largest = Penalty(lasso, by_term(ridge * unit**2, 0)), self.design.largest
        spread = spreads_of(self.design) if self._may_use_float32 else largest
        return Terms(penalty, largest[None, None], spread[None, None], by_term(origin, 0), by_term(unit, 1))

    @property
    def typical_sizes(self) -> np.ndarray:
        return self.likelihood.typical_sizes[None, None]

    @cached_property
    def tolerances(self) -> np.ndarray:
        """What each residual must come under: `tol`, or less for a tiny column, or more for a huge one."""
        terms = self.terms
        wanted = (self.tol or DEFAULT_TOL) * np.minimum((terms.largest + np.sqrt(terms.penalty.l2)) / terms.unit, 1)
        of_largest = GRADIENT_ROUNDING * (terms.largest + np.abs(terms.origin)) / terms.unit
        if np.all(of_largest <= wanted):
            return np.asarray(wanted)
        of_typical = (OUTLIER_TOL * self.typical_sizes + GRADIENT_ROUNDING * np.abs(terms.origin)) / terms.unit
        return np.asarray(np.maximum(wanted, np.minimum(of_largest, of_typical)))

    def intercepts_only(self) -> Points:
        """For each weighting, the point that predicts each class's share of its rows."""
        likelihood, (y, offset, by_weighting) = self.likelihood, self.likelihood.observed
        y = y if by_weighting is None else by_weighting.T
        shares = class_totals(likelihood.weights, y, likelihood.classes) / likelihood.totals[:, None]
        points = np.zeros((self.weightings, likelihood.outputs, self.design.width + 1))
        if not self.design.has_intercept:
            return points
        points[..., 0] = starts.intercepts(shares)
        if offset is not None and by_weighting is None:
            points[..., 0] -= starts.common_offset(likelihood.weights, y[:, None], offset[:, None])
        return points
