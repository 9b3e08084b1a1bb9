"""Python's control flow, for a solver whose rows the host reads. Each pure step is compiled on its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxlogreg.core.matrix import Driver
from jaxlogreg.runtime.programs import Effort, compiled


def _while_loop(goes_on: Callable[[Any], Any], body: Callable[[Any], Any], carried: Any) -> Any:
    while goes_on(carried):
        carried = body(carried)
    return carried


def _cond(holds: Any, if_so: Callable[..., Any], if_not: Callable[..., Any], *operands: Any) -> Any:
    return if_so(*operands) if holds else if_not(*operands)


HOST_DRIVER = Driver(compiled, lambda flags: np.asarray(flags).any(), _while_loop, _cond)
BRIEF_HOST_DRIVER = HOST_DRIVER._replace(call=partial(compiled, effort=Effort.BRIEF))  # for a small state
