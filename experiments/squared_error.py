"""Squared error's gradient carries h·(1 − h), so it barely moves a model that is confidently wrong."""

import numpy as np

import jaxlogreg
from experiments.presentation import BLUE, ORANGE, Findings, main, panels

LOSSES = ["cross_entropy", "squared_error"]


def experiment(rates: int = 41, epochs: int = 3000) -> Findings:
    keys = {"loss": LOSSES, "batch_size": "full", "validation": 0, "test": 0, "dtype": "float64"}
    grid = np.geomspace(1e-2, 1e2, rates)
    from_zeros = jaxlogreg.sweep("two_clusters", **keys, learning_rate=grid, epochs=100)
    exact = jaxlogreg.fit("two_clusters")
    wrong = jaxlogreg.sweep(
        "two_clusters", **keys, learning_rate=1.0, epochs=epochs, start=(-5 * exact.coef, -5 * exact.intercept)
    )

    figure, (left, right) = panels(2)
    losses = np.reshape(from_zeros.trials["train_loss"], (2, rates))
    accuracies = np.reshape(wrong.history["train_accuracy"], (2, epochs))
    measured = {}
    for name, look, loss, accuracy in zip(
        LOSSES, ({"color": BLUE}, {"color": ORANGE, "linestyle": "--"}), losses, accuracies, strict=True
    ):
        measured[f"{name}: least rate that reaches log-loss 0.25"] = grid[loss < 0.25][0]
        good_epochs = np.flatnonzero(accuracy >= 0.85) + 1
        measured[f"{name}: epochs from the wrong start to 85% accuracy"] = min(good_epochs, default=np.inf)
        left.semilogx(grid, loss, label=name, **look)
        right.semilogx(np.arange(epochs) + 1, accuracy, **look)
    left.set(title="100 epochs from zeros", xlabel="learning rate", ylabel="log-loss", ylim=(0.1, 0.75))
    right.set(title="from a confidently wrong start, at rate 1", xlabel="epoch", ylabel="accuracy")
    left.legend(frameon=False)
    return measured, figure


if __name__ == "__main__":
    main(experiment)
