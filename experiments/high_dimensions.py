"""With a feature for every five rows, the maximum-likelihood estimate is inflated about 1.5 times."""

import numpy as np
from scipy.special import expit

import jaxlogreg
from experiments.presentation import BLUE, Findings, main, panels


def experiment(rows: int = 4000, repeats: int = 10) -> Findings:
    features = rows // 5
    truth = np.repeat([1.0, -1.0, 0.0], [features // 8, features // 8, features - features // 4])
    truth *= np.sqrt(5) / np.linalg.norm(truth)  # the logits have variance 5
    inflations = []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        X = random.standard_normal((rows, features))
        estimate = jaxlogreg.fit(X, random.random(rows) < expit(X @ truth)).coef
        inflations.append(estimate @ truth / (truth @ truth))

    figure, axes = panels(1)
    axes.plot(estimate, ".", color=BLUE, markersize=3, label="estimate")
    axes.plot(truth, color="black", label="truth")
    axes.plot(1.5 * truth, "--", color="black", label="1.5 × truth")
    axes.set(xlabel="feature", ylabel="coefficient")
    axes.legend(frameon=False, ncols=3)
    return {"inflation": np.mean(inflations), "its standard error": np.std(inflations, ddof=1) / repeats**0.5}, figure


if __name__ == "__main__":
    main(experiment)
