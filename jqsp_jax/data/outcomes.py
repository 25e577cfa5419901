"""Which calls succeeded, by a column of flags, of HTTP status codes or of error messages."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.data.names import key
from jqsp_jax.data.numerals import NO_NUMBER
from jqsp_jax.data.tables import Table
from jqsp_jax.errors import InputError, listing

Outcomes = Float[np.ndarray, " row"]
"""1 for a call that succeeded, 0 for one that failed, and NaN where the table does not say."""

_SUCCESS_NAMES = r"(is)?(success|ok|up)|succeeded|successful"
_STATUS_NAMES = r".*(status|result|outcome|success|state|httpcode|responsecode|statuscode)|code"
_FAILURE_NAMES = r".*(errors?|failed|failure|timedout)(code|message|msg|reason)?"

_YES, _NO = r"1|true|t|yes|y", r"0|false|f|no|n"
_FINE = r"ok|up|success(ful)?|succeeded|pass(ed)?|healthy"
_BROKEN = r"ko|down|fail(ed|ure)?|error|time(d )?out|unhealthy"
_HTTP_FINE = r"([23]0\d|101)( .*)?"
# A call that got no reply has the code 0, or a message in place of a code.
_HTTP_BROKEN = r"[45]\d\d( .*)?|0+|-1|[^\W\d].*"


def find_success(table: Table) -> str | None:
    """The column that is named like a success flag, if there is one."""
    found = [column for column in table.columns if re.fullmatch(_SUCCESS_NAMES, key(column))]
    if len(found) > 1:
        raise InputError(
            f"{table.name} has several success flags ({listing(found)}); choose one with --success"
        )
    return found[0] if found else None


def read_success(table: Table, column: str) -> Outcomes:
    """The outcomes by a column of flags or of HTTP status codes."""
    codes, words = _words(table, column)
    fine, broken = _are(words, _YES, _FINE, _HTTP_FINE), _are(words, _NO, _BROKEN)
    if _are(words, r"[1-5]\d\d( .*)?").any():
        broken |= _are(words, _HTTP_BROKEN)
    meaning = np.select([words.isin(NO_NUMBER), fine, broken], [np.nan, 1.0, 0.0], -1.0)
    outcomes: Outcomes = np.append(meaning, np.nan)[codes]
    if (outcomes < 0).any():
        row = int(np.argmax(outcomes < 0))
        raise InputError(
            f"{table.where(row, column)}: {table.text(column)[row][:60]!r} is not a success flag; "
            "write 1 or 0, true or false, yes or no, or an HTTP status code; or rename the column"
        )
    return outcomes


def read_failure(table: Table, column: str) -> Outcomes:
    """The outcomes by a column that is blank, 0 or false unless the call failed."""
    codes, words = _words(table, column)
    outcomes: Outcomes = np.append(words.isin(NO_NUMBER) | _are(words, _NO, _FINE), 1.0)[codes]
    return outcomes


def overlooked_failures(table: Table, columns: list[str]) -> str | None:
    """Advice, if one of these columns seems to say that some calls failed.

    Such a column is not used unasked, since a status of 0 is a failure to curl and a success to a shell.
    """
    suspects = ("success", _STATUS_NAMES, read_success), ("failure", _FAILURE_NAMES, read_failure)
    for option, names, read in suspects:
        for column in (column for column in columns if re.fullmatch(names, key(column))):
            with suppress(InputError):  # it holds something else
                if 0 < (failed := int((read(table, column) == 0).sum())) < len(table):
                    return (
                        f"column {column!r} seems to mark {failed:,} calls as failed, yet their times count. "
                        f"To leave them out, give --{option} {column!r}"
                    )
    return None


def _words(table: Table, column: str) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """As `Table.codes`, in lower case. A column with gaps often leaves pandas with 200.0 for 200."""
    codes, texts = table.codes(column)
    return codes, texts.str.lower().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _are(words: pd.Index, *patterns: str) -> Bool[np.ndarray, " word"]:
    return np.array(words.str.fullmatch(f"(?s:{'|'.join(patterns)})"), bool)
