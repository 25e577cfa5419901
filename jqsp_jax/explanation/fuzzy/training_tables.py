"""Checking a caller's tables, and bringing both task layouts into one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.errors import InputError, listing

Table = pd.DataFrame | pd.Series | np.ndarray | Sequence[Any]
Tables = Table | Mapping[Any, Table]


@dataclass(frozen=True, eq=False)
class Tasks:
    """The rows of all tasks, pooled. NaN marks a row that is not one of a task's."""

    input_names: tuple[str, ...]
    names: tuple[str, ...]
    inputs: Float[np.ndarray, "row input"]
    targets: Float[np.ndarray, "row task"]

    def take(self, rows: Bool[np.ndarray, " row"]) -> "Tasks":
        return replace(self, inputs=self.inputs[rows], targets=self.targets[rows])

    def distinct_rows(self) -> int:
        return len(np.unique(self.inputs, axis=0))


def read_tasks(inputs: Tables, targets: Tables) -> Tasks:
    """One table of inputs serves all tasks; a dict or list of tables gives each task its own rows."""
    if isinstance(inputs, Mapping) or (isinstance(inputs, list | tuple) and inputs and _is_table(inputs[0])):
        tasks = _own_rows(_by_task(inputs, "inputs"), _by_task(targets, "targets"))
    else:
        tasks = _same_rows(inputs, targets)
    observed = ~np.isnan(tasks.targets)
    for name, rows in zip(tasks.names, observed.T, strict=True):
        if not rows.any():
            raise InputError(f"targets: task {name!r} has no value; give it some rows or leave it out")
    return tasks.take(observed.any(axis=1))


def read_inputs(table: Table, names: Sequence[str], label: str = "inputs") -> Float[np.ndarray, "row input"]:
    """The columns `names`: by name if the table has names, and otherwise by position."""
    frame = _frame(table, label)
    found = _names(frame, "x", label)
    by_position = _unnamed(frame) and len(found) == len(names)
    if not by_position and set(found) != set(names):
        raise InputError(f"{label}: the columns must be {listing(names)}, but they are {listing(found)}")
    if by_position:
        return _numbers(frame, names, label)
    return _numbers(frame, found, label)[:, [found.index(name) for name in names]]


def _same_rows(inputs: Table, targets: Tables) -> Tasks:
    table, wanted = _frame(inputs, "inputs"), _frame(targets, "targets")
    input_names, names = _names(table, "x", "inputs"), _names(wanted, "y", "targets")
    if len(table) != len(wanted):
        raise InputError(f"inputs has {len(table)} rows but targets ({listing(names)}) has {len(wanted)}")
    values = _numbers(wanted, names, "targets", gaps=True)
    return Tasks(input_names, names, read_inputs(table, input_names), values)


def _own_rows(inputs: dict[str, Table], targets: dict[str, Table]) -> Tasks:
    if set(inputs) != set(targets):
        raise InputError(f"inputs has the tasks {listing(inputs)}, but targets has {listing(targets)}")
    input_names: tuple[str, ...] = ()
    pooled_inputs, pooled_targets = [], []
    for task, (name, table) in enumerate(inputs.items()):
        label, target_label = f"inputs of task {name!r}", f"targets of task {name!r}"
        input_names = input_names or _names(_frame(table, label), "x", label)
        rows, wanted = read_inputs(table, input_names, label), _frame(targets[name], target_label)
        if wanted.shape != (len(rows), 1):
            raise InputError(f"{target_label}: need one column of {len(rows)} rows, not shape {wanted.shape}")
        block = np.full((len(rows), len(inputs)), np.nan)
        block[:, [task]] = _numbers(wanted, [name], target_label)
        pooled_inputs.append(rows)
        pooled_targets.append(block)
    return Tasks(input_names, tuple(inputs), np.concatenate(pooled_inputs), np.concatenate(pooled_targets))


def _by_task(tables: Tables, label: str) -> dict[str, Table]:
    if not isinstance(tables, Mapping | list | tuple) or not tables:
        raise InputError(f"{label}: tasks with their own rows need a dict or a list with an entry for each")
    if isinstance(tables, Mapping):
        return {str(name): table for name, table in tables.items()}
    return {f"y{number}": table for number, table in enumerate(tables, start=1)}


def _is_table(entry: Any) -> bool:
    return np.asarray(entry, dtype=object).ndim == 2


def _frame(table: Any, label: str) -> pd.DataFrame:
    try:
        return pd.DataFrame(table)
    except (ValueError, TypeError) as error:
        raise InputError(f"{label} is not a table of rows and columns: {error}") from error


def _unnamed(frame: pd.DataFrame) -> bool:
    return frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def _names(frame: pd.DataFrame, prefix: str, label: str) -> tuple[str, ...]:
    numbered = (f"{prefix}{number + 1}" for number in range(frame.shape[1]))
    names = tuple(numbered if _unnamed(frame) else map(str, frame.columns))
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"{label}: need one or more columns, each with its own name; found [{listing(names)}]"
        )
    return names


def _numbers(frame: pd.DataFrame, names: Sequence[str], label: str, gaps: bool = False) -> np.ndarray:
    frame = frame.infer_objects()
    for name, dtype in zip(names, frame.dtypes, strict=True):
        if dtype.kind not in "biuf" and len(frame):
            raise InputError(f"{label}: column {name!r} is not numeric; encode it as numbers or leave it out")
    values = frame.to_numpy(np.float64, na_value=np.nan)
    wrong = np.isinf(values) if gaps else ~np.isfinite(values)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        place = f"column {names[column]!r} is {values[row, column]} at position {row}"
        raise InputError(f"{label}: {place}; fill it in or drop the row")
    return values
