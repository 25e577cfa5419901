"""Which columns tell whether calls succeeded, and how they say so."""

import re
from collections.abc import Sequence

import numpy as np

from jqsp_jax.core.column_names import normalise, words
from jqsp_jax.core.schema import OutcomeColumn, OutcomeKind
from jqsp_jax.errors import argument, listing
from jqsp_jax.ingest.infer.attributes import has_percent_signs, kind_of, unit_of
from jqsp_jax.ingest.infer.questions import Question, toml_key
from jqsp_jax.ingest.outcomes import HTTP_CODE, NOT_UNDERSTOOD, matches, meanings, outcome_words
from jqsp_jax.io.numbers import NO_NUMBER
from jqsp_jax.io.table import Table

# Each pattern is for a name's words, joined by spaces. The first that fits counts.
_NAMES: dict[OutcomeKind, str] = {
    "loss": r"(.* )?(packet ?)?loss( (pct|percent(age)?|rate|ratio|fraction))?"
    r"|(.* )?(error|failure|fail) (pct|percent(age)?|rate|ratio|fraction)",
    "successes": r"(packets? )?(received|rcvd|recv|replies)|successes"
    r"|(num|n) (ok|success)|(ok|success) count",
    "failures": r"(packets? )?(lost|dropped)|(.* )?(errors|failures|timeouts|fails)"
    r"|(.* )?(error|failure|fail|failed) count|(num|n) failed|failed (calls|requests)",
    "error": r"(.* )?(err(or)?|exception|failed|failure|timed ?out) ?(code|message|msg|reason|text|type)?"
    r"|(.* )?(exit ?(code|status)?|return ?code)|errno|rc",
    "flag": r"(.* )?(success|succeeded|successful|ok)|(is ?)?(success|ok|up|healthy|alive|reachable)",
    "http": r"(.* )?(http|response|resp|status) ?code|http ?(status|response)",
}
_STATUS_NAMES = r"(.* )?(status|result|outcome)( code)?"
# These are often about something else, such as the state of Oklahoma. They count if every value fits.
_LOOSE_NAMES = r"code|state"
_MEASURED_ERROR = r"(std|standard|abs|absolute|mean|rms|relative|margin of) err(or)?"
_COUNT_NAMES = r"calls|requests|samples|attempts|(call|request|sample) count|(num|n) (calls|requests)"
# These may count anything, so they count calls only beside a count of failures or successes.
_TOTAL_NAMES = r"count|total|n|checks|total (calls|requests)|(packets? )?(sent|snt|transmitted)|packets"
_NUMBER = r"[-+]?[\d.,]+(e[-+]?\d+)? ?%?"


def find_count_column(table: Table, free: Sequence[str]) -> str | None:
    """The column that says how many calls each row sums up, if there is one."""
    kinds = {_kind_by_name(column) for column in free}
    has_parts = bool(kinds & {"failures", "successes"}) or any(words(name) == ["failed"] for name in free)
    patterns = [_COUNT_NAMES, _TOTAL_NAMES] if has_parts else [_COUNT_NAMES]
    named = (column for pattern in patterns for column in free if _is_named(column, pattern))
    return next((column for column in named if _holds(table, column, r"\d[\d,. ]*")), None)


