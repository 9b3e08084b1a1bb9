"""Optimizers and schedules, built so that every rate, length and keyword may be traced."""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxlogreg import model
from jaxlogreg.core import descent
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.model import Params
from jaxlogreg.plan import optimizers
from jaxlogreg.plan.optimizers import Named
from jaxlogreg.plan.trials import Trial


class Knobs(NamedTuple):
    """The settings that are traced, so that trials which differ only in these share a compilation."""

    learning_rate: Array
    warmup: Array
    length: Array  # in epochs, of which the last may be a fraction
    epochs: Array
    patience: Array
    l1: Array
    l2: Array
    threshold: Array
    seed: Array
    keywords: dict[str, Array]


class Recipe(NamedTuple):
    """What is static about a trial's optimizer."""

    optimizer: str | Named
    traced: tuple[str, ...]
    fixed: tuple[tuple[str, Any], ...]  # keywords that shape the optimizer's code or state

    def build(self, rate: Any, traced: dict[str, Any], seed: Any) -> optax.GradientTransformation:
        key = {"key": jax.random.key(seed)} if optimizers.is_noisy(self.optimizer) else {}
        return optimizers.factory(self.optimizer)(rate, **dict(self.fixed), **traced, **key)

    def traced_values(self, trial: Trial) -> dict[str, Any]:
        known = optimizers.keywords(self.optimizer)
        return {name: known[name].default if trial.get(name) is None else trial[name] for name in self.traced}


def recipe_of(trial: Trial) -> Recipe:
    known = optimizers.keywords(trial["optimizer"])
    return _recipe(trial["optimizer"], tuple((name, trial[name]) for name in known if trial.get(name) is not None))


def _recipe(optimizer: str | Named, given: tuple[tuple[str, Any], ...]) -> Recipe:
    traced = _traceable(optimizer, tuple(name for name, _ in given))
    return Recipe(optimizer, traced, tuple((name, value) for name, value in given if name not in traced))


@cache
def _traceable(optimizer: str | Named, given: tuple[str, ...]) -> tuple[str, ...]:
    """The keywords to trace. A named optimizer's defaults are among them, so that setting one compiles nothing."""
    wanted = tuple(
        name
        for name, known in optimizers.keywords(optimizer).items()
        if not known.is_whole and (name in given or (isinstance(optimizer, str) and known.default is not None))
    )
    if not wanted or _can_trace(optimizer, wanted):
        return wanted
    return tuple(name for name in wanted if _can_trace(optimizer, (name,)))


def _can_trace(optimizer: str | Named, names: tuple[str, ...]) -> bool:
    """Some optimizers branch on a keyword in Python."""
    recipe = Recipe(optimizer, names, ())
    try:
        jax.eval_shape(
            lambda values: steps_on_nothing(recipe.build(0.1, values, 0), 3), dict.fromkeys(names, np.float32(0.5))
        )
    except jax.errors.JAXTypeError:
        return False
    return True


def steps_on_nothing(optimizer: optax.GradientTransformation, classes: int) -> descent.State:
    """A loop of steps with no data, to be traced for its shapes and its errors."""

    def step(_: Any, state: descent.State) -> descent.State:
        return descent.step(state, optimizer, lambda params: (jnp.sum(params.coef), params), Penalty(None, 0.0))

    return jax.lax.fori_loop(0, 2, step, descent.init(optimizer, model.zeros(2, classes, np.float32)))


def scaled(optimizer: optax.GradientTransformation, factor: Array) -> optax.GradientTransformationExtraArgs:
    """The optimizer with its updates multiplied by `factor`, and its state unchanged."""

    def update(*arguments: Any, **extra: Any) -> tuple[Params, Any]:
        updates, memory = optax.with_extra_args_support(optimizer).update(*arguments, **extra)
        return optax.tree.scale(factor, updates), memory

    return optax.GradientTransformationExtraArgs(optimizer.init, update)


def rate_factor(schedule: str, knobs: Knobs, epoch: Array, step: Array, steps: Array) -> Array:
    """What the learning rate is multiplied by at this step, of `steps` in an epoch."""
    dtype = knobs.warmup.dtype
    one_step = 1 / jnp.asarray(steps, dtype)
    elapsed = epoch.astype(dtype) + step.astype(dtype) * one_step
    warming = (elapsed + one_step) / jnp.maximum(knobs.warmup, one_step)
    since = jnp.maximum(elapsed - knobs.warmup, 0)
    match schedule:
        case "cosine":
            decay = (1 + jnp.cos(jnp.pi * since / (knobs.length - knobs.warmup))) / 2
        case "inverse_sqrt":
            decay = 1 / jnp.sqrt(1 + since)
        case _:
            decay = jnp.ones_like(since)
    return jnp.minimum(warming, 1) * decay
