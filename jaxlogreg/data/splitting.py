"""Dividing the cases into training, validation and test rows."""

import numpy as np

from jaxlogreg.data.cases import Cases
from jaxlogreg.data.cells import Cells
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import PARTS, Data
from jaxlogreg.plan.weights import Split, deal_counts, split_rows


def split_cases(cases: Cases, parts: Cells | None, deals_counts: bool, data: Data) -> tuple[Cases, Split]:
    """The parts that the user has named, or else random ones. Counts are dealt out, so a row may be in each part."""
    if parts is not None:
        part, _ = parts.places(list(Split._fields))
        if (wrong := np.isin(np.arange(len(part)), cases.row[part[cases.row] < 0])).any():
            parts.refuse(wrong, "names no part of the split. Write train, validation or test.")
        return cases, Split.of(part[cases.row])
    validation, test = map(data.share, PARTS)
    if not deals_counts or not (validation or test):
        return cases, split_rows(cases.y, validation, test, data.split_seed, cases.groups)
    shares = [1 - validation - test, validation, test]
    dealt = deal_counts(cases.weights, cases.y, shares, data.split_seed)
    for name, share, counts in zip(Split._fields, shares, dealt, strict=True):
        if share and not counts.any():
            raise InputError(
                f"{cases.weights.sum():.0f} observations are too few for {name} rows. Set data.{name} = 0."
            )
    return _as_dealt(cases, dealt)


def _as_dealt(cases: Cases, dealt: np.ndarray) -> tuple[Cases, Split]:
    """A case for each of the counts (parts, rows) that is not zero."""
    place, part = np.nonzero(dealt.T)
    return cases.take(place)._replace(weights=dealt[part, place]), Split.of(part)


def with_validation_rows(cases: Cases, split: Split, deals_counts: bool, data: Data) -> tuple[Cases, Split]:
    """The user's split, with the usual share of its training rows held out."""
    train, share = cases.take(split.train), data.share("validation")
    if deals_counts:
        dealt = np.zeros((len(split), len(cases.row)))
        dealt[:2, split.train] = deal_counts(train.weights, train.y, [1 - share, share], data.split_seed)
        dealt[2, split.test] = cases.weights[split.test]
        return _as_dealt(cases, dealt)
    kept, validation, _ = split_rows(train.y, share, 0, data.split_seed, train.groups)
    return cases, Split(split.train[kept], split.train[validation], split.test)


def about_divided_groups(parts: list[np.ndarray], setting: str) -> list[str]:
    """A note if the user's own parts, each given as its rows' groups, share any group."""
    _, appearances = np.unique(np.concatenate([np.unique(part) for part in parts]), return_counts=True)
    if not (divided := np.sum(appearances > 1)):
        return []
    return [
        f"Your own {setting} put the rows of {divided:,} groups in different parts, so held-out scores may flatter "
        f"the model. Leave out {setting} to keep each group together."
    ]
