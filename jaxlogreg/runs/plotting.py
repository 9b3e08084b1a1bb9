"""The figures of any result, for `plot` and for notebooks."""

import html

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxlogreg.errors import InputError, listing
from jaxlogreg.report import contents, gradients, page, picture
from jaxlogreg.report.coefficients import Coefficients
from jaxlogreg.report.picture import Picture
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed
from jaxlogreg.studies.study import study_of


def pictures(result: Displayed) -> list[Picture]:
    """The main one comes first."""
    if study := getattr(result, "study", None) or study_of(result):
        return contents.main_pictures(study) + contents.prediction_pictures(study)
    if isinstance(result, Classifier):
        return [Coefficients(result).picture]
    errors = getattr(result, "errors_by_step", None)
    return [gradients.picture(errors)] if errors else []


def plot(result: Displayed, name: str | None, axes: Axes | None) -> Figure:
    by_name = {each.name: each for each in pictures(result)}
    if axes is not None and not isinstance(axes, Axes):
        raise InputError(
            f"ax must be one matplotlib Axes, not {type(axes).__name__}. Of several, pass one: ax=axes[0]."
        )
    if isinstance(name, Axes):
        raise InputError("The first argument of plot is a figure's name. Pass the axes as ax=.")
    if name is not None and name not in by_name:
        raise InputError(f"This result has no figure {name!r}. Choose from {listing(list(by_name), len(by_name))}.")
    chosen = by_name[name or next(iter(by_name))]
    if axes is None:
        return picture.as_figure(chosen)
    picture.draw_on(chosen, axes)
    return axes.figure.figure  # the root, if the axes are in a subfigure


def main_figure_as_html(result: Displayed) -> str:
    try:
        return "".join(map(page.figure_in_a_notebook, pictures(result)[:1]))
    except InputError as error:  # the data have changed, but the rest of the result is still worth showing
        return f"<p>{html.escape(str(error))}</p>"
