"""A sweep's answer in words."""

import math
from typing import Any, NamedTuple

from jaxlogreg.descent.budget import Budget
from jaxlogreg.plan import optimizers
from jaxlogreg.plan.optimizers import FOR_TWO_CLASSES, Named
from jaxlogreg.plan.sections import HOME
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import Trial
from jaxlogreg.results.display import show, show_settings
from jaxlogreg.results.metrics import WORDS, as_loss, show_score
from jaxlogreg.studies.sweeps.optimum import ROUNDING
from jaxlogreg.studies.sweeps.ranking import Candidate, Ranking, Reason
from jaxlogreg.studies.sweeps.rates import LARGEST, RateAdvice
from jaxlogreg.studies.sweeps.status import CONVERGED, UNSTABLE

OR_SCALE = ", or scale = 'standard'"
MANY_RATES = "learning_rate = 'auto'"
FULL_GRID = 10  # rates


def nothing_usable(settings: Settings) -> str:
    smallest, is_scaled = min(settings.values("learning_rate")), settings.data.scale == "standard"
    remedy = f"Try smaller learning rates, well under {show(smallest)}{'' if is_scaled else OR_SCALE}."
    return f"No trial is usable: every setting diverged. {remedy}"


class Recommendation(NamedTuple):
    use: str  # the setting, after any doubts about it
    why: str  # a clause, and any further sentences


def recommendation(
    ranking: Ranking, best: Candidate, line: RateAdvice, settings: Settings, trials: list[Trial]
) -> Recommendation:
    """What to use and why or, where the sweep cannot tell, what it saved and what to try next."""
    seeds = len({trials[number]["seed"] for number in best.trials})
    chosen = show_settings(best.settings)
    why = _why(ranking, best, line, settings) + (f", as a mean of {seeds} seeds." if seeds > 1 else ".")
    if doubts := _doubts(ranking, best, line):
        return Recommendation(f"{' '.join(doubts)} The saved model has {chosen}", why)
    if ranking.overfitted:
        why += " The minimum overfits, so add or raise l2."
    elif not best.is_stable:
        why += " It is unstable, and chosen only because the metric alone chooses."
    return Recommendation(f"Use {chosen}", why)


def safe_range(line: RateAdvice, best: Candidate) -> str:
    if line.low is None or line.high is None or not line.low <= best.rate <= line.high:
        return ""
    if line.low == line.high:
        return " No other rate that was tried is safe."
    has_converged = any(each.status == CONVERGED for each in line.candidates)
    caveat = ", though none converged" if math.isfinite(best.minimum) and not has_converged else ""
    return f" Rates from {show(line.low)} to {show(line.high)} are safe{caveat}."


def _doubts(ranking: Ranking, best: Candidate, line: RateAdvice) -> list[str]:
    # The log-loss decides that, and the answer may go on to give a good AUC or accuracy.
    no_gain = "No setting's log-loss is clearly under that of guessing each class's share."
    doubts = [] if ranking.beats_guessing else [no_gain]
    if len(ranking.candidates) == 1 or (len(line.candidates) == 1 and best.status != CONVERGED):
        way = {CONVERGED: "", UNSTABLE: "a smaller rate, or "}.get(
            best.status, "a larger rate, or " * (not best.separates)
        )
        one = "setting" if len(ranking.candidates) == 1 else "rate"
        return [*doubts, f"Only one {one} was tried, and it is {best.status}. To compare rates, try {way}{MANY_RATES}."]
    if line.has_missed and not line.edge and not ranking.overfitted:
        return [*doubts, f"The grid missed: its best rate falls short, and the next is far from it. Try {MANY_RATES}."]
    if line.has_missed and line.best and not ranking.overfitted:
        way = "larger rates, above" if line.edge == LARGEST else "smaller rates, below"
        end = line.candidates[-1 if line.edge == LARGEST else 0].rate
        return [*doubts, f"The grid missed: its {line.edge} rate does best, and falls short. Try {way} {show(end)}."]
    if not any(candidate.is_stable for candidate in ranking.candidates):
        return [*doubts, "The grid missed: every setting is unstable. Try smaller rates."]
    return [f"{doubt} Try more steps, another penalty, or other columns." for doubt in doubts]


