"""Anything that a user may pass as data, as a `Source`. Each format has its own file."""

from jaxlogreg.data.readers.memory import column
from jaxlogreg.data.readers.sources import own_target, read, stream

__all__ = ["column", "own_target", "read", "stream"]
