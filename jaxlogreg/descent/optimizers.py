"""Optimizers and schedules, built so that every rate and length may be traced."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from jaxlogreg.model import Params


class Knobs(NamedTuple):
    """The settings that are traced, so that trials which differ only in these share a compilation."""

    learning_rate: Array
    momentum: Array
    weight_decay: Array
    warmup: Array
    epochs: Array
    patience: Array
    l1: Array
    l2: Array
    threshold: Array


def build(optimizer: str | Callable[..., optax.GradientTransformation], knobs: Knobs) -> optax.GradientTransformation:
    rate = knobs.learning_rate
    match optimizer:
        case "momentum" | "nesterov":
            return optax.sgd(rate, knobs.momentum, nesterov=optimizer == "nesterov")
        case "adamw":
            return optax.adamw(rate, weight_decay=knobs.weight_decay, mask=Params(True, False))
        case str():
            return getattr(optax, optimizer)(rate)
    return optimizer(rate)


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
            decay = (1 + jnp.cos(jnp.pi * since / (knobs.epochs.astype(dtype) - knobs.warmup))) / 2
        case "inverse_sqrt":
            decay = 1 / jnp.sqrt(1 + since)
        case _:
            decay = jnp.ones_like(since)
    return jnp.minimum(warming, 1) * decay
