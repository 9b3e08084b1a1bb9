"""The page itself, which opens offline: every figure, style and script is inside it."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from jaxlogreg.data import account
from jaxlogreg.report import contents, picture
from jaxlogreg.report.contents import Section
from jaxlogreg.report.picture import Picture
from jaxlogreg.results.display import html_table
from jaxlogreg.studies.study import Study

if TYPE_CHECKING:
    from jaxlogreg.studies.sweeps.result import Sweep

SHOWN_ROWS = 200
RATES = "learning_rates"  # names a sweep's one PNG, which holds its main figure if it has none of this name
OPTIONAL_PARTS = ("details", "sweep", "chosen_model", "predictions", "run", "config")


class Shown(NamedTuple):
    """A figure as the page holds it."""

    name: str
    title: str
    rendered: picture.Rendered
    is_wide: bool  # with several panels

    @classmethod
    def of(cls, drawing: Picture, formats: Sequence[str] = ("svg",)) -> "Shown":
        return cls(drawing.name, drawing.title, picture.render(drawing, formats), len(drawing.panels) > 1)

    @property
    def source(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.rendered.files["svg"]).decode()


def render(study: Study, results: dict[str, Any], config: str) -> dict[str, bytes]:
    """report.html and the figures, by their names in the run folder."""
    pictures = contents.main_pictures(study)
    main = _of_a_sweep(pictures) if study.sweep else list(map(Shown.of, pictures))
    # A probe is run for its scores, so they come before the coefficients of its anonymous columns.
    chosen_model = [main.pop()] if study.probe and study.best else []
    predictions = list(map(Shown.of, contents.prediction_pictures(study)))
    facts, (headline, details) = study.data.account, study.headline.answer_parts
    run = {
        "results": results,
        "is_repeatable": study.data.can_be_read_again,
        "account": account.sentence(facts),
        "columns": Section("", account.columns(facts)),
    }
    page = _filled(
        title=facts["target"],
        answer=headline,
        details=details,
        notes=results["notes"],
        main=main,
        sweep=study.sweep and _sweep_parts(study.sweep),
        tables=contents.tables(study),
        chosen_model=chosen_model,
        predictions=predictions,
        run=run,
        config=config,
    )
    return _figure_files(main + chosen_model + predictions) | {"report.html": page.encode()}


def of_data_sets(
    answer: str, notes: list[str], tables: list[Section], pictures: list[Picture], config: str
) -> dict[str, bytes]:
    """`render`, for several data sets."""
    main = _of_a_sweep(pictures) if pictures else []
    page = _filled(title="Several data sets", answer=answer, notes=notes, main=main, tables=tables, config=config)
    return _figure_files(main) | {"report.html": page.encode()}


def _of_a_sweep(pictures: list[Picture]) -> list[Shown]:
    from jaxlogreg.report.sweeps.figures import FOR_A_PAPER

    as_png = next((each for each in pictures if each.name == RATES), pictures[0])
    shown = []
    for each in pictures:
        is_wanted = {"svg": True, "png": each is as_png, "pdf": each.name in FOR_A_PAPER}
        shown.append(Shown.of(each, [kind for kind in is_wanted if is_wanted[kind]]))
    return shown


def _figure_files(figures: list[Shown]) -> dict[str, bytes]:
    return {
        f"figures/{RATES if kind == 'png' else shown.name}.{kind}": content
        for shown in figures
        for kind, content in shown.rendered.files.items()
    }


def of_tables(answer: str, notes: list[str], tables: list[Section], pictures: Iterable[Picture], title: str) -> str:
    """A page that has no data behind it."""
    return _filled(title=title, answer=answer, notes=notes, main=list(map(Shown.of, pictures)), tables=tables)


def figure_in_a_notebook(drawing: Picture) -> str:
    return _template("notebook.html.jinja").render(shown=Shown.of(drawing))


def _sweep_parts(sweep: "Sweep") -> dict[str, Any]:
    from jaxlogreg.report.sweeps import explorer, zones  # only a sweep waits for these

    has_best_rates = sweep.usable and sweep.findings.compares_rates
    return {
        "glossary": zones.glossary(sweep.findings),
        "target_percent": f"{100 * sweep.settings.train.target_gap:g}",
        "rates": Section("The best rates and their safe ranges", sweep.rates) if has_best_rates else None,
        "settings": Section("", sweep.summary()),
        "explorer": explorer.content(sweep),
    }


def _filled(**parts: Any) -> str:
    content: dict[str, Any] = dict.fromkeys(OPTIONAL_PARTS) | parts
    scripts = ["tables.js", *(["chart.js", "explorer.js"] if content["sweep"] else [])]
    script = "\n".join(map(_asset, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _template("report.html.jinja").render(
        style=_asset("report.css"),
        script=script,
        digest=digest,
        html_table=html_table,
        shown_rows=SHOWN_ROWS,
        **content,
    )


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(_asset(name))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")
