"""Which calls succeeded, by a column of flags, of HTTP status codes or of error messages."""

import re
from collections.abc import Container

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.column_names import normalise
from jqsp_jax.errors import InputError, listing
from jqsp_jax.io.numbers import NO_NUMBER
from jqsp_jax.io.table import Table

Outcomes = Float[np.ndarray, " row"]
"""1 for a call that succeeded, 0 for one that failed, and NaN where the table does not say."""

_SUCCESS_NAMES = r"(is)?(success|ok|up)|succeeded|successful"
_STATUS_NAMES = r".*(status|result|outcome|success|httpcode|responsecode|statuscode)|code|state"
_FAILURE_NAMES = r".*(errors?|failed|failure|timedout)(code|message|msg|reason)?"
_LEAST_FINE = 0.25  # with fewer successes a column is about something else, such as the state of Oklahoma

_YES, _NO = r"1|true|t|yes|y", r"0|false|f|no|n"
_FINE = r"ok|up|success(ful)?|succeeded|pass(ed)?|healthy"
_BROKEN = r"ko|down|fail(ed|ure)?|error|time(d )?out|unhealthy"
_HTTP_FINE = r"([23]0\d|101)( .*)?"
# A call that got no reply has the code 0, or a message in place of a code.
_HTTP_BROKEN = r"[45]\d\d( .*)?|0+|-1|[^\W\d].*"


def find_outcomes(table: Table, taken: Container[str | None]) -> tuple[str | None, bool]:
    """The column that tells how calls went, if there is one, and whether it is set where a call failed.

    A column named like a success flag always counts. A status or an error column counts if it shows a
    failure; of several, the one that shows most.
    """
    flags = [column for column in table.columns if re.fullmatch(_SUCCESS_NAMES, normalise(column))]
    if len(flags) > 1:
        raise InputError(
            f"{table.name} has several success flags ({listing(flags)}); choose one with --success"
        )
    if flags:
        return flags[0], False
    found: list[tuple[int, str | None, bool]] = [(0, None, False)]
    found += [
        (int((read(table, column) == 0).sum()), column, read is read_failure)
        for column in table.columns
        if column not in taken
        for fits, read in ((_is_status, read_success), (_is_error, read_failure))
        if fits(table, column)
    ]
    return max(found, key=lambda candidate: candidate[0])[1:]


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
            "write 1 or 0, true or false, yes or no, or an HTTP status code. If all but 'ok' is a failure, "
            f"give --failure {column!r}; if the column is about something else, rename it"
        )
    return outcomes


def read_failure(table: Table, column: str) -> Outcomes:
    """The outcomes by a column that is blank, 0 or false unless the call failed."""
    codes, words = _words(table, column)
    outcomes: Outcomes = np.append(_no_fault(words), 1.0)[codes]
    return outcomes


def _is_status(table: Table, column: str) -> bool:
    if not re.fullmatch(_STATUS_NAMES, normalise(column)):
        return False
    codes, words = _words(table, column)
    if {"0", "1"} == set(words):  # 0 is a failure to a monitor, and a success to a shell
        raise InputError(
            f"{table.name}, column {column!r} holds 0 and 1, and either may mean that a call failed; give "
            f"--success {column!r} if 0 does, or --failure {column!r} if 1 does, or else rename the column"
        )
    fine = _are(words, _FINE, _HTTP_FINE, "true")
    return bool(fine[codes[codes >= 0]].sum() > _LEAST_FINE * (codes >= 0).sum())


def _is_error(table: Table, column: str) -> bool:
    """Messages, flags and codes are about one call. Other numbers count calls, or measure something."""
    if not re.fullmatch(_FAILURE_NAMES, normalise(column)):
        return False
    words = _words(table, column)[1]
    faults = words[~_no_fault(words)]
    is_flag = list(faults) == ["1"] and not normalise(column).endswith("s")
    is_quantity = _are(faults, r"[-+]?[\d.,]+(e[-+]?\d+)?%?").all() and not normalise(column).endswith("code")
    return (is_flag or not is_quantity) and bool(read_failure(table, column).any())


def _no_fault(words: pd.Index) -> Bool[np.ndarray, " word"]:
    return np.asarray(words.isin(NO_NUMBER) | _are(words, _NO, _FINE))


def _words(table: Table, column: str) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """As `Table.codes`, in lower case. A column with gaps often leaves pandas with 200.0 for 200."""
    codes, texts = table.codes(column)
    return codes, texts.str.lower().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _are(words: pd.Index, *patterns: str) -> Bool[np.ndarray, " word"]:
    return np.array(words.str.fullmatch(f"(?s:{'|'.join(patterns)})"), bool)
