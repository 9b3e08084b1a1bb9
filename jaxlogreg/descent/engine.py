"""Trials in, trained parameters and curves out: grouping, chunking and driving the loop."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from jaxlogreg import chunks
from jaxlogreg.chunks import SILENT, Arrays, Chunk, Monitor, Tick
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
    return _in_chunks(
        task, trials, monitor, lambda numbers, *rest: _train_chunk(task, [trials[at] for at in numbers], *rest)
    )


def score(task: Task, trials: list[Trial], terms: np.ndarray) -> Arrays:
    """The objective, log-loss and accuracy of trained trials on all training rows."""

    def work(numbers: list[int], program: Program, examples: Examples, placement: Placement, tick: Tick) -> Arrays:
        params, knobs = _place_trials([trials[at] for at in numbers], terms[numbers], placement)
        rows = batches.select(task.split.train, len(examples.y), placement)
        scores = loop.assess(params, knobs, examples, rows, program.loss)
        return {name: np.asarray(values, float) for name, values in zip(CURVES, scores, strict=False)}

    return _in_chunks(task, trials, SILENT, work)


def _in_chunks(task: Task, trials: list[Trial], monitor: Monitor, work: Callable[..., Arrays]) -> Arrays:
    """Call `work` with the trial numbers of each chunk, padded to its width, and put the results in order."""
    placement = Placement.current()
    examples = _place(task, {(trial["dtype"], trial["class_weight"]) for trial in trials}, placement)

    def run(numbers: list[int], width: int, program: Program, tick: Tick) -> Arrays:
        first, padding = trials[numbers[0]], numbers[:1] * (width - len(numbers))
        with jax.enable_x64(first["dtype"] == "float64"), np.errstate(over="ignore"):
            arrays = work(numbers + padding, program, examples[first["dtype"], first["class_weight"]], placement, tick)
        return {name: values[: len(numbers)] for name, values in arrays.items()}

    members, planned = [], []
    for numbers, width, program in _plan_chunks(task, trials, placement):
        name = "descent-" + hashlib.sha256(repr((numbers, width)).encode()).hexdigest()[:16]
        planned.append(Chunk(name, len(numbers) / len(trials), partial(run, numbers, width, program)))
        members += numbers
    joined, order = chunks.join(chunks.run_chunks(planned, monitor, placement.threads)), np.argsort(members)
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
        if placement.on_cpu and largest <= 8 and (program.window or rows) * (task.design.width + 1) <= 8:
            pieces = largest  # XLA compiles so tiny a loop whole, which is ten times quicker, but only for one trial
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


def _place_trials(trials: list[Trial], terms: Any, placement: Placement) -> tuple[Params, Knobs]:
    dtype = trials[0]["dtype"]
    types = {key: np.int32 if key in ("epochs", "patience") else dtype for key in Knobs._fields}
    knobs = Knobs._make(np.array([trial[key] for trial in trials], types[key]) for key in types)
    return placement.put((_to_params(np.array(terms, dtype)), knobs), split=0)


def _train_chunk(
    task: Task, trials: list[Trial], program: Program, examples: Examples, placement: Placement, tick: Tick
) -> Arrays:
    first, rows, size = trials[0], len(task.split.train), len(examples.y)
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
    curves = [*(score[..., 0] for score in scores), scores.log_loss[..., 1], scores.accuracy[..., 1]]
    return {
        "terms": _to_terms(state.kept, task.classes).astype(float),
        "slope": _to_terms(slope, task.classes).astype(float),
        "epochs_run": state.epochs_run,
        "kept_epoch": state.kept_epoch,
        "start_objective": before.objective.astype(float),
        **dict(zip(CURVES, curves, strict=True)),
        **({"trajectory": _to_terms(trajectory, task.classes)} if trajectory else {}),
    }
