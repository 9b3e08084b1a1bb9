"""Compiling, with a bound on the number of programs that stay compiled.

JAX keeps a program for every shape it has seen. Each holds about 70 memory maps, and Linux allows a process 65,530,
so a loop over many column counts would end in a crash.
"""

import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax

MOST_PROGRAMS = 256

# On a CPU, XLA's older code generator takes half the time, and its code is as quick. Later releases have dropped it.
OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
UNOPTIMISED = OPTIONS | {"xla_backend_optimization_level": 0}

_kernels: weakref.WeakSet[Any] = weakref.WeakSet()
_lock = threading.Lock()
_programs = 0


def jit(function: Callable[..., Any], is_brief: bool = False, **options: Any) -> Any:
    """`jax.jit` for the engines' kernels. At the bound they all start afresh, and no function of the user's does.

    Work that `is_brief` skips optimisation, to compile sooner.
    """

    @wraps(function)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        _make_room()  # this runs only while JAX traces, so a call of a compiled program pays nothing
        return function(*arguments, **keywords)

    counted.__name__ = getattr(function, "func", function).__name__  # a partial has none, and profiles show it
    kernel = jax.jit(counted, compiler_options=UNOPTIMISED if is_brief else OPTIONS, **options)
    with _lock:
        _kernels.add(kernel)
    return kernel


def _make_room() -> None:
    global _programs
    with _lock:
        if _programs >= MOST_PROGRAMS:
            for kernel in _kernels:
                kernel.clear_cache()
            _programs = 0
        _programs += 1
