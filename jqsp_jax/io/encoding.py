"""Bytes to text. chardet finds the encoding."""

import codecs
import logging
from collections.abc import Sequence

from jqsp_jax.errors import InputError

logger = logging.getLogger(__name__)


def to_utf8(raw: bytes, name: str, encoding: str | None, candidates: Sequence[str] | None = None) -> bytes:
    """The same text in UTF-8, with no byte-order mark.

    Args:
        raw: The whole file.
        name: What messages call it.
        encoding: That of the file. Without it, chardet's answer is taken, and named unless it is Unicode.
        candidates: The only encodings that the file can have, where that is known.
    """
    if encoding is None and raw.isascii() and b"\0" not in raw:
        return raw  # the usual case, which is spared two copies of a large file
    if encoding is None:
        import chardet

        # Spreadsheets do not save in the code pages of DOS or mainframes, and each is a chance to err.
        eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
        found = chardet.detect(
            raw, encoding_era=eras, max_bytes=len(raw), prefer_superset=True, include_encodings=candidates
        )
        encoding = found["encoding"] or "utf-8"
        if not codecs.lookup(encoding).name.startswith("utf"):
            logger.info("%s: read as %s; if its letters look wrong, give --encoding", name, encoding)
    try:
        return raw.decode(encoding).lstrip("\ufeff").encode()
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, utf-16 or cp1252") from error
    except UnicodeError as error:
        row = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name}, row {row}: this is not {encoding} text; give the right --encoding, or save the table "
            "as CSV, .xlsx or .parquet"
        ) from error
