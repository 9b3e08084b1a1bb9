"""Trials in, trained parameters and curves out: grouping, chunking and driving the loop."""

import hashlib
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxlogreg import chunks
from jaxlogreg.chunks import Arrays, Chunk, Monitor, Tick
from jaxlogreg.descent import batches, loop
from jaxlogreg.descent.batches import Examples, Selection
from jaxlogreg.descent.loop import Plan, Program
from jaxlogreg.descent.optimizers import Knobs
from jaxlogreg.design import Design
from jaxlogreg.errors import InputError
from jaxlogreg.model import Params
from jaxlogreg.placement import Placement
from jaxlogreg.trials import Split, Trial

CPU_CHUNK = 128  # trials whose logits for one minibatch still fit in a core's cache
STRETCH_ROWS = 2**20  # rows visited between returns to the host, for progress and Ctrl-C
STRETCH_EPOCHS = 128
CURVES = ("objective", "train_loss", "train_accuracy", "validation_loss", "validation_accuracy")


@dataclass(frozen=True)
class Task:
    """What all trials of a sweep share."""

    design: Design
    offset: np.ndarray
    unit: np.ndarray
    y: np.ndarray
    classes: int
    weights: dict[str, np.ndarray]  # for each value of class_weight
    scoring_weights: np.ndarray
    split: Split
    curve_rows: np.ndarray
    keep_trajectory: bool
    start: np.ndarray | None  # (outputs, terms) in the units of the data, in place of `init`

    def unscaled(self, terms: np.ndarray) -> np.ndarray:
        """(..., terms) of the scaled columns in the units of the original ones."""
        with np.errstate(all="ignore"):
            coef = terms[..., 1:] / self.unit
            return np.concatenate([terms[..., :1] - (coef @ (self.design.centre + self.offset))[..., None], coef], -1)


def refuse_unusable_functions(losses: list[Any], optimizers: list[Any], classes: int) -> None:
    """Try a user's own functions on shapes alone, so that a mistake is explained before any compilation."""
    logit = np.zeros(() if classes == 2 else classes, np.float32)
    for loss in filter(callable, losses):
        if jax.eval_shape(loss, logit, np.float32(0) if classes == 2 else np.int32(0)).shape != ():
            raise InputError("loss(logit, y) sees one row, and must return one number.")
    for optimizer in filter(callable, optimizers):
        params = Params(np.zeros(1, np.float32), np.float32(0))
        try:
            transformation: Any = optimizer(0.1)
            jax.eval_shape(transformation.update, params, jax.eval_shape(transformation.init, params), params)
        except (AttributeError, TypeError) as error:
            raise InputError(
                "optimizer must be a function from a learning rate to an optax transformation whose update needs "
                f"only gradients and parameters ({error}). For second-order methods, use fit."
            ) from None


def train(task: Task, trials: list[Trial], monitor: Monitor) -> Arrays:
    """Train every trial. Each array has the trials first; parameters are (outputs, terms), scaled."""
    placement = Placement.current()
    examples = _place(task, {(trial["dtype"], trial["class_weight"]) for trial in trials}, placement)
    members, work = [], []
    for numbers, width, program in _plan_chunks(task, trials, placement):
        chosen = [trials[number] for number in numbers]
        data = examples[chosen[0]["dtype"], chosen[0]["class_weight"]]
        name = "descent-" + hashlib.sha256(repr((numbers, width)).encode()).hexdigest()[:16]
        run = partial(_run_chunk, task, chosen, width, program, data, placement)
        members += numbers
        work.append(Chunk(name, len(numbers) / len(trials), run))
    joined = chunks.join(chunks.run_chunks(work, monitor, placement.threads))
    order = np.argsort(members)
    return {name: joined.pop(name)[order] for name in list(joined)}


def _place(task: Task, kinds: set[tuple[str, str]], placement: Placement) -> dict[tuple[str, str], Examples]:
    """The examples on the device, for each pair of dtype and class_weight. One matrix serves each dtype."""
    size = batches.padded_size(task.design.rows)
    placed, window = {}, batches.window_rows(task.design.rows, placement)
    for dtype in {dtype for dtype, _ in kinds}:
        with jax.enable_x64(dtype == "float64"):
            X = placement.put(batches.scaled_matrix(task.design, task.offset, task.unit, dtype, window))
            y = batches.padded(task.y, size, dtype if task.classes == 2 else np.int32)
            for class_weight in {class_weight for _, class_weight in kinds}:
                both = task.weights[class_weight], task.scoring_weights
                weights = [batches.padded(each / each[task.split.train].mean(), size, dtype) for each in both]
                placed[dtype, class_weight] = placement.put(Examples._make([X, y, *weights, batches.Fixed(window)]))
    return placed


def _batch_size(trial: Trial, rows: int) -> int:
    return rows if trial["batch_size"] == "full" else min(trial["batch_size"], rows)


def _is_shuffled(trial: Trial, rows: int) -> bool:
    return trial["shuffle"] and _batch_size(trial, rows) < rows


def _plan_chunks(task: Task, trials: list[Trial], placement: Placement) -> list[tuple[list[int], int, Program]]:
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
        width = placement.divisible(math.ceil(largest / pieces))  # one width, so one compilation
        starts = range(0, largest, width)
        planned.append([(team[i : i + width], width, program) for team in group.values() for i in starts if team[i:]])
    # Interleaved, so that the threads compile different programs at once.
    return [chunk for layer in zip_longest(*planned) for chunk in layer if chunk]


