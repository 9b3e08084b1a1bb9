"""The rows of each trial: splits, folds, bootstrap counts and class weights."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.errors import InputError
from jaxlogreg.runtime.placement import aligned
from jaxlogreg.runtime.resources import cores
from jaxlogreg.runtime.threads import in_threads

EXACT_DEALING = 10**9  # the most observations that NumPy can draw from without replacement
MOST_DRAWING_THREADS = 4
SHARED_DRAWS = 2**13  # threads that draw fewer rows at a time mostly wait for Python

# "none", "balanced", or a weight for each class, perhaps under each weighting
ClassWeight = str | tuple[float, ...] | np.ndarray


class Split(NamedTuple):
    """Row numbers, each part in file order."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, part: np.ndarray) -> "Split":
        """From the number of each row's part."""
        return cls._make((part == number).nonzero()[0] for number in range(len(cls._fields)))


def _shuffled_classes(y: np.ndarray, seed: int | list[int]) -> list[np.ndarray]:
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    return np.split(order, np.bincount(y).cumsum()[:-1])


def _by_group(y: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's rarest class, by which groups are stratified, and each row's place among the groups."""
    _, place = np.unique(groups, return_inverse=True)
    by_rarity = np.argsort(np.bincount(y), kind="stable")
    rarest = np.full(place.max() + 1, len(by_rarity))
    np.minimum.at(rarest, place, np.argsort(by_rarity)[y])
    return np.unique(rarest, return_inverse=True)[1], place


def split_rows(y: np.ndarray, validation: float, test: float, seed: int, groups: np.ndarray | None = None) -> Split:
    """A stratified split of the rows, or of whole groups, in which every stratum keeps some for training."""
    strata, place = (y, slice(None)) if groups is None else _by_group(y, groups)
    part = np.zeros(len(strata), np.int8)
    for members in _shuffled_classes(strata, seed) if validation or test else ():
        tested, held = (min(round(len(members) * share), len(members) - 1) for share in (test, test + validation))
        part[members[:held]] = 1
        part[members[:tested]] = 2
    split = Split.of(part[place])
    for name, share in (("validation", validation), ("test", test)):
        if share and not len(getattr(split, name)):
            remedy = f"Set data.{name} = 0.{without_groups(groups)}"
            raise InputError(f"{_counted(strata, groups)} are too few to hold out {name} rows. {remedy}")
    return split


def stratified_folds(y: np.ndarray, folds: int, seed: int, groups: np.ndarray | None = None) -> np.ndarray:
    """Each row's fold. Rows, or whole groups, are dealt out class by class."""
    strata, place = (y, slice(None)) if groups is None else _by_group(y, groups)
    if folds > len(strata):
        raise InputError(
            f"{_counted(strata, groups)} cannot make {folds} folds. Lower data.folds.{without_groups(groups)}"
        )
    fold = np.empty(len(strata), int)
    fold[np.concatenate(_shuffled_classes(strata, seed))] = np.arange(len(strata)) % folds
    return fold[place]


def _counted(strata: np.ndarray, groups: np.ndarray | None) -> str:
    return f"{len(strata)} {'rows' if groups is None else 'groups'}"


def without_groups(groups: np.ndarray | None) -> str:
    """A further remedy, for rows that cannot be divided."""
    return "" if groups is None else " Or, if a group's rows are independent, set data.groups = 'none'."


def draw_shots(y: np.ndarray, shots: int, seed: int, repeat: int) -> np.ndarray:
    """The places of so many random rows of each class, or of all that it has. A draw holds any of fewer shots.

    A row whose class number is negative has no label, and is never drawn.
    """
    by_class = _shuffled_classes((y + 1).astype(np.int16), [seed, repeat])[1:]  # short integers sort in linear time
    return np.sort(np.concatenate([members[:shots] for members in by_class]))


def draw_counted_shots(y: np.ndarray, counts: np.ndarray, shots: int, seed: int, repeat: int) -> np.ndarray:
    """`draw_shots`, among the observations that the rows count. A row's place occurs once for each that is drawn."""
    places = []
    for label in np.unique(y[y >= 0]):
        rows, random = np.flatnonzero(y == label), np.random.default_rng([seed, repeat, label])
        ends = counts[rows].astype(np.int64).cumsum()
        moved: dict[int, int] = {}  # the first steps of a shuffle, since the observations may be too many to list
        drawn = []
        for step, other in enumerate(random.integers(np.arange(min(shots, ends[-1])), ends[-1]).tolist()):
            drawn.append(moved.get(other, other))
            moved[other] = moved.get(step, step)
        places.append(rows[ends.searchsorted(drawn, "right")])
    return np.sort(np.concatenate(places))


def deal_counts(counts: np.ndarray, y: np.ndarray, shares: Any, seed: int) -> np.ndarray:
    """The observations that each row counts, dealt at random into (parts, rows), class by class.

    The first part gets what rounding leaves over, and always some of each class.
    """
    random, dealt = np.random.default_rng(seed), np.zeros((len(shares), len(counts)))
    for rows in (np.flatnonzero((y == label) & (counts > 0)) for label in np.unique(y)):
        left = counts[rows].astype(np.int64)
        total = int(left.sum())
        for part, size in enumerate(np.diff(np.rint(np.cumsum([0, *shares[1:]]) * total)).astype(int), 1):
            size = max(0, min(size, int(left.sum()) - 1))
            if total < EXACT_DEALING:
                drawn = random.multivariate_hypergeometric(left, size)
            else:
                drawn = random.binomial(left, size / left.sum())
            dealt[part, rows], left = drawn, left - drawn
        dealt[0, rows] = left
    return dealt


def resample(
    weights: np.ndarray, seed: int, replicates: range, groups: np.ndarray | None = None, are_counts: bool = False
) -> np.ndarray:
    """Bootstrap counts (replicates, rows). A replicate depends on its seed and number alone.

    Groups are drawn whole. Otherwise, weights that `are_counts` stand for repeated rows, and those are drawn. Other
    weights go with their rows.
    """
    rows = np.flatnonzero(weights)
    repeated = groups is None and are_counts
    among = rows if len(rows) < len(weights) else slice(None)
    names, unit = (rows, slice(None)) if groups is None else np.unique(groups[rows], return_inverse=True)
    # A plain count fits in a byte, which is an eighth of the memory for every pass to read.
    are_plain = groups is None and bool(np.all(weights[rows] == 1))
    counts = aligned((len(replicates), len(weights)), np.uint8 if are_plain else np.float64)
    counts[:, weights == 0] = 0

    def draw(places: np.ndarray) -> None:
        for place in places:
            random = np.random.default_rng([seed, replicates[place]])
            if repeated:
                counts[place] = random.multinomial(int(weights.sum()), weights / weights.sum())
            else:
                drawn = random.integers(len(names), size=len(names), dtype=np.int32)
                times = np.bincount(drawn, minlength=len(names))[unit]
                counts[place, among] = times if are_plain else times * weights[among]

    threads = min(cores(), MOST_DRAWING_THREADS) if len(rows) > SHARED_DRAWS else 1
    in_threads(draw, np.array_split(np.arange(len(replicates)), threads), threads)
    return counts


def class_totals(weights: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """The weight (weightings, classes) of each class under each weighting. A probability shares its row's.

    Class numbers may be given for each weighting.
    """
    if y.dtype.kind == "f":
        return np.column_stack([weights @ (1 - y), weights @ y])
    return np.array(
        [np.bincount(*each, classes) for each in zip(np.broadcast_to(y, weights.shape), weights, strict=True)]
    )


def weigh_classes(weights: np.ndarray, y: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
    """The weightings, with the same totals shared anew among the classes. Under "balanced", the shares are equal.

    Class numbers may be given for each weighting.
    """
    if not isinstance(class_weight, str):
        totals = class_totals(weights, y, np.shape(class_weight)[-1])  # the rows may lack the last class
        shares = totals * class_weight
    elif class_weight == "balanced":
        totals = class_totals(weights, y, y.max() + 1)
        shares = 1.0 * (totals > 0)
    else:
        return weights
    wanted = shares * totals.sum(1, keepdims=True) / shares.sum(1, keepdims=True)
    return np.asarray(weights * np.take_along_axis(wanted / np.where(totals > 0, totals, np.inf), np.atleast_2d(y), 1))
