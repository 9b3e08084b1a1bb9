"""Every setting, with its default and its bounds. A field here is a config key, a `--set` key and a keyword."""

import json
import math
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError, create_model
from typing_extensions import TypedDict  # pydantic refuses that of typing before Python 3.12

from jaxlogreg.errors import InputError
from jaxlogreg.plan import optimizers
from jaxlogreg.plan.optimizers import Named

MAX_TRIALS = 100_000
MAX_EPOCHS = 1_000_000
MAX_STEPS = 1_000_000_000
MAX_REPEATS = 1000
LOOSEST_TOL = 0.01
DECAYS = ("momentum", "b1", "b2", "b3", "beta", "beta3", "decay", "rho")
SIGNED = ("f_min", "lower_bound")

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Shots = Count | Literal["all"]
Share = Annotated[float, Field(ge=0, lt=1)]
HeldOut = Share | str | Annotated[list[str], Field(min_length=2, max_length=2)]  # the last has labels in a file apart
Metric = Literal["log_loss", "accuracy", "balanced_accuracy", "macro_f1", "auc"]
PARTS = ("validation", "test")
FROM_PYTHON = "(from Python)"  # stands in the settings for what no config can hold


def _key(default: Any, must_be: str, **bounds: Any) -> Any:
    return Field(default, description=must_be, **bounds)


def _seed() -> Any:
    return _key(0, "a whole number, 0 or more", ge=0, lt=2**63)


class ClassWeights(str):
    """A weight for each of some labels. As JSON text, it can be swept, compared and shown like "balanced"."""

    @property
    def by_label(self) -> dict[str, float]:
        return dict(json.loads(self))


class GivenScaling(TypedDict):
    """The scaled columns are (X − mean) / scale."""

    mean: list[float]
    scale: list[Positive]


Scale = str | float | GivenScaling


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Top(Section):
    seed: int = _seed()


class Data(Section):
    source: str | None = _key(None, "a path or the name of a built-in set")
    target: str | list[str] | None = _key(None, "a column name or, for a probe, a list of them")
    positive: bool | int | float | str | None = _key(None, "one of the labels")
    features: list[str] | None = _key(None, "a list of column names", min_length=1)
    exclude: list[str] = _key([], "a list of column names")
    categorical: list[str] = _key([], "a list of column names")
    case_sensitive: list[str] = _key([], "a list of column names")
    gaps: list[str] | None = _key(None, "a list of words, such as ['', 'NA', '-999']")
    header: bool | None = _key(None, "true or false")
    groups: str | None = _key(None, "a column name, or 'none'")
    weights: str | None = _key(None, "a column name")
    weight_kind: Literal["counts", "sampling"] | None = _key(None, "'counts' or 'sampling'")
    out_of: str | None = _key(None, "a column name")
    failures: str | None = _key(None, "a column name")
    offset: str | None = _key(None, "a column name")
    baseline: list[str] = _key([], "a list such as ['arm[placebo]']")
    missing: Literal["impute", "drop"] | None = _key(None, "'impute' or 'drop'")
    scale: Literal["standard", "none"] | Positive | GivenScaling = _key(
        "standard", "'standard', 'none', a positive factor, or { mean = […], scale = […] } with positive scales"
    )
    normalize: bool = _key(False, "true or false")
    encoding: str = _key("utf-8", "the name of a text encoding")
    decimal: Literal[".", ","] | None = _key(None, "'.' or ','")
    validation: HeldOut = _key(0.2, "a fraction, at least 0 and under 1, or the path of its rows")
    test: HeldOut = _key(0.2, "a fraction, at least 0 and under 1, or the path of its rows")
    split: str | None = _key(None, "a column name")
    folds: int = _key(5, "a whole number from 2 to 1,000", ge=2, le=1000)
    split_seed: int = _seed()
    points: int = _key(200, "a whole number from 2 to 10,000,000", ge=2, le=10_000_000)
    class_zero: Count | None = _key(None, "a whole number, 1 or more")
    outlier: bool = _key(True, "true or false")
    source_seed: int = _seed()

    def share(self, part: str) -> float:
        """How much of the source is held out for "validation" or "test". Rows of their own take none of it."""
        value = getattr(self, part)
        return value if isinstance(value, int | float) else 0.0

    @property
    def own_rows(self) -> dict[str, Any]:
        """The parts that have rows of their own, with their paths."""
        return {part: value for part in PARTS if isinstance(value := getattr(self, part), str | list)}


class Model(Section):
    loss: Literal["cross_entropy", "squared_error"] | InstanceOf[Named] = _key(
        "cross_entropy", "'cross_entropy' or 'squared_error'"
    )
    l1: float = _key(0.0, "a number, 0 or more", ge=0)
    l2: float = _key(0.0, "a number, 0 or more", ge=0)
    fit_intercept: bool = _key(True, "true or false")
    init: Literal["zeros", "ones", "normal"] = _key("zeros", "'zeros', 'ones' or 'normal'")
    threshold: float = _key(0.5, "a number between 0 and 1", gt=0, lt=1)
    class_weight: InstanceOf[ClassWeights] | Literal["none", "balanced"] = _key(
        "none", "'none', 'balanced', or a positive weight for each label, such as { no = 1, yes = 5 }"
    )
    metric: Metric | None = _key(None, "'log_loss', 'accuracy', 'balanced_accuracy', 'macro_f1' or 'auc'")
    firth: bool = _key(False, "true or false")
    tol: float | None = _key(None, f"a positive number, at most {LOOSEST_TOL}", gt=0, le=LOOSEST_TOL)
    bootstrap: int = _key(0, f"a whole number from 0 to {MAX_TRIALS:,}", ge=0, le=MAX_TRIALS)


