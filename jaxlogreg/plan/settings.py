"""The settings of an experiment. Config keys and Python keywords are validated here, once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jaxlogreg.errors import InputError, suggestion

MAX_TRIALS = 100_000
MAX_EPOCHS = 1_000_000
AUTO = "auto"

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Optimizer = Literal["sgd", "momentum", "nesterov", "adam", "adamw", "adagrad", "rmsprop"]


def _key(default: Any, must_be: str, **bounds: Any) -> Any:
    return Field(default, description=must_be, **bounds)


def _seed() -> Any:
    return _key(0, "a whole number, 0 or more", ge=0, lt=2**63)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Top(Section):
    seed: int = _seed()


class Data(Section):
    source: str | None = _key(None, "a path or the name of a built-in set")
    target: str | None = _key(None, "a column name")
    positive: bool | int | float | str | None = _key(None, "one of the labels")
    features: list[str] | None = _key(None, "a list of column names", min_length=1)
    exclude: list[str] = _key([], "a list of column names")
    categorical: list[str] = _key([], "a list of column names")
    weights: str | None = _key(None, "a column name")
    missing: Literal["impute", "drop"] = _key("impute", "'impute' or 'drop'")
    scale: Literal["standard", "none"] | Positive = _key("standard", "'standard', 'none' or a positive factor")
    encoding: str = _key("utf-8", "the name of a text encoding")
    decimal: Literal[".", ","] | None = _key(None, "'.' or ','")
    validation: float = _key(0.2, "a fraction, at least 0 and under 1", ge=0, lt=1)
    test: float = _key(0.2, "a fraction, at least 0 and under 1", ge=0, lt=1)
    folds: int = _key(5, "a whole number from 2 to 1,000", ge=2, le=1000)
    split_seed: int = _seed()
    points: int = _key(200, "a whole number from 2 to 10,000,000", ge=2, le=10_000_000)
    class_zero: Count | None = _key(None, "a whole number, 1 or more")
    outlier: bool = _key(True, "true or false")
    source_seed: int = _seed()


class Model(Section):
    loss: Literal["cross_entropy", "squared_error"] | Callable[..., Any] = _key(
        "cross_entropy", "'cross_entropy' or 'squared_error'"
    )
    l1: float = _key(0.0, "a number, 0 or more", ge=0)
    l2: float = _key(0.0, "a number, 0 or more", ge=0)
    init: Literal["zeros", "ones", "normal"] = _key("zeros", "'zeros', 'ones' or 'normal'")
    threshold: float = _key(0.5, "a number between 0 and 1", gt=0, lt=1)
    class_weight: Literal["none", "balanced"] = _key("none", "'none' or 'balanced'")
    firth: bool = _key(False, "true or false")
    tol: float | None = _key(None, "a positive number, at most 0.01", gt=0, le=0.01)
    bootstrap: int = _key(0, f"a whole number from 0 to {MAX_TRIALS:,}", ge=0, le=MAX_TRIALS)


class Train(Section):
    optimizer: Optimizer | Callable[..., Any] = _key(
        "sgd", "'sgd', 'momentum', 'nesterov', 'adam', 'adamw', 'adagrad' or 'rmsprop'"
    )
    learning_rate: float = _key(0.1, "a positive number", gt=0)
    momentum: float = _key(0.9, "at least 0 and under 1", ge=0, lt=1)
    weight_decay: float = _key(0.0, "a number, 0 or more", ge=0)
    schedule: Literal["constant", "cosine", "inverse_sqrt"] = _key("constant", "'constant', 'cosine' or 'inverse_sqrt'")
    warmup: float = _key(0.0, "a number of epochs, 0 or more", ge=0)
    batch_size: Count | Literal["full"] = _key(32, "a whole number, 1 or more, or 'full'")
    epochs: int = _key(50, f"a whole number from 1 to {MAX_EPOCHS:,}", ge=1, le=MAX_EPOCHS)
    shuffle: bool = _key(True, "true or false")
    patience: int = _key(0, "a whole number of epochs, or 0 for no early stopping", ge=0, le=MAX_EPOCHS)
    dtype: Literal["float32", "float64"] = _key("float32", "'float32' or 'float64'")
    curve_rows: Count | Literal["all"] = _key(5000, "a whole number, 1 or more, or 'all'")


SECTIONS: dict[str, type[Section]] = {"": Top, "data": Data, "model": Model, "train": Train}
HOME = {key: name for name, section in SECTIONS.items() for key in section.model_fields}
EXACT_ONLY = ("firth", "tol", "bootstrap", "folds")
SWEEPABLE = [key for key in HOME if HOME[key] != "data" and key not in (*EXACT_ONLY, "curve_rows")]


def full_name(key: str) -> str:
    return f"{HOME[key]}.{key}".lstrip(".")


@dataclass(frozen=True)
class Settings:
    """Valid settings. `axes` holds the swept keys, each with its values or "auto"."""

    top: Top
    data: Data
    model: Model
    train: Train
    axes: dict[str, Any]
    descent: bool
    given: frozenset[str]

    @classmethod
    def parse(cls, keys: Mapping[str, Any], *, descent: bool) -> "Settings":
        """Validate keys, which need no section as no two share a name. A list or a range is an axis."""
        keys = {key: _plain(value) for key, value in keys.items() if value is not None}
        for key in keys:
            if key not in HOME:
                raise InputError(f"Unknown setting {key!r}. {suggestion(key, HOME)}")
        axes = {key: _axis(key, value) for key, value in keys.items() if _is_axis(key, value)}
        trials = math.prod(len(values) for values in axes.values() if values != AUTO)
        if trials > MAX_TRIALS:
            raise InputError(f"The grid has {trials:,} trials; the limit is {MAX_TRIALS:,}. Shorten an axis.")
        fixed = ({} if descent else {"validation": 0, "test": 0}) | keys
        sections: list[Any] = [
            _section(name, {key: fixed[key] for key in fixed if HOME[key] == name and key not in axes})
            for name in SECTIONS
        ]
        top, data, model, train = sections
        settings = cls(top, data, model, train, axes, descent, frozenset(keys))
        settings._refuse_conflicts()
        return settings

    def __getitem__(self, key: str) -> Any:
        """The value of a key that is not swept."""
        return getattr(getattr(self, HOME[key] or "top"), key)

    def values(self, key: str) -> list[Any]:
        """Every value that the key takes in some trial."""
        values = self.axes.get(key, [self[key]])
        return [AUTO] if values == AUTO else values

    def in_effect(self) -> dict[str, Any]:
        """The keys that affect a trial, with their values or axes: enough to repeat the run."""
        idle = self._idle()
        keys = {key: self.axes.get(key, self[key]) for key in HOME if key not in idle}
        return {key: value for key, value in keys.items() if value is not None and value != []}

    @property
    def is_random(self) -> bool:
        """Whether the seed changes a trial of gradient descent."""
        minibatches = self.values("batch_size") != ["full"]
        return (minibatches and any(self.values("shuffle"))) or "normal" in self.values("init")

    def _idle(self) -> dict[str, str]:
        """The keys that affect no trial, each with the reason."""
        optimizers, source = self.values("optimizer"), self.data.source
        rules = [
            (self.descent, EXACT_ONLY, "it belongs to exact fits"),
            (not self.descent, (*Train.model_fields, "init", "validation"), "it belongs to gradient descent"),
            (not self.descent and not self.axes, ("folds",), "no list of l1 or l2 is cross-validated"),
            (not {"momentum", "nesterov"} & {*optimizers}, ("momentum",), "no optimizer uses momentum"),
            ("adamw" not in optimizers, ("weight_decay",), "only adamw decays weights"),
            (self.values("batch_size") == ["full"], ("shuffle",), "a full batch has no order"),
            (source != "two_clusters", ("class_zero",), "it belongs to the set two_clusters"),
            (source != "tumour_outlier", ("outlier",), "it belongs to the set tumour_outlier"),
            (source not in GENERATED, ("points", "source_seed"), "it belongs to the generated sets"),
        ]
        return {key: reason for applies, keys, reason in reversed(rules) if applies for key in keys}

    def _refuse_conflicts(self) -> None:
        for key, reason in self._idle().items():
            # Switching off what is off anyway misleads nobody.
            if key in self.given and (key == "outlier" or any(self.values(key))):
                raise InputError(f"{full_name(key)} affects no trial: {reason}. Remove it.")
        if self.data.validation + self.data.test >= 1:
            raise InputError("data.validation and data.test leave no rows to train on. Lower them.")
        if self.descent:
            self._refuse_descent_conflicts()
        else:
            self._refuse_exact_conflicts()

    def _refuse_descent_conflicts(self) -> None:
        if AUTO in self.axes.values():
            raise InputError("An automatic path of strengths needs an exact fit. List them, or use `fit`.")
        if len(self.values("seed")) > 1 and not self.is_random:
            raise InputError("sweep.seed affects no trial: nothing is shuffled or drawn. Remove it.")
        if any(self.values("l1")) and self.values("optimizer") != ["sgd"]:
            raise InputError(
                "l1 needs the optimizer 'sgd': only with it is each step the proximal one. "
                "Set optimizer = 'sgd', or use an exact fit."
            )
        if max(self.values("warmup")) >= min(self.values("epochs")):
            raise InputError("train.warmup is counted in epochs, and must be less than train.epochs.")

    def _refuse_exact_conflicts(self) -> None:
        if other := [key for key in self.axes if key not in ("l1", "l2")]:
            raise InputError(f"An exact fit sweeps only l1 and l2. Give {other[0]} one value, or use `sweep`.")
        if self.model.loss != "cross_entropy":
            raise InputError("An exact fit minimises cross-entropy. For another loss, use `sweep`.")
        if self.model.firth and any(self.values("l1") + self.values("l2")):
            raise InputError("Firth's correction is itself a penalty. Remove firth, or l1 and l2.")
        if self.axes.get("l1") == self.axes.get("l2") == AUTO:
            raise InputError("Only one of l1 and l2 can be 'auto'. Give the other a value or a list.")


GENERATED = ("two_clusters", "tumour_outlier")


def _plain(value: Any) -> Any:
    """Arrays, tuples and NumPy scalars as the Python values that TOML would give."""
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _is_axis(key: str, value: Any) -> bool:
    return key in SWEEPABLE and (isinstance(value, list | dict) or (key in ("l1", "l2") and value == AUTO))


def _section(name: str, keys: dict[str, Any]) -> Section:
    try:
        return SECTIONS[name](**keys)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        must_be = SECTIONS[name].model_fields[key].description
        raise InputError(f"{full_name(key)} must be {must_be}, not {keys[key]!r:.80}.") from None


def _axis(key: str, values: Any) -> Any:
    if values == AUTO:
        return AUTO
    if isinstance(values, dict):
        values = _spaced(key, values)
    if not 0 < len(values) <= MAX_TRIALS:
        size = f"has {len(values):,} values" if values else "is empty"
        raise InputError(f"The axis {key} {size}. Give it from 1 value to the limit of {MAX_TRIALS:,}.")
    return [getattr(_section(HOME[key], {key: "none" if each is None else each}), key) for each in values]


def _spaced(key: str, span: dict[str, Any]) -> list[Any]:
    match span:
        case {"log": [int() | float() as low, int() | float() as high], "count": int(count)} if (
            len(span) == 2 and low > 0 and high > 0 and 0 <= count <= MAX_TRIALS
        ):
            values = np.geomspace(low, high, count)
        case {"linear": [int() | float() as low, int() | float() as high], "count": int(count)} if (
            len(span) == 2 and 0 <= count <= MAX_TRIALS
        ):
            values = np.linspace(low, high, count)
        case _:
            raise InputError(
                f"The axis {key} must be a list, {{ log = [low, high], count = N }} with positive ends, or "
                f"{{ linear = [low, high], count = N }}, with N up to the limit of {MAX_TRIALS:,}; not {span!r}."
            )
    if key in ("seed", "epochs", "batch_size", "patience"):
        return list(dict.fromkeys(np.rint(values).astype(int).tolist()))
    return [float(f"{value:.15g}") for value in values]  # 0.001, not 0.0010000000000000002
