"""The settings of an experiment. Config keys and Python keywords are validated here, once."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax

from jaxlogreg.errors import InputError, UnusedSettingError, suggestion
from jaxlogreg.plan import grids, optimizers
from jaxlogreg.plan.axes import AUTO, is_axis, normalised, values_of
from jaxlogreg.plan.grids import GRIDS, Keys
from jaxlogreg.plan.optimizers import FUNCTION_KEYS, Named
from jaxlogreg.plan.sections import (
    EXACT_ONLY,
    HOME,
    MAX_TRIALS,
    PARTS,
    SECTIONS,
    Data,
    Model,
    Probing,
    Top,
    Train,
    all_keys,
    full_name,
    is_key,
    valid_value,
    validated,
)

OTHER_NAMES = {"lr": "learning_rate", "beta1": "b1", "beta2": "b2", "nesterov": "optimizer"}
DESCENT_ONLY = (*Train.model_fields, "init")
OF_A_PROBE: dict[str, Any] = {"l2": AUTO, "metric": "accuracy", "scale": "none"}
PROBE_VALIDATION = 0.1
NO_OPTIMIZER = "none of the chosen optimizers has it"
GENERATED = ("two_clusters", "tumour_outlier")


@dataclass(frozen=True)
class Settings:
    """Valid settings. `axes` holds the swept keys, each with its values or "auto"."""

    top: Top
    data: Data
    model: Model
    train: Train
    probe: Probing
    keywords: dict[str, Any]  # those of the optimizers that were given, with None for one that is swept
    axes: dict[str, Any]
    descent: bool
    is_probe: bool
    given: frozenset[str]
    grids: tuple["Settings", ...] = ()  # if there are several, whose trials are joined

    @classmethod
    def parse(cls, keys: Mapping[str, Any], *, descent: bool, is_probe: bool = False) -> "Settings":
        """Validate keys, which need no section as no two share a name. A list or a range is an axis."""
        shared = {key: value for key, value in keys.items() if value is not None}
        if GRIDS in shared and not descent:
            raise InputError("Several grids are for gradient descent. For an exact fit, list the strengths in one.")
        own = grids.checked(shared.pop(GRIDS)) if GRIDS in shared else []
        shared, *own = _known(grids.with_functions_named([shared, *own]))
        parts = [cls._of(grids.inherited(shared, grid) | grid, descent, is_probe) for grid in own or [{}]]
        if (trials := sum(part._size for part in parts)) > MAX_TRIALS:
            raise InputError(f"The grid has {trials:,} trials; the limit is {MAX_TRIALS:,}. Shorten an axis.")
        for part, grid in zip(parts, own, strict=False):
            part._refuse_idle(grid.keys())
        for key in (key for key in shared if not any(key in grids.inherited(shared, grid) for grid in own or [{}])):
            raise InputError(f"{full_name(key)} affects no trial, because every grid replaces it. Remove it.")
        settings = cls._joined(parts) if own else parts[0]
        settings._refuse_idle(shared.keys())
        if descent and len(settings.values("seed")) > 1 and not settings.is_random:
            raise UnusedSettingError("sweep.seed affects no trial: nothing is shuffled or drawn. Remove it.", "seed")
        for part in parts:
            part._refuse_conflicts()
        return settings

    @classmethod
    def _of(cls, keys: Keys, descent: bool, is_probe: bool) -> "Settings":
        fixed = _defaults(keys, descent, is_probe) | keys
        axes = {key: values_of(key, value) for key, value in fixed.items() if is_axis(key, value)}
        top, data, model, train, probe = (
            validated(section, {key: fixed[key] for key in fixed if HOME.get(key) == name and key not in axes})
            for name, section in SECTIONS.items()
        )
        keywords = {key: None if key in axes else valid_value(key, keys[key]) for key in sorted(keys.keys() - HOME)}
        settings = cls(top, data, model, train, probe, keywords, axes, descent, is_probe, frozenset(keys))
        for optimizer in settings.values("optimizer") if "optimizer" in keys else ():
            if isinstance(optimizer, str):
                optimizers.refuse_unknown(optimizer)
        return settings

    @classmethod
    def _joined(cls, parts: list["Settings"]) -> "Settings":
        """A key is an axis if any grid sweeps it, or if they differ in it."""
        given = frozenset().union(*(part.given for part in parts))
        swept = [key for part in parts for key in part.axes]
        differing = [
            key for key in (*HOME, *sorted(given - HOME.keys())) if len({repr(part[key]) for part in parts}) > 1
        ]
        axes = {}
        for key in dict.fromkeys(swept + differing):
            users = [part for part in parts if key not in part._idle()] or parts
            values = dict.fromkeys(value for part in users for value in part.values(key))
            axes[key] = [value for value in values if value is not None]
        keywords = {key: None if key in axes else parts[0][key] for key in sorted(given - HOME.keys())}
        return replace(parts[0], keywords=keywords, axes=axes, given=given, grids=tuple(parts))

    @property
    def _size(self) -> int:
        return math.prod(len(values) for values in self.axes.values() if values != AUTO)

    @property
    def functions(self) -> list[Named]:
        """The user's own."""
        return [value for key in FUNCTION_KEYS for value in self.values(key) if isinstance(value, Named)]

    @property
    def own_files(self) -> dict[str, bytes]:
        """The code of those that a config named, by its place beside the config."""
        return {each.origin.place: each.origin.file.source for each in self.functions if each.origin}

    def __getitem__(self, key: str) -> Any:
        """The value of a key that is not swept."""
        return getattr(getattr(self, HOME[key] or "top"), key) if key in HOME else self.keywords.get(key)

    def values(self, key: str) -> list[Any]:
        """Every value that the key takes in some trial."""
        values = self.axes.get(key, [self[key]])
        return [AUTO] if values == AUTO else values

    def in_effect(self) -> dict[str, Any]:
        """The keys that affect a trial, with their values or axes: enough to repeat the run."""
        idle = self._idle()
        keys = {key: self.axes.get(key, self[key]) for key in (*HOME, *self.keywords) if key not in idle}
        return {key: value for key, value in keys.items() if value is not None and (value != [] or key == "gaps")}

    @property
    def is_random(self) -> bool:
        """Whether the seed changes a trial of gradient descent."""
        if self.grids:
            return any(grid.is_random for grid in self.grids)
        minibatches = self.values("batch_size") != ["full"]
        is_noisy = any(map(optimizers.is_noisy, self.values("optimizer")))
        return (minibatches and any(self.values("shuffle"))) or "normal" in self.values("init") or is_noisy

    @property
    def drops_incomplete_rows(self) -> bool:
        """Filled gaps bias tests, so by default a fit that reports any uses complete rows."""
        reports_tests = not self.descent and not self.axes and not self.model.l1 and not self.model.l2
        return reports_tests if self.data.missing is None else self.data.missing == "drop"

    @property
    def resamples(self) -> bool:
        """Whether any rows are held out or drawn."""
        draws = self.model.bootstrap or self.probe.draws_shots
        return bool(self.data.validation or self.data.test or draws or self.is_path)

    @property
    def is_path(self) -> bool:
        """Whether there is a list of strengths, each of which is fitted exactly."""
        return bool(self.axes) and not self.descent

    @property
    def chooses_a_strength(self) -> bool:
        return self.values("l2") == [AUTO] or len(set(self.values("l2"))) > 1

    @property
    def metric(self) -> str:
        return self.model.metric or "log_loss"

    @property
    def select(self) -> str:
        """What chooses in a sweep. Naming a metric hands that to the held-out rows."""
        return "validation" if self.train.select == "auto" and self.model.metric else self.train.select

    def keywords_of(self, optimizer: Any) -> list[str]:
        """The optimizer keywords that were given and that this optimizer uses."""
        return [keyword for keyword in self.keywords if optimizers.takes(optimizer, keyword, self.values("optimizer"))]

    def _idle(self) -> dict[str, str]:
        """The keys that affect no trial, each with the reason."""
        if self.grids:
            idle = [
                dict.fromkeys(self.keywords.keys() - grid.keywords, NO_OPTIMIZER) | grid._idle() for grid in self.grids
            ]
            return {key: reason for key, reason in idle[0].items() if all(key in each for each in idle)}
        source = self.data.source
        used = {keyword for optimizer in self.values("optimizer") for keyword in self.keywords_of(optimizer)}
        chooses = self.descent or self.is_probe or bool(self.axes)
        rules = [
            (self.descent, EXACT_ONLY, "it belongs to exact fits"),
            (not self.descent, (*DESCENT_ONLY, *self.keywords), "it belongs to gradient descent"),
            (not self.is_probe, tuple(Probing.model_fields), "it belongs to a probe"),
            (self.is_probe, ("folds", "l1", "firth", "bootstrap"), "a probe is a ridge fit, chosen on validation rows"),
            (self.is_probe and not self.probe.draws_shots, ("repeats",), "without shots, nothing is drawn"),
            (not chooses, ("folds", "validation", "metric"), "no list of l1 or l2 is cross-validated"),
            (bool(self.data.validation), ("folds",), "the validation rows are the one fold"),
            ("split" in self.given and "folds" not in self.given, ("folds",), "any validation rows are the one fold"),
            (True, tuple(self.keywords.keys() - used), NO_OPTIMIZER),
            ("steps" in self.given, ("epochs",), "train.steps takes its place"),
            ("split" in self.given, ("validation", "test"), "data.split names the rows"),
            (self.values("batch_size") == ["full"], ("shuffle",), "a full batch has no order"),
            (source != "two_clusters", ("class_zero",), "it belongs to the set two_clusters"),
            (source != "tumour_outlier", ("outlier",), "it belongs to the set tumour_outlier"),
            (source not in GENERATED, ("points", "source_seed"), "it belongs to the generated sets"),
        ]
        return {key: reason for applies, keys, reason in reversed(rules) if applies for key in keys}

    def _refuse_idle(self, given: Collection[str]) -> None:
        for key, reason in self._idle().items():
            # Switching off what is off anyway misleads nobody.
            is_off = self[key] == 1 if key == "repeats" else key != "outlier" and not any(self.values(key))
            if key in given and not is_off:
                raise UnusedSettingError(f"{full_name(key)} affects no trial: {reason}. Remove it.", key)

    def _refuse_conflicts(self) -> None:
        if sum(map(self.data.share, PARTS)) >= 1:
            raise InputError("data.validation and data.test leave no rows to train on. Lower them.")
        if isinstance(self.data.target, list) and not self.is_probe:
            raise InputError("data.target must be one column name. For several targets, use `probe`.")
        if isinstance(scale := self.data.scale, dict) and not self.descent:
            raise InputError("data.scale may list means and scales only for gradient descent. Use 'standard'.")
        if isinstance(scale, dict) and any(scale["mean"]) and not self.model.fit_intercept:
            raise InputError("With no intercept, the columns cannot be centred. Set every mean of data.scale to 0.")
        if self.is_probe and not all(self.values("l2")):
            raise InputError("A probe needs l2 above 0, or 'auto'. For no penalty, use `fit`.")
        if self.descent:
            self._refuse_descent_conflicts()
        else:
            self._refuse_exact_conflicts()

    def _refuse_descent_conflicts(self) -> None:
        if AUTO in self.axes.values():
            raise InputError("An automatic path of strengths needs an exact fit. List them, or use `fit`.")
        if any(self.values("l1")) and self.values("optimizer") != ["sgd"]:
            raise InputError(
                "l1 needs the optimizer 'sgd': only with it is each step the proximal one. "
                "Set optimizer = 'sgd', or use an exact fit."
            )
        if "steps" not in self.given and max(self.values("warmup")) >= min(self.values("epochs")):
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


