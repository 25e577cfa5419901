"""Bytes to text. chardet finds the encoding."""

import codecs
import logging

from jqsp_jax.errors import InputError, argument

logger = logging.getLogger(__name__)


def to_utf8(
    raw: bytes, name: str, encoding: str | None, code_page: str | None = None
) -> tuple[bytes, str | None]:
    """Converts a text file to UTF-8, with no byte-order mark.

    Args:
        raw: The whole file.
        name: What messages call it.
        encoding: That of the file. Without it, chardet's answer is taken, and named unless it is Unicode.
        code_page: The encoding that the file has if it is not in Unicode, where that is known.

    Returns:
        The text, and the encoding that it had, unless that was Unicode.
    """
    if encoding is None and raw.isascii() and b"\0" not in raw:
        return raw, None  # the usual case, which is spared two copies of a large file
    if encoding is None:
        import chardet

        # Spreadsheets do not save in the code pages of DOS or mainframes, and each is a chance to err.
        eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
        found = chardet.detect(raw, encoding_era=eras, max_bytes=len(raw), prefer_superset=True)
        encoding = found["encoding"] or "utf-8"
        if not _is_unicode(encoding):
            encoding = code_page or encoding
            logger.info(f"{name}: read as {encoding}; if its letters look wrong, give {argument('encoding')}")
    try:
        return raw.decode(encoding).lstrip("\ufeff").encode(), None if _is_unicode(encoding) else encoding
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, utf-16 or cp1252") from error
    except UnicodeError as error:
        row = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name}, row {row}: this is not {encoding} text; give the right {argument('encoding')}, "
            "or save the table as CSV, .xlsx or .parquet"
        ) from error


def _is_unicode(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf")
