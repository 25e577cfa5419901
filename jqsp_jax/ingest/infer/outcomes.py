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
    "flag": r"(.* )?(success|succeeded|successful)"
    r"|((is|probe|check|call|request|test|http|ping) ?)?(success|ok|up|healthy|alive|reachable)",
    "http": r"(.* )?(http|response|resp|status) ?code|http ?(status|response)",
}
_STATUS_NAMES = r"(.* )?(status|result|outcome)( code)?"
# These are often about something else, such as the state of Oklahoma. They count if most rows fit.
_LOOSE_NAMES = r"code|state|available|passed"
_MOSTLY = 0.5
# These may be settings, such as a time-out of 30 s. They count if they are true or false.
_FAILURE_FLAGS = r"(is )?(timeout|down|fail)"
_BOOLEAN = r"[01]|true|false|yes|no"
_ABOUT_A_CACHE = r"(.* )?(cache|cdn) .*"
_MEASURED_ERROR = r"(std|standard|abs|absolute|mean|rms|relative|margin of) err(or)?"
_COUNT_NAMES = r"calls|requests|samples|(call|request|sample) count|(num|n) (calls|requests)"
# These may count anything, so they count calls only beside a count of failures or successes.
_TOTAL_NAMES = (
    r"count|total|n|checks|attempts|total (calls|requests)|(packets? )?(sent|snt|transmitted)|packets"
)
_NUMBER = r"[-+]?[\d.,]+(e[-+]?\d+)? ?%?"


def find_count_column(table: Table, free: Sequence[str]) -> str | None:
    """The column that says how many calls each row sums up, if there is one."""
    kinds = {outcome_kind_by_name(column) for column in free}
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
    if not is_named and _is_named(column, _ABOUT_A_CACHE):
        return None
    if not is_named and _is_named(column, _FAILURE_FLAGS) and _holds(table, column, _BOOLEAN):
        return OutcomeColumn(kind="error")
    kind = stated.kind or outcome_kind_by_name(column)
    if kind == "loss":
        return _guess_loss(table, column)
    if kind in ("failures", "successes") or (kind == "error" and not is_named):
        return _guess_failures(table, column, kind, has_count=has_count)
    if is_named or kind is not None or _is_named(column, _STATUS_NAMES) or _is_a_loose_status(table, column):
        return _guess_status(table, column, kind, is_named=is_named)
    return None


def _is_a_loose_status(table: Table, column: str) -> bool:
    if not _is_named(column, _LOOSE_NAMES):
        return False
    codes, texts = outcome_words(table, column)
    fits = meanings(texts, OutcomeColumn(kind="flag")) != NOT_UNDERSTOOD
    return bool(len(texts)) and bool(fits[codes[codes >= 0]].mean() >= _MOSTLY)


def _guess_status(
    table: Table, column: str, kind: OutcomeKind | None, *, is_named: bool
) -> OutcomeColumn | Question | None:
    texts = outcome_words(table, column)[1]
    texts = texts[~texts.isin(NO_NUMBER)]
    if texts.empty and kind is None and not is_named:
        return None
    is_digit = matches(texts, r"\d")
    has_codes = matches(texts, HTTP_CODE).any() or (kind == "http" and matches(texts, "0+|-1").all())
    if has_codes and not (is_digit & (texts != "0")).any():
        return OutcomeColumn(kind="http")
    # 0 is a failure to a monitor, and a success to a shell.
    is_ambiguous = (
        is_digit.any() and kind != "flag" and not is_named and not _is_named(column, "available|passed")
    )
    if not is_ambiguous and NOT_UNDERSTOOD not in meanings(texts, OutcomeColumn(kind="flag")):
        return OutcomeColumn(kind="flag")
    if is_named and is_digit.all():
        return OutcomeColumn(kind="flag", success=("1",))
    example = "1" if "1" in texts else texts[0]
    return _question(
        table,
        column,
        f"holds {listing(map(repr, sorted(texts)))}. Which of these mean that a call succeeded?",
        'success = ["VALUE"]',
        f"Name them, as in {argument('success', f'{column}={example}')}.",
    )


def _guess_failures(
    table: Table, column: str, kind: OutcomeKind, *, has_count: bool
) -> OutcomeColumn | Question | None:
    """Messages, flags and codes are about one call. Other numbers count calls."""
    if _is_named(column, _MEASURED_ERROR):
        return None
    if kind == "error" and matches(outcome_words(table, column)[1], "20[0-6]").any():
        return OutcomeColumn(kind="http")  # as a `return_code` may be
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
        "holds numbers. If they count failed calls, out of how many?",
        'kind = "failures"  # and, at the top of the file: count = "COLUMN"',
        "Name the column with that total `calls`. If anything but 0 means that the row failed, give "
        f"{argument('failure', column)}.",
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
        f"runs up to {np.nanmax(losses):g}. Is that a fraction or a percentage?",
        'unit = "%"  # or "fraction"',
        "End the column's name in _ratio or in _pct.",
    )


def _question(table: Table, column: str, doubt: str, answer: str, advice: str) -> Question:
    return Question(
        f"{table.name}, column {column!r} {doubt}",
        f"[outcomes.{toml_key(column)}]\n{answer}\n# Or, if it is no outcome, add it to `ignore` at the top.",
        f"{advice} If the column is about something else, give {argument('ignore', column)}.",
    )


def outcome_kind_by_name(column: str) -> OutcomeKind | None:
    """The kind of outcome that a column is named like, if any."""
    return next((kind for kind, pattern in _NAMES.items() if _is_named(column, pattern)), None)


def _is_named(column: str, pattern: str) -> bool:
    return re.fullmatch(pattern, " ".join(words(column))) is not None


def _holds(table: Table, column: str, pattern: str) -> bool:
    """Whether every filled cell fits the pattern."""
    texts = outcome_words(table, column)[1]
    return bool((matches(texts, pattern) | texts.isin(NO_NUMBER)).all())
