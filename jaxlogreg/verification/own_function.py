"""Calling a user's function under one convention."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.errors import InputError
from jaxlogreg.plan.own_files import describe_error, file_of
from jaxlogreg.results.display import printable
from jaxlogreg.verification import signatures
from jaxlogreg.verification.conventions import Convention
from jaxlogreg.verification.outputs import Output, flatten
from jaxlogreg.verification.signatures import Role, Signature
from jaxlogreg.verification.textbook import Textbook

STAR_FOR_AT = "If you wrote * for a matrix product, write @: * multiplies element by element."


class CallError(InputError):
    """The function raised an error, or returned something that cannot be used."""


@dataclass(frozen=True)
class OwnFunction:
    what: str  # "gradient" or "objective"
    function: Callable[..., Any]
    signature: Signature
    convention: Convention
    textbook: Textbook

    @property
    def has_bias(self) -> bool:
        return self.signature.find(Role.BIAS) is not None

    def inputs(self, theta: Any, y: np.ndarray | None = None) -> dict[Role, Any]:
        sample = self.textbook.sample
        labels = sample.y if y is None else y
        return self.convention.inputs(theta, self.textbook.X, labels, sample.classes, self.has_bias)

    def __call__(self, theta: Any, strength: float, y: np.ndarray | None = None) -> list[Output]:
        """The outputs at θ (logits, terms), for the sample's labels or for `y`."""
        inputs: dict[Role, Any] = self.inputs(theta, y) | {Role.STRENGTH: float(strength)}
        if not self.convention.layout.is_by_row:
            return self._outputs(inputs)
        rows = zip(inputs[Role.X], inputs[Role.Y], strict=True)
        by_row = [self._outputs(inputs | {Role.X: x, Role.Y: label}) for x, label in rows]
        return [
            Output(sum(output.value for output in same) / len(by_row), same[0].part)
            for same in zip(*by_row, strict=True)
        ]

    def describe_call(self) -> str:
        inputs = self.inputs(self.textbook.points[0])
        if self.convention.layout.is_by_row:
            inputs |= {Role.X: inputs[Role.X][0], Role.Y: inputs[Role.Y][0]}
        given = []
        for argument in self.signature.arguments:
            shape = np.shape(inputs.get(argument.role, 0.0))
            meaning = "" if argument.name == argument.role else f" (as {argument.role})"
            given.append(f"{argument.name}{meaning} {f'of shape {shape}' if shape else 'a number'}")
        has_ones = not (self.has_bias or self.convention.adds_ones)
        intercept = "the first column of X is ones, for the intercept" if has_ones else "X has no column of ones"
        return f"The {self.what} was called with {', '.join(given)}, where {intercept}."

    def _outputs(self, inputs: dict[Role, Any]) -> list[Output]:
        try:
            with _quietly_in_float64():
                outputs = flatten(self._result(inputs))
        except (Exception, SystemExit) as error:  # the function is the user's, and may fail in any way
            raise CallError(printable(self._explain(error))) from error
        if not outputs or any(output.value is None for output in outputs):
            raise CallError(f"The {self.what} returned None, or nothing. End it by returning its result.")
        for value in (output.value for output in outputs):
            if not _is_numeric(value):
                raise CallError(f"The {self.what} returned a {type(value).__name__}. Return real numbers.")
        return outputs

    def _result(self, inputs: dict[Role, Any]) -> Any:
        """The function on copies, which it may change: as NumPy arrays or, if it cannot take those, as JAX's."""
        try:
            return self._apply(inputs, np.copy)
        except AttributeError as error:
            if not isinstance(error.obj, np.ndarray):
                raise
        import jax

        with jax.enable_x64(True):
            return self._apply(inputs, jax.numpy.asarray)

    def _apply(self, inputs: dict[Role, Any], convert: Callable[[np.ndarray], Any]) -> Any:
        given = {role: convert(value) if isinstance(value, np.ndarray) else value for role, value in inputs.items()}
        positional = [given[each.role] for each in self.signature.arguments if not each.by_keyword]
        keywords = {each.name: given[each.role] for each in self.signature.arguments if each.by_keyword}
        return self.function(*positional, **keywords)

    def _explain(self, error: BaseException) -> str:
        sentences = [f"The {self.what} raised {describe_error(error, file_of(self.function))}.", self.describe_call()]
        if "broadcast" in str(error):
            sentences.append(STAR_FOR_AT)
        if self.signature.is_assumed:
            sentences.append(signatures.UNCLEAR_NAMES)
        elif self.textbook.sample.classes == 2 and isinstance(error, ValueError | IndexError | TypeError):
            sentences.append("If it is for softmax, pass classes=3.")
        return " ".join(sentences)


@contextmanager
def _quietly_in_float64() -> Iterator[None]:
    """A convention that does not suit a function makes it warn. JAX is not imported for a function that needs none."""
    jax = sys.modules.get("jax")
    with jax.enable_x64(True) if jax else nullcontext(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _is_numeric(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return (dtype if isinstance(dtype, np.dtype) else np.asarray(value).dtype).kind in "fiub"
