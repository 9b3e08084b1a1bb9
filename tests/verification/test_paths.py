import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from jaxlogreg import InputError, check_gradients
from jaxlogreg.core import implicit
from jaxlogreg.core.matrix import Block
from jaxlogreg.descent import batches, loop
from jaxlogreg.runtime import sparse
from jaxlogreg.runtime.host_matrix import HostBlock
from jaxlogreg.verification import descent_paths, engine_checks, exact_paths, formulas, samples
from tests.helpers import problem


def right(z, y):
    return jax.nn.softplus((1 - 2 * y) * z)


def of_probability(h, y):
    return -y * jnp.log(h) - (1 - y) * jnp.log(1 - h)


def failures(report):
    assert not report and not report.passed and "FAILED" in repr(report)
    return " | ".join(f"{check.dtype} {check.check}" for check in report.checks if not check.passed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "derivative", "where"),
    [
        (lambda z, y: jnp.maximum(z, 0) - z * y + jnp.log1p(jnp.exp(-jnp.abs(z))), None, "at logit 0"),
        (
            lambda z, y: of_probability(jax.nn.sigmoid(z), y),
            None,
            "float32 autodiff against (h − y)·x at extreme logits",
        ),
        (lambda z, y: of_probability(jnp.clip(jax.nn.sigmoid(z), 1e-7, 1 - 1e-7), y), None, "at extreme logits"),
        (lambda z, y: jax.nn.softplus(-y * z), None, "does not fall toward"),
        (lambda z, y: 1.001 * right(z, y), lambda z, y: expit(z) - y, "float32 step against your derivative"),
    ],
)
def test_planted_wrong_losses_are_caught(loss, derivative, where):
    assert where in failures(check_gradients(loss, derivative))


def test_a_right_loss_passes_however_near_a_built_in_one_and_on_the_users_rows():
    X, y = problem()
    assert check_gradients(lambda z, y: 0.999 * right(z, y) + 0.001 * right(z, 1 - y), X=X * [1e-6, 1, 1e9], y=y).passed


def test_a_loss_that_must_overflow_is_not_blamed_for_it():
    assert check_gradients(lambda z, y: jnp.exp((1 - 2 * y) * z)).passed


def negated_when(condition):
    """A fault in the engine's own batch loss, on the path that `condition` picks."""

    def plant(original):
        def faulty(examples, rows, start, loss, window, *more):
            def of_batch(params):
                value, gradient = original(examples, rows, start, loss, window, *more)(params)
                return value, jax.tree.map(lambda part: jnp.where(condition(rows, window), -part, part), gradient)

            return of_batch

        return faulty

    return loop, "batch_loss", plant


def scaled(owner, name):
    return owner, name, lambda original: lambda *given: jax.tree.map(lambda part: 1.001 * part, original(*given))


def steps(path):
    reference, tolerance = formulas.BUILT_IN["cross_entropy"], engine_checks.STEP_TOLERANCE[path.dtype]
    return lambda sample: descent_paths.compare(path, "cross_entropy", reference, sample, tolerance)


FAULTS = {
    "minibatch": (negated_when(lambda rows, window: window is not None), steps(descent_paths.MINIBATCH)),
    "short last batch": (negated_when(lambda rows, window: rows.count < window), steps(descent_paths.MINIBATCH)),
    "full batch": (negated_when(lambda rows, window: window is None), steps(descent_paths.FULL_BATCH)),
    "sparse minibatch": (scaled(sparse.SparseBatch, "__rmatmul__"), steps(descent_paths.SPARSE)),
    "a GPU's layout": (
        negated_when(lambda rows, window: isinstance(rows.bound, batches.Fixed)),
        steps(descent_paths.GPU_LAYOUT),
    ),
    "exact solver": (scaled(Block, "pull_back"), lambda rows: exact_paths.compare_solver(rows, False)),
    "sparse exact solver": (scaled(HostBlock, "pull_back"), lambda rows: exact_paths.compare_solver(rows, True)),
    "through core.solve": (scaled(implicit, "_slope"), exact_paths.compare_implicit),
}


@pytest.mark.slow
@pytest.mark.parametrize("path", FAULTS)
def test_a_fault_planted_in_each_path_is_caught_there(path, monkeypatch):
    (owner, name, plant), compare = FAULTS[path]
    monkeypatch.setattr(owner, name, plant(getattr(owner, name)))
    # Fresh compilations see the fault, and are gone after the test.
    monkeypatch.setattr(loop, "compiled_advance", loop.compiled_advance.__wrapped__)
    if owner in (implicit, Block):
        jax.clear_caches()
    checks = [comparison.as_check(where, "", "") for where, comparison in compare(samples.generated(2))]
    if owner in (implicit, Block):
        jax.clear_caches()
    failed = {check.path for check in checks if not check.passed}
    assert path in failed and (path == "minibatch" or failed == {path})


@pytest.mark.slow
def test_verify_prints_a_dozen_lines_with_real_values_for_every_path(invoke):
    lines = invoke("verify").out.splitlines()
    assert len(lines) <= 14 and "checks passed on" in lines[-1]
    assert all(any(line.startswith(path) for line in lines) for path in FAULTS)
    sample = samples.generated(2)
    rows, theta = np.c_[np.ones(48), sample.X], sample.points()[0, 0]
    assert f"{(sample.weights * (expit(rows @ theta) - sample.y)) @ rows[:, 1] / 48:+.7f}" in "".join(lines)
    whole = invoke("verify", "--all").out
    assert all(word in whole for word in ("squared_error, softmax", "float32", "Hessian", "finite differences"))


def test_data_in_place_of_a_loss_is_explained():
    with pytest.raises(InputError, match=r"check_gradients\(X=X, y=y\)"):
        check_gradients(*problem())
    with pytest.raises(InputError, match="pass it as gradient="):
        check_gradients(lambda theta, X, y: theta)
