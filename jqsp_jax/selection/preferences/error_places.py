"""Saying in which attribute and rule of a net a mistake lies."""

from collections.abc import Iterator
from contextlib import contextmanager

from jqsp_jax.errors import InputError
from jqsp_jax.validation import KeyPath


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Puts `place` before the message of any `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def describe_place(path: KeyPath) -> str:
    """Words a path into a net's document. Rules and ratios are counted from 1.

    Examples:
        >>> describe_place(["attributes", "rt", "rules", 1, "by", 0])
        "attribute 'rt': rule 2: by"
    """
    match path:
        case ["attributes", name, *rest]:
            first = f"attribute {name!r}"
        case ["rules", int(position), *rest]:
            first = f"rule {position + 1}"
        case ["importance", int(position), *rest]:
            first = f"importance {position + 1}"
        case [str(key), *rest]:
            first = key
        case _:
            return ""  # the message shows the item of a list, so its position is not needed
    inner = describe_place(rest)
    return f"{first}: {inner}" if inner else first
