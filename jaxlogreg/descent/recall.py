"""The trials that an earlier run has finished, so that a resumed or extended sweep trains only the others."""

import hashlib

import numpy as np

from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.plan import trials as grids
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime import batched


def digests(task: DescentTask, trials: list[Trial]) -> np.ndarray:
    """Each trial's settings, with its own rows if it is a fold's, and the number of rows that score its epochs."""
    splits = {id(split): split for split in map(task.split_of, trials)}
    of_rows = {key: hashlib.sha256(split.validation.tobytes()).hexdigest() for key, split in splits.items()}
    scored = len(task.curve_rows)
    return np.array([grids.digest(trial | {"rows": (of_rows[id(task.split_of(trial))], scored)}) for trial in trials])


def recall(
    earlier: list[DescentTrials], wanted: np.ndarray, checkpoint_steps: list[np.ndarray]
) -> list[tuple[list[int], DescentTrials]]:
    """The numbers of the `wanted` trials that each earlier chunk has, and their results at these checkpoint steps."""
    waiting: dict[int, list[int]] = {}
    for number, digest in enumerate(wanted.tolist()):
        waiting.setdefault(digest, []).append(number)
    found = []
    for chunk in earlier:
        numbers, rows, places = [], [], []
        for row, digest in enumerate(chunk.digest.tolist()):
            for number in list(waiting.get(digest, ())):
                if (
                    own := _places(chunk.checkpoint_steps[row], checkpoint_steps[number], chunk.steps_run[row])
                ) is not None:
                    waiting[digest].remove(number)
                    numbers.append(number)
                    rows.append(row)
                    places.append(own)
        if numbers:
            found.append((numbers, _thinned(batched.take(chunk, np.array(rows)), places)))
    return found


def _places(held: np.ndarray, checkpoint_steps: np.ndarray, steps_run: int) -> np.ndarray | None:
    """Where a trial holds the checkpoints that it needs now. A larger sweep needs only some of them."""
    needed = np.r_[checkpoint_steps[checkpoint_steps < steps_run], steps_run]
    places = np.flatnonzero(np.isin(held, needed))
    return places if len(places) == len(needed) else None


def _thinned(trained: DescentTrials, places: list[np.ndarray]) -> DescentTrials:
    longest = max(map(len, places))
    chosen = np.array([batched.padded(own, longest) for own in places])
    rows = np.arange(len(places))[:, None]
    is_held = np.arange(longest) < np.array(list(map(len, places)))[:, None]
    checkpoint_steps = np.where(is_held, trained.checkpoint_steps[rows, chosen], np.nan)
    return trained._replace(checkpoint_steps=checkpoint_steps, checkpoints=trained.checkpoints[rows, chosen])
