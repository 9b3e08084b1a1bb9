"""What `vmap` does with work that a CPU does better one piece at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Found = TypeVar("Found")


def in_turn_on_a_cpu(function: Callable[..., Found]) -> Callable[..., Found]:
    """The function, which `vmap` then runs one at a time on a CPU, and all at once elsewhere.

    It cannot be differentiated in reverse, so it belongs inside a rule that supplies the derivative.
    """
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def rule(size: int, is_batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        axes = tuple(jax.tree.map(lambda batched: 0 if batched else None, is_batched))

        def one(number: Array) -> Any:
            own = jax.tree.map(lambda batched, part: part[number] if batched else part, tuple(is_batched), arguments)
            return mapped(*own)

        found = jax.lax.platform_dependent(
            cpu=lambda: jax.lax.map(one, jnp.arange(size)), default=lambda: jax.vmap(function, axes)(*arguments)
        )
        return found, jax.tree.map(lambda _: True, found)

    return mapped


def mapped(function: Callable[..., Found], *trees: Any) -> Found:
    """`jax.vmap(function)(*trees)`. An axis of one does without `vmap`, which doubles the time that tracing takes."""
    if _length(trees) > 1:
        return jax.vmap(function)(*trees)
    found = function(*jax.tree.map(lambda values: jax.lax.squeeze(values, [0]), trees))
    return jax.tree.map(lambda values: jax.lax.expand_dims(values, [0]), found)


def for_each_trial(function: Callable[..., Found], *trees: Any) -> Found:
    """`mapped`, for work that factorises matrices."""
    return mapped(in_turn_on_a_cpu(function) if _length(trees) > 1 else function, *trees)


def _length(trees: Any) -> int:
    return len(jax.tree.leaves(trees)[0])
