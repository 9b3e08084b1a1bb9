"""Gradient descent as a pure function."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jaxlogreg import model
from jaxlogreg.core import arguments, derivatives, descent
from jaxlogreg.core.products import Products
from jaxlogreg.core.rows import Rows
from jaxlogreg.errors import InputError
from jaxlogreg.model import Params


class Training(NamedTuple):
    """What `train` did.

    Attributes:
        params: The parameters after the last step.
        objective: The objective on all rows: at the start, after each epoch, and after the last step.
        step: The number of steps taken before each point of `objective`.
    """

    params: Params
    objective: Float[Array, " points"]
    step: Int[Array, " points"]


def train(
    X: ArrayLike,
    y: ArrayLike,
    optimizer: optax.GradientTransformation,
    steps: int = 100,
    batch_size: int | None = None,
    key: Array | None = None,
    start: Params | None = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    classes: int = 2,
    *,
    fit_intercept: bool = True,
) -> Training:
    """Descend the objective of `solve`. With `optax.sgd(rate)`, a step is w ← w − rate·(mean((h − y)·x) + l2·w).

    It can be vmapped over rates, keys and data, and differentiated with respect to them, the penalties and the
    start. Put it under `jax.jit`, with the optimizer built inside, to compile it only once. Labels, weights or
    strengths that make no sense give NaN.

    Args:
        X: The rows, (rows, columns). They are not scaled, and their precision is that of the training.
        y: Class numbers or probabilities, as for `solve`.
        optimizer: Any optax optimizer, such as `optax.adam(rate)`. Its rate may be traced.
        steps: The number of steps. It is static.
        batch_size: The rows in each step, or None for all. It is static. An epoch's last batch may be short.
        key: A JAX key, which shuffles the rows afresh for each epoch. With none, they are taken in order.
        start: The first parameters. By default they are zeros.
        l1: The lasso's strength, as a scalar or with one value a column. It leaves exact zeros.
        l2: The ridge's strength, likewise.
        weights: The weight of each row, 0 or more. By default they are equal.
        offset: A known part of each logit: (rows,) for two classes, and (rows, classes) for more.
        classes: The number of classes. It is static.
        fit_intercept: If false, the intercept is 0. It is static.

    >>> X, y = jnp.array([[-1.0], [1.0]]), jnp.array([0, 1])
    >>> final = jax.vmap(lambda rate: train(X, y, optax.sgd(rate), steps=1).params.coef[0])
    >>> final(jnp.array([1.0, 4.0])).tolist()
    [0.5, 2.0]
    """
    _check_statics(X, optimizer, steps, batch_size, classes)
    lasso = l1 if arguments.may_be_positive(l1) else None
    inputs = arguments.inputs_of(X, y, weights, offset, lasso, l2, classes)
    rows, total = inputs.rows, len(inputs.rows.X)
    first = _checked_start(start, rows.X, classes)
    has_intercept = arguments.as_flag("fit_intercept", fit_intercept)
    first = first if has_intercept else descent.without_intercept(first)
    first = jax.tree.map(lambda part: part + jnp.where(arguments.is_meaningful(inputs, classes), 0, jnp.nan), first)
    penalty = jax.tree.map(lambda strength: jnp.broadcast_to(strength[0], first.coef.shape), inputs.penalty)
    size = min(batch_size or total, total)

    products, steps_an_epoch = Products.of_the_caller(), -(-total // size)

    @jax.checkpoint  # a gradient then keeps only the parameters of each step, not its rows
    def one_step(state: descent.State, numbers: Array | None) -> tuple[descent.State, None]:
        batch = products.on(rows if numbers is None else _minibatch(rows, numbers))
        batch_loss = partial(derivatives.loss_and_gradient, rows=batch)
        return descent.step(state, optimizer, batch_loss, penalty, has_intercept), None

    @jax.checkpoint
    def objective_at(params: Params) -> Array:
        return derivatives.loss_and_gradient(params, rows)[0] + penalty.value(params.coef)

    def one_epoch(state: descent.State, epoch: Any, length: int = steps_an_epoch) -> tuple[descent.State, Array]:
        batches = None if size == total else _batches(total, size, epoch, key)[:length]
        state, _ = jax.lax.scan(one_step, state, batches, length)
        return state, objective_at(descent.answer(state))

    epochs, rest = divmod(steps, steps_an_epoch)
    state, by_epoch = jax.lax.scan(one_epoch, descent.init(optimizer, first), jnp.arange(epochs))
    curve = [objective_at(first)[None], by_epoch]
    if rest:
        state, last = one_epoch(state, epochs, rest)
        curve.append(last[None])
    scored = np.union1d(np.arange(0, steps, steps_an_epoch), [steps])
    return Training(descent.answer(state) if steps else first, jnp.concatenate(curve), jnp.asarray(scored))


def _check_statics(X: Any, optimizer: Any, steps: Any, batch_size: Any, classes: Any) -> None:
    arguments.refuse_tables(X)
    arguments.require_count("classes", classes, 2)
    arguments.require_count("steps", steps, 0)
    if batch_size is not None:
        arguments.require_count("batch_size", batch_size, 1)
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(f"optimizer must be an optax optimizer, such as optax.adam(0.01), not {optimizer!r:.60}.")


def _checked_start(start: Any, X: Array, classes: int) -> Params:
    zeros = model.zeros(X.shape[1], classes, X.dtype)
    if start is None:
        return zeros
    shapes = [part.shape for part in zeros]
    if not isinstance(start, tuple) or [jnp.asarray(part).shape for part in start] != shapes:
        raise InputError(f"start must be Params(coef, intercept), with the shapes {shapes[0]} and {shapes[1]}.")
    return Params._make(jnp.asarray(part).astype(X.dtype) for part in start)


def _batches(total: int, size: int, epoch: Any, key: Array | None) -> Int[Array, "steps size"]:
    """The row numbers of each step of an epoch. A short batch is filled up with −1."""
    order = jnp.arange(total) if key is None else jax.random.permutation(jax.random.fold_in(key, epoch), total)
    return jnp.pad(order, (0, -total % size), constant_values=-1).reshape(-1, size)


def _minibatch(rows: Rows, numbers: Array) -> Rows:
    """These rows, weighted so that their loss is an unbiased estimate of the mean over all."""
    batch, is_real = jax.tree.map(lambda values: values[numbers], rows), numbers >= 0
    inflation = len(rows.weights) / is_real.sum().astype(rows.weights.dtype)
    return batch._replace(weights=jnp.where(is_real, batch.weights * inflation, 0))
