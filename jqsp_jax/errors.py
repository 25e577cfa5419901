"""The one error that a user's mistake raises, and helpers for its message."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import islice

_LISTED = 15


class InputError(ValueError):
    """A mistake in a file, an argument or a setting. The message names the place and the fix.

    It is a `ValueError`. The command line prints its message, and exits with 2.

    Examples:
        >>> import jqsp_jax as jq
        >>> jq.read("absent.csv")
        Traceback (most recent call last):
        jqsp_jax.errors.InputError: absent.csv: no such file
    """


def _as_a_keyword(name: str, value: object) -> str:
    return f"`{name}=`" if value is None else f"`{name}={value!r}`"


argument_spelling: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=_as_a_keyword)
"""How messages write an argument. The command line sets it, so that they name its options."""


def argument(name: str, value: object = None) -> str:
    """An argument, perhaps with a value, as the caller would write it.

    Examples:
        >>> argument("allow_unknown", True)
        '`allow_unknown=True`'
    """
    return argument_spelling.get()(name, value)


def listing(names: Iterable[object]) -> str:
    """The first few names, for a message."""
    first = [str(name) for name in islice(names, _LISTED + 1)]
    return ", ".join(first[:_LISTED]) + (", ..." if len(first) > _LISTED else "")


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    known = list(known)
    nearest = get_close_matches(name, known, n=1)
    choices = f"choose from: {listing(known)}." if known else "there are none to choose from."
    hint = f"did you mean {nearest[0]!r}?" if nearest else choices
    return InputError(f"unknown {kind} {name!r}; {hint} {advice}".rstrip())


def check_count(name: str, value: int) -> None:
    """Raises an `InputError` unless the argument `name` is a whole number of 1 or more."""
    if value % 1:
        raise InputError(f"{name} must be a whole number, not {value}")
    if value < 1:
        raise InputError(f"{name} must be 1 or more, not {value}")
