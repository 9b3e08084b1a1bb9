"""Figures along a path of penalty strengths: the coefficients, and the cross-validated loss."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from jaxlogreg.report import labels, style
from jaxlogreg.report.picture import Drawn, Picture
from jaxlogreg.report.style import plain_number
from jaxlogreg.results.display import show
from jaxlogreg.results.metrics import WORDS, as_loss
from jaxlogreg.studies.paths import CrossValidation, Path, simplest_within_one_error

NAMED_PATHS = 6
MOST_PATHS = 200
MOST_MARKERS = 60
HEADROOM = 3  # times the largest chosen coefficient: under a weak penalty they may grow without bound
LABEL_WIDTH = 44


class Slice:
    """The strengths along the longer axis of a grid, through its best point or, if it has none, its first."""

    def __init__(self, result: Path | CrossValidation) -> None:
        strengths = {"l1": result.l1, "l2": result.l2}

        def length(key: str) -> tuple[int, bool]:
            """Of a lone strength, the penalty that is in use counts as the longer axis."""
            return len(set(strengths[key])), bool(strengths[key].any())

        self.other, self.name = sorted(strengths, key=length)
        through = result.best_index if isinstance(result, CrossValidation) else result.failed.argmin()
        self.held = strengths[self.other][through]
        self.slices = len(set(strengths[self.other]))
        along = strengths[self.name]
        is_member = (strengths[self.other] == self.held) & ~result.failed
        self.members = np.array([at for at in np.argsort(along) if is_member[at]])
        self.failures = int(result.failed.sum())
        # A log scale has no place for 0, so it is drawn a decade under the weakest penalty.
        self.zero_at = None if along.all() else min(along[along > 0], default=10) / 10
        self.places = np.where(along > 0, along, self.zero_at or 0)
        self.x = self.places[self.members]

    @property
    def scope(self) -> str:
        sentences = []
        if self.slices > 1:
            sentences.append(f"This is the slice at {self.other} = {show(self.held)}, one of {self.slices}.")
        if self.failures:
            sentences.append(f"Strengths with no answer are left out: {self.failures:,}.")
        return " ".join(sentences)

    def set_up(self, axes: Axes, label: str) -> None:
        style.label_axes(axes, self.name + (f" (0 is drawn at {show(self.zero_at)})" if self.zero_at else ""), label)
        style.logarithmic(axes, "x", self.x[0] / 1.3, self.x[-1] * 1.3)

    def mark_choices(self, axes: Axes, result: CrossValidation) -> list[style.Entry]:
        best = axes.axvline(self.places[result.best_index], color="black", linewidth=1)
        entry = best, "minimum" if result.metric == "log_loss" else "best"
        if not result.has_folds:
            return [entry]
        simplest = simplest_within_one_error(as_loss(result.metric, result.scores), result.l1, result.l2, self.members)
        is_overall = simplest == result.simplest_index
        within = axes.axvline(self.places[simplest], color="black", linewidth=1.3, linestyle=":")
        return [entry, (within, "one standard error" + ("" if is_overall else ", in this slice"))]


def pictures(result: Path | CrossValidation, spreads: np.ndarray) -> list[Picture]:
    path = Picture("path", "The path", partial(_coefficients, result, spreads))
    if isinstance(result, Path):
        return [path]
    return [Picture("cross_validation", "Cross-validation", partial(_losses, result)), path]


def _losses(result: CrossValidation, axes: Axes) -> Drawn:
    cut, summary = Slice(result), result.summary()
    mean, error = (np.asarray(summary[column])[cut.members] for column in (result.metric, "std_error"))
    cut.set_up(axes, f"held-out {WORDS[result.metric]}")
    style.band(axes, cut.x, mean - error, mean + error, style.COLOURS[0])
    axes.plot(cut.x, mean, markersize=3, markevery=list(style.spaced(len(mean), MOST_MARKERS)), **style.series(0))
    style.legend(axes, cut.mark_choices(axes, result))
    over_folds = "The mean over the folds, with a band of one standard error."
    return Drawn(over_folds if result.has_folds else "The score of the validation rows.", [cut.scope])


def _coefficients(result: Path | CrossValidation, spreads: np.ndarray, axes: Axes) -> Drawn:
    cut, schema = Slice(result), result.origin.data.schema
    caption = "Each coefficient at each strength."
    if isinstance(result, CrossValidation):
        # A fold may keep a term that the chosen model, which is refitted on all the rows, does not.
        coef, named_by, strength = result.coef.mean(1), result.best.coef, "chosen"
        caption = "Each coefficient, as a mean over the folds." if result.has_folds else caption
    else:
        coef, named_by, strength = result.coef, result.coef[cut.members[0]], "weakest"
    paths = (coef[cut.members] * spreads).reshape(len(cut.members), -1)
    sizes = np.abs(named_by * spreads).ravel()
    # Terms that are zero at the chosen strength rank by how large they become elsewhere.
    ranked = np.lexsort((-np.abs(paths).max(0), -sizes))[: np.count_nonzero(paths.any(0))]
    survivors = int(np.count_nonzero(sizes))
    named, others = np.split(ranked[:MOST_PATHS], [min(NAMED_PATHS, survivors)])

    cut.set_up(axes, "log-odds per standard deviation")
    lines = [np.column_stack([cut.x, paths[:, at]]) for at in others]
    axes.add_collection(LineCollection(lines, colors=style.PALE_GREY, linewidths=0.6, zorder=1))
    terms, classes = schema.terms[1:], schema.classes
    names = [terms[at % len(terms)] for at in named]
    if len(classes) > 2:
        names = [f"{classes[at // len(terms)]}: {name}" for at, name in zip(named, names, strict=True)]
    entries: list[style.Entry] = []
    marked = list(style.spaced(len(cut.x), 7))
    for look, (at, name) in enumerate(zip(named, labels.wrapped(names, LABEL_WIDTH), strict=True)):
        (line,) = axes.plot(cut.x, paths[:, at], markevery=marked, markersize=4, **style.series(look))
        entries.append((line, name))

    scope = [cut.scope, "" if len(ranked) else "Every coefficient is zero at all these strengths."]
    if len(ranked) > MOST_PATHS:
        scope.append(f"These are the largest {MOST_PATHS} of {len(ranked):,} coefficients that leave zero.")
    limit = HEADROOM * sizes.max() or np.inf
    if np.abs(paths).max() > limit:
        scope.append(f"Sizes above {plain_number(limit)} are cut off.")
    axes.set_ylim(1.05 * np.clip(paths.min(), -limit, -1e-3), 1.05 * np.clip(paths.max(), 1e-3, limit))
    if isinstance(result, CrossValidation):
        entries += cut.mark_choices(axes, result)
    style.legend(axes, entries)
    if len(others):
        caption += f" The largest of those that survive at the {strength} strength are named, and the others are grey."
    return Drawn(caption, scope)
