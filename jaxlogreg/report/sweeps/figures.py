"""Which figures a sweep has. The first is the one that answers its question."""

from functools import partial

from jaxlogreg.report.picture import Panel, Picture
from jaxlogreg.report.sweeps import scores, training, zones
from jaxlogreg.report.sweeps.view import View

FOR_A_PAPER = ("gap", "objective", "held_out", "learning_rates")  # which are written as PDF too
OF_DATA_SETS = (*FOR_A_PAPER, "zones", "setting")


def pictures(view: View) -> list[Picture]:
    findings, found = view.findings, []
    swept = scores.swept_settings(findings) if findings.is_one_grid else []
    is_usable = findings.best is not None
    if findings.compares_rates:
        found.append(Picture("zones", "Which rates are safe", partial(zones.draw, findings)))
    elif swept[:1] == ["threshold"] and is_usable:
        found.append(Picture("setting", "The accuracy of each threshold", partial(scores.by_threshold, findings)))
    elif swept and is_usable:
        found.append(
            Picture("setting", f"The score of each {swept[0]}", partial(scores.by_setting, findings, swept[0]))
        )

    gap = Picture("gap", "The gap to the optimum", partial(training.gaps, view))
    objective = Picture("objective", "The objective", partial(training.objectives, view))
    found.append(gap if findings.has_gap else objective)
    if not is_usable:
        return found

    if findings.compares_rates:
        found.append(Picture("learning_rates", "The score of each learning rate", partial(scores.by_rate, view)))
    by_epoch = Picture("learning_curves", "Learning curves", partial(training.learning_curves, view))
    found.insert(len(found) if len(findings.settings) > 1 else 0, by_epoch)
    if len(swept) > 1:
        across, down = swept[:2]
        found.append(Picture("heat_map", f"{across} against {down}", partial(scores.heat_map, findings, across, down)))
    if findings.has_gap:
        found.append(objective)
    if findings.has_validation_rows:
        found.append(Picture("held_out", "The held-out score", partial(training.held_out, view)))
    return found


def of_data_sets(views: dict[str, View]) -> list[Picture]:
    """Each figure has a panel for each data set. One that lacks the figure says so."""
    own = {name: {each.name: each for each in pictures(view)} for name, view in views.items()}
    found = []
    for figure in OF_DATA_SETS:
        if having := [each[figure] for each in own.values() if figure in each]:
            panels = [Panel(name, each[figure].draw if figure in each else None) for name, each in own.items()]
            found.append(having[0]._replace(panels=panels))
    return found
