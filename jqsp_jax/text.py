"""Text for people to read: safe from control characters, and with right plurals."""


def spell_out_controls(text: str) -> str:
    r"""Writes each character that cannot be printed as its Python escape.

    A terminal would obey an escape character in an id, and an SVG file cannot hold one.

    Args:
        text: Any text, such as an id or a column's name.

    Returns:
        The text, safe to print or to draw.

    Examples:
        >>> print(spell_out_controls("api\x1b[2J"))
        api\x1b[2J
    """
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def counted(count: float, noun: str) -> str:
    """Writes a number with its noun, which takes an "s" in the plural.

    Examples:
        >>> counted(1, "user"), counted(1200, "call")
        ('1 user', '1,200 calls')
    """
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"
