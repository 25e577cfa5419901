"""Named columns of cells, whatever file they came from."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.column_names import normalise
from jqsp_jax.core.ids import factorize
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.io.numbers import has_decimal_commas, has_decimal_points, may_group_by_points, parse_numbers
from jqsp_jax.readers import EVERYONE, Readers


@dataclass(frozen=True, eq=False)
class Table:
    """Cells under a header, which know where they came from.

    Attributes:
        name: What messages call the table.
        frame: The cells, indexed from 0. Those of a text file are text.
        row_numbers: Each row's number in the file, as a spreadsheet shows it.
        separator: That of a text file.
        encoding: That of a text file, unless it is in Unicode.
        decimal: The decimal mark, if the user has stated it.
        readers: Who may read the file.
        lists: The columns of a JSON file that hold lists of objects or of numbers, as text.
        parts: For files that were joined, each one's name and what was added to its row numbers.
    """

    name: str
    frame: pd.DataFrame
    row_numbers: pd.Index
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    readers: Readers = EVERYONE
    lists: tuple[str, ...] = ()
    parts: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, name: str, cells: pd.DataFrame) -> "Table":
        """The table of `cells`, whose index holds the row numbers."""
        if cells.columns.has_duplicates:
            repeated = cells.columns[cells.columns.duplicated()][0]
            raise InputError(f"{name} has two columns named {repeated!r}; rename one, or add a header row")
        return cls(name, cells.reset_index(drop=True), cells.index)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, row: int, column: str | None = None) -> str:
        """The place of a row, counted from 0, or of a cell, for a message."""
        number = self.row_numbers[row]
        parts = self.parts or ((self.name, 0),)
        name, added = parts[max(bisect_left(parts, number, key=lambda part: part[1]) - 1, 0)]
        return f"{name}, row {number - added}" + (f", column {column!r}" if column else "")

    def find(self, name: str | None) -> str | None:
        """The column with this name, or else the only one that differs in case and punctuation."""
        if name is None or name in self.frame:
            return name
        alike = [column for column in self.columns if normalise(column) == normalise(name)]
        return alike[0] if len(alike) == 1 else None

    def column(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            raise unknown("column", name, self.columns, f"{self.name} has: {listing(self.columns)}")
        return found

    def refuse(self, column: str, is_bad: Bool[np.ndarray, " row"], problem: str) -> None:
        """Raises an `InputError` that names the first bad cell of a column, if there is one."""
        if is_bad.any():
            row = int(is_bad.argmax())
            cell = self.only([column]).take(np.array([row])).text(column).fillna("")[0]
            raise InputError(f"{self.where(row, column)}: {cell[:60]!r} {problem}")

    def take(self, rows: np.ndarray) -> "Table":
        """The rows with these numbers, counted from 0, or under this mask."""
        return replace(
            self, frame=self.frame.iloc[rows].reset_index(drop=True), row_numbers=self.row_numbers[rows]
        )

    def only(self, columns: Sequence[str]) -> "Table":
        """Just these columns."""
        return replace(self, frame=self.frame[list(columns)])

    def without(self, columns: Iterable[str]) -> "Table":
        """Without those of these columns that it has."""
        return replace(self, frame=self.frame.drop(columns=list(filter(None, map(self.find, columns)))))

    def distinct_rows(self, columns: Sequence[str]) -> "Table":
        """The first row with each combination of these columns, which is all that context needs of a log."""
        codes = pd.DataFrame({column: self.codes(column)[0] for column in columns})
        return self.take(~codes.duplicated().to_numpy())

    def codes(self, column: str) -> tuple[Int[np.ndarray, " row"], pd.Index]:
        """Each row's position among the column's distinct texts (-1 for a blank), and those texts."""
        return factorize(self.frame[self.column(column)])

    def text(self, column: str) -> pd.Series:
        """The column as text; a blank cell is missing."""
        codes, texts = self.codes(column)
        return pd.Series(texts.array.take(codes, allow_fill=True), name=column)

    def numbers(self, column: str, rows: Bool[np.ndarray, " row"] | None = None) -> Float[np.ndarray, " row"]:
        """The column as float64, or only its cells under the mask `rows`; a blank cell is NaN."""
        column = self.column(column)
        part = self if rows is None else self.only([column]).take(rows)
        cells = part.frame[column]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(np.float64, na_value=np.nan, copy=True)
        if cells.dtype.kind == "m":
            return np.array(cells.dt.total_seconds(), np.float64)
        commas = self.decimal == "," or self._has_decimal_commas or self._may_group_by_points(part, column)
        if not commas:
            with suppress(ValueError):  # plain numbers, the usual case, need no closer look
                plain = (cells if cells.dtype == "str" else part.text(column)).astype("float64[pyarrow]")
                return plain.to_numpy(np.float64, na_value=np.nan, copy=True)
        return parse_numbers(part.text(column), commas, lambda row: part.where(row, column), self.decimal)

    def _may_group_by_points(self, part: "Table", column: str) -> bool:
        if self.separator in (None, ",") or self.decimal or any(map(has_decimal_points, self._first_texts)):
            return False
        return may_group_by_points(part.text(column), str(self.separator))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any(text.str.contains(",").any() and has_decimal_commas(text) for text in self._first_texts)

    @cached_property
    def _first_texts(self) -> list[pd.Series]:
        """Enough of each column of text to show how the table writes its numbers."""
        return [cells.astype("str") for _, cells in self.frame.head(1000).items() if cells.dtype.kind == "O"]
