"""Reading a column that tells whether calls succeeded."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.schema import OutcomeColumn
from jqsp_jax.core.units import convert
from jqsp_jax.errors import argument
from jqsp_jax.io.numbers import NO_NUMBER
from jqsp_jax.io.table import Table

Success = Float[np.ndarray, " row"]
"""The fraction of each row's calls that succeeded; NaN where the table does not say."""

NOT_UNDERSTOOD = -1.0
HTTP_CODE = r"(http/[\d.]+ )?[1-5](\d\d|xx)( .*)?"

_YES = r"1|true|t|yes|y|wahr|vrai"
_NO = r"0|false|f|no|n|falsch|faux"
_FINE = (
    r"ok|up|success(ful)?|succeeded|pass(ed)?|healthy|finished|complete(d)?|done|reachable|alive|no[ _]?error"
)
_BROKEN = (
    r"ko|down|offline|unhealthy|dead|.*(fail|error|time(d[ _]?)?out|refused|reset|unreachable|unavailable).*"
)
_HTTP_FINE = r"(http/[\d.]+ )?[1-3](\d\d|xx)( .*)?"
_NO_ERROR = r"0+|\[\]|\{\}|<?nil>?"


def read_outcome(
    table: Table, column: str, rule: OutcomeColumn, count: Float[np.ndarray, " row"] | None
) -> Success:
    """What one column says of each row's calls.

    Args:
        table: The log.
        column: The column to read.
        rule: What its cells mean.
        count: How many calls each row sums up, if the log says so.

    Raises:
        InputError: If a cell does not fit the rule.
    """
    if rule.kind in ("loss", "failures", "successes") and not rule.success:
        return _read_amounts(table, column, rule, count)
    codes, texts = outcome_words(table, column)
    blank = 1.0 if rule.kind == "error" and not rule.success else np.nan
    success: Success = np.append(meanings(texts, rule), blank)[codes]
    table.refuse(
        column,
        success == NOT_UNDERSTOOD,
        "is not a success flag; write 1 or 0, true or false, or an HTTP status code, or name the "
        "values that "
        f"mean success, as in {argument('success', f'{column}=ok')}",
    )
    return success


def outcome_words(table: Table, column: str) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """As `Table.codes`, in the form in which `OK` and `ok`, or `200` and `200.0`, are equal."""
    codes, texts = table.codes(column)
    return codes, _plain(texts)


def meanings(texts: pd.Index, rule: OutcomeColumn) -> Float[np.ndarray, " text"]:
    """For each of `outcome_words`: 1 for a success, 0 for a failure, NaN for nothing, or `NOT_UNDERSTOOD`."""
    is_blank = texts.isin(NO_NUMBER)
    if rule.success:
        is_listed = texts.isin(_plain(pd.Index(rule.success, dtype="str")))
        return np.select([is_listed, is_blank], [1.0, np.nan], 0.0)
    if rule.kind == "error":
        return np.asarray(is_blank | matches(texts, _NO, _FINE, _NO_ERROR), float)
    is_fine = matches(texts, _FINE, _HTTP_FINE, _YES if rule.kind == "flag" else "true")
    # A call that got no reply has the code 0, or a message in place of a code.
    is_broken = matches(texts, _NO, _BROKEN, HTTP_CODE) | (
        ~matches(texts, r"[1-9]\d?") & (rule.kind == "http")
    )
    return np.select([is_blank, is_fine, is_broken], [np.nan, 1.0, 0.0], NOT_UNDERSTOOD)


def matches(texts: pd.Index, *patterns: str) -> Bool[np.ndarray, " text"]:
    """Which texts fit one of the patterns whole."""
    return np.array(texts.str.fullmatch(f"(?s:{'|'.join(patterns)})"), bool)


def _plain(texts: pd.Index) -> pd.Index:
    return texts.str.strip().str.lower().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _read_amounts(
    table: Table, column: str, rule: OutcomeColumn, count: Float[np.ndarray, " row"] | None
) -> Success:
    amounts = table.numbers(column)
    amounts[~np.isfinite(amounts) | (amounts < 0)] = np.nan
    if rule.kind == "loss":
        lost = convert(amounts, "share", rule.unit, "fraction")
        whole = (
            "100%"
            if rule.unit == "%"
            else "1, though the loss is a fraction; if it is in percent, end its name in _pct"
        )
        table.refuse(column, lost > 1, f"is over {whole}")
        return np.asarray(1 - lost)
    if count is None:  # the row is then one call
        answered = amounts > 0 if rule.kind == "successes" else amounts == 0
        return np.where(np.isnan(amounts), np.nan, answered)
    if rule.kind == "failures":
        table.refuse(column, amounts > count, "is more than the row's count of calls")
    # Duplicate replies can outnumber the packets that were sent.
    fraction = np.divide(amounts, count, out=np.full(len(count), np.nan), where=count > 0).clip(max=1)
    return np.asarray(fraction if rule.kind == "successes" else 1 - fraction)