def guess_outcome(
    table: Table, column: str, stated: OutcomeColumn, *, has_count: bool, is_named: bool
) -> OutcomeColumn | Question | None:
    """What a column says about the outcomes of calls.

    Args:
        table: The log.
        column: The column to look at.
        stated: What is known of it already.
        has_count: Whether the log says how many calls each row sums up.
        is_named: Whether the user has said that this column tells successes.

    Returns:
        How to read it; a question if it looks like an outcome but cannot be understood; or else None.
    """
    kind = stated.kind or _kind_by_name(column)
    if kind == "loss":
        return _guess_loss(table, column)
    if kind in ("failures", "successes") or (kind == "error" and not is_named):
        return _guess_failures(table, column, kind, has_count=has_count)
    is_status = is_named or kind is not None or _is_named(column, _STATUS_NAMES)
    if not is_status and not _is_named(column, _LOOSE_NAMES):
        return None
    texts = outcome_words(table, column)[1]
    texts = texts[~texts.isin(NO_NUMBER)]
    if texts.empty and kind is None and not is_named:
        return None
    is_digit = matches(texts, r"\d")
    has_codes = matches(texts, HTTP_CODE).any() and (is_status or matches(texts, HTTP_CODE, "0+").all())
    if kind == "http" or (has_codes and not (is_digit & (texts != "0")).any()):
        return OutcomeColumn(kind="http")
    # 0 is a failure to a monitor, and a success to a shell.
    is_ambiguous = is_digit.any() and kind != "flag" and not is_named
    if not is_ambiguous and NOT_UNDERSTOOD not in meanings(texts, OutcomeColumn(kind="flag")):
        return OutcomeColumn(kind="flag")
    if is_named and is_digit.all():
        return OutcomeColumn(kind="flag", success=("1",))
    if not is_status:
        return None
    example = "1" if "1" in texts else texts[0]
    return _question(
        table,
        column,
        f"holds {listing(map(repr, sorted(texts)))}. Which of these mean that a call succeeded? Name them, "
        f"as in {argument('success', f'{column}={example}')}",
        'success = ["VALUE"]',
    )


def _guess_failures(
    table: Table, column: str, kind: OutcomeKind, *, has_count: bool
) -> OutcomeColumn | Question | None:
    """Messages, flags and codes are about one call. Other numbers count calls."""
    if _is_named(column, _MEASURED_ERROR):
        return None
    if not _holds(table, column, _NUMBER):
        return None if kind == "successes" else OutcomeColumn(kind="error")
    if kind == "successes":
        return OutcomeColumn(kind="successes")
    if "%" in column or has_percent_signs(table, column):
        return OutcomeColumn(kind="loss", unit="%")
    counts_calls = kind == "failures" or normalise(column).endswith("failed")
    if counts_calls and has_count:
        return OutcomeColumn(kind="failures")
    if _holds(table, column, "[01]" if counts_calls else r"-?\d+"):
        return OutcomeColumn(kind="error")
    return _question(
        table,
        column,
        "holds numbers. If they count failed calls, out of how many? Name the column with that total "
        "`calls`. "
        f"If anything but 0 means that the row failed, give {argument('failure', column)}",
        'kind = "failures"  # and, at the top of the file: count = "COLUMN"',
    )


def _guess_loss(table: Table, column: str) -> OutcomeColumn | Question:
    losses = table.numbers(column)
    unit = unit_of(column, "share")
    if unit == "%" or has_percent_signs(table, column) or (losses > 1).any():
        return OutcomeColumn(kind="loss", unit="%")
    if not (losses > 0).any():
        return OutcomeColumn(kind="loss", unit="fraction" if unit else None)
    # A loss of 1 with no time beside it is a total loss, and not one of 1%.
    total = table.take(losses == 1)
    times = [total.text(other) for other in table.columns if kind_of(other) == "time"]
    is_untimed = bool(len(total) and times) and not any(
        time.str.fullmatch(r"[\d.,]*[1-9][\d.,]*").any() for time in times
    )
    if unit or is_untimed or words(column)[-1] == "rate":
        return OutcomeColumn(kind="loss", unit="fraction")
    return _question(
        table,
        column,
        f"runs up to {np.nanmax(losses):g}. Is that a fraction or a percentage? End the column's name in "
        "_ratio or in _pct",
        'unit = "%"  # or "fraction"',
    )


def _question(table: Table, column: str, doubt: str, answer: str) -> Question:
    return Question(
        f"{table.name}, column {column!r} {doubt}. If the column is about something else, give "
        f"{argument('ignore', column)}",
        f"[outcomes.{toml_key(column)}]\n{answer}",
    )


def _kind_by_name(column: str) -> OutcomeKind | None:
    return next((kind for kind, pattern in _NAMES.items() if _is_named(column, pattern)), None)


def _is_named(column: str, pattern: str) -> bool:
    return re.fullmatch(pattern, " ".join(words(column))) is not None


def _holds(table: Table, column: str, pattern: str) -> bool:
    """Whether every filled cell fits the pattern."""
    texts = outcome_words(table, column)[1]
    return bool((matches(texts, pattern) | texts.isin(NO_NUMBER)).all())