class Train(Section):
    optimizer: str | InstanceOf[Named] = _key("sgd", "the name of an optax optimizer, such as 'adam'")
    learning_rate: float = _key(0.1, "a positive number", gt=0)
    schedule: Literal["constant", "cosine", "linear", "step", "wsd", "inverse_sqrt"] | InstanceOf[Named] = _key(
        "constant", "'constant', 'cosine', 'linear', 'step', 'wsd' or 'inverse_sqrt'"
    )
    average: bool | Annotated[float, Field(gt=0, lt=1)] = _key(False, "true, false, or a decay between 0 and 1")
    warmup: float = _key(0.0, "a number of epochs, 0 or more", ge=0)
    batch_size: Count | Literal["full"] = _key(32, "a whole number, 1 or more, or 'full'")
    last_batch: Literal["auto", "drop", "spread", "keep"] = _key("auto", "'auto', 'drop', 'spread' or 'keep'")
    epochs: int = _key(50, f"a whole number from 1 to {MAX_EPOCHS:,}", ge=1, le=MAX_EPOCHS)
    steps: int | None = _key(None, f"a whole number from 1 to {MAX_STEPS:,}", ge=1, le=MAX_STEPS)
    shuffle: bool = _key(True, "true or false")
    patience: int = _key(0, "a whole number of epochs, or 0 for no early stopping", ge=0, le=MAX_EPOCHS)
    dtype: Literal["float32", "float64", "bfloat16"] = _key("float32", "'float32', 'float64' or 'bfloat16'")
    curve_rows: Count | Literal["auto", "all"] = _key("auto", "a whole number, 1 or more, 'auto' or 'all'")
    select: Literal["auto", "objective", "validation"] = _key("auto", "'auto', 'objective' or 'validation'")
    target_gap: float = _key(0.01, "a positive fraction of the minimum, such as 0.01", gt=0)


class Probing(Section):
    shots: Shots | Annotated[list[Shots], Field(min_length=1)] = _key("all", "a whole number, 'all', or a list of them")
    repeats: int = _key(1, f"a whole number from 1 to {MAX_REPEATS:,}", ge=1, le=MAX_REPEATS)

    @property
    def draws_shots(self) -> bool:
        return self.shots not in ("all", ["all"])


SECTIONS: dict[str, type[Section]] = {"": Top, "data": Data, "model": Model, "train": Train, "probe": Probing}
HOME = {key: name for name, section in SECTIONS.items() for key in section.model_fields}  # but for optax's keywords
EXACT_ONLY = ("firth", "tol", "bootstrap", "folds")
WHOLE_SWEEP = ("fit_intercept", "metric", "curve_rows", "select", "target_gap")


@cache
def _optimizer_keywords() -> type[Section]:
    """The further keys of [train]. Unless one is given, each optimizer keeps its own default."""

    def field(name: str) -> tuple[Any, Any]:
        if all(known.is_whole for each in optimizers.factories() if (known := optimizers.keywords(each).get(name))):
            return int | None, _key(None, "a whole number, 0 or more", ge=0)
        if name in DECAYS:
            return float | None, _key(None, "at least 0 and under 1", ge=0, lt=1)
        return float | None, _key(None, "a number") if name in SIGNED else _key(None, "a number, 0 or more", ge=0)

    fields: dict[str, Any] = {name: field(name) for name in optimizers.all_keywords()}
    return create_model("OptimizerKeywords", __base__=Section, **fields)


def all_keys() -> list[str]:
    return [*HOME, *optimizers.all_keywords()]


def is_key(key: str) -> bool:
    return key in HOME or key in optimizers.all_keywords()


def home_of(key: str) -> str:
    """The name of a key's section."""
    return HOME.get(key, "train")


def can_be_swept(key: str) -> bool:
    return home_of(key) not in ("data", "probe") and key not in (*EXACT_ONLY, *WHOLE_SWEEP)


def full_name(key: str) -> str:
    return f"{home_of(key)}.{key}".lstrip(".")


def validated(section: type[Section], keys: dict[str, Any]) -> Any:
    try:
        return section(**keys)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        must_be = section.model_fields[key].description
        raise InputError(f"{full_name(key)} must be {must_be}, not {keys[key]!r:.80}.") from None


def valid_value(key: str, value: Any) -> Any:
    if not is_key(key):  # a keyword of a user's optimizer
        if type(value) not in (int, float) or not math.isfinite(value):
            raise InputError(f"{full_name(key)} must be a number, not {value!r:.80}.")
        return value
    section = SECTIONS[HOME[key]] if key in HOME else _optimizer_keywords()
    return getattr(validated(section, {key: value}), key)
