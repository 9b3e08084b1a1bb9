"""Judging a gradient and its objective: each against the textbook, and the two against each other."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from jaxlogreg.verification import mistakes
from jaxlogreg.verification.diagnosis import Diagnosis, diagnose
from jaxlogreg.verification.measuring import Gradients, Objective
from jaxlogreg.verification.mistakes import Deliberate, Mistake
from jaxlogreg.verification.report import relative_error
from jaxlogreg.verification.ridges import Ridges, Strength
from jaxlogreg.verification.textbook import STRENGTHS, Textbook


@dataclass(frozen=True)
class Verdict:
    error: float  # of the gradient, against whatever it was held to
    of_gradient: list[Mistake] = field(default_factory=list)
    of_objective: list[Mistake] = field(default_factory=list)
    deliberate: list[Mistake] = field(default_factory=list)  # departures from the textbook that are accepted
    ridge: str | None = None
    unexplained: int = 0  # how many findings match nothing known, as under a convention that does not suit

    @property
    def faults(self) -> int:
        return len(self.of_gradient) + len(self.of_objective)


@dataclass(frozen=True)
class Judge:
    textbook: Textbook
    ridges: Ridges

    def alone(self, found: Gradients) -> Verdict:
        """The verdict on a gradient that has no objective."""
        ridge = self.ridges.nearest(found.values)
        expected = self.ridges.gradients(ridge)
        error = relative_error(found.values, expected)
        if error <= found.tolerance:
            return Verdict(error, ridge=self.ridges.usual[ridge])
        if self._is_update(found):
            return Verdict(error, [mistakes.UPDATE])
        diagnosis = self._diagnose(found)
        named = diagnosis.mistakes + self.ridges.mistakes_in(diagnosis) if diagnosis else []
        return Verdict(error, named) if named else Verdict(error, [self._unknown(found, expected)], unexplained=1)

    def together(self, found: Gradients, objective: Objective, slopes: Gradients) -> Verdict:
        """The verdict on a gradient and its objective, whose finite differences are `slopes`."""
        of_gradient, of_objective = self._diagnose(found), self._diagnose(slopes)
        unexplained = (of_gradient is None) + (of_objective is None)
        if not np.isfinite(slopes.values).all():
            return replace(self.alone(found), of_objective=[mistakes.NOT_FINITE], unexplained=unexplained)
        if of_objective:
            departures = self._departures(objective, of_objective, slopes.tolerance)
        else:
            toward, away = objective.toward_and_away()
            departures = [mistakes.OTHER_LOSS]
            if (toward > away).any():
                departures.insert(0, mistakes.RISES if (toward < away).any() else mistakes.SIGN)
            # In the wrong coding, a loss for −1 and +1 ignores a label of 0, and one for 0 and 1 falls below zero.
            unexplained += bool(((toward == away) | ((toward < away) & (toward < 0))).any())

        least = Deliberate.IF_DECLARED if objective.is_declared else Deliberate.ALWAYS
        verdict = Verdict(
            relative_error(found.values, slopes.values),
            of_objective=[each for each in departures if each.deliberate < least],
            deliberate=[each for each in departures if each.deliberate >= least],
            unexplained=unexplained,
        )
        if _agree(found, slopes):
            shared = [each for each in verdict.of_objective if each != mistakes.CONSTANT]
            # A weighted loss for −1 and +1 looks the same, so it must not lose to this.
            if mistakes.ONE_CLASS in shared:
                verdict = replace(verdict, unexplained=2)
            return replace(verdict, of_gradient=shared, ridge=self.ridges.name(of_objective) if of_objective else None)
        return self._blame(verdict, found, slopes, of_gradient, of_objective)

    @cached_property
    def _variants(self) -> list[tuple[list[Mistake], np.ndarray]]:
        return mistakes.variants(self.textbook)

    def _diagnose(self, found: Gradients) -> Diagnosis | None:
        penalised, rows = self.ridges.penalised, self.textbook.rows
        # A penalty on the intercept need not follow the strength.
        fixed_on_intercept = np.concatenate([self.textbook.points[..., :1], penalised[..., 1:]], axis=-1)
        diagnoses = (diagnose(found, self._variants, each, rows) for each in (penalised, fixed_on_intercept))
        return next(filter(None, diagnoses), None)

    def _is_update(self, found: Gradients) -> bool:
        """Whether it is θ less a multiple of the gradient, which would else read as a wrong sign, size and ridge."""
        step = self._diagnose(found._replace(values=self.textbook.points - found.values))
        if step is None or mistakes.PENALISED_INTERCEPT in step.mistakes:
            return False
        return step.scale > 0 and self.ridges.is_usual(step)

    def _departures(self, objective: Objective, diagnosis: Diagnosis, tolerance: float) -> list[Mistake]:
        """How an objective differs from the textbook's. Its values show a constant, which its slopes cannot."""
        departures = list(diagnosis.mistakes)
        pairs = zip(self.textbook.points, STRENGTHS, strict=True)
        expected = np.array([self.ridges.value(theta, diagnosis.ridge, strength) for theta, strength in pairs])
        if not departures and relative_error(objective.values()[None], expected[None]) > tolerance:
            departures.append(mistakes.CONSTANT)
        if self.ridges.strength is Strength.USED and diagnosis.has_ridge(0):
            departures.append(mistakes.UNUSED_STRENGTH)
        return departures

    def _blame(
        self,
        verdict: Verdict,
        found: Gradients,
        slopes: Gradients,
        of_gradient: Diagnosis | None,
        of_objective: Diagnosis | None,
    ) -> Verdict:
        """Where the two disagree, a deliberate objective is the standard, unless the gradient is the textbook's."""
        is_textbook = of_gradient is not None and not of_gradient.mistakes
        if verdict.deliberate and not is_textbook and (held := self._held_to_objective(verdict, found, slopes)):
            return held
        unknown = [self._unknown(found, slopes.values)]
        if of_gradient is None:
            return replace(verdict, of_gradient=unknown)
        verdict = _held_to_textbook(verdict, of_gradient.mistakes)
        if of_objective and not of_gradient.has_ridge_of(of_objective):
            verdict = self._blame_ridge(verdict, of_gradient, of_objective)
        return verdict if verdict.faults else replace(verdict, of_gradient=unknown)

    def _held_to_objective(self, verdict: Verdict, found: Gradients, slopes: Gradients) -> Verdict | None:
        """The verdict with the objective as the standard, or None if that explains nothing."""
        if verdict.of_objective == [mistakes.SIGN]:
            slopes = slopes._replace(values=-slopes.values)
            if _agree(found, slopes):
                return verdict
        elif verdict.of_objective:
            return None
        found = found._replace(tolerance=max(found.tolerance, slopes.tolerance))
        diagnosis = diagnose(found, [([], slopes.values)], self.ridges.penalised, self.textbook.rows)
        if diagnosis is None:
            return None
        named = list(diagnosis.mistakes)
        falls_short = np.sum((found.values - slopes.values)[..., 0] * self.ridges.penalised[..., 0]) < 0
        if named == [mistakes.PENALISED_INTERCEPT] and falls_short:
            named = [mistakes.UNPENALISED_INTERCEPT]
        if not diagnosis.has_ridge(0):
            named.append(Mistake("its ridge differs from the objective's", f"subtract {self.ridges.name(diagnosis)}"))
        return replace(verdict, of_gradient=named) if named else None

    def _blame_ridge(self, verdict: Verdict, of_gradient: Diagnosis, of_objective: Diagnosis) -> Verdict:
        """The objective says what the ridge is, unless only the gradient's is a usual one."""
        if mistakes.UNUSED_STRENGTH in verdict.of_objective:
            return verdict
        ridges = self.ridges
        in_gradient, in_objective = (ridges.name(each) or "none" for each in (of_gradient, of_objective))
        remedy = f"the gradient has {in_gradient}, where the objective's derivative has {in_objective}"
        if (
            ridges.strength is not Strength.ABSENT
            and ridges.is_usual(of_gradient)
            and not ridges.is_usual(of_objective)
        ):
            mistake = Mistake("the ridge differs from the gradient's", remedy)
            return replace(verdict, of_objective=[*verdict.of_objective, mistake])
        mistake = Mistake("its ridge differs from the objective's", remedy)
        return replace(verdict, of_gradient=[*verdict.of_gradient, mistake])

    def _unknown(self, found: Gradients, expected: np.ndarray) -> Mistake:
        if not np.isfinite(found.values).all():
            return mistakes.NOT_FINITE
        worst = int(np.abs(found.values - expected).max(0).argmax())
        return mistakes.unknown(self.textbook.coordinates[worst])


def _agree(found: Gradients, slopes: Gradients) -> bool:
    return relative_error(found.values, slopes.values) <= max(found.tolerance, slopes.tolerance)


def _held_to_textbook(verdict: Verdict, in_gradient: list[Mistake]) -> Verdict:
    """A departure of the objective stays deliberate only if the gradient makes it too."""
    shared = [each for each in verdict.deliberate if each in in_gradient]
    return replace(
        verdict,
        of_gradient=[each for each in in_gradient if each not in shared],
        of_objective=verdict.of_objective + [each for each in verdict.deliberate if each not in shared],
        deliberate=shared,
    )
