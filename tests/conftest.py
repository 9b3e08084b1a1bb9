import math
import os

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxlogreg.cli import commands, process
from jaxlogreg.cli.compilations import keep_compilations
from jaxlogreg.runtime import programs
from tests.helpers import as_text, passengers

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory, worker_id):
    """Compiling is most of the suite's time, so its workers and commands share one fresh cache."""
    base = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str(base if worker_id == "master" else base.parent)
    keep_compilations()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clean_csv(tmp_path):
    (tmp_path / "clean.csv").write_text(as_text(passengers()))
    return tmp_path / "clean.csv"


@pytest.fixture
def on_a_cpu():
    """For what holds only of a CPU's layout: its shuffles, its shapes and its shedding of trials."""
    with jax.default_device("cpu"):
        yield


@pytest.fixture
def compilations(monkeypatch):
    """The names of what XLA compiles during the test, in which nothing is forgotten to make room."""
    monkeypatch.setattr(programs, "MOST_PROGRAMS", math.inf)
    seen = []

    def note(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    yield seen
    jax.monitoring.unregister_event_duration_listener(note)


@pytest.fixture
def invoke(monkeypatch, capsys):
    """The command line in this process, without what it does to the process. Returns stdout and stderr."""
    monkeypatch.setattr(process, "reserve_stdout", lambda: None)

    def run(*arguments):
        assert not commands.app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    return run
