"""Checking a user's own gradient, written as courses write it, and reporting on it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxlogreg.verification import attempts, formulas, own_autodiff, signatures, step_sizes
from jaxlogreg.verification.attempts import Attempt
from jaxlogreg.verification.own_report import OwnGradientReport
from jaxlogreg.verification.samples import Sample
from jaxlogreg.verification.textbook import CROSS_ENTROPY, DESCRIPTIONS, STRENGTHS, Textbook


def check(
    gradient: Callable[..., Any],
    objective: Callable[..., Any] | None,
    sample: Sample,
    loss: str | None,
    arguments: Sequence[str] | None,
) -> OwnGradientReport:
    order = None if arguments is None else signatures.parse_order(arguments)
    with np.errstate(all="ignore"):  # a wrong function may give any numbers
        return _report(attempts.best(gradient, objective, Textbook(sample, loss or CROSS_ENTROPY), order))


def _report(attempt: Attempt) -> OwnGradientReport:
    textbook, ridges = attempt.judge.textbook, attempt.judge.ridges
    theta, strength = textbook.points[0], STRENGTHS[0]
    found = attempt.found.values if attempt.found else np.full(textbook.points.shape, np.nan)
    ridge = ridges.nearest(found)
    formula = ridges.gradients(ridge)[0]

    autodiff: Callable[[], np.ndarray]
    value: Callable[[np.ndarray], float]
    if attempt.objective and attempt.slopes:
        value = partial(attempt.objective.value, strength=strength)
        differences = attempt.slopes.values[0]
        by_autodiff = own_autodiff.of_objective(attempt.objective)
        autodiff, compared = by_autodiff.copy, {"yours": found[0], "autodiff": by_autodiff}
    else:
        value = partial(ridges.value, ridge=ridge, strength=strength)
        differences = formulas.central_differences(value, theta)
        autodiff = partial(own_autodiff.of_textbook, textbook, formula - textbook.gradients[0])
        compared = {"yours": found[0], textbook.reference.name: formula}
    nearby = np.array([value(point) for point in step_sizes.nudged(theta)])
    finite = {name: each for name, each in compared.items() if np.isfinite(each).all()}
    return OwnGradientReport(
        textbook=textbook,
        verdict=attempt.verdict,
        convention=_describe_convention(attempt),
        notes_on_method=_notes(attempt),
        yours=found[0],
        formula=formula,
        differences=differences,
        autodiff=autodiff,
        errors_by_step={name: step_sizes.errors(nearby, each) for name, each in (finite or compared).items()},
    )


def _describe_convention(attempt: Attempt) -> str:
    parts = [str(attempt.gradient.signature), str(attempt.gradient.convention)]
    if attempt.gradient.has_bias:
        parts.append("the bias apart")
    if attempt.positions and attempt.positions.cost is not None:
        parts.append("the cost returned too")
    if attempt.verdict.ridge:
        parts.append(f"a ridge of {attempt.verdict.ridge}")
    return "; ".join(parts)


def _notes(attempt: Attempt) -> list[str]:
    textbook = attempt.judge.textbook
    notes = [attempt.gradient.describe_call()]
    if attempt.gradient.signature.is_assumed and not attempt.confirms_call:
        notes.append(signatures.UNCLEAR_NAMES)
    tried = f"It was tried at {len(textbook.points)} points on {textbook.rows} rows, and the table shows the first."
    notes.append(f"{tried} {textbook.reference.name} is the gradient of {DESCRIPTIONS[textbook.loss]}.")
    if attempt.objective:
        notes.append("The finite differences are those of your objective.")
    return notes
