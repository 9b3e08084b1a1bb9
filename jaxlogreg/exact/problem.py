"""Every strength under every weighting as one problem, and running one of the plan's methods on a batch of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxlogreg.core import plan, solver, starts
from jaxlogreg.core.iteration import Stop
from jaxlogreg.core.objective import Objective, Sampling, Terms
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import DOUBLE, SINGLE, Family, Method, OnHost, Plan, Shape
from jaxlogreg.core.solver import Minima
from jaxlogreg.exact import rank
from jaxlogreg.exact.firth import FirthObjective
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.exact.whitening import Whitened
from jaxlogreg.exact.working_set import WorkingSet
from jaxlogreg.plan.scaling import Scaling, spreads_of
from jaxlogreg.plan.weights import class_totals
from jaxlogreg.runtime import programs
from jaxlogreg.runtime.design import Design, Points
from jaxlogreg.runtime.exhaustion import explaining_exhaustion

DEFAULT_TOL = 1e-10
GRADIENT_ROUNDING = 1e-14  # of a column's values: a huge column is held to no less than this
OUTLIER_TOL = 1e-8  # of a column's typical value: the most that the rounding of its outliers may excuse
STEP_RANGE = (1e-8, 1e-3)  # of a negligible step, which by default is the first, and otherwise the root of `tol`
SINGLE_RANGE = (1e-12, 1e12)  # of the columns whose products float32 can hold
SINGLE_ACCURACY = 4 * float(np.finfo(np.float32).eps)  # of a column's spread: the residual that float32 can show

_compiled_solve = programs.jit(solver.solve)


@dataclass(frozen=True, eq=False)
class Problem:
    """A trial's scaling lives in its penalty and its residuals, so no weighting needs a matrix of its own."""

    likelihood: Likelihood
    family: Family
    strengths: Penalty  # (strengths,), on the scaled columns
    scaling: Scaling  # for each weighting, or one for all
    tol: float | None
    observations: np.ndarray | None = None  # of each weighting, which set the weight of Firth's prior

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @property
    def weightings(self) -> int:
        return len(self.likelihood.weights)

    def under(self, weightings: slice) -> "Problem":
        def part(values: Any) -> Any:
            return values if values is None or len(values) == 1 else values[weightings]

        scaling = Scaling._make(map(part, self.scaling))
        likelihood = self.likelihood.under(weightings)
        return replace(self, likelihood=likelihood, scaling=scaling, observations=part(self.observations))

    def at(self, strengths: Any) -> "Problem":
        return replace(self, strengths=Penalty._make(each[strengths] for each in self.strengths))

    def alone(self, trial: int) -> "Problem":
        strength, weighting = divmod(trial, self.weightings)
        return self.under(slice(weighting, weighting + 1)).at([strength])

    def on_columns(self, columns: np.ndarray) -> "Problem":
        """The same trials, with every other coefficient held at zero."""
        likelihood = replace(self.likelihood, design=self.design.extract(columns))
        return replace(self, likelihood=likelihood, scaling=Scaling._make(each[:, columns] for each in self.scaling))

    @cached_property
    def shape(self) -> Shape:
        shape = self.likelihood.shape(self.family, len(self.strengths.l2))
        return shape if shape.is_cheap or self.likelihood.stays_on_host else shape._replace(dtypes=self._dtypes())

    def _dtypes(self) -> tuple[str, ...]:
        weakest = Penalty._make(each.min(keepdims=True) for each in self.strengths)
        terms, (least, most) = self.terms(weakest), SINGLE_RANGE
        hold = np.sqrt(terms.penalty.l2) + (0 if terms.penalty.l1 is None else terms.penalty.l1)
        if terms.largest.max() > most or np.min(terms.largest + hold) < least:
            return (DOUBLE,)
        accuracy = SINGLE_ACCURACY * (terms.spread + np.abs(terms.origin)) / terms.unit
        return (SINGLE,) if np.all(accuracy <= self.tolerances(terms)) else (SINGLE, DOUBLE)

    def terms(self, strengths: Penalty) -> Terms:
        """For these strengths under every weighting."""
        grid = len(strengths.l2), self.weightings, self.design.width

        def by_term(by_column: np.ndarray, of_intercept: float) -> np.ndarray:
            values = np.empty((*grid[:2], 1 + grid[2]))
            values[..., 0], values[..., 1:] = of_intercept, by_column
            return values.reshape(-1, 1, 1 + grid[2])

        origin, unit = self.scaling
        l1 = by_term(strengths.l1[:, None, None] * unit, 0) if self.family is Family.LASSO else None
        penalty = Penalty(l1, by_term(strengths.l2[:, None, None] * unit**2, 0))
        largest = self.design.largest[None, None]
        is_cheap = self.likelihood.shape(self.family).is_cheap
        spread = largest if is_cheap else self._spreads[None, None]
        return Terms(penalty, largest, spread, by_term(origin, 0), by_term(unit, 1))

    @property
    def _spreads(self) -> np.ndarray:
        return spreads_of(self.design)

    @cached_property
    def _typical_sizes(self) -> np.ndarray:
        return rank.typical_sizes(self.design, self.likelihood.weights.sum(0))[None, None]

    def tolerances(self, terms: Terms) -> np.ndarray:
        """What each residual must come under: `tol`, or less for a tiny column, or more for a huge one."""
        wanted = (self.tol or DEFAULT_TOL) * np.minimum((terms.largest + np.sqrt(terms.penalty.l2)) / terms.unit, 1)
        of_largest = GRADIENT_ROUNDING * (terms.largest + np.abs(terms.origin)) / terms.unit
        if np.all(of_largest <= wanted):
            return np.asarray(wanted)
        of_typical = (OUTLIER_TOL * self._typical_sizes + GRADIENT_ROUNDING * np.abs(terms.origin)) / terms.unit
        return np.asarray(np.maximum(wanted, np.minimum(of_largest, of_typical)))

    def intercepts_only(self) -> Points:
        """For each weighting, the point that predicts each class's share of its rows."""
        likelihood, (y, offset) = self.likelihood, self.likelihood.observed
        points = np.zeros((self.weightings, likelihood.outputs, self.design.width + 1))
        points[..., 0] = starts.intercepts(
            class_totals(likelihood.weights, y, likelihood.classes) / likelihood.totals[:, None]
        )
        if offset is not None:
            points[..., 0] -= starts.common_offset(likelihood.weights, y[:, None], offset[:, None])
        return points

    def plan(self) -> Plan:
        return plan.choose(self.shape, self.likelihood.placement.limits)

    @explaining_exhaustion()
    def run(
        self,
        method: Method,
        chosen: Plan,
        strengths: Penalty,
        start: Any,
        tolerances: Any = None,
        stride: int = 1,
        freedom: np.ndarray | None = None,
    ) -> Minima:
        """Minimise at these strengths under every weighting. The result stays on the device.

        With a `stride`, the objective is that of a sample of the rows. `freedom` is for a `FirthObjective`.
        """
        terms, likelihood = self.terms(strengths), self.likelihood
        tolerances = self.tolerances(terms) if tolerances is None else tolerances + np.zeros_like(terms.unit)
        if method.criterion is plan.Criterion.STEP and self.family is Family.LASSO:
            terms = terms._replace(typical=self._typical_sizes)
        direction = method.direction
        if isinstance(direction, OnHost):
            direction = WorkingSet(likelihood) if direction is OnHost.WORKING_SET else Whitened(likelihood)

        spare = 0
        matrix: Any
        if self.family is not Family.FIRTH and (
            likelihood.stays_on_host or (direction is not method.direction and self.design.on_device is None)
        ):
            matrix = likelihood.on_host(len(start) * likelihood.outputs)
        else:
            spare = chosen.spare_columns if direction is method.direction and self.design.on_device is None else 0
            matrix = likelihood.on_devices(chosen.block_rows, spare)
            matrix = (direction is method.direction and matrix.whole) or matrix
        if spare:
            terms, tolerances, start = _with_spare_columns(terms, tolerances, start, spare)

        least_step, most_step = STEP_RANGE
        step = min(max(self.tol**0.5, least_step), most_step) if self.tol else least_step
        stop = Stop(method.criterion, tolerances, step, method.most_passes)
        parts = (
            matrix,
            terms,
            Sampling(stride, chosen.stride, 1 / self.design.rows),
            method.dtypes,
            method.curvature_dtype,
        )
        objective = Objective(*parts)
        if self.observations is not None:
            objective = FirthObjective(*parts, np.resize(1 / self.observations, len(start)), freedom)
        placement = likelihood.placement.host if hasattr(matrix, "logits_a_row") else likelihood.placement
        with jax.enable_x64(placement.has_float64), placement.as_default():
            solve = _compiled_solve if hasattr(matrix, "first") else solver.solve
            found = solve(objective, direction, start, stop)
        return found._replace(theta=np.asarray(found.theta)[..., :-spare]) if spare else found


def _with_spare_columns(terms: Terms, tolerances: Any, start: Any, spare: int) -> tuple[Terms, Any, Any]:
    """A spare column is all zeros, and a ridge holds its coefficient at zero."""

    def widened(values: Any, fill: float) -> Any:
        return np.concatenate([values, np.full((*values.shape[:2], spare), fill)], 2)

    return jax.tree.map(lambda values: widened(values, 1.0), terms), widened(tolerances, np.inf), widened(start, 0.0)
