"""What can go wrong. Every message names the cause and the remedy."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

PLAUSIBLE = 0.75  # the likeness of two words, below which one is no slip for the other


class JaxlogregError(Exception):
    """The base of this package's errors."""

    exit_status = 2
    is_met_by_all = True  # whether every process of a run raises it

    def __init__(self, cause: str, penalty_remedy: str | None = None) -> None:
        """The remedy of adding a penalty is kept apart, so that an interface with other settings can reword it."""
        super().__init__(cause if penalty_remedy is None else f"{cause} {penalty_remedy}")
        self.cause, self.needs_a_penalty = cause, penalty_remedy is not None


class InputError(JaxlogregError, ValueError):
    """The data, settings or files cannot be used as they are."""


class UnusedSettingError(InputError):
    """A setting is unknown, or affects no trial."""

    def __init__(self, cause: str, key: str = "") -> None:
        super().__init__(cause)
        self.key = key


class SeparationError(InputError):
    """The classes are separated, so no finite unpenalised estimate exists."""


class ConvergenceError(JaxlogregError):
    """No fit is good enough to be given as an answer."""

    exit_status = 1


class ClusterError(JaxlogregError):
    """Another process of the run has stopped."""

    exit_status = 1
    is_met_by_all = False


class DeviceMemoryError(JaxlogregError, MemoryError):
    """The work does not fit in the device's memory."""

    is_met_by_all = False


class DataWarning(UserWarning):
    """Something was left out or filled in that the caller may not expect."""


@contextmanager
def within(part: str) -> Iterator[None]:
    """Say which part's rows an error is about, if the part has a name."""
    try:
        yield
    except InputError as error:
        if not part:
            raise
        raise InputError(f"In the {part} rows: {error}") from None


def listing(names: Sequence[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else lists them."""
    choices = list(choices)
    # A section's name, which many settings share, must not make two of them look alike.
    by_ending = {choice.rpartition(".")[2].lower(): choice for choice in reversed(choices)}
    similar = difflib.get_close_matches(word.rpartition(".")[2].lower(), by_ending, n=1, cutoff=PLAUSIBLE)
    return f"Did you mean {by_ending[similar[0]]!r}?" if similar else f"Choose from {listing(choices, 20)}."
