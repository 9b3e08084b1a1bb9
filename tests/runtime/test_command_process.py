"""A command as a process: what it imports, its streams, its signals and its compilation cache."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import jaxlogreg
from jaxlogreg import InputError
from jaxlogreg.cli.compilations import CACHE_BYTES
from jaxlogreg.data import dataset
from tests.helpers import COMMAND, command

HEAVY = {"jax", "optax", "pyarrow", "scipy", "matplotlib", "numpy"}
FIT = ["fit", "two_clusters", "--l2", "1", "--json"]


def imported_by(program, *arguments):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = subprocess.run([sys.executable, "-c", f"{listing}\n{program}", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["--version"]], ids=" ".join)
def test_help_imports_nothing_heavy(arguments):
    modules = imported_by("from jaxlogreg.cli import main; main()", *arguments)
    assert "typer" in modules and not modules & HEAVY


@pytest.mark.slow
def test_a_command_imports_only_what_it_uses():
    unused = {"optax", "pandas", "jaxlogreg.descent", "jaxlogreg.studies.sweeps", "jaxlogreg.verification"}
    modules = imported_by("from jaxlogreg.cli import main; main()", *FIT, "--out", "run")
    assert "jaxlogreg.exact" in modules and not modules & unused
    modules = imported_by("from jaxlogreg.cli import main; main()", "predict", "run", "two_clusters")
    assert "jaxlogreg.results" in modules and not modules & {*unused, "jaxlogreg.exact", "matplotlib"}


def test_the_package_lists_its_names_before_it_imports_them():
    modules = imported_by("import jaxlogreg; assert set(jaxlogreg.__all__) <= set(dir(jaxlogreg))")
    assert "jaxlogreg" in modules and not modules & HEAVY
    assert all(hasattr(jaxlogreg, name) for name in jaxlogreg.__all__) and not hasattr(jaxlogreg, "fitt")


def test_ctrl_c_during_the_imports_prints_nothing():
    program = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] == "jaxlib" and signal.raise_signal(signal.SIGINT))
from jaxlogreg.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", program, *FIT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "")


@pytest.mark.parametrize("arguments", [["--help"], FIT], ids=["help", "fit"])
def test_a_closed_pipe_ends_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE, text=True, timeout=120)
    os.close(writer)
    assert done.returncode == 128 + signal.SIGPIPE and "Error" not in done.stderr


def test_a_sign_that_stdout_cannot_encode_is_spelt_out():
    done = command("verify", "--help", env={"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert done.returncode == 0 and "\\u2212" in done.stdout, done.stderr


@pytest.mark.slow
def test_a_broken_entry_of_the_compilation_cache_is_replaced_in_silence(tmp_path):
    own_cache = {"XDG_CACHE_HOME": str(tmp_path)}
    command(*FIT, env=own_cache)
    broken = max(Path("jaxlogreg").glob("*-cache"), key=lambda path: path.stat().st_size)
    broken.write_bytes(broken.read_bytes()[:100])
    done = command(*FIT, env=own_cache)
    assert done.returncode == 0 and "Warning" not in done.stderr
    assert broken.stat().st_size > 100


def test_a_full_compilation_cache_starts_afresh(tmp_path):
    Path("jaxlogreg").mkdir(0o700)
    with Path("jaxlogreg/old-cache").open("wb") as file:
        file.truncate(CACHE_BYTES + 1)
    assert command(*FIT, env={"XDG_CACHE_HOME": str(tmp_path)}).returncode == 0
    assert 0 < sum(path.stat().st_size for path in Path("jaxlogreg").iterdir()) < CACHE_BYTES


@pytest.mark.parametrize("out", ["file/run", "link/run"])
def test_a_folder_that_cannot_be_written_is_refused_before_the_data_are_read(out, invoke, monkeypatch):
    Path("file").touch()
    Path("link").symlink_to("nowhere")
    monkeypatch.delattr(dataset, "prepare")
    with pytest.raises(InputError, match=f"Cannot write to {out}"):
        invoke(*FIT, "--out", out)
