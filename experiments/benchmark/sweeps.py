"""Gradient descent: 256 Adam rates, against hand-written optax and the machine's matrix-product rate."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxlogreg
from experiments.benchmark import timing, workloads

ROWS, COLUMNS, TRIALS, BATCH, EPOCHS = 102_400, 100, 256, 256, 5


@jax.jit
def _square(matrix: jax.Array) -> jax.Array:
    return jnp.matmul(matrix, matrix, precision="highest")


def product_rate() -> float:
    """Operations a second of a jitted float32 product: 2048³, or 8192³ to fill a GPU."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    return 2 * size**3 / timing.best(partial(_square, jnp.ones((size, size))))


def ours(
    X: np.ndarray, y: np.ndarray, trials: int = TRIALS, batch_size: int = BATCH, then: str = "history", **settings: Any
) -> Any:
    result = jaxlogreg.sweep(
        X, y, learning_rate=np.geomspace(1e-4, 1, trials), optimizer="adam", batch_size=batch_size,
        epochs=EPOCHS, validation=0, test=0, scale="none", **settings,
    )  # fmt: skip
    return result.coef, result.intercept, result.history, getattr(result, then)


def optax_run(rate: jax.Array, X: jax.Array, y: jax.Array, batches: jax.Array) -> Any:
    """What one would write by hand. It is given its minibatches, and keeps no curves."""
    optimizer, params = optax.adam(rate), (jnp.zeros(X.shape[1]), jnp.zeros(()))

    def loss(params: Any, rows: jax.Array) -> jax.Array:
        logits = jnp.matmul(X[rows], params[0], precision="highest") + params[1]
        return optax.sigmoid_binary_cross_entropy(logits, y[rows]).mean()

    def step(carried: Any, rows: jax.Array) -> Any:
        updates, state = optimizer.update(jax.grad(loss)(carried[0], rows), carried[1])
        return (optax.apply_updates(carried[0], updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), batches)[0][0]


def sweep() -> None:
    from sklearn.linear_model import SGDClassifier

    X, y = workloads.independent(ROWS, COLUMNS)
    rates = np.geomspace(1e-4, 1, TRIALS, dtype=np.float32)
    orders = [np.random.default_rng([0, epoch + 1]).permutation(ROWS) for epoch in range(EPOCHS)]
    placed = jax.device_put((X, y.astype(np.float32), np.reshape(orders, (-1, BATCH)).astype(np.int32)))
    single, mapped = jax.jit(optax_run), jax.jit(jax.vmap(optax_run, (0, None, None, None)))

    def least_loss(coef: Any, intercept: Any) -> str:
        logits = X @ np.asarray(coef).T + np.asarray(intercept)
        return f"{np.logaddexp(0, (1 - 2 * y[:, None]) * logits).mean(0).min():.5f}"

    def loop() -> Any:
        return list(zip(*jax.device_get([single(each, *placed) for each in rates]), strict=True))

    solvers = {
        "jaxlogreg": partial(ours, X, y),
        "jaxlogreg, then `.curves` (the optimum, and gaps by step)": partial(ours, X, y, then="curves"),
        "jaxlogreg, then `.trials` (those, statuses and all-row scores)": partial(ours, X, y, then="trials"),
        'jaxlogreg, `curve_rows="all"`': partial(ours, X, y, curve_rows="all"),
        "`vmap` of optax, no curves": lambda: mapped(rates, *placed),
        "Python loop over optax, no curves": loop,
    }
    cold = {name: timing.cold(work) for name, work in solvers.items()}
    for work in list(solvers.values())[:-1]:
        work()  # each cold run emptied the caches of those before it
    # The machine's speed drifts, so the solvers take turns.
    turns = [(product_rate(), *(timing.once(work)[0] for work in solvers.values())) for _ in range(3)]
    rate, *warm = np.median(turns, 0).tolist()
    reference, title = warm[0], f"sweep (the matrix-product rate is {rate / 1e9:.0f} GFLOP/s)"
    timing.heading(title, "Solver", "Cold s", "Warm s", "× ours", "Of the product rate", "Best log-loss")
    for (name, (first, result)), seconds in zip(cold.items(), warm, strict=True):
        share = f"{4 * ROWS * COLUMNS * TRIALS * EPOCHS / seconds / rate:.0%}"
        timing.row(name, first, seconds, seconds / reference, share, least_loss(*result[:2]))
    with warnings.catch_warnings(action="ignore"):
        keys = {"loss": "log_loss", "penalty": None, "learning_rate": "constant", "max_iter": EPOCHS, "tol": None}
        seconds, fits = timing.once(
            lambda: [SGDClassifier(eta0=each, **keys).fit(X, y) for each in rates[::16].tolist()]
        )
    loss = least_loss([fit.coef_[0] for fit in fits], [fit.intercept_[0] for fit in fits])
    timing.row("SGDClassifier (row by row; 16 rates × 16)", "", 16 * seconds, 16 * seconds / reference, "", loss)


def large_sweep() -> None:
    """A sweep that is large enough to fill a GPU, or a smaller one on a CPU."""
    is_cpu = jax.default_backend() == "cpu"
    rows, columns, trials, batch = (131_072, 256, 512, 512) if is_cpu else (524_288, 1024, 4096, 8192)
    X, y = workloads.independent(rows, columns)
    cold, warm, _ = timing.cold_and_warm(partial(ours, X, y, trials, batch))
    timing.heading("large sweep", "Rows × columns", "Trials", "Batch", "Cold s", "Warm s", "Of the product rate")
    share = f"{4 * X.size * trials * EPOCHS / warm / product_rate():.0%}"
    timing.row(f"{len(X):,} × {columns}", trials, batch, cold, warm, share)
