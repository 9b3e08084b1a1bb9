"""The rows of each trial: splits, folds, bootstrap counts and class weights."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.errors import InputError
from jaxlogreg.runtime.threads import cores, in_threads


class Split(NamedTuple):
    """Row numbers, each part in file order."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def _shuffled_classes(y: np.ndarray, seed: int) -> list[np.ndarray]:
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    return np.split(order, np.bincount(y).cumsum()[:-1])


def split_rows(y: np.ndarray, validation: float, test: float, seed: int) -> Split:
    """A stratified split in which every class keeps a training row."""
    part = np.zeros(len(y), np.int8)
    for rows in _shuffled_classes(y, seed) if validation or test else ():
        tested, held = (min(round(len(rows) * share), len(rows) - 1) for share in (test, test + validation))
        part[rows[:held]] = 1
        part[rows[:tested]] = 2
    split = Split(*(np.flatnonzero(part == number) for number in range(3)))
    for name, share in (("validation", validation), ("test", test)):
        if share and not len(getattr(split, name)):
            raise InputError(f"{len(y)} rows are too few to hold out {name} rows. Set data.{name} = 0.")
    return split


def stratified_folds(y: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold, dealt out class by class."""
    if folds > len(y):
        raise InputError(f"{len(y)} rows cannot make {folds} folds. Lower data.folds.")
    fold = np.empty(len(y), int)
    fold[np.concatenate(_shuffled_classes(y, seed))] = np.arange(len(y)) % folds
    return fold


def are_counts(weights: np.ndarray) -> bool:
    return bool(weights.max() > 1 and np.array_equal(weights, np.rint(weights)))


def resample(weights: np.ndarray, seed: int, replicates: range) -> np.ndarray:
    """Bootstrap counts (replicates, rows). A replicate depends on its seed and number alone.

    Whole-number weights stand for repeated rows, and those are drawn. Other weights go with their rows.
    """
    rows = np.flatnonzero(weights)
    repeated = are_counts(weights)
    among = rows if len(rows) < len(weights) else slice(None)
    counts = np.zeros((len(replicates), len(weights)))

    def draw(places: np.ndarray) -> None:
        for place in places:
            random = np.random.default_rng([seed, replicates[place]])
            if repeated:
                counts[place] = random.multinomial(int(weights.sum()), weights / weights.sum())
            else:
                drawn = np.bincount(random.integers(len(rows), size=len(rows)), minlength=len(rows))
                counts[place, among] = drawn * weights[among]

    in_threads(draw, np.array_split(np.arange(len(replicates)), cores()), cores())
    return counts


def class_totals(weights: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """The weight (weightings, classes) of each class under each weighting of the rows."""
    return np.stack([np.bincount(y, row, classes) for row in weights])


def weigh_classes(weights: np.ndarray, y: np.ndarray, class_weight: str) -> np.ndarray:
    """Under "balanced", the weightings with each class given an equal part of the same total."""
    if class_weight == "none":
        return weights
    totals = class_totals(weights, y, y.max() + 1)
    part = totals.sum(1, keepdims=True) / (totals > 0).sum(1, keepdims=True)
    return weights * (part / np.where(totals > 0, totals, np.inf))[:, y]
