"""What a reader is told, and what it tells of the file."""

from dataclasses import dataclass, field

from jaxlogreg.data.cells import Conventions
from jaxlogreg.plan.sections import Data


@dataclass(frozen=True)
class Reading:
    """The user's settings, and what is known of the columns beforehand, from those or from a model."""

    data: Data
    wanted: list[str] = field(default_factory=list)  # the header is the line that has these names
    target: str | None = None
    as_text: list[str] | None = None  # columns whose spelling matters even if they look like numbers; None for all
    conventions: Conventions = field(default_factory=Conventions)
    trained_mark: str | None = None  # the decimal mark of a model's training file
    trained_width: int | None = None  # the number of columns of that file, if it had no header
    is_for_training: bool = True
