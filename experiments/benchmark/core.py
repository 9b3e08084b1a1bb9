"""The pure core, against scikit-learn's solvers and beside optimistix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmark import peers, timing, workloads
from jaxlogreg import core, model

L2 = 1e-4
PROBLEMS = 4096
LOOPED_PROBLEMS = 256  # scikit-learn's loop runs these, and is multiplied up
TURNS, CALLS_A_TURN = 5, 100


def _ours(X: jax.Array, y: jax.Array, l2: Any = L2) -> model.Params:
    return core.solve(X, y, l2=l2).params


def _optimistix(X: jax.Array, y: jax.Array, l2: Any = L2) -> model.Params:
    import optimistix

    solver, start = optimistix.BFGS(rtol=1e-7, atol=1e-7), model.zeros(X.shape[1])
    return optimistix.minimise(lambda params, l2: model.loss(params, X, y, l2=l2), solver, start, l2, throw=False).value


def _with_gradient(solve: Callable[..., model.Params], X: jax.Array, y: jax.Array) -> Any:
    """The fit, and the derivative of a loss at it with respect to `l2`."""

    def loss(l2: jax.Array) -> tuple[jax.Array, model.Params]:
        params = solve(X, y, l2)
        return model.loss(params, X, y), params

    slope, params = jax.grad(loss, has_aux=True)(L2)
    return (*params, slope)


def _scikit_learn() -> dict[str, Callable[..., Any]]:
    """At their default tolerance, which is looser than ours."""
    solvers = "newton-cholesky", "lbfgs"
    return {f"scikit-learn {name}": partial(peers.scikit_learn, tol=None, solver=name, l2=L2) for name in solvers}


@jax.enable_x64(True)
def core_solve() -> None:
    X, y = workloads.correlated(500, 10)
    placed = jnp.asarray(X), jnp.asarray(y)
    compiled = {
        "`core.solve`": _ours,
        "`core.solve` with a gradient": partial(_with_gradient, _ours),
        "optimistix BFGS": _optimistix,
        "optimistix BFGS with a gradient": partial(_with_gradient, _optimistix),
    }
    solvers = {name: partial(jax.jit(solve), *placed) for name, solve in compiled.items()}
    solvers |= {name: partial(solve, X, y) for name, solve in _scikit_learn().items()}
    first = {name: timing.once(work) for name, work in solvers.items()}
    # The machine's speed drifts, so the solvers take turns.
    turns = [[timing.best_of(work, CALLS_A_TURN) for work in solvers.values()] for _ in range(TURNS)]
    warm = np.median(turns, 0).tolist()
    timing.heading("one solve of 500 × 10", "Solver", "Cold s", "Warm ms", "× ours", "Residual")
    for (name, (cold, found)), seconds in zip(first.items(), warm, strict=True):
        residual = workloads.residual(X, y, *map(np.asarray, found[:2]), l2=L2)
        timing.row(name, cold if name in compiled else "", 1000 * seconds, seconds / warm[0], f"{residual:.0e}")


@jax.enable_x64(True)
def core_many() -> None:
    problems = [workloads.correlated(200, 10, seed=seed) for seed in range(PROBLEMS)]
    placed = [jnp.asarray(np.stack(part)) for part in zip(*problems, strict=True)]

    def worst(fits: Any) -> str:
        return f"{max(workloads.residual(*data, *fit, l2=L2) for data, fit in zip(problems, fits, strict=False)):.0e}"

    def mapped(solve: Callable[..., Any]) -> Callable[..., Any]:
        return lambda X, y: jax.lax.map(lambda data: solve(*data), (X, y))

    solvers = {
        "`vmap` of `core.solve`": jax.vmap(_ours),
        "`lax.map` of `core.solve`": mapped(_ours),
        "`vmap` of optimistix BFGS": jax.vmap(_optimistix),
        "`lax.map` of optimistix BFGS": mapped(_optimistix),
    }
    timing.heading(f"{PROBLEMS:,} problems of 200 × 10", "Solver", "Cold s", "Warm s", "× ours", "Worst residual")
    timed = {name: timing.cold_and_warm(partial(jax.jit(solve), *placed)) for name, solve in solvers.items()}
    _, reference, _ = next(iter(timed.values()))
    for name, (cold, warm, params) in timed.items():
        timing.row(name, cold, warm, warm / reference, worst(zip(*map(np.asarray, params), strict=True)))
    for name, solve in _scikit_learn().items():
        loop = partial(lambda solve: [solve(*data) for data in problems[:LOOPED_PROBLEMS]], solve)
        seconds = timing.best(loop) * PROBLEMS / LOOPED_PROBLEMS
        timing.row(
            f"a loop of {name} ({LOOPED_PROBLEMS}, multiplied up)", "", seconds, seconds / reference, worst(loop())
        )
