"""How long a trial runs, and the steps at which its parameters are kept for its curves."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.core.plan import power_of_two_under
from jaxlogreg.plan.trials import Trial

CHECKPOINT_SLOTS = (32, 256)  # of a trial: the first if memory allows, and the second if scoring is cheap
FEWEST_CHECKPOINTS = 4
CHEAP_OPERATIONS = 2**31  # to score all the checkpoints of all the trials
CHECKPOINT_VALUES = 2**24  # of all the checkpoints of all the trials
CHECKPOINTS_AN_OCTAVE = 8
LATE, LATE_CHECKPOINTS = 1 / 4, 4  # the last part of a run, by which it is scored, and the fewest checkpoints there
CURVE_ROWS = 5000
FEWEST_EPOCH_ROWS = 512
EPOCH_ROWS_SHARE = 1 / 16  # of the training rows, that are scored after each epoch of a large trial
CHEAP_HISTORY = 2**25  # operations, for one trial


class Budget(NamedTuple):
    batch_size: int
    steps_an_epoch: int
    steps: int
    shortest: int  # the rows of a batch, if enough are left
    longer: int  # the number of first batches that have one more

    @classmethod
    def of(cls, trial: Trial, rows: int) -> "Budget":
        size = rows if trial["batch_size"] == "full" else min(trial["batch_size"], rows)
        last_batch = trial["last_batch"]
        if last_batch == "auto":  # with no shuffling, the same rows would be dropped from every epoch
            last_batch = "drop" if trial["shuffle"] else "spread"
        steps_an_epoch = rows // size if last_batch == "drop" else -(-rows // size)
        lengths = divmod(rows, steps_an_epoch) if last_batch == "spread" else (size, 0)
        return cls(size, steps_an_epoch, trial["steps"] or trial["epochs"] * steps_an_epoch, *lengths)

    @property
    def epochs(self) -> int:
        """The number that are begun."""
        return -(-self.steps // self.steps_an_epoch)


def checkpoint_slots(trials: int, coefficients: int, curve_rows: int) -> int:
    """The most checkpoints that a trial may have. It is a power of two, so that it seldom changes a compiled shape."""
    affordable = np.clip(CHEAP_OPERATIONS // (trials * coefficients * curve_rows), *CHECKPOINT_SLOTS)
    return power_of_two_under(
        max(FEWEST_CHECKPOINTS, min(int(affordable), CHECKPOINT_VALUES // (trials * coefficients)))
    )


def rows_scored_each_epoch(rows: int, epochs: int, coefficients: int) -> int:
    """By default, so few that they add little to the training. More rates or seeds must not change it."""
    if epochs * coefficients * min(rows, CURVE_ROWS) <= CHEAP_HISTORY:
        return CURVE_ROWS
    return min(max(power_of_two_under(int(EPOCH_ROWS_SHARE * rows)), FEWEST_EPOCH_ROWS), CURVE_ROWS)


def checkpoint_steps(budgets: set[Budget], slots: int) -> np.ndarray:
    """Fewer than `slots` steps from 0 on, for the trials of these budgets, which differ only in their length.

    They are evenly spaced on a log scale, and more closely in each last quarter. Epochs' ends join if there is room.
    Fewer slots give some of the same steps, so that a trial's curves serve a larger sweep too.
    """
    longest = max(budgets)
    ends = np.arange(0, longest.steps, longest.steps_an_epoch)[:slots]
    shares = 1 - LATE * np.arange(1, LATE_CHECKPOINTS) / LATE_CHECKPOINTS
    late = np.unique(np.ceil(np.outer(shares, [each.steps for each in budgets])).astype(int))
    late = late[late < longest.steps][::-1][: slots // 2]
    an_octave: float = CHECKPOINTS_AN_OCTAVE
    while True:
        spaced = np.rint(2 ** np.arange(0, np.log2(longest.steps), 1 / an_octave)).astype(int)
        spaced = np.union1d(spaced[spaced < longest.steps] if an_octave >= 1 / slots else [], late).astype(int)
        for chosen in (np.union1d(spaced, ends), np.union1d(spaced, [0])):
            if len(chosen) < slots:
                return chosen
        an_octave, ends = an_octave / 2, ends[:1]