def _widest(task: Task, placement: Placement) -> int:
    """The most trials that a chunk may hold."""
    matrix, outputs = task.design.matrix, 1 if task.classes == 2 else task.classes
    window = batches.window_rows(task.design.rows, placement)
    entries = np.sort(np.diff(matrix.indptr))[-window:].sum() if task.design.is_sparse else 0
    copies = 10 + STRETCH_EPOCHS * task.keep_trajectory
    values = outputs * (copies * (task.design.width + 1) + 4 * window + 2 * entries)
    fitting = max(1, placement.workspace // int(8 * (values + 6 * STRETCH_EPOCHS)))
    return min(fitting, CPU_CHUNK * len(placement.devices)) if placement.on_cpu else fitting


def _start(task: Task, trial: Trial) -> np.ndarray:
    shape = 1 if task.classes == 2 else task.classes, task.design.width + 1
    if task.start is not None:
        coef = task.start[:, 1:]
        return np.column_stack([task.start[:, 0] + coef @ (task.design.centre + task.offset), coef * task.unit])
    if trial["init"] == "normal":
        return np.random.default_rng(trial["seed"]).standard_normal(shape)
    return np.full(shape, float(trial["init"] == "ones"))


def _to_params(terms: np.ndarray) -> Params:
    terms = terms[:, 0] if terms.shape[1] == 1 else terms
    return Params(terms[..., 1:], terms[..., 0])


def _to_terms(params: Params, classes: int) -> np.ndarray:
    terms = np.concatenate([np.asarray(params.intercept)[..., None], params.coef], -1)
    return terms[..., None, :] if classes == 2 else terms


def _run_chunk(
    task: Task, trials: list[Trial], width: int, program: Program, examples: Examples, placement: Placement, tick: Tick
) -> Arrays:
    first, count = trials[0], len(trials)
    trials = trials + [first] * (width - count)
    dtype, rows = first["dtype"], task.split.train
    size = batches.padded_size(task.design.rows)
    stretch = max(1, min(STRETCH_EPOCHS, STRETCH_ROWS // size))
    epochs = max(trial["epochs"] for trial in trials)

    bound = partial(batches.loop_bound, placement=placement)

    def selection(rows: np.ndarray) -> Selection:
        return Selection(batches.padded(rows, size, np.int32), np.int32(len(rows)), bound(len(rows)))

    def plan(epochs: range) -> Plan:
        orders = np.tile(everything.rows, (stretch if _is_shuffled(first, len(rows)) else 1, 1))
        for order, epoch in zip(orders, epochs if _is_shuffled(first, len(rows)) else (), strict=False):
            np.random.default_rng([first["seed"], epoch + 1]).shuffle(order[: len(rows)])
        counts = np.int32(epochs.start), np.int32(len(epochs))
        return Plan(*counts, orders, bound(len(rows)), bound(_batch_size(first, len(rows))), scored)

    everything, sample, validation = map(selection, (rows, task.curve_rows, task.split.validation))
    scored = Selection(*map(np.stack, zip(sample, validation, strict=True)))
    scored = scored if placement.on_cpu else scored._replace(bound=bound(scored.bound.max()))
    with jax.enable_x64(dtype == "float64"), np.errstate(over="ignore"):
        types = {key: np.int32 if key in ("epochs", "patience") else dtype for key in Knobs._fields}
        values = {key: np.array([trial[key] for trial in trials], types[key]) for key in types}
        starts = _to_params(np.array([_start(task, trial) for trial in trials], dtype))
        starts, knobs = placement.put((starts, Knobs(**values)), split=0)  # type: ignore[arg-type]
        state, logs = placement.put(loop.begin(starts, knobs, program), split=0), []
        for done in range(0, epochs, stretch):
            span = range(done, min(done + stretch, epochs))
            state, log = loop.advance(state, knobs, examples, placement.put(plan(span)), program, stretch)
            state = placement.put(state, split=0)
            logs.append(jax.tree.map(itemgetter(np.s_[:count, : len(span)]), jax.device_get(log)))
            tick(len(span) / epochs)
            if not np.asarray(state.running).any():
                break
        before = loop.assess(starts, knobs, examples, sample, program.loss)
        after = loop.assess(state.kept, knobs, examples, everything, program.loss)
        slope = loop.slope(state.kept, knobs, examples, sample, program.loss)
        state, before, after, slope = jax.tree.map(lambda x: np.asarray(x)[:count], (state, before, after, slope))

    def per_epoch(*parts: np.ndarray) -> np.ndarray:
        whole = np.concatenate(parts, 1, dtype=float)
        whole[np.arange(whole.shape[1]) >= state.epochs_run[:, None]] = np.nan
        return whole

    scores, trajectory = jax.tree.map(per_epoch, *logs)
    curves = [*(score[..., 0] for score in scores), scores.log_loss[..., 1], scores.accuracy[..., 1]]
    return {
        "terms": _to_terms(state.kept, task.classes).astype(float),
        "slope": _to_terms(slope, task.classes).astype(float),
        "epochs_run": state.epochs_run,
        "kept_epoch": state.kept_epoch,
        "start_objective": before.objective.astype(float),
        "final": np.stack(after, 1).astype(float),
        **dict(zip(CURVES, curves, strict=True)),
        **({"trajectory": _to_terms(trajectory, task.classes)} if trajectory else {}),
    }
