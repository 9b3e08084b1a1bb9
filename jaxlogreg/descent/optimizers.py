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
from jaxlogreg.errors import InputError
from jaxlogreg.model import Params
from jaxlogreg.plan import optimizers
from jaxlogreg.plan.optimizers import Named
from jaxlogreg.plan.sections import HOME
from jaxlogreg.plan.trials import Trial

SOME_RATE, SOME_CLASSES = 0.1, 3

# Each is a function of the part of the run that is done, since optax's schedules cannot take a traced length.
SCHEDULES = {
    "constant": optax.constant_schedule(1.0),
    "cosine": optax.cosine_decay_schedule(1.0, decay_steps=1),
    "linear": optax.linear_schedule(1.0, 0.0, transition_steps=1),
    "step": optax.piecewise_constant_schedule(1.0, {1 / 2: 0.1, 3 / 4: 0.1}),
    "wsd": optax.linear_schedule(1.0, 0.0, transition_steps=0.2, transition_begin=0.8),
}


class Hyperparameters(NamedTuple):
    """The settings that are traced, so that trials which differ only in these share a compilation."""

    learning_rate: Array
    warmup: Array
    steps: Array  # in all
    average: Array  # its decay, which is 1 for the plain mean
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
    rate: float | None = None  # for a function that needs a plain number, as optax's schedules do

    def build(self, rate: Any, traced: dict[str, Any], seed: Any) -> optax.GradientTransformation:
        key = {"key": jax.random.key(seed)} if optimizers.is_noisy(self.optimizer) else {}
        return optimizers.factory(self.optimizer)(self.rate or rate, **dict(self.fixed), **traced, **key)

    def traced_values(self, trial: Trial) -> dict[str, Any]:
        known = optimizers.keywords(self.optimizer)
        return {name: known[name].default if trial.get(name) is None else trial[name] for name in self.traced}


def recipe_of(trial: Trial) -> Recipe:
    known = [name for name in optimizers.keywords(trial["optimizer"]) if name not in HOME]
    optimizer = trial["optimizer"]
    given = {name: trial[name] for name in known if trial.get(name) is not None}
    traced = _traceable(optimizer, tuple(given))
    fixed = tuple((name, value) for name, value in given.items() if name not in traced)
    return Recipe(optimizer, traced, fixed, None if can_trace_rate(optimizer) else trial["learning_rate"])


@cache
def can_trace_rate(optimizer: str | Named) -> bool:
    return isinstance(optimizer, str) or _can_trace(optimizer, (), with_rate=True)


def reads_the_objective(recipe: Recipe) -> bool:
    """Whether the optimizer evaluates the loss for itself, as a line search does."""
    return dry_run(recipe, SOME_CLASSES).evaluations > 1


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


def _can_trace(optimizer: str | Named, names: tuple[str, ...], with_rate: bool = False) -> bool:
    """Some optimizers branch on a keyword in Python."""
    try:
        dry_run(
            Recipe(optimizer, names, (), None if with_rate or can_trace_rate(optimizer) else SOME_RATE), SOME_CLASSES
        )
    except jax.errors.JAXTypeError:
        return False
    return True


class DryRun(NamedTuple):
    is_schedule_free: bool
    evaluations: int  # of the loss, as one step is traced


@cache
def dry_run(recipe: Recipe, classes: int) -> DryRun:
    """Trace a loop of steps with no data, for its shapes and its errors."""
    evaluations: list[int] = []

    def run(rate: Any, keywords: dict[str, Any]) -> descent.State:
        optimizer = recipe.build(rate, keywords, 0)
        if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
            raise InputError(
                f"The optimizer {str(recipe.optimizer)!r} must return an optax transformation from a learning rate, "
                f"not {type(optimizer).__name__}."
            )

        def batch_loss(params: Params) -> tuple[Array, Params]:
            evaluations[-1] += 1
            return jnp.sum(params.coef), params

        def step(_: Any, state: descent.State) -> descent.State:
            evaluations.append(0)
            return descent.step(state, optimizer, batch_loss, Penalty(None, 0.0))

        return jax.lax.fori_loop(0, 2, step, descent.init(optimizer, model.zeros(2, classes, np.float32)))

    state = jax.eval_shape(run, np.float32(SOME_RATE), dict.fromkeys(recipe.traced, np.float32(0.5)))
    return DryRun(descent.part_of(state.memory, optax.contrib.ScheduleFreeState) is not None, max(evaluations))


def rate_factor(
    schedule: str | Named, hyperparameters: Hyperparameters, epoch: Array, step: Array, steps: Array
) -> Array:
    """What the learning rate is multiplied by at this step, of `steps` in an epoch."""
    dtype = hyperparameters.warmup.dtype
    an_epoch = jnp.asarray(steps, dtype)
    elapsed = epoch.astype(dtype) * an_epoch + step.astype(dtype)
    warmup = hyperparameters.warmup * an_epoch
    warming = jnp.minimum((elapsed + 1) / jnp.maximum(warmup, 1), 1)
    since, length = jnp.maximum(elapsed - warmup, 0), hyperparameters.steps - warmup
    if isinstance(schedule, Named):
        return warming * jnp.asarray(own_schedule(schedule, since, length), dtype)
    return warming * (
        1 / jnp.sqrt(1 + since / an_epoch) if schedule == "inverse_sqrt" else SCHEDULES[schedule](since / length)
    )


def own_schedule(schedule: Named, step: Array, steps: Array) -> Any:
    """A user's `schedule(step)` or `schedule(step, steps)`, which are given whole numbers."""
    counts = [jnp.rint(each).astype(jnp.int32) for each in (step, steps)]
    return schedule(*counts[: max(1, optimizers.required_arguments(schedule.function))])
