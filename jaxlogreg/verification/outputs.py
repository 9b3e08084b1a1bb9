"""Finding the gradient, and perhaps the cost, in whatever a user's function returns."""

import itertools
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.verification.signatures import Role, role_of

NAMES_OF_COST = {"cost", "loss", "objective", "value", "j", "nll"}
_DERIVATIVE_OF = re.compile(r"^(d[jl]_?d|grad(ient)?_?|d_?)|_grad(ient)?$")


class Part(Enum):
    WEIGHTS = auto()
    BIAS = auto()
    COST = auto()


class Output(NamedTuple):
    """One array of a result. `part` is what its key says that it is, if it has such a key."""

    value: Any
    part: Part | None = None


class Positions(NamedTuple):
    """The position of each part among the outputs."""

    weights: int
    bias: int | None
    cost: int | None


def flatten(result: Any, part: Part | None = None) -> list[Output]:
    """The arrays within any tuples and dicts. A sequence of plain numbers is one array."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        return [output for key, value in result.items() for output in flatten(value, _part_named(str(key)))]
    if not isinstance(result, tuple | list):
        return [Output(result, part)]
    members = [output for member in result for output in flatten(member, part)]
    is_one_array = len({np.shape(member.value) for member in members}) == 1 and (
        np.ndim(members[0].value) == 0 or (isinstance(result, list) and len(result) > 1)
    )
    if is_one_array and all(member.part is part for member in members):
        return [Output(np.array(result), part)]
    return members


def possible_positions(outputs: list[Output], shape: tuple[int, ...], biases: int) -> list[Positions]:
    """Every way to read the outputs that their shapes and keys allow. Two bare numbers can be read both ways."""
    weights = [at for at in _candidates(outputs, Part.WEIGHTS) if np.shape(outputs[at].value) == shape]
    bias_positions: list[int | None] = [*_positions(outputs, Part.BIAS, biases)] if biases else [None]
    found = []
    for weights_at, bias_at in itertools.product(weights, bias_positions):
        if weights_at != bias_at:
            costs: list[int | None] = [at for at in positions_of_cost(outputs) if at not in (weights_at, bias_at)]
            found += [Positions(weights_at, bias_at, cost_at) for cost_at in costs or [None]]
    return found


def positions_of_cost(outputs: list[Output]) -> list[int]:
    return _positions(outputs, Part.COST, size=1)


def _positions(outputs: list[Output], part: Part, size: int) -> list[int]:
    return [at for at in _candidates(outputs, part) if np.size(outputs[at].value) == size]


def _candidates(outputs: list[Output], part: Part) -> list[int]:
    """The outputs whose keys name this part or, only if there are none, those that name no part."""
    wanted = part if any(output.part is part for output in outputs) else None
    return [at for at, output in enumerate(outputs) if output.part is wanted]


def _part_named(key: str) -> Part | None:
    if key.lower() in NAMES_OF_COST:
        return Part.COST
    role = role_of(key) or role_of(_DERIVATIVE_OF.sub("", key.lower()))
    return {Role.THETA: Part.WEIGHTS, Role.BIAS: Part.BIAS}.get(role) if role else None
