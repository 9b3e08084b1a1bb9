"""How long a trial runs, and the steps at which its parameters are kept for its curves."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.core.plan import power_of_two_under
from jaxlogreg.plan.trials import Trial

MARKS = (32, 256)  # the room for marks: at least the first, if memory allows, and the second if scoring is cheap
FEWEST_MARKS = 4
CHEAP_OPERATIONS = 2**31  # to score all the marks of all the trials
MARK_VALUES = 2**24  # of all the marks of all the trials
MARKS_AN_OCTAVE = 8


class Budget(NamedTuple):
    batch_size: int
    steps_an_epoch: int
    steps: int

    @classmethod
    def of(cls, trial: Trial, rows: int) -> "Budget":
        batch_size = rows if trial["batch_size"] == "full" else min(trial["batch_size"], rows)
        steps_an_epoch = -(-rows // batch_size)
        return cls(batch_size, steps_an_epoch, trial["steps"] or trial["epochs"] * steps_an_epoch)

    @property
    def epochs(self) -> int:
        """The number that are begun."""
        return -(-self.steps // self.steps_an_epoch)


def room_for_marks(trials: int, coefficients: int, curve_rows: int) -> int:
    """The most marks that a trial may have. It is a power of two, so that it seldom changes a compiled shape."""
    affordable = np.clip(CHEAP_OPERATIONS // (trials * coefficients * curve_rows), *MARKS)
    return power_of_two_under(max(FEWEST_MARKS, min(int(affordable), MARK_VALUES // (trials * coefficients))))


def marks(budget: Budget, room: int) -> np.ndarray:
    """Fewer than `room` steps from 0 on, evenly spaced on a log scale, with every epoch's end if there is room."""
    ends = np.arange(0, budget.steps, budget.steps_an_epoch)[:room]
    an_octave: float = MARKS_AN_OCTAVE
    while True:
        spaced = np.unique(np.rint(2 ** np.arange(0, np.log2(budget.steps), 1 / an_octave)).astype(int))
        for chosen in (np.union1d(spaced, ends), np.union1d(spaced, [0])):
            if len(chosen) < room:
                return chosen
        an_octave /= 2
