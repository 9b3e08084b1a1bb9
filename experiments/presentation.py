"""What the experiments share: one look, and one way to run."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
Findings = tuple[dict[str, float], Figure]


def panels(count: int) -> tuple[Figure, Any]:
    figure = Figure((4.6 * count + 1, 3.6), layout="constrained")
    axes = figure.subplots(1, count)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def main(experiment: Callable[[], Findings]) -> None:
    """Print the measurements, and save the figure in the folder given on the command line, or in runs/."""
    measured, figure = experiment()
    for name, value in measured.items():
        print(f"{name}: {value:.4g}")
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "runs") / f"{Path(sys.argv[0]).stem}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110, metadata={"Software": None})
    print(f"Saved {path}")
