"""What a table does not tell, and the user must."""

from typing import NamedTuple

import tomlkit


class Question(NamedTuple):
    """A doubt that stops the reading.

    Attributes:
        text: The doubt.
        answer: Lines of a schema file that would answer it.
        advice: How to answer it with an argument of `read`, if one can.
    """

    text: str
    answer: str
    advice: str = ""


def toml_key(name: str) -> str:
    """A column's name as it is written in the header of a TOML table."""
    return tomlkit.key(name).as_string()
