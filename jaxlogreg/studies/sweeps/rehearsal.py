"""Trying losses and optimizers on shapes alone, so that a mistake is explained before anything compiles."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np
import optax

from jaxlogreg.core import descent
from jaxlogreg.descent import optimizers
from jaxlogreg.descent.optimizers import Recipe
from jaxlogreg.errors import InputError
from jaxlogreg.plan.optimizers import Named, all_keywords
from jaxlogreg.plan.trials import Trial, grouped

TRACED = (
    "It must be written with jax.numpy, and cannot use `if`, float() or NumPy on its arguments, because JAX traces "
    "them. Use jnp.where in place of `if`."
)


def refuse_unusable(trials: list[Trial], classes: int) -> None:
    for loss in {trial["loss"] for trial in trials}:
        if isinstance(loss, Named):
            rehearse_loss(loss, classes)
    keys = ["optimizer", "schedule", "warmup", *(keyword for keyword in all_keywords() if keyword in trials[0])]
    for first, *_ in grouped(trials, keys):
        trial = trials[first]
        with _explaining(f"The optimizer {str(trial['optimizer'])!r} cannot be trained with"):
            is_schedule_free = _rehearse_optimizer(optimizers.recipe_of(trial), classes)
        if is_schedule_free and (trial["schedule"] != "constant" or trial["warmup"]):
            raise InputError(
                f"The optimizer {str(trial['optimizer'])!r} is schedule-free, and a schedule would spoil its average. "
                "Remove train.schedule and train.warmup; it has warmup_steps of its own."
            )


def rehearse_loss(loss: Named, classes: int) -> None:
    logit = np.zeros(() if classes == 2 else classes, np.float32)
    label = np.float32(0) if classes == 2 else np.int32(0)
    with _explaining(f"The loss {loss.name!r} cannot be trained with"):
        if getattr(jax.eval_shape(loss, logit, label), "shape", None) != ():
            raise InputError("loss(logit, y) sees one row, and must return one number.")
        jax.eval_shape(jax.grad(loss), logit, label)


@cache
def _rehearse_optimizer(recipe: Recipe, classes: int) -> bool:
    """Trace a loop of steps, and tell whether the optimizer is schedule-free."""

    def run(rate: Any, keywords: dict[str, Any]) -> descent.State:
        optimizer = recipe.build(rate, keywords, 0)
        if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
            raise InputError(
                f"The optimizer {str(recipe.optimizer)!r} must return an optax transformation from a learning rate, "
                f"not {type(optimizer).__name__}."
            )

        return optimizers.steps_on_nothing(optimizer, classes)

    state = jax.eval_shape(run, np.float32(0.1), dict.fromkeys(recipe.traced, np.float32(0.5)))
    return descent.part_of(state.memory, optax.contrib.ScheduleFreeState) is not None


@contextmanager
def _explaining(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except jax.errors.JAXTypeError as error:
        raise InputError(f"{subject}. {TRACED}") from error
    except Exception as error:  # the function is the user's, and may fail in any way
        cause = (str(error).strip().splitlines() or [""])[0]
        raise InputError(f"{subject}: {type(error).__name__}: {cause:.200} Correct it, or choose another.") from error
