"""The derivative of validation loss finds the best ridge in a few solves, and then a ridge for each column."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import minimize
from scipy.special import expit

from experiments.presentation import BLUE, ORANGE, Findings, main, panels
from jaxlogreg import core, model

REAL_COLUMNS, NOISE_COLUMNS = 10, 30
ROWS = {"training": 200, "validation": 5000, "test": 20_000}
STRENGTHS = (1e-5, 10.0)  # the ends of the grid
FIRST_GUESS = 1.0
RATE = 0.1


def planted_data() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    random = np.random.default_rng(0)
    truth = np.r_[np.resize([1.0, -0.7], REAL_COLUMNS), np.zeros(NOISE_COLUMNS)]
    tables = {part: random.standard_normal((rows, len(truth))) for part, rows in ROWS.items()}
    return {part: (X, random.random(len(X)) < expit(X @ truth)) for part, X in tables.items()}


@jax.enable_x64(True)
def experiment(grid_points: int = 200, steps: int = 300) -> Findings:
    data = planted_data()

    def fitted(log_l2: Any) -> model.Params:
        return core.solve(*data["training"], l2=jnp.exp(log_l2)).params

    def held_out_loss(log_l2: Any, part: str = "validation") -> jax.Array:
        return model.loss(fitted(log_l2), *data[part])

    grid = np.linspace(*np.log(STRENGTHS), grid_points)
    on_grid = jax.jit(jax.vmap(held_out_loss))(grid)
    loss_and_slope, tried = jax.jit(jax.value_and_grad(held_out_loss)), []

    def visit(place: np.ndarray) -> tuple[float, float]:
        loss, slope = map(float, loss_and_slope(place[0]))
        tried.append((place[0], loss))
        return loss, slope

    (shared,) = minimize(visit, [np.log(FIRST_GUESS)], jac=True, method="L-BFGS-B").x

    optimizer = optax.adam(RATE)
    by_column = jnp.full(REAL_COLUMNS + NOISE_COLUMNS, shared)
    state = optimizer.init(by_column)
    for _ in range(steps):
        update, state = optimizer.update(loss_and_slope(by_column)[1], state)
        by_column += update

    figure, (left, right) = panels(2)
    left.semilogx(np.exp(grid), on_grid, color=BLUE, label=f"{grid_points} solves on a grid")
    places, losses = np.transpose(tried)
    left.plot(np.exp(places), losses, "o", color=ORANGE, label=f"{len(tried)} solves by gradient")
    left.set(xlabel="l2", ylabel="validation log-loss")
    left.legend(frameon=False)
    measured = {
        "best l2 of the grid": np.exp(grid[np.argmin(on_grid)]),
        "best l2 by gradient": np.exp(shared),
        "solves": len(tried),
    }
    for name, log_l2, look in (("one l2", shared, "x"), ("an l2 a column", by_column, "o")):
        coef = np.asarray(fitted(log_l2).coef)
        right.plot(coef, look, color=BLUE if look == "x" else ORANGE, markersize=4, label=name)
        measured[f"{name}: mean size of a real coefficient"] = np.abs(coef[:REAL_COLUMNS]).mean()
        measured[f"{name}: mean size of a noise coefficient"] = np.abs(coef[REAL_COLUMNS:]).mean()
        measured[f"{name}: test log-loss"] = float(held_out_loss(log_l2, "test"))
    right.axvline(REAL_COLUMNS - 0.5, color="black", linewidth=0.8)
    right.set(xlabel="column (those right of the line are noise)", ylabel="coefficient")
    right.legend(frameon=False)
    return measured, figure


if __name__ == "__main__":
    main(experiment)
