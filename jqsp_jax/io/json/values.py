"""Text to JSON values, of which a file may hold any number, on one line or over many."""

import json
import logging
import re
from typing import Any, NamedTuple

from jqsp_jax.errors import InputError
from jqsp_jax.io.json.limits import too_deep

logger = logging.getLogger(__name__)

# Joined files leave byte-order marks, RFC 7464 starts a value with \x1e, and some logs add commas.
BETWEEN = r"(?:[\s,\ufeff\x1e]+|(?:#|//)[^\r\n]*)*+"
_BETWEEN = re.compile(BETWEEN)


class Decoded(NamedTuple):
    """The values of a block, the line on which each starts, and the start of one that goes on in the next."""

    values: list[Any]
    lines: list[int]
    rest: str


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if repr(fields[key]) != repr(value):
                raise _RepeatedKeyError(key)
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def decode(text: str, name: str, line: int, *, is_first: bool, is_last: bool) -> Decoded:
    """Decodes a block of whole lines, of which the first has the number `line`.

    A last value that is cut short is skipped, unless it is the only one: its writer may still be at work.
    """
    values: list[Any] = []
    lines: list[int] = []
    start = end = 0
    while (at := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]  # it always matches
        line += text.count("\n", start, at)
        start = at
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            runs_out = not text[error.pos :].strip()
            if runs_out and not is_last:
                return Decoded(values, lines, text[start:])
            is_one_line = "\n" not in text[start:].rstrip()
            is_cut = is_last and text[start] in "{[" and _is_cut_short(text[start:].rstrip(), error, start)
            if is_cut and is_one_line and (values or not is_first):
                logger.warning(f"{name}, row {line}: skipped, since this last line is cut short")
                break
            raise _broken(name, line, text[start : error.pos].count("\n"), error, is_cut) from error
        except _RepeatedKeyError as error:
            raise InputError(
                f"{name}, row {line}: an object has the key {error.args[0][:60]!r} twice, with different "
                "values; rename or remove one"
            ) from None
        except RecursionError:
            raise too_deep(f"{name}, row {line}") from None
        except ValueError as error:
            raise InputError(f"{name}, row {line}: a number has thousands of digits; correct it") from error
        values.append(value)
        lines.append(line)
    return Decoded(values, lines, "")


def _is_cut_short(value: str, error: json.JSONDecodeError, start: int) -> bool:
    """Whether the text ends where the error is, or in the word, number or text that starts there."""
    tail = value[error.pos - start :]
    return error.msg.startswith("Unterminated") or re.fullmatch(r'[\w.+\\-]*|"[^"]*', tail) is not None


def _broken(name: str, line: int, below: int, error: json.JSONDecodeError, is_cut: bool) -> InputError:
    if is_cut:
        return InputError(f"{name}: the JSON that starts in row {line} is cut short; export it again")
    if re.fullmatch(r"\D0\d", error.doc[error.pos - 2 : error.pos + 1]):
        return InputError(
            f"{name}, row {line + below}: a number starts with 0, as in 000, which JSON does not allow; "
            "write it as 0, or in quotation marks if it is an id"
        )
    near = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    start = f", in the value that starts in row {line}" if below else ""
    return InputError(
        f"{name}, row {line + below}: this is not valid JSON ({error.msg.removesuffix(' at').lower()} at "
        f"character {error.colno}, {near!r}{start}); correct or remove the line, and keep other output, such "
        "as the bodies of replies, out of the log"
    )
