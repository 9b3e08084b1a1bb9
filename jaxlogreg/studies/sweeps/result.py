"""The result of a sweep."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.core.theta import unpack
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.errors import ConvergenceError, InputError
from jaxlogreg.model import Params
from jaxlogreg.plan.sections import Train
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import Trial, grouped, plain
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed, column, show_settings
from jaxlogreg.results.metrics import as_loss
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import scoring
from jaxlogreg.studies.sweeps import status, tables, wording
from jaxlogreg.studies.sweeps.analysis import Analysis, Saved
from jaxlogreg.studies.sweeps.findings import Findings, findings_of
from jaxlogreg.studies.sweeps.ranking import Candidate, Reason
from jaxlogreg.studies.sweeps.rates import RateAdvice


class ColumnScaling(NamedTuple):
    """The rates apply to the columns (X − mean) / scale. Each array has a value for each term but the intercept."""

    mean: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Analysis, Displayed):
    """The trials of a sweep, and its answer. Only its figures and its report read the data again."""

    data: Dataset
    settings: Settings
    task: DescentTask
    grid: list[Trial]
    trained: DescentTrials

    # The trials

    @cached_property
    def theta(self) -> Theta:
        return self.task.to_theta(self.trained.points)

    @property
    def coef(self) -> np.ndarray:
        return np.asarray(unpack(self.theta).coef)

    @property
    def intercept(self) -> np.ndarray:
        return np.asarray(unpack(self.theta).intercept)

    @property
    def scaling(self) -> ColumnScaling:
        return ColumnScaling(self.task.means, np.array(self.task.scaling.unit))

    @property
    def trajectory(self) -> Params:
        """`coef` (trials, epochs, columns) and `intercept` (trials, epochs) after each epoch."""
        if self.trained.trajectory is None:
            raise InputError("The trajectory was not kept. Pass keep_trajectory=True to sweep.")
        return unpack(self.task.to_theta(self.trained.trajectory))

    @cached_property
    def trials(self) -> pa.Table:
        """A row for each trial: its settings, its status and its final scores."""
        return tables.of_trials(self._named, pa.array(self.statuses), self.trained, self.finals)

    @cached_property
    def history(self) -> pa.Table:
        """A row for each epoch of each trial, with the step at which it ended."""
        trial, epoch = np.nonzero(np.arange(self.trained.objective.shape[1]) < self.trained.epochs_run[:, None])
        scores = {name: getattr(self.trained, name)[trial, epoch] for name in self.finals}
        step = np.minimum((epoch + 1) * self._steps_an_epoch[trial], self.trained.steps_run[trial])
        return pa.table({"trial": trial, "epoch": epoch + 1, **scores, "step": step})

    @cached_property
    def curves(self) -> pa.Table:
        """The objective, gap and gradient norm of each trial, at steps from 0 to its last, and its swept settings."""
        return tables.with_settings(self.measured.table(), self._named)

    @cached_property
    def gaps(self) -> pa.Table:
        """`trials`, with each one's gap to the exact optimum and how long it took to come near."""
        steps = self.measured.steps_to_target()
        figures = {
            "optimum": self.optimum.objective,
            "gap": self.final_gaps,
            "late_gap": self.late_gaps,
            "steps_to_target": steps,
            "epochs_to_near": self._epochs_to_near(steps),
            "critical_rate": self.optimum.critical_rates,
        }
        table = self.trials
        for name, values in figures.items():
            own = pa.array(values, from_pandas=True)
            is_a_count = name in ("steps_to_target", "epochs_to_near")
            table = table.append_column(name, own.cast(pa.int64()) if is_a_count else own)
        return table

    # The answer

    @cached_property
    def rates(self) -> pa.Table:
        """The best rate and its safe range, for each optimizer and each combination of the other swept settings."""
        rows = [line.settings | line.figures for line in self.advice]
        return pa.table({name: column([row[name] for row in rows]) for name in rows[0]})

    @property
    def optimizers(self) -> dict[str, dict[str, Any]]:
        """For each optimizer's name, its row of `rates` under the other settings that suit it best."""
        return {name: line.figures for name, line in self.by_optimizer.items()}

    @property
    def usable(self) -> bool:
        return self.ranking.best is not None

    @property
    def chosen(self) -> Candidate:
        if self.ranking.best is None:
            raise ConvergenceError(self.answer)
        return self.ranking.best

    @property
    def best_trial(self) -> int:
        """The best seed of the chosen setting."""
        return self._saved.trial

    @cached_property
    def best(self) -> Classifier:
        trial = self.grid[self.best_trial]
        chosen = plain(self.chosen.settings)
        test = self._saved.test
        details = {
            "answer": f"Trained by gradient descent with {show_settings(chosen)}.{scoring.test_sentence(test)}",
            "settings": chosen | {"seed": trial["seed"]},
            "status": self.statuses[self.best_trial],
            "test": test,
        }
        return Classifier(self.data.schema, self.theta[self.best_trial], trial["threshold"], details)

    @property
    def exact_test(self) -> dict[str, Any] | None:
        """The test scores of the exact minimum of the chosen setting's objective, if there is one."""
        return self._saved.exact_test

    @property
    def edge(self) -> str | None:
        """The end of the grid, "smallest" or "largest", beyond which a better rate than the chosen one may lie."""
        return self._line.edge if self.usable and self._line.best is self.chosen else None

    @property
    def answer(self) -> str:
        if not self.usable:
            return wording.nothing_usable(self.settings)
        return f"{self._recommendation.use}: {self._recommendation.why}{self._safe_range}{self._conditions}"

    @property
    def answer_parts(self) -> tuple[str, str]:
        if not self.usable:
            return self.answer, ""
        use, why = self._recommendation
        return f"{use}.{self._safe_range}", why[0].upper() + why[1:] + self._conditions

    @property
    def status_counts(self) -> dict[str, int]:
        """Trials that differ only in a setting that they ignore count once."""
        distinct = [self.statuses[first] for first, *_ in grouped(self.grid, self.settings.axes)]
        return {name: distinct.count(name) for name in status.STATUSES}

    @property
    def notes(self) -> list[str]:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.status_counts.items() if count)
        notes = [f"Trials: {counts}. Device: {self.task.placement.describe()}.", *wording.ties(self.ranking)]
        notes += wording.cautions(self.ranking, self.by_optimizer, self.settings, "validation_loss" in self.finals)
        notes += self.optimum.notes + (self.saved.notes if self.saved else [])
        notes += wording.about_two_classes(self.settings) if self.data.classes == 2 else []
        notes += wording.about_shadowed_keywords(self.settings)
        if "batch_size" not in self.settings.given and self.settings.train.batch_size != Train().batch_size:
            notes.append(f"Batches have {self.settings.train.batch_size:,} rows, to suit so wide and sparse a table.")
        if len(self.task.curve_rows) < len(self.data.split.train):
            notes.append(
                f"Scores by epoch follow {len(self.task.curve_rows):,} random training rows (train.curve_rows)."
            )
        return notes

    def tables(self) -> list[pa.Table]:
        return [self.rates, self.summary()] if len(set(self.settings.values("learning_rate"))) > 1 else [self.summary()]

    def summary(self) -> pa.Table:
        """The settings, averaged over seeds: the chosen one, and then the others by the score that chose it."""
        order, scores = self.ranking.order, {}
        if not np.isnan(self.final_gaps).all():
            scores = {"late_gap": self.late_gaps, "gap": self.final_gaps}
        elif self.ranking.reason is Reason.OBJECTIVE:
            scores["objective"] = self.finals["objective"]
        rows = "validation" if len(self.data.split.validation) else "train"
        scores |= {name: self.finals[name] for name in (f"{rows}_loss", f"{rows}_accuracy")}
        with np.errstate(all="ignore"):
            means = {name: [values[each.trials].mean() for each in order] for name, values in scores.items()}
        if self.ranking.is_folded or self.ranking.metric != "log_loss":
            metric = self.ranking.metric
            name = f"{'held_out' if self.ranking.is_folded else rows}_{metric.removeprefix('log_')}"
            chosen_by = [
                as_loss(metric, self.ranking.scores[each.number]) if each.is_usable else np.nan for each in order
            ]
            means = {name: chosen_by} | means | {name: chosen_by}
        return pa.table({
            **{key: column([each.values[key] for each in order]) for key in order[0].values},
            **{name: pa.array(values, pa.float64(), from_pandas=True) for name, values in means.items()},
            "status": [each.status for each in order],
            "tie": ["best" if tied and not at else "tie" * bool(tied) for at, tied in enumerate(self.ranking.tied)],
        })  # fmt: skip

    @cached_property
    def findings(self) -> Findings:
        """What its figures show, beside `curves` and `history`."""
        return findings_of(self, self.settings, self.grid)

    @cached_property
    def _named(self) -> pa.Table:
        return tables.of_settings(self.settings, self.grid)

    @cached_property
    def _steps_an_epoch(self) -> np.ndarray:
        return np.array([Budget.of(trial, len(self.data.split.train)).steps_an_epoch for trial in self.grid])

    @property
    def _recommendation(self) -> wording.Recommendation:
        return wording.recommendation(self.ranking, self.chosen, self._line, self.settings, self.grid)

    @property
    def _safe_range(self) -> str:
        return wording.safe_range(self._line, self.chosen)

    @property
    def _conditions(self) -> str:
        """What the rate is for, and how its model scores."""
        return (
            wording.conditions(self.grid[self.best_trial], len(self.data.split.train), self.settings)
            + scoring.test_sentence(self._saved.test)
            + wording.beside_exact(self.exact_test)
        )

    @property
    def _saved(self) -> Saved:
        if self.saved is None:
            raise ConvergenceError(self.answer)
        return self.saved

    @property
    def _line(self) -> RateAdvice:
        """The advice for the rates of the chosen setting."""
        return next(line for line in self.advice if self.chosen in line.candidates)

    def _epochs_to_near(self, steps: np.ndarray) -> np.ndarray:
        """The first epoch that ends within the target. If the epochs saw only a sample, the curves must tell."""
        if len(self.task.curve_rows) < len(self.data.split.train):
            return np.asarray(np.maximum(np.ceil(steps / self._steps_an_epoch), 1))
        is_near = self.trained.objective <= (1 + self.settings.train.target_gap) * self.optimum.objective[:, None]
        return np.where(is_near.any(1), is_near.argmax(1) + 1, np.nan)
