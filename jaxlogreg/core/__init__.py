"""Logistic regression as pure JAX functions: arrays go in, and pytrees come out.

`solve` is the exact fit, and `train` is gradient descent. Both work under `jit`, `vmap`, `grad` and `jvp`. The
modules behind them hold the derivatives and the steps that the engines drive too.
"""

from jaxlogreg.core.solving import Solution, solve
from jaxlogreg.core.training import Training, train

__all__ = ["Solution", "Training", "solve", "train"]
