"""The training loop. It is written for one trial, and vmapped over the trials and trial groups of a chunk."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxlogreg import model
from jaxlogreg.core import batching, derivatives, descent, losses
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.products import FULL_PRECISION, Products
from jaxlogreg.descent import batches, optimizers
from jaxlogreg.descent.batches import Examples, Selection
from jaxlogreg.descent.optimizers import Hyperparameters, Recipe
from jaxlogreg.model import Params
from jaxlogreg.runtime import programs
from jaxlogreg.runtime.programs import Fixed

TRIAL_GROUPS = "trial groups"


@dataclass(frozen=True)
class Program:
    """The settings that must be static: one compilation each."""

    loss: Any
    recipe: Recipe
    schedule: Any  # None: a constant rate with no warm-up
    window: int | None  # the batch size, if a batch fits in one window
    lasso: bool
    has_intercept: bool
    averages: bool
    keep_trajectory: bool
    checkpoint_slots: int
    products: Products


class State(NamedTuple):
    optimizer_state: descent.State
    checkpoints: Params  # a slot for each checkpoint, which is overwritten until its step is reached
    last: Params  # after the trial's last step
    kept: Params  # the answer so far: the last finite epoch or, with patience, the best
    kept_epoch: Array
    best_score: Array
    epochs_run: Array
    running: Array


class Scores(NamedTuple):
    objective: Array
    log_loss: Array
    accuracy: Array


class SplitRows(NamedTuple):
    """The rows of a split. If the groups have different splits, each array has the groups first."""

    orders: Any  # of the training rows: one for each epoch of the launch, or one for all
    rows: Any
    steps: Any  # of an epoch. This and the next three are those of a `Budget`.
    shortest: Any
    longer: Any
    batch_size: Any
    scored: Selection  # two selections: the rows of the training curves, and the validation rows


class Bounds(NamedTuple):
    """The fixed lengths of an accelerator's loops."""

    steps: Fixed  # that are taken at a time
    batch_size: Fixed


class Epochs(NamedTuple):
    """The epochs of one launch. With `bounds`, the last three have the groups first."""

    first_epoch: Any
    epochs: Any
    split: SplitRows
    bounds: Bounds | None
    steps: Any  # the most to take. This and the checkpoint steps count from the start of the launch.
    checkpoint_steps: Any
    key: Any  # with one, the rows are shuffled on the device


def _score(params: Params, hyperparameters: Hyperparameters, examples: Examples, rows: Selection, loss: Any) -> Scores:
    def sums(batch: Examples) -> tuple[Array, ...]:
        z, y = batch.rows.logits(params), batch.observed.y
        log_loss = losses.values(losses.CROSS_ENTROPY, z, y)
        own_loss = log_loss if loss == losses.CROSS_ENTROPY else losses.values(loss, z, y)
        is_correct = losses.correctness(z, y, hyperparameters.threshold)
        weights, scoring = batch.weights, batch.scoring_weights
        return tuple(map(jnp.sum, (weights * own_loss, weights, scoring * log_loss, scoring * is_correct, scoring)))

    zero = (jnp.zeros((), examples.weights.dtype),) * 5
    own, weight, log_loss, correct, scoring = batches.total(sums, zero, examples, rows)
    return Scores(
        own / weight + model.penalty(params.coef, hyperparameters.l1, hyperparameters.l2),
        log_loss / scoring,
        correct / scoring,
    )


def batch_loss(
    examples: Examples, rows: Selection, start: Any, loss: Any, window: int | None, products: Products = FULL_PRECISION
) -> descent.BatchLoss:
    """The mean loss of `rows.count` rows from `start` on, and its gradient, as a function of the parameters."""

    def of_window(params: Params, batch: Examples) -> tuple[Array, Params]:
        # Dividing by the row count, not by the batch's own weight, keeps the estimate unbiased.
        weights = batch.weights / jnp.asarray(rows.count, batch.weights.dtype)
        return derivatives.loss_and_gradient(params, products.on(batch.rows._replace(weights=weights)), loss)

    def of_batch(params: Params) -> tuple[Array, Params]:
        if window:
            return of_window(params, batches.window(examples, rows.rows, start, start + rows.count, window))
        zero = jnp.zeros((), examples.weights.dtype), jax.tree.map(jnp.zeros_like, params)
        return batches.total(partial(of_window, params), zero, examples, rows, start)

    return of_batch


