"""The page itself, which opens offline: every figure is inside it."""

import base64
import io
import warnings
from importlib import resources
from typing import Any

import jinja2
import matplotlib

from jaxlogreg.data import account
from jaxlogreg.report import fits, predictions, style, sweeps
from jaxlogreg.results.display import html_table
from jaxlogreg.studies.study import Study


def render(study: Study, results: dict[str, Any], config: str) -> dict[str, bytes]:
    """report.html and the figures, by their names in the run folder."""
    files, sections = {}, []
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's own fonts draw an SVG's text
        groups: dict[str, Any] = {"The sweep": sweeps.pictures(study.sweep, study.critical_rate)} if study.sweep else {}
        if study.best and study.scored:
            groups |= {} if study.sweep else {"The fit": fits.pictures(study, study.best)}
            groups["Predictions"] = predictions.pictures(study.best, study.scored)
        for title, pictures in groups.items():
            figures = []
            for picture in pictures:
                files[f"figures/{picture.name}.svg"] = svg = _saved(picture, "svg")
                if picture.name == "learning_rates":
                    files[f"figures/{picture.name}.png"] = _saved(picture, "png")
                figures.append((picture, base64.b64encode(svg).decode()))
            sections.append((title, figures))

    tables = [("Settings, best first", html_table(study.sweep.summary(), 15))] if study.sweep else []
    tables += [("Coefficients", html_table(study.best.summary(), 200))] if study.best else []
    tables += [(study.bootstrap.answer, html_table(study.bootstrap.summary(), 200))] if study.bootstrap else []
    facts = study.data.account
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        results=results, sections=sections, tables=tables, config=config, facts=facts,
        account=account.sentence(facts), columns=html_table(account.columns(facts), 200),
    )  # fmt: skip
    return files | {"report.html": page.encode()}


def _saved(picture: style.Picture, kind: str) -> bytes:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator") if kind == "svg" else ("Software",))
    picture.figure.savefig(buffer, format=kind, dpi=160, metadata=metadata)
    return buffer.getvalue()
