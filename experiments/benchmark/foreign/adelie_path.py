"""A lasso path by adelie, on the better of one thread and all. `peers._foreign` gives the layout of the file."""

import os
import sys
import time

import adelie
import numpy as np
from scipy import sparse

numbers = np.fromfile(sys.argv[1])
(rows, columns, count), tol, is_sparse = numbers[:3].astype(int), numbers[3], numbers[5]
strengths, y, values = np.split(numbers[6:], [count, count + rows])
X = values.reshape(columns, rows).T
X = adelie.matrix.sparse(sparse.csc_matrix(X)) if is_sparse else X
tight = {"tol": tol, "irls_tol": tol} if tol else {}


def solve(threads):
    start = time.perf_counter()
    state = adelie.grpnet(
        X, adelie.glm.binomial(y), lmda_path=strengths, early_exit=False, progress_bar=False, n_threads=threads,
        max_iters=10**8, **tight,
    )  # fmt: skip
    return time.perf_counter() - start, state


seconds, state = min((solve(threads) for threads in {1, os.cpu_count()}), key=lambda run: run[0])
np.r_[seconds, np.column_stack([state.intercepts, state.betas.toarray()]).ravel()].tofile(sys.argv[1])