def _order(plan: Epochs, number: Array) -> Array:
    """The training rows in the order of one epoch of the launch, followed by the padding."""
    orders = plan.split.orders
    if plan.key is None:
        return orders[jnp.minimum(number, len(orders) - 1)]
    key = jax.random.fold_in(jax.random.wrap_key_data(plan.key, impl="threefry2x32"), plan.first_epoch + number)
    draws = jax.random.bits(key, orders[0].shape, jnp.uint32)
    draws = jnp.where(jnp.arange(len(draws)) < plan.split.rows, draws, np.uint32(2**32 - 1))
    return jax.lax.sort_key_val(draws, orders[0], is_stable=True)[1]


def _epoch(
    state: State, hyperparameters: Hyperparameters, examples: Examples, plan: Epochs, number: Array, program: Program
) -> State:
    split, order = plan.split, _order(plan, number)
    checkpoint_steps = plan.checkpoint_steps - number * split.steps
    end = jnp.minimum(split.steps, plan.steps - number * split.steps)
    penalty = Penalty(hyperparameters.l1 if program.lasso else None, hyperparameters.l2)

    def step(index: Array, optimizer_state: descent.State) -> descent.State:
        start = index * split.shortest + jnp.minimum(index, split.longer)
        count = jnp.clip(split.rows - start, 1, split.shortest + (index < split.longer))
        rows = Selection(order, count, plan.bounds.batch_size if plan.bounds else split.batch_size)
        rate = hyperparameters.learning_rate
        if program.schedule:
            rate *= optimizers.rate_factor(
                program.schedule, hyperparameters, plan.first_epoch + number, index, split.steps
            )
        of_batch = batch_loss(examples, rows, start, program.loss, program.window, program.products)
        optimizer = program.recipe.build(rate, hyperparameters.keywords, hyperparameters.seed)
        return descent.step(optimizer_state, optimizer, of_batch, penalty, program.has_intercept)

    def steps_between(start: Array, stop: Array, optimizer_state: descent.State) -> descent.State:
        """A GPU asks the host at each turn of a loop whose length is traced, so each turn takes a few steps."""
        if plan.bounds is None:
            return descent.State._make(jax.lax.fori_loop(start, stop, step, optimizer_state))
        size = int(plan.bounds.steps)

        def unless_finished(index: Array, optimizer_state: descent.State) -> descent.State:
            return descent.State._make(
                optax.tree.where(index < jnp.minimum(stop, end), step(index, optimizer_state), optimizer_state)
            )

        def turn(number: Array, optimizer_state: descent.State) -> Any:
            first = start + number * size
            return jax.lax.fori_loop(
                np.int32(0),
                size,
                lambda at, optimizer_state: unless_finished(first + at, optimizer_state),
                optimizer_state,
            )

        return descent.State._make(jax.lax.fori_loop(jnp.int32(0), -(-(stop - start) // size), turn, optimizer_state))

    def of_all_groups(extreme: Callable[..., Array], own: Array) -> Array:
        """Groups that train side by side pause together."""
        return extreme(own, TRIAL_GROUPS) if plan.bounds else own

    last = of_all_groups(jax.lax.pmax, end)

    def to_next_checkpoint(carried: tuple[Array, descent.State, Params]) -> tuple[Array, descent.State, Params]:
        index, optimizer_state, checkpoints = carried
        slot = jnp.sum(checkpoint_steps <= index)
        stop = jnp.minimum(of_all_groups(jax.lax.pmin, checkpoint_steps[slot]), last)
        optimizer_state = steps_between(index, stop, optimizer_state)
        return (
            stop,
            optimizer_state,
            jax.tree.map(lambda slots, now: slots.at[slot].set(now), checkpoints, descent.answer(optimizer_state)),
        )

    begun = jnp.int32(0), state.optimizer_state, state.checkpoints
    _, optimizer_state, checkpoints = jax.lax.while_loop(lambda carried: carried[0] < last, to_next_checkpoint, begun)
    return state._replace(optimizer_state=optimizer_state, checkpoints=checkpoints)


def _end_of_epoch(state: State, hyperparameters: Hyperparameters, objective: Array, watched: Array) -> State:
    """After an epoch: keep the answer, and stop a trial that is finished, broken or out of patience.

    Until the host sheds a stopped trial, its parameters go on being updated, but nothing reads them.
    """
    params, is_finite = descent.answer(state.optimizer_state), jnp.isfinite(objective)
    keep = state.running & is_finite & ((hyperparameters.patience == 0) | (watched < state.best_score))
    now = (params, state.epochs_run + 1, watched)
    before = (state.kept, state.kept_epoch, state.best_score)
    kept, kept_epoch, best_score = optax.tree.where(keep, now, before)
    epochs_run = state.epochs_run + state.running.astype(jnp.int32)
    is_patient = (hyperparameters.patience == 0) | (epochs_run - kept_epoch < hyperparameters.patience)
    return state._replace(
        last=optax.tree.where(state.running, params, state.last),
        kept=kept,
        kept_epoch=kept_epoch,
        best_score=best_score,
        epochs_run=epochs_run,
        running=state.running & is_finite & is_patient & (epochs_run < hyperparameters.epochs),
    )


def begin(params: Params, hyperparameters: Hyperparameters, program: Program) -> State:
    """The state of one trial before its first step."""
    optimizer = program.recipe.build(hyperparameters.learning_rate, hyperparameters.keywords, hyperparameters.seed)
    optimizer_state = descent.init(optimizer, params, hyperparameters.average if program.averages else None)
    checkpoints = jax.tree.map(lambda part: jnp.broadcast_to(part, (program.checkpoint_slots, *part.shape)), params)
    never = jnp.zeros_like(hyperparameters.epochs)
    state = State(
        optimizer_state,
        checkpoints,
        params,
        params,
        never,
        jnp.full_like(hyperparameters.l2, jnp.inf),
        never,
        hyperparameters.epochs > 0,
    )
    # A weakly typed value would come back from the loop strongly typed, and the next launch would compile again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


def advance(
    state: State, hyperparameters: Hyperparameters, examples: Examples, plan: Epochs, program: Program, most: int
) -> tuple[State, Any]:
    """Run the plan, of at most `most` epochs. Returns the scores (trials, most, 2), and perhaps parameters.

    Trial k is in group k modulo the number of groups, so that each device has a share of every group.
    """

    def one(state: State, hyperparameters: Hyperparameters, plan: Epochs) -> tuple[State, Any]:
        scored = plan.split.scored

        def epoch(number: Array, carried: tuple[State, Any]) -> tuple[State, Any]:
            state, log = carried
            state = _epoch(state, hyperparameters, examples, plan, number, program)
            params = descent.answer(state.optimizer_state)
            scores = jax.lax.map(lambda rows: _score(params, hyperparameters, examples, rows, program.loss), scored)
            watched = jnp.where(scored.count[1] > 0, scores.log_loss[1], scores.objective[0])
            entry = scores, params if program.keep_trajectory else None
            log = jax.tree.map(lambda column, value: column.at[number].set(value), log, entry)
            return _end_of_epoch(state, hyperparameters, scores.objective[0], watched), log

        pair = jnp.zeros(2, hyperparameters.l2.dtype)
        entry = Scores(pair, pair, pair), state.kept if program.keep_trajectory else None
        log = jax.tree.map(lambda value: jnp.zeros((most, *value.shape), value.dtype), entry)
        return jax.lax.fori_loop(jnp.int32(0), plan.epochs, epoch, (state, log))

    def of_a_trial_group(state: State, hyperparameters: Hyperparameters, plan: Epochs) -> tuple[State, Any]:
        return batching.mapped(partial(one, plan=plan), state, hyperparameters)

    if plan.bounds is None:
        return of_a_trial_group(state, hyperparameters, plan)
    trial_groups = len(plan.steps)
    axes = Epochs(None, None, 0 if plan.split.rows.ndim else None, None, 0, 0, 0)  # type: ignore[arg-type]
    state, hyperparameters = jax.tree.map(
        lambda leaf: leaf.reshape(len(leaf) // trial_groups, trial_groups, *leaf.shape[1:]), (state, hyperparameters)
    )
    found = jax.vmap(of_a_trial_group, (1, 1, axes), 1, TRIAL_GROUPS)(state, hyperparameters, plan)
    return jax.tree.map(lambda leaf: leaf.reshape(len(leaf) * trial_groups, *leaf.shape[2:]), found)


@cache
def compiled_advance(effort: programs.Effort) -> Callable[..., tuple[State, Any]]:
    return programs.jit(advance, effort, static_argnames=("program", "most"), donate_argnums=0)


@partial(programs.jit, static_argnames="loss")
def assess(params: Params, hyperparameters: Hyperparameters, examples: Examples, rows: Selection, loss: Any) -> Scores:
    """The scores of each trial on the rows."""
    return jax.vmap(lambda params, hyperparameters: _score(params, hyperparameters, examples, rows, loss))(
        params, hyperparameters
    )
