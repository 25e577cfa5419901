"""The user that a file's name stands for."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jqsp_jax.io.table import Table

_SUFFIXES = r"(?i)(\.(csv|tsv|txt|dat|log|jtl|jsonl?|ndjson|parquet|pq|xls[xm])([.-]\d+)?|\.gz)+$"
_CLOCK = r"([T_ -]?\d\d([-_:.h]?\d\d){0,2}Z?)?"
_DATE = (
    rf"(?<!\d)((19|20)\d\d([-_.]?)[01]\d(\3[0-3]\d{_CLOCK})?|\d\d[-_.]\d\d[-_.](19|20)\d\d{_CLOCK}"
    r"|20\d\d-?W\d\d|1\d{9}(\d{3})?)(?!\d)"
)
_DAY_OR_MONTH = (
    r"(?i)(?<![a-z])(\d\d?[-_ ]?)?((mon|tues|wednes|thurs|fri|satur|sun|to|yester)day"
    r"|mon|tue|wed|thu|fri|sat|sun"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?"
    r"|dec(ember)?)([-_ ]?\d+)*(?![a-z])"
)


def files_of_rows(table: Table) -> tuple[Int[np.ndarray, " row"], list[str]]:
    """Each row's position among the files that were joined, and their paths."""
    paths, starts = zip(*(table.parts or [(table.name, 0)]), strict=True)
    return (np.searchsorted(starts, table.row_numbers) - 1).clip(min=0), list(paths)


def user_of_file(path: str, part: str) -> str:
    """The name of a file or of its folder, without suffixes and dates, so that it is the same every day.

    Args:
        path: The file.
        part: "file" or "folder".

    Examples:
        >>> [user_of_file(path, "file") for path in ("oslo-2026-03-02.csv.gz", "oslo.log.1", "monday.csv")]
        ['oslo', 'oslo', '']
    """
    name = Path(path).absolute().parent.name if part == "folder" else re.sub(_SUFFIXES, "", Path(path).name)
    return re.sub(_DAY_OR_MONTH, "", re.sub(_DATE, "", name)).strip("-_. ")
