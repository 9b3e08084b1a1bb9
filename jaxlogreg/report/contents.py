"""What the report of a study holds: its figures, the main one first, and its tables."""

from typing import NamedTuple

import pyarrow as pa

from jaxlogreg.report import paths, predictions
from jaxlogreg.report.coefficients import Coefficients
from jaxlogreg.report.picture import Picture
from jaxlogreg.studies.paths import CrossValidation, Path
from jaxlogreg.studies.study import Study


class Section(NamedTuple):
    """A table on a page."""

    heading: str
    table: pa.Table
    scope: str = ""  # what it leaves out


def main_pictures(study: Study) -> list[Picture]:
    found = []
    if study.sweep:
        from jaxlogreg.report.sweeps import figures, view  # only a sweep waits for these

        findings = study.sweep.findings
        found += figures.pictures(view.View(findings, study.sweep, findings.optimizers))
    if study.probe:
        from jaxlogreg.report import probes

        found += probes.pictures(study.probe)
    if isinstance(study.headline, Path | CrossValidation):
        found += paths.pictures(study.headline, study.spreads)
    return [*found, _coefficients(study).picture] if study.best else found


def prediction_pictures(study: Study) -> list[Picture]:
    return list(predictions.pictures(study.best, study.scored)) if study.best and study.scored else []


def tables(study: Study) -> list[Section]:
    if study.probe:
        (table,) = study.probe.tables()
        return [Section("Test scores" if study.probe.fitted[0].test else "The probes", table)]
    if not study.best:
        return [] if study.sweep else [Section("The fits", study.headline.summary())]
    coefficients = _coefficients(study)
    found = [Section("Coefficients", *coefficients.listing(study.best.summary(), "coefficients.csv"))]
    if study.bootstrap and study.bootstrap.is_counted.any():
        found.append(Section(study.bootstrap.answer, *coefficients.listing(study.bootstrap.summary(), "summary.json")))
    return found


def _coefficients(study: Study) -> Coefficients:
    assert study.best is not None
    validation = study.cross_validation
    has_two_choices = validation is not None and validation.simplest_index != validation.best_index
    simplest = validation.simplest if validation and has_two_choices else None
    return Coefficients(study.best, study.spreads, study.bootstrap, simplest)
