"""Trying a user's functions under each convention, to find the one that explains them best."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.verification import conventions, measuring, mistakes, signatures, wrong_shapes
from jaxlogreg.verification.conventions import Convention
from jaxlogreg.verification.measuring import Gradients, Objective
from jaxlogreg.verification.outputs import Positions, positions_of_cost, possible_positions
from jaxlogreg.verification.own_function import CallError, OwnFunction
from jaxlogreg.verification.report import relative_error
from jaxlogreg.verification.ridges import Ridges, Strength
from jaxlogreg.verification.signatures import Role, Signature
from jaxlogreg.verification.textbook import STRENGTHS, Textbook
from jaxlogreg.verification.verdict import Judge, Verdict

Function = Callable[..., Any]

# A wrong shape on the scale of `Verdict.unexplained`, which runs from 0 to 3. One with a certain cause ranks well.
EXPLAINED_SHAPE, UNEXPLAINED_SHAPE = 1, 4


class Attempt(NamedTuple):
    gradient: OwnFunction
    judge: Judge
    verdict: Verdict
    found: Gradients | None = None  # None if the shape was wrong
    positions: Positions | None = None
    objective: Objective | None = None
    slopes: Gradients | None = None  # the objective's finite differences

    @property
    def rank(self) -> tuple[int, bool, bool, int]:
        """The lower, the better the convention explains the functions. A gradient is seldom right by accident."""
        verdict = self.verdict
        findings = verdict.faults + len(verdict.deliberate)
        return verdict.unexplained, self.found is not None, bool(verdict.of_gradient), findings

    @property
    def confirms_call(self) -> bool:
        """Whether it shows that the function was called as it should be."""
        return self.found is not None and not (self.verdict.unexplained and self.verdict.faults)


def best(gradient: Function, objective: Function | None, textbook: Textbook, order: Sequence[Role] | None) -> Attempt:
    """The attempt that explains most. Of equals it is the first, and so the nearest to the documented style."""
    outcomes: list[Attempt | CallError] = []
    for outcome in _outcomes(gradient, objective, textbook, order):
        if isinstance(outcome, Attempt) and not outcome.verdict.unexplained and not outcome.verdict.faults:
            return outcome
        outcomes.append(outcome)
    attempts = [each for each in outcomes if isinstance(each, Attempt)]
    errors = [each for each in outcomes if isinstance(each, CallError)]
    if isinstance(outcomes[0], CallError):
        # A function that runs only by accident of shapes is better told of its error.
        attempts = [each for each in attempts if not _may_be_accident(each)]
    if attempts:
        return min(attempts, key=lambda attempt: attempt.rank)
    # A misspelt name fails whatever the shapes, so it is the real cause.
    raise next((error for error in errors if isinstance(error.__cause__, NameError)), errors[0])


def _may_be_accident(attempt: Attempt) -> bool:
    if attempt.gradient.signature.is_assumed:
        return not attempt.confirms_call
    return attempt.verdict.unexplained == UNEXPLAINED_SHAPE


def _outcomes(
    gradient: Function, objective: Function | None, textbook: Textbook, order: Sequence[Role] | None
) -> Iterator[Attempt | CallError]:
    for of_gradient, of_objective in _signatures(gradient, objective, order):
        judge = Judge(textbook, Ridges(textbook, _strength(of_gradient, of_objective)))
        for convention in _conventions(gradient, of_gradient, textbook):
            own = OwnFunction("gradient", gradient, of_gradient, convention, textbook)
            declared = None
            if objective is gradient:
                declared = own
            elif objective and of_objective:
                declared = OwnFunction("objective", objective, of_objective, convention, textbook)
            try:
                yield from _attempts(own, declared, judge)
            except CallError as error:
                yield error


def _signatures(
    gradient: Function, objective: Function | None, order: Sequence[Role] | None
) -> Iterator[tuple[Signature, Signature | None]]:
    of_gradient = [signatures.in_order(gradient, order)] if order else signatures.candidates(gradient, "gradient")
    if objective is None or objective is gradient:
        yield from ((signature, None) for signature in of_gradient)
        return
    if order and not signatures.by_names(objective):
        of_objective = [signatures.in_order(objective, order)]
    else:
        of_objective = signatures.candidates(objective, "objective")
    for first, second in itertools.product(of_gradient, of_objective):
        if first.find(Role.STRENGTH) and second.find(Role.STRENGTH):
            yield first, second
        else:  # the one that takes no strength may have the other's default written into it
            yield first.with_default_strength(), second.with_default_strength()


def _strength(*given: Signature | None) -> Strength:
    arguments = [argument for each in given if each and (argument := each.find(Role.STRENGTH))]
    if not arguments:
        return Strength.ABSENT
    return Strength.PLACEHOLDER if any(each.default is None for each in arguments) else Strength.USED


def _conventions(gradient: Function, signature: Signature, textbook: Textbook) -> list[Convention]:
    """One row at a time would hide a sum for a mean, so it is only for a function of `x` that cannot take them all."""
    usual = conventions.for_all_rows(textbook.sample.classes)
    if signature.find(Role.BIAS) is None:
        usual += [convention._replace(adds_ones=True) for convention in usual]
    if any(each.role is Role.X and each.name in signatures.NAMES_OF_ONE_ROW for each in signature.arguments):
        try:
            _possible_positions(OwnFunction("gradient", gradient, signature, usual[0], textbook))
        except CallError:
            return usual + conventions.for_one_row(textbook.sample.classes)
    return usual


def _possible_positions(gradient: OwnFunction) -> list[Positions]:
    theta = gradient.textbook.points[0]
    shape = gradient.inputs(theta)[Role.THETA].shape
    return possible_positions(gradient(theta, STRENGTHS[0]), shape, biases=len(theta) if gradient.has_bias else 0)


def _attempts(gradient: OwnFunction, declared: OwnFunction | None, judge: Judge) -> Iterator[Attempt]:
    possible = _possible_positions(gradient)
    if not possible:
        shape = wrong_shapes.explain(gradient, gradient(judge.textbook.points[0], STRENGTHS[0]))
        unexplained = EXPLAINED_SHAPE if shape.is_certain else UNEXPLAINED_SHAPE
        yield Attempt(gradient, judge, Verdict(np.inf, [shape.mistake], unexplained=unexplained))
    for positions in possible:
        found = measuring.gradients(gradient, positions)
        cost = None if positions.cost is None else Objective(gradient, positions.cost, is_declared=declared is gradient)
        objective = cost if declared is None or (cost and cost.is_declared) else _objective(declared)
        if objective is None:
            yield Attempt(gradient, judge, judge.alone(found), found, positions)
            continue
        slopes = objective.differences()
        verdict = judge.together(found, objective, slopes)
        if cost and cost is not objective and not _are_equal(cost, objective, found.tolerance):
            verdict = replace(verdict, of_gradient=[*verdict.of_gradient, mistakes.OTHER_COST])
        yield Attempt(gradient, judge, verdict, found, positions, objective, slopes)


def _objective(function: OwnFunction) -> Objective:
    outputs = function(function.textbook.points[0], STRENGTHS[0])
    positions = positions_of_cost(outputs)
    if not positions:
        shape = np.shape(outputs[0].value)
        raise CallError(f"The objective must return one number, not the shape {shape}. Take the mean over the rows.")
    return Objective(function, positions[0], is_declared=True)


def _are_equal(first: Objective, second: Objective, tolerance: float) -> bool:
    return relative_error(first.values()[None], second.values()[None]) <= tolerance
