"""The built-in data sets."""

from importlib import resources

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import Data

TARGETS = {"breast_cancer": "diagnosis", "two_clusters": "y", "tumour_outlier": "diagnosis"}
SIDE = 500.0


def load(name: str, data: Data) -> pa.Table:
    if name == "two_clusters":
        return two_clusters(data.points, data.class_zero, data.source_seed)
    if name == "tumour_outlier":
        return tumour_outlier(data.points, data.outlier, data.source_seed)
    return breast_cancer()


def breast_cancer() -> pa.Table:
    """The Wisconsin diagnostic data: 30 measurements of each tumour. breast_cancer.md has the credit.

    >>> breast_cancer().shape
    (569, 31)
    """
    return pyarrow.csv.read_csv(
        pa.BufferReader(resources.files(__package__).joinpath("breast_cancer.csv").read_bytes())
    )


def two_clusters(points: int = 200, class_zero: int | None = None, seed: int = 0) -> pa.Table:
    """Points in a square of side 500, in two overlapping classes.

    Args:
        points: The number of rows.
        class_zero: How many of them lie toward the origin. By default, half.
        seed: The seed of the random numbers.

    >>> two_clusters(10).column_names
    ['x1', 'x2', 'y']
    """
    class_zero = points // 2 if class_zero is None else class_zero
    if not 0 < class_zero < points:
        raise InputError(f"class_zero must be from 1 to {points - 1}, so that each class has a point.")
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(points) >= class_zero)
    cutoff = random.uniform(0, SIDE / 1.1, points)
    x1, x2 = random.uniform(np.where(y, 1.1 * cutoff, 0), np.where(y, SIDE, 0.9 * cutoff), (2, points))
    return pa.table({"x1": x1, "x2": x2, "y": y.astype(int)})


def tumour_outlier(points: int = 200, outlier: bool = True, seed: int = 0) -> pa.Table:
    """Generated tumour sizes in centimetres, with overlapping classes.

    Args:
        points: The number of ordinary rows.
        outlier: Whether to add one far, malignant row.
        seed: The seed of the random numbers.

    >>> len(tumour_outlier(10))
    11
    """
    random = np.random.default_rng(seed)
    malignant = random.permutation(np.arange(points) >= 0.6 * points - 0.5)
    size = np.abs(random.normal(np.where(malignant, 4.5, 2.5), 0.7))
    if outlier:
        size, malignant = np.r_[size, 60.0], np.r_[malignant, True]
    return pa.table({"size": size, "diagnosis": np.where(malignant, "malignant", "benign")})