def _known(layers: list[Keys]) -> list[Keys]:
    """The keys as TOML would give them. Each must be a setting, or a keyword of some optimizer."""
    own = {keyword for keys in layers for keyword in optimizers.own_keywords(keys.get("optimizer"))}
    has_functions = any(
        isinstance(value, Named)
        for keys in layers
        for value in jax.tree.leaves([keys.get(key) for key in FUNCTION_KEYS])
    )
    for key in (key for keys in layers for key in keys if key not in own and not is_key(key)):
        if key == "C":
            raise InputError("There is no setting C. For n training rows, scikit-learn's C is l2 = 1/(C·n).")
        remedy = suggestion(key if has_functions else OTHER_NAMES.get(key, key), [*all_keys(), *own])
        of_functions = " Of your own functions, only an optimizer's numeric keywords are settings." * has_functions
        raise UnusedSettingError(f"Unknown setting {key!r}. {remedy}{of_functions}", key)
    return [{key: normalised(key, value) for key, value in keys.items()} for keys in layers]


def _defaults(keys: dict[str, Any], descent: bool, is_probe: bool) -> dict[str, Any]:
    """Those that differ from gradient descent's."""
    if not is_probe:
        return {} if descent else dict.fromkeys(PARTS, 0)
    l2 = keys.get("l2", AUTO)
    chooses = l2 == AUTO or (is_axis("l2", l2) and len(set(values_of("l2", l2))) > 1)
    return OF_A_PROBE | {"validation": PROBE_VALIDATION if chooses else 0}
