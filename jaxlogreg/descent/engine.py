"""Trials in, trained parameters and curves out: grouping, chunking and driving the loop."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.theta import outputs_of, unpack
from jaxlogreg.descent import batches, loop
from jaxlogreg.descent.batches import Examples, Selection
from jaxlogreg.descent.loop import Plan, Program
from jaxlogreg.descent.optimizers import Knobs
from jaxlogreg.descent.task import DescentTask, DescentTrials, FinalScores
from jaxlogreg.model import Params
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import chunks, slabs
from jaxlogreg.runtime.chunks import SILENT, Chunk, Monitor, Result, Tick
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.placement import Placement

CPU_CHUNK = 128  # trials whose logits for one minibatch still fit in a core's cache
STRETCH_ROWS = 2**20  # rows visited between returns to the host, for progress and Ctrl-C
STRETCH_EPOCHS = 128


def train(task: DescentTask, trials: list[Trial], monitor: Monitor) -> DescentTrials:
    """Train every trial."""

    def work(numbers: list[int], *rest: Any) -> DescentTrials:
        return _train_chunk(task, [trials[at] for at in numbers], *rest)

    return _in_chunks(task, trials, monitor, work, DescentTrials)


def score(task: DescentTask, trials: list[Trial], points: Points) -> FinalScores:
    """The scores of trained trials on all training rows."""

    def work(numbers: list[int], program: Program, examples: Examples, placement: Placement, tick: Tick) -> FinalScores:
        params, knobs = _place_trials([trials[at] for at in numbers], points[numbers], placement)
        rows = batches.select(task.split.train, len(examples.weights), placement)
        return FinalScores._make(
            np.asarray(each, float) for each in loop.assess(params, knobs, examples, rows, program.loss)
        )

    return _in_chunks(task, trials, SILENT, work, FinalScores)


def _in_chunks(
    task: DescentTask, trials: list[Trial], monitor: Monitor, work: Callable[..., Result], kind: type[Result]
) -> Result:
    """Call `work` with the trial numbers of each chunk, padded to its width, and put the results in order."""
    placement = Placement.current()
    examples = batches.place(task, {(trial["dtype"], trial["class_weight"]) for trial in trials}, placement)

    def run(numbers: list[int], width: int, program: Program, tick: Tick) -> Result:
        first, padding = trials[numbers[0]], numbers[:1] * (width - len(numbers))
        with jax.enable_x64(first["dtype"] == "float64"), np.errstate(over="ignore"):
            found = work(numbers + padding, program, examples[first["dtype"], first["class_weight"]], placement, tick)
        return slabs.take(found, slice(len(numbers)))

    members, planned = [], []
    for numbers, width, program in _plan_chunks(task, trials, placement):
        name = "descent-" + hashlib.sha256(repr((numbers, width)).encode()).hexdigest()[:16]
        planned.append(Chunk(name, len(numbers) / len(trials), partial(run, numbers, width, program)))
        members += numbers
    return slabs.take(chunks.run_chunks(planned, kind, monitor, placement.threads), np.argsort(members))


def _batch_size(trial: Trial, rows: int) -> int:
    return rows if trial["batch_size"] == "full" else min(trial["batch_size"], rows)


def _is_shuffled(trial: Trial, rows: int) -> bool:
    return trial["shuffle"] and _batch_size(trial, rows) < rows


def _plan_chunks(task: DescentTask, trials: list[Trial], placement: Placement) -> list[tuple[list[int], int, Program]]:
    """Chunks of trials that share their minibatches, each with its padded width and its program."""
    rows = len(task.split.train)
    lasso, warmup = (any(trial[key] for trial in trials) for key in ("l1", "warmup"))
    groups: dict[Program, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, trial in enumerate(trials):
        size = _batch_size(trial, rows)
        schedule = trial["schedule"] if warmup or trial["schedule"] != "constant" else None
        window = size if size < rows and size <= batches.window_rows(task.design.rows, placement) else None
        program = Program(trial["loss"], trial["optimizer"], schedule, window, lasso, task.keep_trajectory)
        order = trial["seed"] if _is_shuffled(trial, rows) else None
        groups[program][size, order, trial["dtype"], trial["class_weight"]].append(number)

    workers = placement.threads * jax.process_count()
    teams = sum(len(group) for group in groups.values())
    planned = []
    for program, group in groups.items():
        largest = max(len(numbers) for numbers in group.values())
        pieces = max(math.ceil(largest / _widest(task, placement)), min(workers // teams, largest // 8))
        if placement.on_cpu and largest <= 8 and (program.window or rows) * (task.design.width + 1) <= 8:
            pieces = largest  # XLA compiles so tiny a loop whole, which is ten times quicker, but only for one trial
        width = placement.divisible(math.ceil(largest / pieces))  # one width, so one compilation
        starts = range(0, largest, width)
        planned.append([(team[i : i + width], width, program) for team in group.values() for i in starts if team[i:]])
    # Interleaved, so that the threads compile different programs at once.
    return [chunk for layer in zip_longest(*planned) for chunk in layer if chunk]


def _widest(task: DescentTask, placement: Placement) -> int:
    """The most trials that a chunk may hold."""
    matrix, outputs = task.design.matrix, outputs_of(task.classes)
    window = batches.window_rows(task.design.rows, placement)
    entries = np.sort(np.diff(matrix.indptr))[-window:].sum() if task.design.is_sparse else 0
    copies = 10 + STRETCH_EPOCHS * task.keep_trajectory
    values = outputs * (copies * (task.design.width + 1) + 4 * window + 2 * entries)
    fitting = max(1, placement.workspace // int(8 * (values + 6 * STRETCH_EPOCHS)))
    return min(fitting, CPU_CHUNK * len(placement.devices)) if placement.on_cpu else fitting


def _start(task: DescentTask, trial: Trial) -> np.ndarray:
    shape = outputs_of(task.classes), task.design.width + 1
    if task.start is not None:
        return task.to_points(task.start)
    if trial["init"] == "normal":
        return np.random.default_rng(trial["seed"]).standard_normal(shape)
    return np.full(shape, float(trial["init"] == "ones"))


def _to_points(params: Params, classes: int) -> Points:
    """The parameters of many trials, packed."""
    packed = np.concatenate([np.asarray(params.intercept)[..., None], params.coef], -1, dtype=float)
    return packed[..., None, :] if classes == 2 else packed


def _place_trials(trials: list[Trial], points: Any, placement: Placement) -> tuple[Params, Knobs]:
    dtype = trials[0]["dtype"]
    types = {key: np.int32 if key in ("epochs", "patience") else dtype for key in Knobs._fields}
    knobs = Knobs._make(np.array([trial[key] for trial in trials], types[key]) for key in types)
    return placement.put((unpack(np.array(points, dtype)), knobs), split=0)


def _train_chunk(
    task: DescentTask, trials: list[Trial], program: Program, examples: Examples, placement: Placement, tick: Tick
) -> DescentTrials:
    first, rows, size = trials[0], len(task.split.train), len(examples.weights)
    stretch, epochs = max(1, min(STRETCH_EPOCHS, STRETCH_ROWS // size)), max(trial["epochs"] for trial in trials)
    everything, sample, validation = (
        batches.select(each, size, placement) for each in (task.split.train, task.curve_rows, task.split.validation)
    )
    scored = Selection(*map(np.stack, zip(sample, validation, strict=True)))
    scored = scored if placement.on_cpu else scored._replace(bound=batches.Fixed(scored.bound.max()))
    batch_size = batches.loop_bound(_batch_size(first, rows), placement)

    def plan(span: range) -> Plan:
        orders = everything.rows[None]
        if _is_shuffled(first, rows):
            orders = orders.repeat(stretch, 0)
            for order, epoch in zip(orders, span, strict=False):
                np.random.default_rng([first["seed"], epoch + 1]).shuffle(order[:rows])
        return Plan(np.int32(span.start), np.int32(len(span)), orders, everything.bound, batch_size, scored)

    starts, knobs = _place_trials(trials, [_start(task, trial) for trial in trials], placement)
    state, logs = loop.begin(starts, knobs, program), []
    for done in range(0, epochs, stretch):
        span = range(done, min(done + stretch, epochs))
        state, log = loop.advance(placement.put(state, 0), knobs, examples, placement.put(plan(span)), program, stretch)
        logs.append(jax.device_get(log))
        tick(len(span) / epochs)
        if not np.asarray(state.running).any():
            break
    before = loop.assess(starts, knobs, examples, sample, program.loss)
    slope = loop.slope(state.kept, knobs, examples, sample, program.loss)
    state, before, slope = jax.device_get((state, before, slope))

    def per_epoch(*parts: np.ndarray) -> np.ndarray:
        whole = np.concatenate(parts, 1, dtype=float)[:, :epochs]
        whole[np.arange(whole.shape[1]) >= state.epochs_run[:, None]] = np.nan
        return whole

    scores, trajectory = jax.tree.map(per_epoch, *logs)
    return DescentTrials(
        points=_to_points(state.kept, task.classes),
        slope=_to_points(slope, task.classes),
        epochs_run=state.epochs_run,
        kept_epoch=state.kept_epoch,
        start_objective=before.objective.astype(float),
        objective=scores.objective[..., 0],
        train_loss=scores.log_loss[..., 0],
        train_accuracy=scores.accuracy[..., 0],
        validation_loss=scores.log_loss[..., 1],
        validation_accuracy=scores.accuracy[..., 1],
        trajectory=_to_points(trajectory, task.classes) if trajectory else None,
    )
