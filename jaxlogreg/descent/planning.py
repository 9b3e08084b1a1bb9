"""Cutting trials into chunks that share their minibatches and their compiled program."""

import math
from collections import defaultdict
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.theta import outputs_of
from jaxlogreg.descent import batches, budget, optimizers
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.loop import Program
from jaxlogreg.descent.task import DescentTask
from jaxlogreg.plan.trials import Trial

CPU_CHUNK = 128  # trials whose logits for one minibatch still fit in a core's cache
EPOCHS_A_LAUNCH = 128  # the most between returns to the host
LEAST_SHARE = 8  # trials: fewer are not worth a thread of their own
TINY_BATCH_VALUES = 8
COPIES_A_TRIAL = 10  # of its parameters: the optimizer's state, the gradient and the kept answers
COPIES_A_LOGIT = 4
COPIES_AN_ORDER = 4  # of the rows, to sort them and to score them
SCORES_AN_EPOCH = 6
ONLY_THE_START = np.zeros(1, int)  # the checkpoint steps of a trial that has no curves


class ChunkPlan(NamedTuple):
    """The trials of one chunk, by number. Those of a group share their minibatches, and are padded to `width`."""

    trial_groups: list[list[int]]
    width: int
    program: Program

    @property
    def numbers(self) -> list[int]:
        return [number for trial_group in self.trial_groups for number in trial_group]


def is_shuffled(trial: Trial, rows: int) -> bool:
    return bool(trial["shuffle"]) and Budget.of(trial, rows).batch_size < rows


class Planning:
    """A sweep's trials, by their program and their minibatches. The programs are those of the trials `like`."""

    def __init__(self, task: DescentTask, trials: list[Trial], like: list[Trial]) -> None:
        self._task, self._trials, self._by_program = task, trials, _by_program(task, trials, like)
        self._models = self._by_program if like is trials else _by_program(task, like, like)
        self.checkpoint_steps = [ONLY_THE_START] * len(trials)  # for each trial
        for numbers in (numbers for sharing in self._by_program.values() for numbers in sharing):
            if task.split_of(trials[numbers[0]]) is task.split:  # a fold has no curves
                budgets = {Budget.of(trials[number], len(task.split.train)) for number in numbers}
                shared = budget.checkpoint_steps(budgets, task.checkpoint_slots)
                for number in numbers:
                    self.checkpoint_steps[number] = shared

    def chunks(self, without: set[int]) -> list[ChunkPlan]:
        """The chunks of all but these trials. They are as wide as those of all, unless most of that would be idle."""
        task, planned = self._task, []
        spare_workers = task.placement.threads * jax.process_count() // sum(map(len, self._models.values()))
        for program, whole in self._by_program.items():
            width = _width(task, program, max(map(len, self._models.get(program, whole))), spare_workers)
            sharing = [[number for number in numbers if number not in without] for numbers in whole]
            if without and 2 * (largest := max(map(len, sharing))) <= width:
                width = task.placement.divisible(max(largest, 1))
            cut = [numbers[start : start + width] for numbers in sharing for start in range(0, len(numbers), width)]
            chunks = _side_by_side(task, self._trials, cut, width, program)
            planned.append([ChunkPlan(trial_groups, width, program) for trial_groups in chunks])
        # Interleaved, so that the threads compile different programs at once.
        return [chunk for layer in zip_longest(*planned) for chunk in layer if chunk]


def _side_by_side(
    task: DescentTask, trials: list[Trial], trial_groups: list[list[int]], width: int, program: Program
) -> list[list[list[int]]]:
    """The trial groups of each chunk. An accelerator takes all that fit and differ only in seed and split."""
    if task.placement.has_cpu_layout or optimizers.reads_the_objective(program.recipe):
        return [[trial_group] for trial_group in trial_groups]
    alike = defaultdict(list)
    for trial_group in trial_groups:
        first = trials[trial_group[0]]
        is_random = is_shuffled(first, len(task.split_of(first).train))
        alike[is_random, first["batch_size"], *_batching(first)].append(trial_group)
    window = batches.window_rows(task.design.rows, task.placement)
    of_a_trial_group = width * _values_a_trial(task) + COPIES_AN_ORDER * task.design.rows + window * _values_a_row(task)
    most = max(1, task.placement.workspace // (8 * of_a_trial_group))
    return [sharing[start : start + most] for sharing in alike.values() for start in range(0, len(sharing), most)]


def _batching(trial: Trial) -> tuple[Any, ...]:
    return trial["last_batch"], trial["dtype"], trial["class_weight"]


def _by_program(task: DescentTask, trials: list[Trial], like: list[Trial]) -> dict[Program, list[list[int]]]:
    """For each program, the trials that see the same minibatches."""
    has_lasso, has_warmup = (any(trial[key] for trial in like) for key in ("l1", "warmup"))
    widest_window = batches.window_rows(task.design.rows, task.placement)
    by_program: dict[Program, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, trial in enumerate(trials):
        split = task.split_of(trial)
        rows = len(split.train)
        size = Budget.of(trial, rows).batch_size
        program = Program(
            loss=trial["loss"],
            recipe=optimizers.recipe_of(trial),
            schedule=trial["schedule"] if has_warmup or trial["schedule"] != "constant" else None,
            window=size if size < rows and size <= widest_window else None,
            lasso=has_lasso,
            has_intercept=task.design.has_intercept,
            averages=bool(trial["average"]),
            keep_trajectory=task.keep_trajectory,
            checkpoint_slots=task.checkpoint_slots,
            products=task.products._replace(is_bfloat16=trial["dtype"] == "bfloat16"),
        )
        order = trial["seed"] if is_shuffled(trial, rows) else None
        by_program[program][id(split), size, order, trial["steps"], *_batching(trial)].append(number)
    return {program: list(sharing.values()) for program, sharing in by_program.items()}


def _width(task: DescentTask, program: Program, largest: int, spare_workers: int) -> int:
    """One width for all of a program's chunks, so that it compiles once."""
    if optimizers.reads_the_objective(program.recipe):  # under `vmap`, its branches would copy the rows for each trial
        return task.placement.divisible(1)
    pieces = max(math.ceil(largest / widest(task)), min(spare_workers, largest // LEAST_SHARE))
    batch_values = (program.window or len(task.split.train)) * (task.design.width + 1)
    if task.placement.has_cpu_layout and largest <= LEAST_SHARE and batch_values <= TINY_BATCH_VALUES:
        pieces = largest  # XLA compiles so tiny a loop whole, which is ten times quicker, but only for one trial
    return task.placement.divisible(math.ceil(largest / pieces))


def widest(task: DescentTask) -> int:
    """The most trials that a chunk may hold."""
    placement = task.placement
    fitting = max(1, placement.workspace // (8 * _values_a_trial(task)))
    return min(fitting, CPU_CHUNK * len(placement.devices)) if placement.has_cpu_layout else fitting


def _values_a_trial(task: DescentTask) -> int:
    window = batches.window_rows(task.design.rows, task.placement)
    entries = np.sort(np.diff(task.design.matrix.indptr))[-window:].sum() if task.design.is_sparse else 0
    copies = COPIES_A_TRIAL + task.checkpoint_slots + EPOCHS_A_LAUNCH * task.keep_trajectory
    an_output = copies * (task.design.width + 1) + COPIES_A_LOGIT * window + 2 * int(entries)
    return outputs_of(task.classes) * an_output + SCORES_AN_EPOCH * EPOCHS_A_LAUNCH


def _values_a_row(task: DescentTask) -> int:
    design = task.design
    return int(np.diff(design.matrix.indptr).max()) if design.is_sparse else design.width
