"""How each candidate predicts rows that it was not trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxlogreg.core import starts
from jaxlogreg.core.losses import CROSS_ENTROPY
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent import engine, measures
from jaxlogreg.plan.trials import grouped
from jaxlogreg.plan.weights import Split, class_totals, stratified_folds
from jaxlogreg.results.metrics import as_loss
from jaxlogreg.runtime.batched import group_means
from jaxlogreg.runtime.design import Points, random_rows
from jaxlogreg.studies.scoring import Scorer
from jaxlogreg.studies.sweeps.training import TrainedSweep

ENOUGH_ROWS = 500  # with fewer validation rows, a choice among dozens of settings is mostly luck
MOST_FOLDS = 5
CLEARLY = 2  # standard errors
PAIRED_ROWS = (100, 5000)  # the fewest and the most that show how much two candidates' losses differ from row to row
PAIRED_VALUES = 2**23  # of all the candidates
PAIRED_OPERATIONS = 2**31
SLIGHT_GAIN, CLEAR_GAIN = 0.001, 0.1  # parts of a score


class Part(NamedTuple):
    """Held-out rows, and for each candidate the models that did not see them."""

    rows: np.ndarray
    points: Points
    losses: np.ndarray  # of each model
    sizes: np.ndarray  # how many of the models, in order, belong to each candidate

    def of_candidates(self, values: np.ndarray) -> np.ndarray:
        """The mean over each one's seeds, along the first axis."""
        return group_means(values, self.sizes)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The least and the greatest (candidates, 2) of each one's seeds, over their mean."""
        firsts = self.sizes.cumsum() - self.sizes
        ends = np.array([extreme.reduceat(values, firsts) for extreme in (np.minimum, np.maximum)])
        with np.errstate(all="ignore"):
            return np.nan_to_num(ends / self.of_candidates(values), nan=1).T


