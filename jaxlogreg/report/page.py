"""The page itself, which opens offline: every figure is inside it."""

import base64
import io
import warnings
from collections.abc import Iterable
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import pyarrow as pa

from jaxlogreg.data import account
from jaxlogreg.report import fits, predictions, style, sweeps
from jaxlogreg.report.style import Picture
from jaxlogreg.results.display import html_table
from jaxlogreg.studies.study import Study

SHOWN_SETTINGS = 15
SHOWN_ROWS = 200


def render(study: Study, results: dict[str, Any], config: str) -> dict[str, bytes]:
    """report.html and the figures, by their names in the run folder."""
    groups: dict[str, Iterable[Picture]] = {}
    tables = []
    if study.sweep:
        groups["The sweep"] = sweeps.pictures(study.sweep, study.critical_rate)
        tables.append(("The best rates and their safe ranges", html_table(study.sweep.rates)))
        tables.append(("Settings, best first", html_table(study.sweep.summary(), SHOWN_SETTINGS)))
    elif study.best:
        groups["The fit"] = fits.pictures(study, study.best)
    else:
        tables.append(("The fits", html_table(study.headline.summary(), SHOWN_ROWS)))
    if study.best and study.scored:
        groups["Predictions"] = predictions.pictures(study.best, study.scored)
        tables.append(("Coefficients", html_table(study.best.summary(), SHOWN_ROWS)))
    if study.bootstrap:
        tables.append((study.bootstrap.answer, html_table(study.bootstrap.summary(), SHOWN_ROWS)))

    (sections, files), facts = _drawn(groups), study.data.account
    run = {
        "results": results,
        "config": config,
        "is_repeatable": study.data.can_be_read_again,
        "account": account.sentence(facts),
        "columns": html_table(account.columns(facts), SHOWN_ROWS),
    }
    page = _filled(facts["target"], results["answer"], results["notes"], sections, tables, run)
    return files | {"report.html": page.encode()}


def of_tables(
    answer: str, notes: list[str], tables: list[tuple[str, pa.Table]], pictures: Iterable[Picture] = (), title: str = ""
) -> str:
    """A page that has no data behind it."""
    sections, _ = _drawn({"The best curves": pictures})
    whole = [(heading, html_table(table, len(table))) for heading, table in tables]
    return _filled(title or "Result", answer, notes, sections, whole, None)


def _drawn(groups: dict[str, Iterable[Picture]]) -> tuple[list[Any], dict[str, bytes]]:
    """The sections of the page that have figures, and the figures as files."""
    files, sections = {}, []
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's own fonts draw an SVG's text
        for title, pictures in groups.items():
            figures = []
            for picture in pictures:
                files[f"figures/{picture.name}.svg"] = svg = _saved(picture, "svg")
                if picture.name == "learning_rates":
                    files[f"figures/{picture.name}.png"] = _saved(picture, "png")
                figures.append((picture, base64.b64encode(svg).decode()))
            sections += [(title, figures)] if figures else []
    return sections, files


def _filled(title: str, answer: str, notes: list[str], sections: list[Any], tables: list[Any], run: Any) -> str:
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(title=title, answer=answer, notes=notes, sections=sections, tables=tables, run=run)


def _saved(picture: Picture, kind: str) -> bytes:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator") if kind == "svg" else ("Software",))
    picture.figure.savefig(buffer, format=kind, dpi=160, metadata=metadata)
    return buffer.getvalue()
