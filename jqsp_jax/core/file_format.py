"""How a table is written in its file. It is the part of a schema that `io` needs."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from jqsp_jax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SchemaPart:
    """A table of the schema's TOML form, in which a misspelt key is an error."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False}


@dataclass(frozen=True, kw_only=True)
class FileFormat(SchemaPart):
    """How the log is written. Whatever is None is detected.

    Attributes:
        encoding: That of text files which are not in Unicode, such as "cp1251".
        separator: The character between cells.
        decimal: The decimal mark. It settles numbers such as `1.250`.
        header_row: The number of the row that names the columns, from 1.
        sheet: The name of a workbook's sheet.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not (len(self.separator) == 1 and self.separator.isascii()):
            raise InputError(f'the separator is one character, such as ";" or "\\t", not {self.separator!r}')
        if self.header_row is not None and self.header_row < 1:
            raise InputError(f"rows are numbered from 1, so the header cannot be in row {self.header_row}")

    def for_other_tables(self) -> "FileFormat":
        """The part that also holds for the user's other tables, such as context and pairs."""
        return FileFormat(encoding=self.encoding, decimal=self.decimal)