class HeldOut(NamedTuple):
    name: str
    is_folded: bool
    metric: str
    losses: np.ndarray  # each candidate's metric by `as_loss`, as a mean over its seeds
    spread: np.ndarray  # by `Part.spread`, on the validation rows, since the other folds have one seed each
    log_losses: np.ndarray  # which break ties
    by_row: np.ndarray  # (candidates, rows), on a sample of the rows
    weights: np.ndarray  # of those
    rows: float  # the number of equal rows that all the held-out ones are worth

    @property
    def ranges(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(self.losses[:, None] * self.spread)

    def errors(self, reference: int) -> np.ndarray:
        """The standard error of each candidate's difference from one of them, paired over the rows."""
        with np.errstate(all="ignore"):
            differences = self.by_row - self.by_row[reference]
            shares = self.weights / self.weights.sum()
            variances = np.maximum(differences**2 @ shares - (differences @ shares) ** 2, 0)
            return np.asarray(np.sqrt(variances / max(self.rows - 1, 1)))

    def as_good_as(self, reference: int, errors: float = CLEARLY) -> np.ndarray:
        """Whether each loss cannot be told from this one. Twice the loss never ties, however wild its rows."""
        own = self.losses[reference]
        return np.asarray(self.losses <= own + np.fmin(errors * self.errors(reference), own))

    def overshoots(self, line: list[int]) -> np.ndarray:
        """For candidates of rising rates, whether each is above the best and clearly worse."""
        best = int(self.losses[line].argmin())
        return np.asarray((np.arange(len(line)) > best) & ~self.as_good_as(line[best])[line])


def held_out_score(finals: dict[str, np.ndarray], name: str) -> np.ndarray:
    """Each trial's "loss" or "accuracy" on the validation rows or, if there are none, on the training rows."""
    return finals.get(f"validation_{name}", finals[f"train_{name}"])


@dataclass(frozen=True, eq=False)
class HeldOutScorer:
    """Scores a sweep's candidates on held-out rows. That may need more training, so each is found only if asked for."""

    run: TrainedSweep
    seeds: list[list[int]]  # each candidate's trials
    finals: dict[str, np.ndarray]

    @cached_property
    def _parts(self) -> list[Part]:
        """The validation rows or, if there are none, the training rows. Where they are too few, other folds too."""
        run = self.run
        train, validation, _ = self.run.data.split
        order = np.concatenate(self.seeds)
        losses = held_out_score(self.finals, "loss")[order]
        sizes = np.array(list(map(len, self.seeds)))
        parts = [Part(validation if len(validation) else train, run.trained.points[order], losses, sizes)]
        if len(self.seeds) > 1 and run.settings.select != "validation" and _needs_folds(run.data):
            parts += _other_folds(run, self.seeds)
        return parts

    @cached_property
    def _samples(self) -> list[np.ndarray]:
        """Of each part's rows."""
        models = self._parts[0].points
        most = int(np.clip(min(PAIRED_VALUES // len(models), PAIRED_OPERATIONS // models.size), *PAIRED_ROWS))
        return [random_rows(part.rows, most) for part in self._parts]

    def _row_losses(self, factor: float = 1.0) -> np.ndarray:
        """The log-loss (candidates, sampled rows), with the parameters multiplied by a factor."""
        evaluator, trial = self.run.evaluator, self.run.trials[0]
        by_part = [
            part.of_candidates(measures.row_losses(evaluator, factor * part.points, trial, rows).astype(float))
            for part, rows in zip(self._parts, self._samples, strict=True)
        ]
        return np.concatenate(by_part, 1)

    def _mean(self, by_part: list[np.ndarray]) -> np.ndarray:
        """For each candidate, from a score for each model of each part."""
        totals = [self.run.task.scoring_weights[part.rows].sum() for part in self._parts]
        means = np.average(
            [part.of_candidates(each) for part, each in zip(self._parts, by_part, strict=True)], 0, totals
        )
        return np.asarray(np.nan_to_num(means, nan=np.inf, posinf=np.inf))

    @cached_property
    def by_loss(self) -> HeldOut:
        data, weights, parts = self.run.data, self.run.task.scoring_weights, self._parts
        every = np.concatenate([weights[part.rows] for part in parts])
        losses = self._mean([part.losses for part in parts])
        name = "validation" if len(data.split.validation) else "training"
        return HeldOut(
            name=f"{len(parts)}-fold held-out" if len(parts) > 1 else name,
            is_folded=len(parts) > 1,
            metric="log_loss",
            losses=losses,
            spread=parts[0].spread(parts[0].losses),
            log_losses=losses,
            by_row=self._row_losses(),
            weights=weights[np.concatenate(self._samples)],
            rows=every.sum() if data.deals_counts else every.sum() ** 2 / np.sum(every**2),
        )

    @cached_property
    def by_metric(self) -> HeldOut:
        """The rows that two candidates decide differently stand for the noise in any metric but the log-loss."""
        run, metric = self.run, self.run.settings.metric
        if metric == "log_loss":
            return self.by_loss
        scores, by_row = [], []
        for part, sample in zip(self._parts, self._samples, strict=True):
            of_all, of_sample = (Scorer.of(run.data, rows, run.task.scoring_weights) for rows in (part.rows, sample))
            models = [run.trials[own[0]] for own, size in zip(self.seeds, part.sizes, strict=True) for _ in range(size)]
            own_scores, errors = np.empty(len(models)), np.empty((len(models), len(of_sample.rows)))
            for members in grouped(models, ["threshold"]):
                with np.errstate(all="ignore"):
                    thetas = run.task.to_theta(part.points[members])
                    threshold = models[members[0]]["threshold"]
                own_scores[members] = of_all.figures(thetas, threshold, metric)[metric]
                errors[members] = of_sample.judged(thetas, threshold).rank > 0
            scores.append(as_loss(metric, own_scores))
            by_row.append((part.of_candidates(errors), of_sample.weights[0]))
        errors, weights = (np.concatenate(each, -1) for each in zip(*by_row, strict=True))
        losses, spread = self._mean(scores), self._parts[0].spread(scores[0])
        return self.by_loss._replace(metric=metric, losses=losses, spread=spread, by_row=errors, weights=weights)

    def is_overconfident(self, candidate: int) -> bool:
        """Whether halving its logits would clearly lower its held-out loss."""
        own, halved = self.by_loss.by_row[candidate], self._halved[candidate]
        return bool(halved @ self.by_loss.weights < (1 - CLEAR_GAIN) * (own @ self.by_loss.weights))

    @cached_property
    def _halved(self) -> np.ndarray:
        return self._row_losses(1 / 2)

    @property
    def beats_guessing(self) -> bool:
        return _beats_guessing(self.run, self.finals)


def _needs_folds(data: Dataset) -> bool:
    """Whether the validation rows are too few to be trusted alone.

    A user's own split is theirs to keep, and a table of counts has no rows to spare for a fold.
    """
    return 0 < len(data.split.validation) < ENOUGH_ROWS and not data.has_own_split and not data.deals_counts


def _other_folds(run: TrainedSweep, seeds: list[list[int]]) -> list[Part]:
    """The sweep's own split is one fold of the rows outside the test. This trains the others, on one seed each."""
    data, trials, (train, validation, test) = run.data, run.trials, run.task.split
    count = int(np.clip(round(len(train) / len(validation)), 2, MOST_FOLDS - 1))
    groups = data.groups_of(train)
    count = min(count, len(np.unique(train if groups is None else groups)))
    fold = stratified_folds(data.y[train], count, run.settings.data.split_seed, groups)
    splits = [Split(np.union1d(train[fold != at], validation), train[fold == at], test) for at in np.unique(fold)]
    repeats = [trials[own[number % len(own)]] | {"rows": split} for number, split in enumerate(splits) for own in seeds]
    trained = engine.train(run.task, run.placed, repeats, run.monitor, like=trials)
    by_fold = (np.split(each, len(splits)) for each in (trained.points, trained.of_answer("validation_loss")))
    return [
        Part(split.validation, points, losses, np.ones(len(seeds), int))
        for split, points, losses in zip(splits, *by_fold, strict=True)
    ]


def _beats_guessing(run: TrainedSweep, finals: dict[str, np.ndarray]) -> bool:
    """Whether any trial's log-loss is under that of the classes' shares. Another loss may win by its accuracy.

    A slight gain may be luck, so it counts only if the training rows gain more than fitting noise would.
    """
    data, (train, validation, _) = run.data, run.data.split
    weights, labels = run.task.scoring_weights, data.observed.y
    of_training, of_scored = (
        class_totals(weights[None, part], labels[part], data.classes)[0] / weights[part].sum()
        for part in (train, validation if len(validation) else train)
    )
    surprises = -np.log(np.maximum(of_training, starts.ABSENT_SHARE))
    gains = 1 - held_out_score(finals, "loss") / (of_scored @ surprises)
    observations = weights[train].sum() if data.deals_counts else len(train)
    is_beyond_noise = observations * (of_training @ surprises - finals["train_loss"]) > run.trained.points[0].size
    has_other_loss = np.array([trial["loss"] != CROSS_ENTROPY for trial in run.trials])
    decides_better = held_out_score(finals, "accuracy") > of_scored.max() * (1 + SLIGHT_GAIN)
    return bool(
        np.any((gains > np.where(is_beyond_noise, SLIGHT_GAIN, CLEAR_GAIN)) | (has_other_loss & decides_better))
    )
