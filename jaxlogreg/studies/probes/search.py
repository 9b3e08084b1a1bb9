"""Choosing each trial's ridge on the validation rows, from strong to weak. docs/probes.md gives the rules."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.core import plan, starts
from jaxlogreg.exact.task import Ridges
from jaxlogreg.plan.axes import AUTO
from jaxlogreg.plan.scaling import spreads_of
from jaxlogreg.plan.settings import Settings
from jaxlogreg.results.metrics import as_loss
from jaxlogreg.runtime.chunks import OnProgress
from jaxlogreg.runtime.design import Design, Theta, random_rows
from jaxlogreg.studies.probes.trials import UNIT_RIDGE, Batch

DECADES_OF_C = (-6.5, 5)  # DINOv2's, and a step more, since a search has fewer rows than its refit
STEPS_A_DECADE = 2
DECADES_OF_VARIANCE = (0, -7)  # l2 also spans these multiples of the columns' total variance, whatever their units
SEARCH_GAP = 0.04  # a bound, which the true gap is far under
MOST_GROWTH = 10 ** (1 / STEPS_A_DECADE)  # over a longer step, the path bends too much to be foreseen
SAME_LOSS = 1e-3  # of a log-loss: a smaller gain breaks no tie
PATIENCE = 2  # strengths, whose scores are compared with all those before
CLEAR_CHANGE = 0.05  # of a log-loss
SLIGHT_ERRORS, CLEAR_ERRORS = 0.5, 2  # standard errors of another score
OVERFITTED = 0.5  # the training loss, as a part of that at the first strength


class Search(NamedTuple):
    """The first four are (strengths, trials), with NaN scores beyond each trial's last strength."""

    l2: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    passes: np.ndarray
    best: np.ndarray  # for each trial, a place among the strengths
    theta: Theta  # there


def strengths(batch: Batch, settings: Settings) -> np.ndarray:
    """l2 (strengths, trials), from strong to weak. The automatic ones are those of round values of scikit-learn's C."""
    rows, design, scale = batch.totals, batch.task.design, settings.data.scale
    if settings.values("l2") != [AUTO]:
        return np.outer(np.unique(settings.values("l2"))[::-1], np.ones(len(rows)))
    variance = design.width if scale == "standard" else np.sum(spreads_of(_fitted_rows(batch))[1:] ** 2)
    variance *= scale**2 if isinstance(scale, float) else 1
    decades = np.r_[DECADES_OF_C, -np.log10(variance * rows.mean()) - DECADES_OF_VARIANCE] * STEPS_A_DECADE
    steps = np.arange(np.floor(decades.min()), np.ceil(decades.max()) + 1)
    return np.asarray(1 / np.outer(10 ** (steps / STEPS_A_DECADE), rows))


def _fitted_rows(batch: Batch) -> Design:
    """A design that is too large to copy still has its test rows, which must have no say. A sample then stands in."""
    design, rows = batch.task.design, np.flatnonzero(batch.final_weights.any(0))
    return design if len(rows) == design.rows else design.subsample(random_rows(rows, plan.SPREAD_ROWS))


def search(batch: Batch, l2: np.ndarray, settings: Settings, on_progress: OnProgress) -> Search:
    assert batch.validation is not None
    metric = settings.metric
    may_stop = settings.values("l2") == [AUTO]
    trials = np.arange(l2.shape[1])
    scores, losses, training_losses = np.full((3, *l2.shape), np.nan)
    passes = np.zeros(l2.shape, int)
    best = np.zeros(len(trials), int)
    running = np.ones(len(trials), bool)
    latest: list[Theta] = []
    for at in range(len(l2)):
        ridges = Ridges(l2[at], np.where(running, SEARCH_GAP, np.inf), must_converge=False)
        found = batch.fit(batch.weights, ridges, _start(latest, l2[: at + 1, 0], running))
        latest = [*latest[-1:], found.theta]
        figures = batch.validation.figures(found.theta, settings.model.threshold, metric)
        scores[at], losses[at] = (np.where(running, figures[name], np.nan) for name in (metric, "log_loss"))
        training_losses[at], passes[at] = found.loss, found.passes

        gain = as_loss(metric, scores[best, trials]) - as_loss(metric, scores[at])
        has_less_loss = losses[at] < (1 - SAME_LOSS) * losses[best, trials]
        is_better = has_less_loss if metric == "log_loss" else (gain > 0) | (~(gain < 0) & has_less_loss)
        if not at:
            theta = found.theta.copy()
        best[is_better], theta[is_better] = at, found.theta[is_better]
        if may_stop and at >= PATIENCE:
            so_far = (each[: at + 1] for each in (scores, losses, training_losses))
            running &= ~_has_clearly_fallen(metric, len(batch.validation.rows), *so_far)
        on_progress(1 / len(l2) if running.any() else 1 - at / len(l2))
        if not running.any():
            break
    return Search(l2, scores, losses, passes, best, theta)


def _start(latest: list[Theta], l2: np.ndarray, running: np.ndarray) -> Theta | None:
    """The path so far, continued. Its changes grow as the slopes do: as 1 / l2 at first, and later hardly at all."""
    if len(latest) < 2:
        return latest[-1] if latest else None
    steps = -np.diff(np.log(l2[-3:]))
    before, last = (np.sqrt(np.einsum("bkt,bkt->b", each[..., 1:], each[..., 1:])) for each in latest)
    growth = np.clip(last / np.where(before > 0, before, np.inf), 1, min(np.exp(steps[1]), MOST_GROWTH))
    ratios = running * growth * min(steps[1] / steps[0], 1)
    return np.asarray(starts.extrapolated(latest[0], latest[1], ratios[:, None, None], UNIT_RIDGE._replace(l1=None)))


def _has_clearly_fallen(
    metric: str, rows: int, scores: np.ndarray, losses: np.ndarray, training_losses: np.ndarray
) -> np.ndarray:
    """Whether the score has fallen by more than noise, or has levelled off while the steadier log-loss rises.

    That counts only once the fits have learnt something, or are learning the rows by heart. Before then, it may come
    from large columns of noise, which are fitted before smaller ones that matter.
    """
    least, is_overfitted = losses.min(0), training_losses[-1] < OVERFITTED * training_losses[0]
    has_learnt = is_overfitted | (least < (1 - CLEAR_CHANGE) * losses[0])
    loss_has_risen = has_learnt & (losses[-1] > (1 + CLEAR_CHANGE) * least) & (losses[-1] > losses[-2])
    if metric == "log_loss":
        return np.asarray(loss_has_risen)
    earlier, lately = scores[:-PATIENCE].max(0), scores[-PATIENCE:].max(0)
    error = np.sqrt(np.maximum(earlier * (1 - earlier), 1 / rows) / rows)  # that of a share of the rows
    has_fallen = is_overfitted & (lately < earlier - CLEAR_ERRORS * error) & (scores[-1] <= scores[-2])
    return np.asarray(has_fallen | (loss_has_risen & (lately <= earlier + SLIGHT_ERRORS * error)))
