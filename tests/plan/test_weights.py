import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxlogreg.plan.weights import resample, split_rows, stratified_folds

counts = st.lists(st.integers(1, 60), min_size=1, max_size=4).map(lambda some: np.array([20, *some]))


@given(counts, st.integers(0, 99))
def test_a_split_is_a_stratified_partition(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    split = split_rows(y, 0.2, 0.3, seed)
    assert sorted(np.concatenate(split)) == list(range(len(y)))
    assert np.bincount(y[split.train]).all()
    assert np.abs(np.bincount(y[split.test], minlength=len(counts)) - 0.3 * counts).max() <= 1


@given(counts, st.integers(2, 7))
def test_folds_share_each_class_evenly(counts, folds):
    y = np.repeat(np.arange(len(counts)), counts)
    fold = stratified_folds(y, folds, 0)
    assert all(np.ptp(np.bincount(fold[y == label], minlength=folds)) <= 1 for label in range(len(counts)))


def test_a_replicate_depends_on_its_number_alone_and_draws_repeated_rows():
    weights = np.array([0.0, 30, 10, 0, 60])
    together = resample(weights, 3, range(400), are_counts=True)
    np.testing.assert_array_equal(together[7], resample(weights, 3, range(7, 8), are_counts=True)[0])
    assert (together.sum(1) == 100).all()
    np.testing.assert_allclose(together.var(0), weights * (1 - weights / 100), rtol=0.25)
