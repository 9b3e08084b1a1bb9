"""Names in figures: whole where they can be wrapped, and distinct where they cannot."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import Any

from jaxlogreg.results.display import cell_width, show

MOST_LINES = 4
BROAD_LETTERS, BROAD_WIDTH = "MWmw@%", 1.5
LEAD_IN = 6  # characters shown before the place at which two names begin to differ
BETWEEN_WORDS = (r"(?<=\s)", r"(?=\[)", r"(?<=[-_./、・])")  # where a line may end, from the best place to the worst
BETWEEN_LETTERS = ""


def wrapped(names: Iterable[Any], width: int, lines: int = MOST_LINES) -> list[str]:
    """Each name in lines as wide as `width` ordinary letters. One that needs more than `lines` loses its middle."""
    texts, room = [show(name).replace("\n", " ") for name in names], width * lines
    too_long = [text for text in texts if drawn_width(text) > room]
    length = int(min((room * len(text) / drawn_width(text) for text in too_long), default=room))
    fitted = _distinct(texts, lambda text: drawn_width(text) <= room, length)
    return ["\n".join(_lines(name, width, lines)) for name in fitted]


def can_wrap(names: Iterable[Any], width: int) -> bool:
    """Whether each name fits in lines of this width, with no word broken or left out."""
    wrappings = (_filled(_pieces(show(name), width, BETWEEN_WORDS), width, str.rstrip) for name in names)
    return all(len(lines) <= MOST_LINES and widest(map(str.rstrip, lines)) <= width for lines in wrappings)


def widest(lines: Iterable[str]) -> float:
    return max(map(drawn_width, lines))


def drawn_width(line: str) -> float:
    """In ordinary letters. A narrow one counts as a whole one too."""
    return sum(map(_letter_width, line))


@cache
def _letter_width(letter: str) -> float:
    return BROAD_WIDTH if letter in BROAD_LETTERS else cell_width(letter)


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
    """A word is broken only if it is too long, or the lines too many."""
    pieces = _pieces(name, width, (*BETWEEN_WORDS, BETWEEN_LETTERS))
    lines = [line.rstrip() for line in _filled(pieces, width, str.rstrip)]
    return lines if len(lines) <= most else _filled(name, width, str)


def _pieces(text: str, width: int, breaks: Sequence[str]) -> list[str]:
    """Only a piece that is still too wide is cut at the next kind of break."""
    if not breaks or drawn_width(text.rstrip()) <= width:
        return [text]
    return [piece for part in re.split(breaks[0], text) if part for piece in _pieces(part, width, breaks[1:])]


def _filled(pieces: Iterable[str], width: int, trimmed: Callable[[str], str]) -> list[str]:
    lines = [""]
    for piece in pieces:
        if lines[-1] and drawn_width(trimmed(lines[-1] + piece)) > width:
            lines.append("")
        lines[-1] += piece
    return lines


def _distinct(names: list[str], fits: Callable[[str], bool], length: int) -> list[str]:
    """Those that do not fit are shortened to `length`. Names that would become the same keep where they differ."""
    alike = defaultdict(list)
    for at, name in enumerate(names):
        alike[name if fits(name) else _without_middle(name, length)].append(at)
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
    return f"{name[: length // 2]}…{name[length // 2 + 1 - length :]}"


def _around(name: str, place: int, length: int) -> str:
    """The start of the name, and as much as fits of it from just before `place`."""
    head = length // 3
    tail = name[max(place - LEAD_IN, head) :]
    room = length - head - 1
    return f"{name[:head]}…{tail if len(tail) <= room else tail[: room - 1] + '…'}"
