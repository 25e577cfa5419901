"""The Matplotlib style that all figures share. Each kind of figure adds its own settings to it."""

from typing import Any

BASE_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with two dollar signs is not a formula
    "axes.spines.top": False,
    "axes.spines.right": False,
}
