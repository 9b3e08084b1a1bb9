"""A sweep's answer in words."""

from typing import Any

import numpy as np

from jaxlogreg.results.display import show, show_settings
from jaxlogreg.studies.sweeps.ranking import Candidate, Ranking, Reason
from jaxlogreg.studies.sweeps.rates import RateAdvice
from jaxlogreg.studies.sweeps.status import CONVERGED, NEARBY, SLOW

OR_SCALE = ", or scale = 'standard'"


def nothing_usable(smallest_rate: float, is_scaled: bool) -> str:
    remedy = f"Try smaller learning rates, well under {show(smallest_rate)}{'' if is_scaled else OR_SCALE}."
    return f"No trial is usable: every setting diverged. {remedy}"


def recommendation(ranking: Ranking, best: Candidate, seeds: int) -> str:
    """One sentence that says what to use and why, and a second if that needs a caution."""
    over_seeds = f", as a mean of {seeds} seeds" * (seeds > 1)
    sentence = f"Use {show_settings(best.settings)}: {_why(ranking, best)}{over_seeds}."
    if ranking.overfitted:
        return f"{sentence} The minimum overfits, so add or raise l2."
    if not best.is_stable:
        is_forced = not any(candidate.is_stable for candidate in ranking.candidates)
        cause = "no setting is stable" if is_forced else "select = 'validation' allows that"
        return f"{sentence} It is unstable, and chosen only because {cause}. Try smaller rates."
    return sentence


def _why(ranking: Ranking, best: Candidate) -> str:
    is_alone = len(ranking.candidates) == 1
    if ranking.reason is Reason.OBJECTIVE:
        return f"it ends at the {'' if is_alone else 'lowest '}objective {show(best.objective)}"
    if ranking.reason is Reason.GAP:
        distance = f"{_percent(best.gap / best.minimum)} above"
        among = "of the stable settings, " * any(
            other.is_usable and other.gap < best.gap for other in ranking.candidates
        )
        nearest = f"{among}it ends nearest the exact minimum, {distance} it"
        where = f"it ends {distance} the exact minimum" if is_alone else nearest
        if best.status == CONVERGED and np.isfinite(best.steps_to_target):
            return f"{where}, and is within {_percent(ranking.target_gap)} after {best.steps_to_target:,.0f} steps"
        return where
    loss = f"{ranking.held_out.name} log-loss"
    if overfitted := ranking.overfitted:
        return (
            f"it stops short of the minimum, and its {loss} of {show(float(ranking.losses[best.number]))} is clearly "
            f"better than the {show(float(ranking.losses[overfitted.number]))} of the setting that comes nearest"
        )
    value = show(float(ranking.losses[best.number]))
    if is_alone:
        return f"its {loss} is {value}"
    if ranking.select == "validation":
        return f"it has the least {loss}, {value}"
    if ranking.has_several_objectives:
        return f"of the best settings for each objective, it has the least {loss}, {value}"
    return f"with no minimum to aim for, it has the least {loss}{' of the stable settings' * best.is_stable}, {value}"


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 1 else f"{share:,.0%}"


def ties(ranking: Ranking) -> list[str]:
    others, count = len(ranking.candidates) - 1, int(ranking.tied.sum()) - 1
    if not others or ranking.best is None:
        return []
    if others == 1:
        return [f"The other setting {'ties' if count else 'does not tie'} with the chosen one."]
    return [f"{count or 'None'} of the {others} other settings tie{'s' * (count < 2)} with the chosen one."]


def cautions(ranking: Ranking, by_optimizer: dict[str, RateAdvice], stops_early: bool) -> list[str]:
    notes = [
        f"The best rate of {name} is the {line.edge} tried, at the edge of the grid. Extend the grid that way."
        for name, line in by_optimizer.items()
        if line.edge
    ]
    for name, line in by_optimizer.items():
        is_slow = line.best is not None and line.best.status == SLOW
        if is_slow and line.learning_rate and (line.unstable_from or 0) > NEARBY * line.learning_rate:
            notes.append(
                f"For {name}, {show(line.learning_rate)} is slow and {show(line.unstable_from)} is unstable. "
                "Try rates between them."
            )
    best = ranking.best
    if ranking.overfitted:
        notes.append("The best rates are those that come nearest the minimum, and so differ from the saved setting's.")
    elif best and best.is_stable and ranking.reason is Reason.GAP and best.gap > ranking.target_gap * best.minimum:
        remedy = "Early stopping may be the cause." if stops_early else "Try more steps, or more rates."
        notes.append(f"No stable setting ends within {_percent(ranking.target_gap)} of the minimum. {remedy}")
    if best and "threshold" in best.values:
        notes.append(
            f"The threshold was chosen by {'validation' if ranking.has_held_out_rows else 'training'} accuracy."
        )
    return notes


def beside_exact(scores: dict[str, Any] | None) -> str:
    return (
        f" The exact fit scores log-loss {show(scores['log_loss'])} and accuracy {scores['accuracy']:.1%}."
        if scores
        else ""
    )
