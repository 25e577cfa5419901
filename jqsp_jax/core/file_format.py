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
        separator: The character between cells. A space stands for any run of spaces and tabs.
        decimal: The decimal mark. It settles numbers such as `1.250`.
        header_row: The number of the row that names the columns, from 1.
        sheet: The name of a workbook's sheet.
        header: The names of the columns, for a file that has no header row.
        comment: What the lines to skip start with, such as "//".
        rows: In JSON, the dotted path of the list whose items are the rows, such as "data.result".
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: int | None = None
    sheet: str | None = None
    header: tuple[str, ...] | None = None
    comment: str | None = None
    rows: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not (len(self.separator) == 1 and self.separator.isascii()):
            raise InputError(f'the separator is one character, such as ";" or "\\t", not {self.separator!r}')
        if self.header_row is not None and self.header_row < 1:
            raise InputError(f"rows are numbered from 1, so the header cannot be in row {self.header_row}")
        if self.header is not None and self.header_row is not None:
            raise InputError("`header` is for a file that has no header row, so give it without `header_row`")
        if self.header is not None and not (self.header and all(map(str.strip, self.header))):
            raise InputError('`header` needs a name for each column, such as ["user", "service", "rt"]')
        if self.comment is not None and not self.comment.strip():
            raise InputError('`comment` is what the lines to skip start with, such as "#"; it is blank here')

    def for_other_tables(self) -> "FileFormat":
        """The part that also holds for the user's other tables, such as context and pairs."""
        return FileFormat(encoding=self.encoding, decimal=self.decimal)
