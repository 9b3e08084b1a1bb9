"""The benchmark's data, and the one measure of accuracy that every solver is held to."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

CLASSES_A_FAMILY = 5

Data = tuple[Any, np.ndarray]


def _labels(logits: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (random.random(len(logits)) < expit(2 * logits / logits.std() - 1)).astype(int)


def independent(rows: int, columns: int) -> Data:
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns), np.float32)
    return X, _labels(X @ random.standard_normal(columns, np.float32), random)


def correlated(rows: int, columns: int, nonzero: int | None = None, classes: int = 2, seed: int = 0) -> Data:
    """Each column is 0.9 of the one before, plus noise. The true weights do not depend on the seed."""
    random, truth = np.random.default_rng(seed), np.random.default_rng(12345)
    X = random.standard_normal((rows, columns))
    for block in np.array_split(X, rows // 2000 + 1):
        for column in range(1, columns):
            block[:, column] = 0.9 * block[:, column - 1] + 0.19**0.5 * block[:, column]
    if classes > 2:
        logits = X @ truth.standard_normal((columns, classes))
        return X, np.argmax(2 * logits / logits.std() + random.gumbel(size=logits.shape), 1)
    weights = truth.standard_normal(columns) * (truth.permutation(columns) < (nonzero or columns))
    return X, _labels(X @ weights, random)


def embeddings(rows: int, columns: int, classes: int) -> Data:
    X, y = embeddings_on_device(rows, columns, classes)
    return np.array(X), y


def embeddings_on_device(rows: int, columns: int, classes: int) -> tuple[jax.Array, np.ndarray]:
    """Rows of unit length in float32, like an encoder's: the spectrum falls, and classes come in confusable families.

    Independent Gaussian columns would converge far sooner than real embeddings do.
    """
    y = np.random.default_rng(0).permutation(rows) % classes
    return _embedded(jax.random.key(0), y, columns, classes), y


@partial(jax.jit, static_argnums=(2, 3))
def _embedded(key: jax.Array, y: jax.Array, columns: int, classes: int) -> jax.Array:
    def normal(number: int, rows: int) -> jax.Array:
        return jax.random.normal(jax.random.fold_in(key, number), (rows, columns), jnp.float32)

    family = jnp.arange(classes) // CLASSES_A_FAMILY
    centres = 0.7 * normal(0, 1) + 0.6 * normal(1, classes)[family] + 0.3 * normal(2, classes)
    spectrum = (8 + jnp.arange(columns, dtype=jnp.float32)) ** -1.0
    # Each class varies along axes of its own, and some rows stray much further than others.
    strays = jnp.exp(0.4 * jax.random.normal(jax.random.fold_in(key, 6), (len(y), 1), jnp.float32))
    noise = 0.45 * normal(3, len(y)) * jnp.exp(0.7 * normal(5, classes))[y] * strays
    X = ((centres[y] + noise) * spectrum) @ normal(4, columns)
    return X / jnp.linalg.norm(X, axis=1, keepdims=True)


def shots(data: Data, count: int, seed: int = 0) -> Data:
    """So many rows of each class, class by class."""
    X, y = data
    random = np.random.default_rng(seed)
    rows = np.concatenate([random.choice(np.flatnonzero(y == label), count, replace=False) for label in np.unique(y)])
    return X[rows], y[rows]


def scattered(rows: int, columns: int, entries: int) -> Data:
    random = np.random.default_rng(0)
    places = random.integers(columns, size=rows * entries, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * entries
    X = sparse.csr_matrix((random.standard_normal(rows * entries), places, starts), (rows, columns))
    X.sum_duplicates()
    return X, _labels(X @ random.standard_normal(columns), random)


def thinly_filled(rows: int, columns: int, classes: int = 2) -> Data:
    """A sparse table with 5% of its entries filled, of which ten columns matter."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns)) * (random.random((rows, columns)) < 0.05)
    logits = X[:, :10] @ random.standard_normal((10, classes))
    return sparse.csr_matrix(X), np.argmax(2 * logits / logits.std() + random.gumbel(size=logits.shape), 1)


def sorted_by_label(data: Data) -> Data:
    order = np.argsort(data[1], kind="stable")
    return data[0][order], data[1][order]


def residual(X: Any, y: np.ndarray, coef: Any, intercept: Any, l1: Any = 0.0, l2: Any = 0.0) -> float:
    """The largest component of the least subgradient, over one fit or over a fit for each strength."""
    outputs, columns = y.max() + 1 if y.max() > 1 else 1, X.shape[1]
    coef = np.reshape(coef, (-1, outputs, columns))
    l1 = np.reshape(l1, (-1, 1, 1))
    l2 = np.reshape(l2, (-1, 1, 1))
    X = X if sparse.issparse(X) else np.asarray(X, float)
    logits = (X @ coef.reshape(-1, columns).T + np.ravel(intercept)).reshape(len(y), -1, outputs)
    errors = (
        softmax(logits, 2) - (y[:, None, None] == np.arange(outputs))
        if outputs > 1
        else expit(logits) - y[:, None, None]
    )
    gradient = (errors.reshape(len(y), -1).T @ X).reshape(coef.shape) / len(y) + l2 * coef
    least = np.where(coef != 0, gradient + l1 * np.sign(coef), gradient - np.clip(gradient, -l1, l1))
    return float(max(np.abs(least).max(), np.abs(errors.mean(0)).max()))


def lasso_strengths(X: Any, y: np.ndarray, lowest: float) -> np.ndarray:
    """From the strength that zeroes every coefficient, down to `lowest` times that."""
    targets = np.eye(y.max() + 1)[y]
    return np.abs((targets - targets.mean(0)).T @ X).max() / len(y) * np.geomspace(1, lowest, 50)


def with_a_category(rows: int, levels: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A table of three numbers and one category, all of which matter."""
    random = np.random.default_rng(0)
    numbers, level = random.standard_normal((3, rows)), random.permutation(rows) % levels
    table = {"shop": np.char.add("s", level.astype(str)), **dict(zip("abc", numbers, strict=True))}
    return table, _labels(numbers.sum(0) + random.standard_normal(levels)[level], random)
