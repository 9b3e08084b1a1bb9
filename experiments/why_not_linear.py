"""One far outlier drags a least-squares threshold across the data. Logistic regression does not move."""

import numpy as np

import jaxlogreg
from experiments.presentation import BLUE, ORANGE, Findings, main, panels


def experiment(points: int = 200) -> Findings:
    table = jaxlogreg.datasets.tumour_outlier(points)
    size, y = np.asarray(table["size"]), np.asarray(table["diagnosis"]) == "malignant"
    figure, both = panels(2)
    measured, along = {}, np.linspace(0, 9, 300)
    for axes, name, rows in zip(both, ("without", "with"), (slice(-1), slice(None)), strict=True):
        line = np.polynomial.Polynomial.fit(size[rows], y[rows], 1).convert()
        model = jaxlogreg.fit(size[rows, None], y[rows])
        measured |= {
            f"least-squares threshold {name}": (0.5 - line.coef[0]) / line.coef[1],
            f"least-squares errors {name}": np.sum((line(size) >= 0.5) != y),
            f"least-squares largest prediction {name}": line(size[rows]).max(),
            f"logistic threshold {name}": -model.intercept / model.coef[0],
            f"logistic errors {name}": np.sum(model.predict(size[:, None]) != y),
        }
        axes.plot(size, y, "k|", alpha=0.4)
        axes.plot(along, line(along), "--", color=ORANGE, label="least squares")
        axes.plot(along, model.predict_proba(along[:, None])[:, 1], color=BLUE, label="logistic")
        axes.axvline(measured[f"least-squares threshold {name}"], color=ORANGE, linestyle=":")
        axes.axvline(measured[f"logistic threshold {name}"], color=BLUE, linestyle=":")
        axes.set(title=f"{name} the outlier at {size[-1]:g} cm", xlabel="size (cm)", xlim=(0, 9), ylim=(-0.3, 1.3))
    both[0].set_ylabel("malignant")
    both[0].legend(frameon=False, loc="center right")
    return measured, figure


if __name__ == "__main__":
    main(experiment)
