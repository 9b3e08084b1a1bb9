"""On separable data the weights grow like log t, and turn toward the maximum margin, at large rates too."""

import numpy as np
from scipy.optimize import nnls

import jaxlogreg
from experiments.presentation import BLUE, GREEN, ORANGE, Findings, main, panels

RATES = [1.0, 5.0, 15.0]


def hard_margin(signed_rows: np.ndarray) -> np.ndarray:
    """The shortest w with every margin at least 1, by Lawson and Hanson's least-distance method."""
    system = np.vstack([signed_rows.T, np.ones(len(signed_rows))])
    target = np.eye(len(system))[-1]
    residual = system @ nnls(system, target)[0] - target
    return -residual[:-1] / residual[-1]


def experiment(epochs: int = 200_000) -> Findings:
    X = np.random.default_rng(0).standard_normal((60, 2)) * [2, 1]
    X = X[np.abs(X.sum(1) - 0.5) > 0.6]
    y = X.sum(1) > 0.5
    widest = hard_margin(np.c_[X, np.ones(len(X))] * (2 * y[:, None] - 1))  # descent treats the intercept as a weight
    keys = {"batch_size": "full", "validation": 0, "test": 0, "scale": "none", "dtype": "float64"}
    weights = np.dstack(
        jaxlogreg.sweep(X, y, learning_rate=RATES, epochs=epochs, keep_trajectory=True, **keys).trajectory
    )
    norms = np.linalg.norm(weights, axis=2)
    angles = np.degrees(np.arccos(np.clip(weights @ widest / norms / np.linalg.norm(widest), -1, 1)))

    figure, (left, right) = panels(2)
    measured = {"1 / margin": np.linalg.norm(widest)}
    steps = np.unique(np.geomspace(1, epochs, 300).astype(int))
    for rate, colour, dashes, norm, angle in zip(
        RATES, (BLUE, ORANGE, GREEN), ("-", "--", "-."), norms, angles, strict=True
    ):
        measured[f"rate {rate:g}: growth of the norm per unit of ln t"] = (norm[-1] - norm[epochs // 2 - 1]) / np.log(2)
        measured[f"rate {rate:g}: degrees off at step 10"] = angle[9]
        measured[f"rate {rate:g}: degrees off at the end"] = angle[-1]
        left.semilogx(steps, norm[steps - 1], dashes, color=colour, label=f"rate {rate:g}")
        right.semilogx(steps, angle[steps - 1], dashes, color=colour)
    left.set(xlabel="step", ylabel="norm of the weights")
    right.set(xlabel="step", ylabel="degrees from the maximum margin")
    left.legend(frameon=False)
    return measured, figure


if __name__ == "__main__":
    main(experiment)
