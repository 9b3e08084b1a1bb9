"""The derivative of validation loss with respect to each row's weight points at the rows whose labels are wrong."""

import jax
import numpy as np
from scipy.stats import spearmanr

import jaxlogreg
from experiments.presentation import BLUE, ORANGE, Findings, main, panels
from jaxlogreg import core, model

TRAINING_ROWS = 400
FLIPPED = 0.05
INSPECTED = 0.1  # of the training rows, from the top of the ranking
L2 = 0.01


@jax.enable_x64(True)
def experiment(repeats: int = 10) -> Findings:
    table = jaxlogreg.datasets.breast_cancer()
    columns = np.column_stack(table.drop_columns("diagnosis").columns)
    labels = np.asarray(table["diagnosis"]) == "malignant"

    def validation_loss(weights: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
        params = core.solve(X[:TRAINING_ROWS], y[:TRAINING_ROWS], l2=L2, weights=weights).params
        return model.loss(params, X[TRAINING_ROWS:], y[TRAINING_ROWS:])

    with_slopes = jax.jit(jax.value_and_grad(validation_loss))
    refitted = jax.jit(jax.vmap(validation_loss, (0, None, None)))
    found = []
    for seed in range(repeats):
        order = np.random.default_rng(seed).permutation(len(labels))
        training = columns[order[:TRAINING_ROWS]]
        X = (columns[order] - training.mean(0)) / training.std(0)
        is_flipped = np.arange(len(labels)) < FLIPPED * TRAINING_ROWS
        y, is_flipped = labels[order] ^ is_flipped, is_flipped[:TRAINING_ROWS]

        loss, harm = map(np.asarray, with_slopes(np.ones(TRAINING_ROWS), X, y))
        true_harm = loss - np.asarray(refitted(1 - np.eye(TRAINING_ROWS), X, y))
        inspected = np.argsort(-harm)[: round(INSPECTED * TRAINING_ROWS)]
        caught = is_flipped[inspected].sum() / is_flipped.sum()
        found.append((caught, np.corrcoef(harm, true_harm)[0, 1], spearmanr(harm, true_harm).statistic))

    figure, (left, right) = panels(2)
    shares = np.arange(TRAINING_ROWS + 1) / TRAINING_ROWS
    left.plot(
        shares, np.r_[0, is_flipped[np.argsort(-harm)].cumsum()] / is_flipped.sum(), color=ORANGE, label="by harm"
    )
    left.plot(shares, shares, ":", color="black", label="at random")
    left.set(xlabel="share of the rows inspected", ylabel="share of the flipped labels found")
    left.legend(frameon=False)
    right.axline((0, 0), slope=1, color="black", linewidth=0.8)
    right.plot(harm[~is_flipped], true_harm[~is_flipped], ".", color=BLUE, label="true label")
    right.plot(harm[is_flipped], true_harm[is_flipped], "x", color=ORANGE, label="flipped")
    right.set(xlabel="harm, by the derivative", ylabel="harm, by leaving the row out")
    right.locator_params(nbins=5)
    right.legend(frameon=False)
    names = "share of the flipped rows in the top tenth", "correlation with refits", "rank correlation with refits"
    return dict(zip(names, np.mean(found, 0), strict=True)), figure


if __name__ == "__main__":
    main(experiment)
