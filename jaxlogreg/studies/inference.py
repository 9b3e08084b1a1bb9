"""What an unpenalised or Firth fit can say about its own uncertainty."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core import starts
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.errors import listing
from jaxlogreg.exact import firth, profile
from jaxlogreg.exact.covariance import Covariance, covariance, effective_groups
from jaxlogreg.exact.jackknife import Units
from jaxlogreg.exact.profile import Profile
from jaxlogreg.exact.task import ExactTask, ExactTrials
from jaxlogreg.plan.weights import class_totals
from jaxlogreg.results import prediction
from jaxlogreg.results.classifier import Z_95
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import scoring

HANDFUL, SMALL_SHARE = 6, 1 / 3  # of the groups: a term that rests on fewer than both has fewer degrees of freedom
GROUPS_PER_TESTED_TERM = 5
PROFILE_COEFFICIENTS = 40
PROFILE_WORK = 10**8  # rows × coefficients³, as each coefficient takes dozens of Hessians
MOST_TESTS_SHOWN = 12


class Inference(NamedTuple):
    details: dict[str, Any]
    covariance: np.ndarray


def infer(data: Dataset, task: ExactTask, found: ExactTrials) -> Inference:
    """Errors, tests and intervals for one trial, with its log-likelihood and the test against the intercept alone."""
    kept = np.flatnonzero(~found.dropped)
    task = replace(task, design=task.design.select(kept[1:] - 1)) if found.dropped.any() else task
    fit = _Fit(data, task, found, kept)
    details: dict[str, Any] = {
        "std_errors": fit.as_theta(np.sqrt(fit.covariance.diagonal())),
        "std_error_kind": fit.error_kind,
    }
    if fit.profile:
        details["p_values"] = fit.as_theta(_tail(fit.profile.statistics[: fit.theta.size], 1))
        details["bounds"] = [fit.as_theta(bound) for bound in fit.profile.bounds]
    if fit.freedom:
        details["degrees_of_freedom"] = fit.as_theta(fit.freedom_by_coefficient)
    if fit.untested:
        details["untested_terms"] = [data.schema.terms[term] for term in fit.untested]
    tests = fit.column_tests()
    likelihood, of_likelihood = fit.likelihood_figures()
    notes = [*fit.about_errors(), *fit.about_untested(), *of_likelihood, *_about_tests(tests), *fit.about_weights()]
    return Inference(
        details | likelihood | {"column_tests": tests, "notes": notes}, fit.covariance[np.ix_(*[fit.is_fitted] * 2)]
    )


def _tail(statistic: Any, freedom: int) -> Any:
    from scipy.special import chdtrc  # slow to import

    return chdtrc(freedom, statistic)


def _as_test(statistic: float, freedom: int) -> dict[str, Any]:
    return {"statistic": float(statistic), "df": freedom, "p": float(_tail(statistic, freedom)) if freedom else 1.0}


def _as_f_test(statistic: float, terms: int, freedom: float) -> dict[str, Any]:
    """Hotelling's test, for Wald's statistic under a covariance that has so many degrees of freedom."""
    from scipy.special import fdtrc  # slow to import

    denominator = float(max(freedom - terms + 1, 1))
    ratio = float(statistic * denominator / (terms * (denominator + terms - 1)))
    return {
        "statistic": ratio,
        "df": terms,
        "denominator_df": denominator,
        "p": float(fdtrc(terms, denominator, ratio)),
    }


def _in_words(test: dict[str, Any]) -> str:
    name = f"F({test['df']}, {test['denominator_df']:.0f})" if "denominator_df" in test else f"χ²({test['df']})"
    return f"{name} = {test['statistic']:.5g}, p = {test['p']:.3g}"


def _about_tests(tests: dict[str, Any]) -> list[str]:
    shown = [f"{name!r}, {_in_words(test)}" for name, test in list(tests.items())[:MOST_TESTS_SHOWN]]
    more = f"; and {len(tests) - len(shown)} more in summary.json" * (len(tests) > len(shown))
    return [f"Each category as a whole: {'; '.join(shown)}{more}."] * bool(tests)


@dataclass(frozen=True)
class _Fit:
    data: Dataset
    task: ExactTask  # over the kept terms
    found: ExactTrials
    kept: np.ndarray

    @cached_property
    def with_baseline(self) -> Theta:
        """Without dropped terms."""
        return self.found.theta[:, self.kept]

    @cached_property
    def theta(self) -> Theta:
        """Without a baseline class either."""
        return self.with_baseline[1 - self.data.classes :]

    @cached_property
    def is_fitted(self) -> np.ndarray:
        """For each place in the flattened θ. With no intercept, its places are idle."""
        return np.tile((self.kept > 0) | self.task.design.has_intercept, len(self.theta))

    def as_theta(self, values: np.ndarray) -> list[list[float]]:
        whole = np.zeros_like(self.found.theta)
        whole[1 - self.data.classes :, self.kept] = values.reshape(self.theta.shape)
        return list(whole.tolist())

    @cached_property
    def _covariance(self) -> Covariance:
        return covariance(self.task, self.data.training_weights, self.with_baseline, self.units)

    @property
    def covariance(self) -> np.ndarray:
        return self._covariance.matrix

    @cached_property
    def units(self) -> Units | None:
        """What the jackknife leaves out in turn, unless the rows have a true likelihood."""
        data, weights = self.data, self.data.training_weights
        if self.has_likelihood:
            return None
        are_counts = data.groups is None and not data.is_sampled
        return Units(data.groups, np.where(weights > 0, np.maximum(weights, 1) if are_counts else 1, 0))

    @cached_property
    def freedom(self) -> float | None:
        """The degrees of freedom of Student's t, which takes the normal's place beside a sandwich."""
        return None if self.units is None else max(self.units.number - 1, 1)

    @property
    def error_kind(self) -> str:
        if self.data.groups is not None:
            return "clustered sandwich"
        return "sandwich" if self.data.is_sampled or self.task.class_weight != "none" else "inverse Fisher information"

    @property
    def has_likelihood(self) -> bool:
        return "sandwich" not in self.error_kind

    @cached_property
    def group_count(self) -> int:
        assert self.data.groups is not None
        return len(np.unique(self.data.groups[self.data.split.train]))

    @cached_property
    def untested(self) -> list[int]:
        """The terms that one group, or row, decides alone. The fit leaves it no residual to show their variance."""
        return list(
            self.kept[(self._covariance.rests_on_one & self.is_fitted).reshape(self.theta.shape).any(0)].tolist()
        )

    @cached_property
    def freedom_by_coefficient(self) -> np.ndarray:
        """`freedom`, or less where a few heavy rows make up a variance, or a handful of many groups decide a term."""
        data, most = self.data, np.full(self.theta.size, self.freedom)
        if data.groups is None:
            return np.clip(self._covariance.freedom, 1, most) if data.is_sampled else most
        h = prediction.probabilities(scoring.logits(data, self.found.theta, np.arange(len(data.y))))
        curvatures = data.training_weights * np.sum(h * (1 - h), 1)
        effective = np.tile(effective_groups(self.task.design, curvatures, data.groups), len(self.theta))
        return np.where(effective < min(HANDFUL, SMALL_SHARE * self.group_count), effective, most)

    def about_untested(self) -> list[str]:
        units = "rows" if self.data.groups is None else "groups"
        names = [self.data.schema.terms[at] for at in self.untested]
        cause = f"they have no estimate without one of the {units}, which cannot show how much {units} vary"
        return [f"There is no error or test for {listing(names)}: {cause}."] * bool(names)

    @cached_property
    def categories(self) -> dict[str, np.ndarray]:
        """For each categorical column that can be tested, the places of its levels in the flattened θ."""
        places = np.arange(self.theta.size).reshape(self.theta.shape)
        found = {
            name: places[:, np.isin(self.kept, terms)].ravel()
            for name, terms in self.data.schema.level_terms.items()
            if not set(terms).intersection(self.untested)
        }
        # A sandwich of few groups is far too small in some direction, and at last singular.
        most = np.inf if self.data.groups is None else max(1, self.group_count / GROUPS_PER_TESTED_TERM)
        return {name: own for name, own in found.items() if 0 < len(own) <= most}

    @property
    def is_small_enough_to_profile(self) -> bool:
        return (
            self.theta.size <= PROFILE_COEFFICIENTS and len(self.data.split.train) * self.theta.size**3 <= PROFILE_WORK
        )

    @cached_property
    def profile(self) -> Profile | None:
        if not (self.task.firth and self.has_likelihood and self.is_small_enough_to_profile):
            return None
        sets = [*np.arange(self.theta.size)[:, None], *self.categories.values()]
        return profile.profile(self.task, self.data.training_weights, self.with_baseline, sets, Z_95)

    def column_tests(self) -> dict[str, Any]:
        if self.profile:
            statistics = list(self.profile.statistics[self.theta.size :])
        else:
            parts = ((self.theta.ravel()[own], self.covariance[np.ix_(own, own)]) for own in self.categories.values())
            statistics = [values @ np.linalg.lstsq(spread, values)[0] for values, spread in parts]
        pairs = zip(self.categories.items(), statistics, strict=True)
        if self.freedom:
            freedom = self.freedom_by_coefficient
            return {name: _as_f_test(statistic, len(own), freedom[own].min()) for (name, own), statistic in pairs}
        return {name: _as_test(statistic, len(own)) for (name, own), statistic in pairs}

    def about_errors(self) -> list[str]:
        data = self.data
        if data.groups is not None:
            errors = f"Standard errors are clustered by the {self.group_count:,} groups (jackknife sandwich)."
        elif self.has_likelihood:
            errors = "Standard errors are model-based (inverse Fisher information)."
        else:
            errors = "Standard errors are robust (jackknife sandwich)."
        if self.profile:
            return [f"{errors} The p-values and 95% intervals come from the profile of the penalised likelihood."]
        tests = "The tests and 95% intervals are Wald's"
        if self.freedom:
            fewer = ", or fewer for a term that rests on few observations" * bool(
                np.any(self.freedom_by_coefficient[self.is_fitted] < self.freedom)
            )
            tests += f", with Student's t on {self.freedom:,.0f} degrees of freedom{fewer}"
        if not self.task.firth:
            return [f"{errors} {tests}."]
        limit = f"profiles are limited to {PROFILE_COEFFICIENTS} coefficients, and to rows × coefficients³ of 1e8"
        cause = "a profile did not converge" if self.is_small_enough_to_profile else limit
        cause = cause if self.has_likelihood else "a sandwich has no likelihood to profile"
        return [f"{errors} {tests}, since {cause}. Near separation they are too cautious."]

    def about_weights(self) -> list[str]:
        weights = self.data.weights[self.data.split.train]
        if self.data.is_sampled:
            return ["Row weights are sampling weights (data.weight_kind): each row is one observation."]
        if np.all(weights == 1) or not self.data.account["has_weights"]:
            return []
        rows, observations = self.data.training_input_rows, weights.sum()
        return [f"Row weights are counts (data.weight_kind): {rows:,} rows stand for {observations:,.0f} observations."]

    def likelihood_figures(self) -> tuple[dict[str, Any], list[str]]:
        task, weights = self.task, self.data.training_weights
        total, likelihood = weights.sum(), task.likelihood(weights[None])
        log_likelihood = fitted = -float(self.found.objective) * total
        if task.firth:
            log_likelihood = (
                -float(likelihood.evaluate(task.design.to_points(self.with_baseline)[None]).loss[0]) * total
            )
        figures: dict[str, Any] = {"log_likelihood": log_likelihood}
        if not self.has_likelihood:
            return figures, ["The rows have no true likelihood, so there is no AIC or likelihood-ratio test."]
        figures["aic"] = float(2 * self.is_fitted.sum() - 2 * log_likelihood)
        note = f"Log-likelihood {log_likelihood:.6g}, AIC {figures['aic']:.6g}."
        if task.firth and self.data.offset is not None:
            return figures, [note]
        test = _as_test(max(0.0, 2 * (fitted - self._null(total))), self.theta.size - len(self.theta))
        kind = "Penalised likelihood" if task.firth else "Likelihood"
        null = "the intercept alone" if task.design.has_intercept else "all coefficients being 0"
        return figures | {"likelihood_ratio": test}, [f"{note} {kind}-ratio test against {null}: {_in_words(test)}."]

    def _null(self, total: float) -> float:
        """The log-likelihood with no slopes, and with any prior."""
        data = self.data
        task = self.task
        weights = self.data.training_weights
        point = np.zeros((1, *self.with_baseline.shape))
        if not task.design.has_intercept:
            likelihood = task.likelihood(weights[None])
            return -float(likelihood.evaluate(point).loss[0]) * total + task.firth * firth.log_prior(likelihood, point)
        if data.offset is not None:
            point[..., 0] = scoring.null_intercept(data, weights)
            centred = task.design.to_points(point)
            return -float(task.likelihood(weights[None]).evaluate(centred).loss[0]) * total
        (counts,) = class_totals(weights[None], data.observed.y, data.classes)
        # With no slopes, Firth's prior adds half a row to each class for each term.
        added = task.firth * len(self.kept) / 2
        shares = (counts + added) / (total + added * data.classes)
        point[..., 0] = starts.intercepts(shares[None])
        prior = firth.log_prior(task.likelihood(weights[None]), point) if task.firth else 0
        return float(counts @ np.log(shares) + prior)
