import errno
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from jaxlogreg import InputError, run
from jaxlogreg.descent import chunk
from tests.helpers import COMMAND, problem

SWEEP = shlex.split("sweep two_clusters --optimizer sgd --learning-rate 0.01,0.1 --seed 0,1,2,3,4,5 --epochs 3000")


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_result(stop, invoke, monkeypatch):
    def hear_interrupts():  # a test run in the background inherits them ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)

    process = subprocess.Popen(
        [*COMMAND, *SWEEP, "--out", "broken"], stderr=subprocess.PIPE, text=True, preexec_fn=hear_interrupts
    )
    while not list(Path("broken").glob(".chunks/*.npz")):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(stop)
    said = process.communicate(timeout=60)[1]
    kept = len(list(Path("broken").glob(".chunks/*.npz")))
    assert not Path("broken/summary.json").exists() and (stop == signal.SIGKILL or "--resume" in said)

    with pytest.raises(InputError, match=r"Cannot resume.*config changed"):
        invoke(*SWEEP, "--out", "broken", "--resume", "--l2", 1)
    ran, run_chunk = [], chunk.train
    monkeypatch.setattr(chunk, "train", lambda *given: ran.append(1) or run_chunk(*given))
    invoke(*SWEEP, "--out", "broken", "--resume")
    resumed = len(ran)
    invoke(*SWEEP, "--out", "whole")
    assert resumed == len(ran) - resumed - kept
    for name in ("trials.csv", "history.csv", "model.json"):
        assert Path("broken", name).read_bytes() == Path("whole", name).read_bytes()


def test_a_full_disk_leaves_whole_files_and_changed_data_is_not_resumed(invoke, clean_csv, monkeypatch):
    arguments = ["fit", clean_csv, "--target", "survived", "--bootstrap", 9, "--out", "run", "--resume"]
    writes = iter(range(2))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(os, "fsync", fsync)
        invoke(*arguments)
    assert {path.name for path in snapshot("run")} == {".run.json", "replicates-0-9.2.npz"}
    original = clean_csv.read_text()
    clean_csv.write_text(original.replace("yes", "no", 1))
    with pytest.raises(InputError, match="the data changed"):
        invoke(*arguments)
    clean_csv.write_text(original)
    assert "9 of 9 bootstrap replicates" in invoke(*arguments).out


def test_a_refusal_to_resume_names_its_true_cause(invoke):
    with pytest.raises(InputError, match="no run to resume"):
        invoke("fit", "two_clusters", "--resume")
    invoke("fit", "two_clusters")
    with pytest.raises(InputError, match="the config changed: 'l2'"):
        invoke("fit", "two_clusters", "--l2", 1, "--resume")
    (marker,) = Path("runs").glob("*/.run.json")
    marker.write_text('{"data": "0", "config": "0", "results": {}}')
    with pytest.raises(InputError, match="an earlier release made"):
        invoke("fit", "two_clusters", "--resume")


def test_neither_another_run_nor_a_users_file_is_overwritten(invoke):
    invoke("fit", "two_clusters", "--out", "run")
    Path("mine").mkdir()
    Path("mine/config.toml").write_text("mine")
    before = snapshot(".")
    for out in ("run", "mine", "mine/config.toml"):
        with pytest.raises(InputError, match="Choose another folder"):
            invoke("fit", "two_clusters", "--l2", 1, "--out", out)
    assert snapshot(".") == before
    Path("run/model.json").write_text("edited")
    with pytest.raises(InputError, match="was edited"):
        invoke("fit", "two_clusters", "--out", "run")


def test_a_run_with_no_answer_leaves_its_folder_free(invoke):
    with pytest.raises(InputError, match="separation"):
        invoke("fit", "breast_cancer", "--l2", "0,1", "--out", "run")
    assert "Penalised fit" in invoke("fit", "breast_cancer", "--l2", 1, "--out", "run").out


def test_a_file_of_weights_is_found_beside_its_config_and_is_part_of_the_data():
    X, y = problem()
    weights = np.linspace(0.5, 1.5, len(y))
    Path("inner").mkdir()
    for name, values in {"X": X, "y": y, "w": weights}.items():
        np.save(f"inner/{name}.npy", values)
    Path("inner/a.toml").write_text('[data]\nsource = "X.npy"\ntarget = "y.npy"\nweights = "w.npy"')
    expected = LogisticRegression(C=1e12, tol=1e-12, solver="newton-cg").fit(X, y, weights)
    np.testing.assert_allclose(run("inner/a.toml", "out").coef, expected.coef_[0], atol=1e-6)
    np.save("inner/w.npy", weights[::-1])
    with pytest.raises(InputError, match="the data changed"):
        run("inner/a.toml", "out", resume=True)
