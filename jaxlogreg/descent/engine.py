"""Trials in, trained parameters and curves out. This file sets up each chunk, and puts their results in order."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.theta import outputs_of, unpack
from jaxlogreg.descent import batches, chunk, loop, planning, recall
from jaxlogreg.descent.batches import Examples, Placed
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.epochs import EpochPlanner
from jaxlogreg.descent.loop import Program
from jaxlogreg.descent.optimizers import Hyperparameters
from jaxlogreg.descent.task import DescentTask, DescentTrials, dtype_of
from jaxlogreg.model import Params
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import batched, chunks
from jaxlogreg.runtime.chunks import TRIALS, Chunk, Monitor, OnProgress
from jaxlogreg.runtime.design import Points

Finished = Callable[[list[int], DescentTrials], object]  # is given the numbers of a chunk's trials, and their results


def train(
    task: DescentTask,
    placed: Placed,
    trials: list[Trial],
    monitor: Monitor,
    like: list[Trial] | None = None,
    on_finished: Finished | None = None,
) -> DescentTrials:
    """Train the trials that the monitor has not kept. Repeats of the trials `like` reuse their compilations."""
    plan = planning.Planning(task, trials, like or trials)
    digests = recall.digests(task, trials) if monitor.keeps else np.arange(len(trials))
    done = recall.recall(chunks.kept_trials(DescentTrials, monitor), digests, plan.checkpoint_steps)
    recalled = {number for numbers, _ in done for number in numbers}
    monitor.advance(len(recalled) / len(trials))

    def run(planned: planning.ChunkPlan, on_progress: OnProgress) -> DescentTrials:
        with jax.enable_x64(trials[planned.numbers[0]]["dtype"] == "float64"), np.errstate(over="ignore"):
            found = _train_chunk(task, placed, trials, planned, plan.checkpoint_steps, on_progress)
        return found._replace(digest=digests[planned.numbers])

    if chunk_plans := plan.chunks(without=recalled):
        work = [
            Chunk(
                name=f"{TRIALS}-{hashlib.sha256(digests[planned.numbers].tobytes()).hexdigest()[:16]}-{place}",
                share=len(planned.numbers) / len(trials),
                work=partial(run, planned),
                on_finished=partial(on_finished, planned.numbers) if on_finished else None,
            )
            for place, planned in enumerate(chunk_plans)
        ]
        trained = chunks.run_chunks(work, DescentTrials, monitor, task.placement.threads)
        done.append(([number for planned in chunk_plans for number in planned.numbers], trained))
    order = np.argsort([number for numbers, _ in done for number in numbers])
    return batched.in_order(chunks.joined([trained for _, trained in done]), order)


def _train_chunk(
    task: DescentTask,
    placed: Placed,
    trials: list[Trial],
    planned: planning.ChunkPlan,
    checkpoint_steps: list[np.ndarray],
    on_progress: OnProgress,
) -> DescentTrials:
    """The results of its trials, group by group."""
    numbers = np.array(
        [trial_group + trial_group[:1] * (planned.width - len(trial_group)) for trial_group in planned.trial_groups]
    )
    first, interleaved = trials[planned.numbers[0]], numbers.T.ravel()
    examples = batches.of_trial(placed, first)
    own_steps = [checkpoint_steps[trial_group[0]] for trial_group in planned.trial_groups]
    planner = EpochPlanner(
        task, [[trials[number] for number in trial_group] for trial_group in numbers], own_steps, len(examples.weights)
    )
    starts = np.array([_start(task, trials[number], number) for number in interleaved])
    starts[..., 0] *= task.design.has_intercept
    params, hyperparameters = _place_trials(task, [trials[number] for number in interleaved], starts, planned.program)
    found = chunk.train(task, planner, params, hyperparameters, planned.program, examples, on_progress)
    if task.split_of(first) is task.split and len(task.curve_rows) < len(task.split.train):
        members = [trials[number] for number in numbers.flat]
        found = found._replace(final_scores=_on_all_rows(task, members, found.points, planned.program, examples))
    return batched.in_order(
        found, np.flatnonzero([np.arange(planned.width) < len(trial_group) for trial_group in planned.trial_groups])
    )


def _on_all_rows(
    task: DescentTask, trials: list[Trial], points: Points, program: Program, examples: Examples
) -> np.ndarray:
    params, hyperparameters = _place_trials(task, trials, points, program)
    rows = batches.select(task.split.train, len(examples.weights), task.placement)
    scores = loop.assess(params, hyperparameters._replace(keywords={}), examples, rows, program.loss)
    return np.column_stack(jax.device_get(scores)).astype(float)


def _start(task: DescentTask, trial: Trial, number: int) -> Points:
    shape = outputs_of(task.classes), task.design.width + 1
    if task.start is not None:
        return task.to_points(task.start if task.start.shape == shape else task.start[number])
    if trial["init"] == "normal":
        return np.random.default_rng(trial["seed"]).standard_normal(shape)
    return np.full(shape, float(trial["init"] == "ones"))


def _place_trials(
    task: DescentTask, trials: list[Trial], points: Points, program: Program
) -> tuple[Params, Hyperparameters]:
    dtype = dtype_of(trials[0])
    budgets = [Budget.of(trial, len(task.split_of(trial).train)) for trial in trials]
    keywords = list(map(program.recipe.traced_values, trials))

    def column(values: Iterable[Any], kind: Any = dtype) -> Any:
        return np.array(list(values), kind)

    hyperparameters = Hyperparameters(
        **{
            key: column(trial[key] for trial in trials)
            for key in ("learning_rate", "warmup", "average", "l1", "l2", "threshold")
        },
        steps=column(own.steps for own in budgets),
        keywords={name: column(own[name] for own in keywords) for name in program.recipe.traced},
        epochs=column((own.epochs for own in budgets), np.int32),
        patience=column((trial["patience"] for trial in trials), np.int32),
        seed=column((trial["seed"] % 2**31 for trial in trials), np.int32),
    )
    return task.placement.put((unpack(points.astype(dtype)), hyperparameters), split=0)
