"""The examples in the docs and docstrings run, and the docs cover what exists."""

import doctest
import importlib
import inspect
import re
import shlex
from pathlib import Path

import jax
import pytest

import jaxlogreg
from jaxlogreg.plan.sections import HOME

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```(python|sh|toml)\n(.*?)```", re.DOTALL)
WITH_DOCTESTS = [path for path in sorted(ROOT.glob("jaxlogreg/**/*.py")) if ">>>" in path.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_and_links_lead_somewhere(page, invoke):
    text, names = page.read_text("utf-8"), {}
    Path("configs").symlink_to(ROOT / "configs")
    for language, code in EXAMPLE.findall(text):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("example.toml").write_text(code)
            assert invoke("run", "example.toml").out
        else:
            for line in re.findall(r"^jaxlogreg (?!playground)(.*)", code, re.MULTILINE):
                assert any(invoke(*shlex.split(line, comments=True)))
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([^)#:]+)[)#]", text))


@pytest.mark.slow
@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: path.name)
def test_docstrings(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    results = doctest.testmod(module, extraglobs={"jaxlogreg": jaxlogreg, "jax": jax})
    assert results.attempted and not results.failed


def test_every_public_function_names_its_arguments_and_has_an_example():
    modules = {
        jaxlogreg: jaxlogreg.__all__,
        jaxlogreg.core: jaxlogreg.core.__all__,
        jaxlogreg.model: ["zeros", "logits", "probabilities", "predict", "loss"],
    }
    public = [inspect.unwrap(getattr(module, name)) for module, names in modules.items() for name in names]
    for function in filter(inspect.isfunction, public):
        assert ">>>" in function.__doc__, function.__name__
        assert [name for name in inspect.signature(function).parameters if f"{name}:" not in function.__doc__] == []


def test_every_setting_is_documented():
    text = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [key for key in HOME if f"`{key}`" not in text] == []
