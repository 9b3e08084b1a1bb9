"""Logistic regression as pure JAX functions: arrays go in, and pytrees come out.

`solve` is the exact fit, and `train` is gradient descent. Both work under `jit`, `vmap`, `grad` and `jvp`. The
modules behind them hold the derivatives and the steps that the engines drive too.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["Solution", "Training", "solve", "train"]

# Each name is imported on first use, so that only gradient descent waits for optax.
_HOMES = {"Solution": "solving", "solve": "solving", "Training": "training", "train": "training"}

if TYPE_CHECKING:
    from jaxlogreg.core.solving import Solution, solve
    from jaxlogreg.core.training import Training, train
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'jaxlogreg.core' has no attribute {name!r}")
        return getattr(importlib.import_module(f"jaxlogreg.core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
