"""What the page can ask for. Requests carry their own data, and never name a file."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from jaxlogreg.data import builtin, kinds
from jaxlogreg.data.cells import Cells
from jaxlogreg.data.readers import Reading, delimited
from jaxlogreg.data.readers.header import NO_HEADER
from jaxlogreg.data.table import Table, explained
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings
from jaxlogreg.results.display import csv_bytes
from jaxlogreg.runs import config
from jaxlogreg.studies.sweeps.verb import sweep

MAX_POINTS = 5000
MAX_EPOCHS = 2000
MAX_RATES = 6
MAX_COLUMNS = 200
POINTS_FILE = "points.csv"


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Generation(Request):
    points: int = Field(ge=2, le=MAX_POINTS)
    class_zero: int = Field(ge=1)
    source_seed: int = Field(ge=0, lt=2**32)


class Training(Request):
    """`generated` says how the points were made, if they are unchanged."""

    points: list[tuple[float, float, Literal[0, 1]]] = Field(min_length=2, max_length=MAX_POINTS)
    generated: Generation | None
    learning_rate: list[Annotated[float, Field(gt=0)]] = Field(min_length=1, max_length=MAX_RATES)
    epochs: int = Field(ge=1, le=MAX_EPOCHS)
    optimizer: Literal["sgd", "momentum", "nesterov", "adam", "adamw", "adagrad", "rmsprop"]
    loss: Literal["cross_entropy", "squared_error"]
    batch_size: Annotated[int, Field(ge=1)] | Literal["full"]
    init: Literal["zeros", "ones"]
    scale: Literal["standard"] | Annotated[float, Field(gt=0)]

    def keys(self) -> dict[str, Any]:
        fixed = {"validation": 0, "test": 0, "shuffle": False, "dtype": "float64"}
        return self.model_dump(exclude={"points", "generated"}) | fixed


def generate(request: Generation) -> dict[str, Any]:
    table = builtin.two_clusters(request.points, request.class_zero, request.source_seed)
    return {"points": [list(row.values()) for row in table.to_pylist()]}


def train(request: Training) -> dict[str, Any]:
    """For each rate, the parameters, loss and accuracy after every epoch."""
    points = np.array(request.points)
    result = sweep(points[:, :2], points[:, 2].astype(int), keep_trajectory=True, **request.keys())
    runs = []
    for trial, (coef, intercept) in enumerate(zip(*result.trajectory, strict=True)):
        curves = result.trained.objective[trial], result.trained.train_accuracy[trial]
        epochs = np.column_stack([intercept, coef, *curves])
        finite = epochs[np.isfinite(epochs).all(1)]
        runs.append({"rate": request.learning_rate[trial], "status": result.statuses[trial], "epochs": finite.tolist()})
    return {"runs": runs, "best": result.best_trial if result.usable else 0}


def export(request: Training) -> dict[str, Any]:
    """A config that repeats the training and, unless a built-in set can make them again, the points."""
    files, source = {}, {"source": POINTS_FILE, "target": "y", "features": ["x1", "x2"]}
    if request.generated:
        source = {"source": "two_clusters", **request.generated.model_dump()}
    else:
        files[POINTS_FILE] = csv_bytes(pa.table(list(zip(*request.points, strict=True)), ["x1", "x2", "y"])).decode()
    return {"files": files | {"playground.toml": config.to_toml(Settings.parse(request.keys() | source, descent=True))}}


def read_table(content: bytes, header: bool | None = None) -> dict[str, Any]:
    """The numeric columns of a CSV, and those of two classes, with null in the gaps."""
    try:
        with explained(Path("The file")):
            table = Table.concatenate(
                list(delimited.stream(partial(pa.BufferReader, content), Reading(Data(header=header))))
            )
    except InputError as error:
        if NO_HEADER not in str(error):
            raise
        raise InputError(
            "The first row looks like data. If it is, tick “No header”. If not, give it words for names."
        ) from None
    if not 2 <= table.rows <= MAX_POINTS or len(table.names) > MAX_COLUMNS:
        raise InputError(
            f"The playground takes 2 to {MAX_POINTS:,} rows of up to {MAX_COLUMNS} columns. For more, use `fit`."
        )
    features, targets, notes = [], [], []
    for column in map(table.cells, table.names):
        try:
            codes, levels, _ = column.levels
            if len(levels) == 2:
                targets.append({"name": column.name, "classes": levels, "values": _with_nulls(codes, column)})
            if kinds.kind_of(column) == ("number", None):
                features.append({"name": column.name, "values": _with_nulls(column.numbers(), column)})
        except InputError as error:
            notes.append(str(error))
    if len(features) < 2 or not targets:
        raise InputError(" ".join(["The file needs two numeric columns and a column of two classes.", *notes[:2]]))
    return {"features": features, "targets": targets, "notes": notes[:2]}


def _with_nulls(values: np.ndarray, column: Cells) -> list[Any]:
    return [None if gap else value for value, gap in zip(values.tolist(), column.gaps, strict=True)]
