"""Checking a caller's tables, and pooling the rows of all tasks into one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.errors import InputError, listing

TableLike = pd.DataFrame | pd.Series | np.ndarray | Sequence[Any]
TableOrTables = TableLike | Mapping[Any, TableLike]


@dataclass(frozen=True, eq=False)
class PooledRows:
    """The rows of all tasks. A target is NaN where the row does not belong to that task."""

    input_names: tuple[str, ...]
    task_names: tuple[str, ...]
    inputs: Float[np.ndarray, "row input"]
    targets: Float[np.ndarray, "row task"]

    def take(self, rows: Bool[np.ndarray, " row"]) -> "PooledRows":
        """Keeps only these rows."""
        return replace(self, inputs=self.inputs[rows], targets=self.targets[rows])

    def count_distinct_inputs(self) -> int:
        """Counts the different rows of inputs, which is the largest possible number of rules."""
        return len(np.unique(self.inputs, axis=0))


def pool_tables(inputs: TableOrTables, targets: TableOrTables) -> PooledRows:
    """Checks and pools the `inputs` and `targets` of `fit_rules`. Rows with no target are dropped."""
    is_list_of_tables = isinstance(inputs, list | tuple) and len(inputs) > 0 and is_table(inputs[0])
    if isinstance(inputs, Mapping) or is_list_of_tables:
        pooled = _pool_own_rows(_by_task(inputs, "inputs"), _by_task(targets, "targets"))
    else:
        pooled = _pool_same_rows(inputs, targets)
    observed = ~np.isnan(pooled.targets)
    for name, rows in zip(pooled.task_names, observed.T, strict=True):
        if not rows.any():
            raise InputError(f"targets: task {name!r} has no value; give it some rows or leave it out")
    return pooled.take(observed.any(axis=1))


def read_inputs(
    table: TableLike, names: Sequence[str], label: str = "inputs"
) -> Float[np.ndarray, "row input"]:
    """Reads the columns `names`: by name, or by position if they have none. Errors begin with `label`."""
    frame = _frame(table, label)
    found = _names(frame, "x", label)
    by_position = _unnamed(frame) and len(found) == len(names)
    if not by_position and set(found) != set(names):
        raise InputError(f"{label}: the columns must be {listing(names)}, but they are {listing(found)}")
    if by_position:
        return _numbers(frame, names, label)
    return _numbers(frame, found, label)[:, [found.index(name) for name in names]]


def _pool_same_rows(inputs: TableLike, targets: TableOrTables) -> PooledRows:
    """Reads the layout with one table of inputs, and a column of targets for each task."""
    table = _frame(inputs, "inputs")
    wanted = _frame(targets, "targets")
    input_names = _names(table, "x", "inputs")
    names = _names(wanted, "y", "targets")
    if len(table) != len(wanted):
        raise InputError(f"inputs has {len(table)} rows but targets ({listing(names)}) has {len(wanted)}")
    values = _numbers(wanted, names, "targets", allow_nan=True)
    return PooledRows(input_names, names, read_inputs(table, input_names), values)


def _pool_own_rows(inputs: dict[str, TableLike], targets: dict[str, TableLike]) -> PooledRows:
    """Reads the layout in which each task has its own table of inputs."""
    if set(inputs) != set(targets):
        raise InputError(f"inputs has the tasks {listing(inputs)}, but targets has {listing(targets)}")
    input_names: tuple[str, ...] = ()
    pooled_inputs = []
    pooled_targets = []
    for task, (name, table) in enumerate(inputs.items()):
        label = f"inputs of task {name!r}"
        target_label = f"targets of task {name!r}"
        input_names = input_names or _names(_frame(table, label), "x", label)
        rows = read_inputs(table, input_names, label)
        wanted = _frame(targets[name], target_label)
        if wanted.shape != (len(rows), 1):
            raise InputError(f"{target_label}: need one column of {len(rows)} rows, not shape {wanted.shape}")
        block = np.full((len(rows), len(inputs)), np.nan)
        block[:, [task]] = _numbers(wanted, [name], target_label)
        pooled_inputs.append(rows)
        pooled_targets.append(block)
    return PooledRows(
        input_names, tuple(inputs), np.concatenate(pooled_inputs), np.concatenate(pooled_targets)
    )


def _by_task(tables: TableOrTables, label: str) -> dict[str, TableLike]:
    if not isinstance(tables, Mapping | list | tuple) or not tables:
        raise InputError(f"{label}: tasks with their own rows need a dict or a list with an entry for each")
    if isinstance(tables, Mapping):
        return {str(name): table for name, table in tables.items()}
    return {f"y{number}": table for number, table in enumerate(tables, start=1)}


def is_table(entry: Any) -> bool:
    """Tells a table, which has two dimensions, from a single row."""
    return np.asarray(entry, dtype=object).ndim == 2


def _frame(table: Any, label: str) -> pd.DataFrame:
    try:
        return pd.DataFrame(table)
    except (ValueError, TypeError) as error:
        raise InputError(f"{label} is not a table of rows and columns: {error}") from error


def _unnamed(frame: pd.DataFrame) -> bool:
    return frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def _names(frame: pd.DataFrame, prefix: str, label: str) -> tuple[str, ...]:
    """Returns the names of the columns. Unnamed ones are numbered, as in x1, x2 for the prefix x."""
    numbered = (f"{prefix}{number + 1}" for number in range(frame.shape[1]))
    names = tuple(numbered if _unnamed(frame) else map(str, frame.columns))
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"{label}: need one or more columns, each with its own name; found [{listing(names)}]"
        )
    return names


def _numbers(frame: pd.DataFrame, names: Sequence[str], label: str, allow_nan: bool = False) -> np.ndarray:
    """Converts a table to float64, and refuses text and values that are not finite."""
    frame = frame.infer_objects()
    for name, dtype in zip(names, frame.dtypes, strict=True):
        if dtype.kind not in "biuf" and len(frame):
            raise InputError(f"{label}: column {name!r} is not numeric; encode it as numbers or leave it out")
    values = frame.to_numpy(np.float64, na_value=np.nan)
    wrong = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        place = f"column {names[column]!r} is {values[row, column]} at position {row}"
        raise InputError(f"{label}: {place}; fill it in or drop the row")
    return values
