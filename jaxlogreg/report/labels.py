"""Names in figures: whole where they can be wrapped, and distinct where they cannot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from jaxlogreg.results.display import show

MOST_LINES = 4
LEAD_IN = 6  # characters shown before the place at which two names begin to differ


def wrapped(names: Iterable[Any], width: int, lines: int = MOST_LINES) -> list[str]:
    """Each name in lines of at most `width` characters. One that needs more than `lines` loses some of its middle."""
    fitted = _distinct([show(name).replace("\n", " ") for name in names], width * lines)
    return ["\n".join(_lines(name, width, lines)) for name in fitted]


def settings(values: Mapping[str, Any]) -> str:
    """Settings in few words. An optimizer's name speaks for itself."""
    short = {"optimizer": "", "learning_rate": "rate "}
    used = {key: value for key, value in values.items() if value is not None}
    return ", ".join(short.get(key, f"{key} ") + show(value) for key, value in used.items())


def by_what_differs(choices: Sequence[Mapping[str, Any]]) -> tuple[list[str], str]:
    """A label for each choice of settings, from those that differ among them, and the settings that they share."""
    first = choices[0]
    differing = [key for key in first if any(choice[key] != first[key] for choice in choices)]
    if not differing:
        return [settings(choice) for choice in choices], ""
    shared = settings({key: value for key, value in first.items() if key not in differing})
    return [settings({key: choice[key] for key in differing}) for choice in choices], shared


def _lines(name: str, width: int, most: int) -> list[str]:
    """Broken after spaces, hyphens and underscores, unless that takes more than `most` lines."""
    lines = [""]
    for piece in re.split(r"(?<=[ _-])", name):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    lines = [line.rstrip() for line in lines]
    if len(lines) <= most and max(map(len, lines)) <= width:
        return lines
    return [name[start : start + width] for start in range(0, len(name), width)]


def _distinct(names: list[str], length: int) -> list[str]:
    """Shortened to `length`. Names that would become the same keep the part in which they differ."""
    alike = defaultdict(list)
    for at, name in enumerate(names):
        alike[_without_middle(name, length)].append(at)
    shortened = [""] * len(names)
    for short, members in alike.items():
        letters = zip(*(names[at] for at in members), strict=False)
        agreed = len(list(takewhile(lambda each: len(set(each)) == 1, letters)))
        for at in members:
            is_own = len(members) == 1 or short == names[at]
            shortened[at] = short if is_own else _around(names[at], agreed, length)
    counts = Counter(shortened)
    return [name if counts[name] == 1 else f"{name[: length - 5]} #{at + 1}" for at, name in enumerate(shortened)]


def _without_middle(name: str, length: int) -> str:
    return name if len(name) <= length else f"{name[: length // 2]}…{name[length // 2 + 1 - length :]}"


def _around(name: str, place: int, length: int) -> str:
    """The start of the name, and as much as fits of it from just before `place`."""
    head = length // 3
    tail = name[max(place - LEAD_IN, head) :]
    room = length - head - 1
    return f"{name[:head]}…{tail if len(tail) <= room else tail[: room - 1] + '…'}"
