"""Which figures a sweep has. The first is the one that answers its question."""

from functools import partial

import numpy as np

from jaxlogreg.report.picture import Picture
from jaxlogreg.report.sweeps import scores, training, zones
from jaxlogreg.studies.sweeps.result import Sweep


def pictures(sweep: Sweep) -> list[Picture]:
    swept = scores.swept_settings(sweep)
    compares_rates = "learning_rate" in swept
    found = []
    if compares_rates:
        found.append(Picture("zones", "Which rates are safe", partial(zones.draw, sweep)))
    elif swept[:1] == ["threshold"] and sweep.usable:
        found.append(Picture("setting", "The accuracy of each threshold", partial(scores.by_threshold, sweep)))
    elif swept and sweep.usable:
        found.append(Picture("setting", f"The score of each {swept[0]}", partial(scores.by_setting, sweep, swept[0])))

    if sweep.usable and np.isfinite(sweep.final_gaps[sweep.best_trial]):
        found.append(Picture("gap", "The gap to the optimum", partial(training.gaps, sweep)))
    else:
        found.append(Picture("objective", "The objective", partial(training.objectives, sweep)))
    if not sweep.usable:
        return found

    by_epoch = Picture("learning_curves", "Learning curves", partial(training.learning_curves, sweep))
    found.insert(len(found) if swept else 0, by_epoch)
    if compares_rates:
        by_rate = partial(scores.by_rate, sweep)
        found.insert(-1, Picture("learning_rates", "The score of each learning rate", by_rate))
    if len(swept) > 1:
        across, down = swept[:2]
        found.append(Picture("heat_map", f"{across} against {down}", partial(scores.heat_map, sweep, across, down)))
    return found
