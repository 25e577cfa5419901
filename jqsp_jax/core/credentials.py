"""Passwords and tokens, which must never reach a model file or a result.

They are removed, and not masked or hashed, so an id stays the same when its token is renewed, and matches
a file that never held the token.
"""

import re
from collections.abc import Iterable

import pandas as pd

from jqsp_jax.core.column_names import words

# What a name ends in, once its case and punctuation are gone.
_SECRET = (
    r"pass(word|wd|phrase)s?(hash)?|pwd|secrets?|token|credentials?|cookies?|bearer|jwt|signature|hmac"
    r"|authori[sz]ation|authentication|sess(ion)?id"
    r"|(api|app|access|account|auth|client|licen[cs]e|private|secret|session|subscription|ssh)key(id)?"
)
_SECRET_COLUMN = re.compile(rf".*({_SECRET}|headers|(auth|request|http)header)(header|value)?")
_SECRET_PARAMETER = re.compile(rf".*({_SECRET})|sig|pass|pw")
# These also name plain things, as in `?key=a` and `?code=DE`, so it takes a value of this length.
_SHORTEST_SECRET = dict.fromkeys(["key", "auth", "appid", "session", "sid", "ticket", "sas"], 6) | {
    "code": 20
}
# With one of these words, a column measures or describes: `cost_per_token`, `requires_password`.
_DESCRIBING_WORDS = {
    "per",
    "first",
    "time",
    "has",
    "is",
    "needs",
    "requires",
    "uses",
    "count",
    "type",
    "length",
}
_SECRET_WORDS = {"password", "passwd", "passphrase", "pwd", "pw", "secret", "token", "apikey", "credentials"}

_SECRET_PARTS = [
    re.compile(pattern)
    for pattern in (
        r"(?<=://)(?:[^/?#:@\s\[]*:(?!\d+[/?#])[^@\s]*@(?:[^/?#\s]*@)?|[^/?#\s]*@)",  # https://name:password@host
        r"^(?!mailto:|sips?:)[^/:@\s]+:[^/\s]+@(?=[\w.-]+(?:[/(]|:\d))",  # the same with no scheme
        r"(?i)(?<=bearer) [\w.~+/=-]{8,}|(?<=authorization: basic) [\w+/=]+",
        r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # a JSON Web Token
    )
]
# Well-known services that take their key as a part of the path.
_KEY_IN_PATH = re.compile(
    r"(hooks\.slack\.com/services/\w+/\w+|discord(?:app)?\.com/api/webhooks/\d+|api\.telegram\.org/bot\d+"
    r"|infura\.io(?:/ws)?/v3|alchemy(?:api)?\.(?:com|io)/v2|quiknode\.pro)[/:][\w-]+"
)
_PARAMETER = re.compile(r"(?P<mark>[?&;# ]|^) ?(?P<name>[\w.%\[\]-]+)=(?P<value>[^?&;#\s]*)")
_MAY_HOLD_A_SECRET = r"[@=]|://|eyJ|(?i:bearer |authorization:)"


def names_a_secret(column: str) -> bool:
    """Tells whether a column is named like one that holds credentials.

    Examples:
        >>> [names_a_secret(name) for name in ("auth_header", "API key", "time_to_first_token")]
        [True, True, False]
    """
    parts = words(column)
    if not parts or not _DESCRIBING_WORDS.isdisjoint(parts):
        return False
    parts = [word.rstrip("0123456789") for word in parts]
    if parts[-1] in ("auth", "pass") or not _SECRET_WORDS.isdisjoint(parts):
        return True
    return bool(_SECRET_COLUMN.fullmatch("".join(parts)))


def without_secrets(texts: pd.Index) -> pd.Index:
    """Removes the credentials from any URLs in these texts. The same object comes back if there are none.

    Examples:
        >>> without_secrets(pd.Index(["https://me:pw@a.example/v1?token=t&q=1"]))[0]
        'https://a.example/v1?q=1'
    """
    suspects = texts[texts.str.contains(_MAY_HOLD_A_SECRET)]
    changes = {text: clean for text in suspects.tolist() if (clean := strip_secrets(text)) != text}
    return pd.Index([changes.get(text, text) for text in texts.tolist()], dtype="str") if changes else texts


def without_credentials(frame: pd.DataFrame, keep: Iterable[str | None] = ()) -> pd.DataFrame:
    """A user's table as it may be shown: with clean URLs, and with no secret columns but those in `keep`."""
    shown = frame.drop(columns=list(set(filter(names_a_secret, frame.columns)) - set(keep)))
    for name, cells in shown.items():
        if pd.api.types.infer_dtype(cells) in ("string", "categorical"):
            written = pd.Index(cells.dropna().unique()).astype("str")
            if (clean := without_secrets(written)) is not written:
                shown[name] = cells.astype("str").map(pd.Series(clean, written))
    return shown


def strip_secrets(text: str) -> str:
    """As `without_secrets`, for one text."""
    for pattern in _SECRET_PARTS:
        text = pattern.sub("", text)
    text = _KEY_IN_PATH.sub(r"\1", text)
    # From the right, so that the places of the other parameters stay as they are.
    for parameter in reversed(list(_PARAMETER.finditer(text))):
        if _is_secret(parameter):
            before = text[: parameter.start()]
            after = text[parameter.end() :]
            # The next parameter takes over the mark that opens the query.
            text = before + parameter["mark"] + after[1:] if after.startswith("&") else before + after
    return text


def _is_secret(parameter: re.Match[str]) -> bool:
    name = "".join(words(parameter["name"]))
    if not parameter["mark"] and parameter.end() == len(parameter.string):
        return False  # a whole id such as `session=3` is a label
    if name in _SHORTEST_SECRET:
        return len(parameter["value"]) >= _SHORTEST_SECRET[name]
    return bool(_SECRET_PARAMETER.fullmatch(name))
