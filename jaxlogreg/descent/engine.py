"""Trials in, trained parameters and curves out. This file drives the compiled loop over each chunk."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.theta import outputs_of, unpack
from jaxlogreg.descent import batches, budget, loop, planning
from jaxlogreg.descent.batches import Examples, Selection
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.loop import Plan, Program, State
from jaxlogreg.descent.optimizers import Knobs
from jaxlogreg.descent.task import DescentTask, DescentTrials, FinalScores
from jaxlogreg.model import Params
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import chunks, slabs
from jaxlogreg.runtime.chunks import SILENT, Chunk, Monitor, Result, Tick
from jaxlogreg.runtime.design import Points

STRETCH_ROWS = 2**20  # rows visited between returns to the host, for progress and Ctrl-C
FAR_AHEAD = 2**30  # stands for any step beyond the stretch, so that step numbers fit in 32 bits


def train(task: DescentTask, trials: list[Trial], monitor: Monitor, like: list[Trial] | None = None) -> DescentTrials:
    """Train every trial. If these repeat the trials `like` on other rows, they reuse their compilations."""

    def work(numbers: list[int], program: Program, examples: Examples, tick: Tick) -> DescentTrials:
        starts = np.array([_start(task, trials[number], number) for number in numbers])
        return _train_chunk(task, [trials[number] for number in numbers], starts, program, examples, tick)

    return _in_chunks(task, trials, like or trials, monitor, work, DescentTrials)


def score(task: DescentTask, trials: list[Trial], points: Points) -> FinalScores:
    """The scores of trained trials on all training rows."""

    def work(numbers: list[int], program: Program, examples: Examples, tick: Tick) -> FinalScores:
        params, knobs = _place_trials(task, [trials[number] for number in numbers], points[numbers], program)
        rows = batches.select(task.split.train, len(examples.weights), task.placement)
        scores = loop.assess(params, knobs._replace(keywords={}), examples, rows, program.loss)
        return FinalScores._make(np.asarray(each, float) for each in scores)

    return _in_chunks(task, trials, trials, SILENT, work, FinalScores)


def _in_chunks(
    task: DescentTask,
    trials: list[Trial],
    like: list[Trial],
    monitor: Monitor,
    work: Callable[..., Result],
    kind: type[Result],
) -> Result:
    """Call `work` with the trial numbers of each chunk, padded to its width, and put the results in order."""
    examples = batches.place(task, {(trial["dtype"], trial["class_weight"]) for trial in trials})

    def run(team: planning.Team, tick: Tick) -> Result:
        numbers, first = team.numbers, trials[team.numbers[0]]
        padded = numbers + numbers[:1] * (team.width - len(numbers))
        with jax.enable_x64(first["dtype"] == "float64"), np.errstate(over="ignore"):
            found = work(padded, team.program, examples[first["dtype"], first["class_weight"]], tick)
        return slabs.take(found, slice(len(numbers)))

    members, planned = [], []
    for team in planning.teams(task, trials, like):
        digest = hashlib.sha256(repr((team.numbers, team.width, like is trials)).encode()).hexdigest()
        planned.append(Chunk(f"descent-{digest[:16]}", len(team.numbers) / len(trials), partial(run, team)))
        members += team.numbers
    return slabs.take(chunks.run_chunks(planned, kind, monitor, task.placement.threads), np.argsort(members))


def _start(task: DescentTask, trial: Trial, number: int) -> Points:
    shape = outputs_of(task.classes), task.design.width + 1
    if task.start is not None:
        return task.to_points(task.start if task.start.shape == shape else task.start[number])
    if trial["init"] == "normal":
        return np.random.default_rng(trial["seed"]).standard_normal(shape)
    return np.full(shape, float(trial["init"] == "ones"))


def _to_points(params: Params, classes: int) -> Points:
    """The parameters of many trials, packed."""
    packed = np.concatenate([np.asarray(params.intercept)[..., None], params.coef], -1)
    return packed[..., None, :] if classes == 2 else packed


def _place_trials(task: DescentTask, trials: list[Trial], points: Points, program: Program) -> tuple[Params, Knobs]:
    def knobs_of(trial: Trial) -> Knobs:
        own = Budget.of(trial, len(task.split_of(trial).train))
        reals = {key: trial[key] for key in ("learning_rate", "warmup", "l1", "l2", "threshold")}
        reals |= {"length": own.steps / own.steps_an_epoch, "keywords": program.recipe.traced_values(trial)}
        counts: Any = {"epochs": own.epochs, "patience": trial["patience"], "seed": trial["seed"] % 2**31}
        return Knobs(**jax.tree.map(np.dtype(trial["dtype"]).type, reals), **jax.tree.map(np.int32, counts))

    knobs = jax.tree.map(lambda *values: np.array(values), *map(knobs_of, trials))
    return task.placement.put((unpack(points.astype(trials[0]["dtype"])), knobs), split=0)


@cache
def _beginning(program: Program) -> Callable[..., State]:
    return partial(loop.begin, program=program)


def _train_chunk(
    task: DescentTask, trials: list[Trial], starts: Points, program: Program, examples: Examples, tick: Tick
) -> DescentTrials:
    placement, first, size = task.placement, trials[0], len(examples.weights)
    split = task.split_of(first)
    rows, stretch = len(split.train), max(1, min(planning.STRETCH_EPOCHS, STRETCH_ROWS // size))
    longest = max(Budget.of(trial, rows) for trial in trials)
    marks = budget.marks(longest, task.room_for_marks)
    curve_rows = task.curve_rows if split is task.split else split.train[: len(task.curve_rows)]
    everything, sample, validation = (
        batches.select(each, size, placement) for each in (split.train, curve_rows, split.validation)
    )
    scored = Selection(*map(np.stack, zip(sample, validation, strict=True)))
    scored = scored if placement.on_cpu else scored._replace(bound=batches.Fixed(scored.bound.max()))

    def plan(span: range) -> Plan:
        orders, done = everything.rows[None], span.start * longest.steps_an_epoch
        if planning.is_shuffled(first, rows):
            orders = orders.repeat(stretch, 0)
            for order, epoch in zip(orders, span, strict=False):
                np.random.default_rng([first["seed"], epoch + 1]).shuffle(order[:rows])
        ahead = np.pad(marks - done, (0, task.room_for_marks - len(marks)), constant_values=FAR_AHEAD)
        return Plan(
            first_epoch=np.int32(span.start),
            epochs=np.int32(len(span)),
            orders=orders,
            rows=everything.bound,
            batch_size=batches.loop_bound(longest.batch_size, placement),
            steps=np.int32(min(longest.steps - done, FAR_AHEAD)),
            marks=ahead.clip(-1, FAR_AHEAD).astype(np.int32),
            scored=scored,
        )

    params, knobs = _place_trials(task, trials, starts, program)
    state, logs = slabs.compiled(_beginning(program), placement.on_cpu, mapped=True)(params, knobs), []
    for done in range(0, longest.epochs, stretch):
        span = range(done, min(done + stretch, longest.epochs))
        state, log = loop.advance(placement.put(state, 0), knobs, examples, placement.put(plan(span)), program, stretch)
        logs.append(jax.device_get(log))
        tick(len(span) / longest.epochs)
        if not np.asarray(state.running).any():
            break
    return _collect(jax.device_get(state._replace(walk=None)), logs, marks, longest, task.classes)


def _collect(state: State, logs: list[Any], marks: np.ndarray, longest: Budget, classes: int) -> DescentTrials:
    epochs_run = np.asarray(state.epochs_run)

    def per_epoch(*parts: np.ndarray) -> np.ndarray:
        whole = np.concatenate(parts, 1, dtype=float)[:, : longest.epochs]
        whole[np.arange(whole.shape[1]) >= epochs_run[:, None]] = np.nan
        return whole

    scores, trajectory = jax.tree.map(per_epoch, *logs)
    # Each trial keeps the marks that came before its last step, and then that step.
    steps_run = np.minimum(epochs_run.astype(int) * longest.steps_an_epoch, longest.steps)
    trial, final = np.arange(len(steps_run)), np.searchsorted(marks, steps_run)
    own_marks = np.tile(np.r_[marks, np.nan], (len(trial), 1))
    checkpoints = _to_points(slabs.take(state.checkpoints, np.s_[:, : len(marks) + 1]), classes)
    own_marks[trial, final], checkpoints[trial, final] = steps_run, _to_points(state.last, classes)
    own_marks[np.arange(len(marks) + 1) > final[:, None]] = np.nan
    return DescentTrials(
        points=_to_points(state.kept, classes).astype(float),
        kept_epoch=np.asarray(state.kept_epoch),
        epochs_run=epochs_run,
        steps_run=steps_run,
        marks=own_marks,
        checkpoints=checkpoints,
        objective=scores.objective[..., 0],
        train_loss=scores.log_loss[..., 0],
        train_accuracy=scores.accuracy[..., 0],
        validation_loss=scores.log_loss[..., 1],
        validation_accuracy=scores.accuracy[..., 1],
        trajectory=_to_points(trajectory, classes) if trajectory else None,
    )
