"""Full-batch descent converges below 2/λmax and period-doubles above it. Started far off, it can cycle below too."""

from typing import Any

import numpy as np

import jaxlogreg
from experiments.presentation import BLUE, Findings, main, panels

TAIL = 32


def bifurcation(
    axes: Any, X: Any, y: Any, ratios: np.ndarray, epochs: int, start_at: float, **keys: Any
) -> dict[str, float]:
    """One sweep over rates, as multiples of 2/λmax, started at a multiple of the optimum."""
    keys |= {"weight_kind": "counts"} if "weights" in keys else {}
    optimum = jaxlogreg.fit(X, y, **keys)
    keys |= {"batch_size": "full", "validation": 0, "test": 0, "dtype": "float64"}
    critical = jaxlogreg.sweep(X, y, epochs=1, **keys).gaps["critical_rate"][0].as_py()
    start = start_at * optimum.coef, start_at * optimum.intercept
    result = jaxlogreg.sweep(
        X, y, learning_rate=ratios * critical, epochs=epochs, start=start, keep_trajectory=True, **keys
    )
    tail = result.trajectory[0][:, -TAIL:, 0]
    onset = np.argmax(np.ptp(tail, 1) > 0.01 * abs(optimum.coef[0]))
    settled = tail[onset + len(ratios) // 30]  # at the onset itself, a cycle takes for ever to settle
    period = min(lag for lag in range(1, TAIL + 1) if np.allclose(settled[lag:], settled[:-lag], rtol=1e-4))

    axes.plot(ratios.repeat(TAIL), tail.ravel(), ".", color=BLUE, markersize=0.5)
    axes.axvline(1, color="black", linestyle=":")
    axes.set(xlabel="learning rate ÷ (2/λmax)", ylabel=f"weight in the last {TAIL} steps")
    return {"2/λmax": critical, "first cycle, over 2/λmax": ratios[onset], "period": period}


def experiment(rates: int = 2000, epochs: int = 2000) -> Findings:
    figure, (left, right) = panels(2)
    near = bifurcation(left, "tumour_outlier", None, np.linspace(0.6, 3, rates), epochs, 1.001, outlier=False)
    # A few far points throw a trial a long way whenever its weight turns negative, which sustains a cycle.
    x = np.array([1.0, -1.0, 70.0])
    X, y, counts = np.r_[x, -x][:, None], np.repeat([1, 0], 3), np.tile([50, 40, 3], 2)
    far = bifurcation(right, X, y, np.linspace(0.4, 1.2, rates), epochs, 45, weights=counts, scale="none")
    left.set_title("tumour sizes, started near the optimum")
    right.set_title("data with far points, started far away")
    measured = {f"near: {name}": value for name, value in near.items()}
    measured |= {f"far: {name}": value for name, value in far.items()}
    return measured, figure


if __name__ == "__main__":
    main(experiment)
