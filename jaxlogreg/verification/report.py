"""The results of gradient checks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.results.display import Displayed

LEAST_SIZE = 1e-2  # errors are relative to a gradient's largest component, or to this if that is smaller


class Check(NamedTuple):
    """One comparison. `found` and `expected` are the first coefficient's values at the first point."""

    path: str
    loss: str
    dtype: str
    check: str
    found: float
    expected: float
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # NaN fails


class Comparison(NamedTuple):
    """What a path gave at some points, beside what it should have. Both have the points first."""

    check: str
    found: np.ndarray
    expected: np.ndarray
    tolerance: float
    errors_by_step: np.ndarray | None = None  # for finite differences, their error at each of a range of steps

    def as_check(self, path: str, loss: str, dtype: str) -> Check:
        compared = self.found, self.expected
        found, expected = (np.reshape(np.asarray(each, float), (len(self.expected), -1)) for each in compared)
        shown = min(1, expected.shape[1] - 1)
        values = float(found[0, shown]), float(expected[0, shown])
        return Check(path, loss, dtype, self.check, *values, relative_error(found, expected), self.tolerance)


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest error of any point (the first axis), relative to that point's largest component."""
    found, expected = found.reshape(len(found), -1), expected.reshape(len(expected), -1)
    with np.errstate(invalid="ignore"):
        return float(np.max(np.abs(found - expected).max(1) / np.maximum(np.abs(expected).max(1), LEAST_SIZE)))


class Report(Displayed):
    """The result of a check. It is falsy if the check failed, so that it can be asserted."""

    @property
    def passed(self) -> bool:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, repr=False)
class GradientReport(Report):
    """It shows a line for each path, and every check that failed. `summary()` has them all."""

    checks: list[Check]
    device: str
    errors_by_step: dict[str, np.ndarray]  # of finite differences, for each loss

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def answer(self) -> str:
        failed, count = sum(not check.passed for check in self.checks), len(self.checks)
        verdict = f"{failed} of {count} gradient checks FAILED" if failed else f"All {count} gradient checks passed"
        return f"{verdict} on {self.device}."

    def summary(self) -> pa.Table:
        return _table(self.checks)

    def by_path(self) -> pa.Table:
        """For each path, one real value beside its formula, and the largest error of all its checks."""
        rows = []
        for path in dict.fromkeys(check.path for check in self.checks):
            own = [check for check in self.checks if check.path == path]
            values = {"gradient[1]": f"{own[0].found:+.7f}", "formula": f"{own[0].expected:+.7f}"}
            errors = {"checks": len(own), "largest error": f"{np.max([check.error for check in own]):.0e}"}
            rows.append({"path": path, **values, **errors, "result": _result(all(check.passed for check in own))})
        return pa.Table.from_pylist(rows)

    def tables(self) -> list[pa.Table]:
        failures = [check for check in self.checks if not check.passed]
        return [self.by_path(), _table(failures)] if failures else [self.by_path()]


def _table(checks: list[Check]) -> pa.Table:
    return pa.Table.from_pylist([check._asdict() | {"result": _result(check.passed)} for check in checks])


def _result(passed: bool) -> str:
    return "ok" if passed else "FAILED"