def _why(ranking: Ranking, best: Candidate, line: RateAdvice, settings: Settings) -> str:
    is_alone, metric = len(ranking.candidates) == 1, ranking.metric
    score = show_score(metric, as_loss(metric, ranking.scores[best.number]))
    extreme = "least" if metric == "log_loss" else "best"
    if ranking.reason is Reason.OBJECTIVE:
        lowest = "" if is_alone else "its objective is lowest over the last quarter of the steps, and "
        return f"{lowest}it ends at the objective {show(best.end)}"
    if ranking.reason is Reason.GAP:
        is_rounding = best.end < 2 * max(ROUNDING.values()) * best.minimum
        distance = "ends within rounding of" if is_rounding else f"ends {_percent(best.end / best.minimum)} above"
        nearest = f"it stays nearest the exact minimum over the last quarter of the steps, and {distance} it"
        where = f"it {distance} the exact minimum" if is_alone else nearest
        if best.status == CONVERGED and line.best is best and line.steps_to_target:
            steps = f"{line.steps_to_target:,} step{'s' * (line.steps_to_target != 1)}"
            return f"{where}, coming within {_percent(settings.train.target_gap)} after {steps}"
        return where
    loss = f"{ranking.held_out_name} {WORDS[metric]}"
    if overfitted := ranking.overfitted:
        return (
            f"it stops short of the minimum, and its {loss} of {score} is clearly "
            f"better than the {show(float(ranking.scores[overfitted.number]))} of the setting that comes nearest"
        )
    if is_alone:
        return f"its {loss} is {score}"
    if settings.select == "validation":
        return f"it has the {extreme} {loss}, {score}"
    if ranking.has_several_objectives:
        return f"of the best settings for each objective, it has the {extreme} {loss}, {score}"
    if best.is_separated:
        return f"with no minimum to aim for, it is the smallest rate whose {loss}, {score}, is about the least"
    return (
        f"with no minimum to aim for, it has the {extreme} {loss}{' of the stable settings' * best.is_stable}, {score}"
    )


def conditions(trial: Trial, rows: int, settings: Settings) -> str:
    """What a rate depends on, without which it cannot be carried to another loop."""
    budget, scale = Budget.of(trial, rows), settings.data.scale
    standard = "standardised columns, (X − mean) / scale" if settings.model.fit_intercept else "the columns X / scale"
    columns = {"standard": standard, "none": "the columns as they are, unscaled"}
    factor = "data.scale" if isinstance(scale, dict) else show(scale)
    scaled = columns[scale] if isinstance(scale, str) else f"the columns scaled by {factor}"
    batch = f"a full batch of {rows:,} rows" if budget.batch_size == rows else f"a batch size of {budget.batch_size:,}"
    epochs = budget.steps / budget.steps_an_epoch
    length = f"{epochs:,.{0 if epochs.is_integer() else 1}f} epoch{'s' * (epochs != 1)} ({budget.steps:,} steps)"
    schedule = "" if trial["schedule"] == "constant" else f" of the {trial['schedule']} schedule"
    warmup = f", of which the first {show(trial['warmup'])} warm up" if trial["warmup"] else ""
    averaged = ", and with the iterates averaged" if trial["average"] else ""
    return f" That rate is for {scaled}, with {batch} and {length}{schedule}{warmup}{averaged}."


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 1 else f"{share:,.0%}"


def ties(ranking: Ranking) -> list[str]:
    others, count = len(ranking.candidates) - 1, int(ranking.tied.sum()) - 1
    if not others or ranking.best is None:
        return []
    if others == 1:
        return [f"The other setting {'ties' if count else 'does not tie'} with the chosen one."]
    return [f"{count or 'None'} of the {others} other settings tie{'s' * (count < 2)} with the chosen one."]


def cautions(
    ranking: Ranking, by_optimizer: dict[str, RateAdvice], settings: Settings, has_validation: bool
) -> list[str]:
    notes = [
        f"The best rate of {name} is the {line.edge} tried, at the edge of the grid. Extend the grid that way."
        for name, line in by_optimizer.items()
        if line.edge
    ]
    best, target = ranking.best, settings.train.target_gap
    if ranking.overfitted:
        notes.append("The best rates are those that come nearest the minimum, and so differ from the saved setting's.")
    elif best and best.is_stable and best.end > target * best.minimum:
        remedy = f"Try more steps{f', or {MANY_RATES}' * (len(settings.values('learning_rate')) < FULL_GRID)}."
        remedy = "Early stopping may be the cause." if any(settings.values("patience")) else remedy
        notes.append(f"The chosen setting does not end within {_percent(target)} of the minimum. {remedy}")
    if best and "threshold" in best.values:
        rows = "validation" if has_validation else "training"
        by = ranking.metric if ranking.metric not in ("log_loss", "auc") else "accuracy"
        notes.append(f"The threshold was chosen by {rows} {WORDS[by]}.")
    return notes


def about_two_classes(settings: Settings) -> list[str]:
    return [
        f"With two classes the weights are a vector, and not a matrix, so {name} reduces to {FOR_TWO_CLASSES[name]}."
        for name in settings.values("optimizer")
        if name in FOR_TWO_CLASSES
    ]


def about_shadowed_keywords(settings: Settings) -> list[str]:
    return [
        f"The keyword {keyword} of {optimizer} keeps its default, as {keyword} is a setting too. To set it, rename it."
        for optimizer in settings.values("optimizer")
        if isinstance(optimizer, Named)
        for keyword in optimizers.keywords(optimizer)
        if keyword in HOME
    ]


def beside_exact(scores: dict[str, Any] | None) -> str:
    return (
        f" The exact fit scores log-loss {show(scores['log_loss'])} and accuracy {scores['accuracy']:.1%}."
        if scores
        else ""
    )
