"""Firth's correction (1993): the log of Jeffreys' prior, ½·log det H, which keeps every estimate finite."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import linear, passes
from jaxlogreg.core.batching import for_each_trial
from jaxlogreg.core.matrix import Pass
from jaxlogreg.core.objective import ByTerm, Evaluation, Objective
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.runtime.design import Points

SINGULAR = 1e-14  # an equilibrated Hessian with a smaller eigenvalue has no determinant worth the name


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FirthObjective(Objective):
    """The loss less the prior. Its matrix must be of a kind that JAX can differentiate."""

    prior_weights: Any  # for each trial, 1 / the total weight of its rows
    freedom: Any  # None, or projections (trials, size, size) onto the moves that each trial may make

    def evaluate(self, theta: ByTerm, precision: Any) -> Evaluation:
        call = self.matrix.driver.call
        priors, by_pair = call(_priors_and_slopes)(self.matrix.reduce(passes.PAIR_CURVATURES, theta))
        of_prior = Evaluation(priors, self.matrix.reduce(PRIOR_SLOPE, theta, by_pair))
        return call(_less_prior)(super().evaluate(theta, precision), of_prior, self.prior_weights, self.freedom)

    def hessians(self, theta: ByTerm) -> Any:
        """Those of the loss alone. Along a barred move, each is the identity."""
        hessians = super().hessians(theta)
        return hessians if self.freedom is None else self.matrix.driver.call(_restricted)(hessians, self.freedom)


def log_prior(likelihood: Likelihood, point: Points) -> float:
    """½·log det H for one trial."""
    return float(np.linalg.slogdet(likelihood.without_baseline(likelihood.hessians(point)[0]))[1] / 2)


def _priors_and_slopes(pair_grams: Array) -> tuple[Array, Array]:
    """Each trial's log prior, which is −inf where H is singular, and its derivative by the pairs' Gram matrices."""
    _, pairs, terms, _ = pair_grams.shape
    of_baseline = terms if pairs > 1 else 0
    hessians, pull_back = jax.vjp(lambda grams: passes.join_pairs(grams)[:, of_baseline:, of_baseline:], pair_grams)
    priors, inverses = for_each_trial(_prior_and_inverse, hessians)
    return priors, pull_back(inverses / 2)[0]  # d(log det H) = trace(H⁻¹·dH)


def _prior_and_inverse(hessian: Array) -> tuple[Array, Array]:
    factor, exists = linear.factorise(hessian, damped=False), linear.is_definite(hessian, SINGULAR)
    return jnp.where(exists, factor.log_determinant() / 2, -jnp.inf), jnp.where(exists, factor.inverse(), 0)


def _prior_slope(block: Any, theta: ByTerm, by_pair: Array) -> ByTerm:
    """These rows' part of the prior's gradient, since the Gram matrices are sums over the rows."""
    return jax.grad(lambda theta: jnp.sum(by_pair * passes.PAIR_CURVATURES.visit(block, theta)))(theta)


PRIOR_SLOPE = Pass(_prior_slope, forms_grams=True)


def _less_prior(of_loss: Evaluation, of_prior: Evaluation, weights: Array, freedom: Array | None) -> Evaluation:
    gradient = of_loss.gradient - weights[:, None, None] * of_prior.gradient
    if freedom is not None:
        gradient = (freedom @ gradient.reshape(len(gradient), -1, 1)).reshape(gradient.shape)
    return Evaluation(of_loss.loss - weights * of_prior.loss, gradient)


def _restricted(hessians: Array, freedom: Array) -> Array:
    return freedom @ hessians @ freedom + jnp.eye(freedom.shape[1])[None] - freedom
