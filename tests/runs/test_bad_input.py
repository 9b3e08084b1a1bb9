"""Bad input is explained before anything is compiled or written."""

from pathlib import Path

import numpy as np
import optax
import pytest

import jaxlogreg
from jaxlogreg import InputError
from tests.helpers import command, problem

X, y = problem(50, 17)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep two_clusters --set train.learning_rat=1", "Did you mean 'train.learning_rate'"),
        ("sweep two_clusters --set model.epochs=1", "Did you mean 'train.epochs'"),
        ("sweep two_clusters --learning-rate -1", "must be a positive number, not -1"),
        ("sweep two_clusters --learning-rate nan", "must be a positive number"),
        ("sweep two_clusters --set sweep.l2=[]", "is empty"),
        ("sweep two_clusters --set sweep.l2={log=[1,2],count=9999}", "the limit is 100,000"),
        ("sweep two_clusters --set sweep.l2={log=[1,2],count=99999999999}", "the limit of 100,000"),
        ("sweep two_clusters --epochs 999999", "the limit is 250,000,000"),
        ("sweep two_clusters --optimizer sgd --set train.momentum=0.9", "affects no trial"),
        ("sweep two_clusters --batch-size full --seed 1,2", "affects no trial"),
        ("sweep two_clusters --optimizer adamm", "Did you mean 'adam"),
        ("sweep two_clusters --optimizer sam", "wraps one"),
        ("sweep two_clusters --optimizer dpsgd", "a gradient for each row"),
        ("sweep two_clusters --optimizer sgd --set train.b1=0.8", "affects no trial"),
        ("sweep two_clusters --set train.b2=1", "under 1"),
        ("sweep two_clusters --steps 5 --epochs 5", "train.steps takes its place"),
        ("sweep two_clusters --firth", "affects no trial"),
        ("fit two_clusters --epochs 3", "affects no trial"),
        ("sweep two_clusters --l1 0.1 --optimizer adam", "l1 needs the optimizer 'sgd'"),
        ("fit two_clusters --firth --l2 1", "itself a penalty"),
        ("fit two_clusters --features x1,x3", "no column 'x3'"),
        ("fit absent.csv --target y", "No file"),
        ("fit clean.csv", "--target"),
        ("run absent.toml", "Cannot read the config"),
        ("run clean.csv", "not valid TOML"),
        ("fit two_clusters --processes 2", "together"),
    ],
)
def test_commands(arguments, message, invoke, compilations, clean_csv):
    with pytest.raises(InputError, match=message):
        invoke(*arguments.split(), "--out", "out")
    assert not compilations and not Path("out").exists()


@pytest.mark.parametrize(
    ("X", "y", "keys", "message"),
    [
        (np.where(np.equal(X, X[7, 2]), np.nan, X), y, {}, "'x3', row 8: nan is not finite"),
        (X, y[:-1], {}, "50 rows, but y has 49"),
        (X, np.c_[y, y], {}, "one value a row"),
        (X[:, 0], y, {}, "shape"),
        (X, y * 0, {}, "one class"),
        (X, X[:, 0], {}, "looks continuous"),
        (X, y, {"weights": -np.ones(50)}, "not a weight"),
        (X, y, {"epoch": 3}, "Did you mean 'epochs'"),
        (X, y, {"optimizer": optax.adam(0.1)}, "function of the learning rate"),
        (X, y, {"optimizer": {"mine": lambda: None}}, "'mine'.*TypeError"),
        (X, y, {"optimizer": lambda rate: rate}, "must return an optax transformation"),
        (X, y, {"optimizer": "schedule_free_sgd", "schedule": "cosine"}, "is schedule-free"),
        (X, y, {"loss": lambda z, y: np.exp(z)}, "'custom_loss'.*jax.numpy"),
        (X, y, {"split": ["train"] * 49 + ["dev"]}, "row 50.*train, validation or test"),
        (X, y, {"split": np.where(y, "train", "test")}, "no train row of the class 0"),
        (X, y, {"steps": 3, "warmup": 5}, "3 steps make only"),
        (X, y, {"loss": lambda z, y: z * np.ones(2)}, "one number"),
    ],
)
def test_python(X, y, keys, message, compilations):
    with pytest.raises(InputError, match=message):
        jaxlogreg.sweep(X, y, **keys)
    assert not compilations


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("fit breast_cancer", 2, "separation"),
        ("fit two_clusters --distributed", 2, "no SLURM or Open MPI launch"),
        ("fit two_clusters --device gpu", 2, "no GPU"),
        ("fit two_clusters --device abacus", 2, "no backend 'abacus'"),
        ("sweep two_clusters --optimizer sgd --seed 0 --learning-rate 1e9 --l2 1", 1, "No trial is usable"),
    ],
)
def test_exit_status_without_a_traceback(arguments, status, message):
    done = command(*arguments.split(), env={"JAX_PLATFORMS": "cpu"})
    assert done.returncode == status and message in done.stderr and "Traceback" not in done.stderr
