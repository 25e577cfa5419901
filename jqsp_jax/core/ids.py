"""Ids are text. This is the one place where a cell becomes its text."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jqsp_jax.core.credentials import names_a_secret, without_secrets


def factorize(cells: pd.Series) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """Codes and distinct texts, in which 7, 7.0 and " 7" are one.

    Every id and every cell of context passes through here, so this is where URLs lose their credentials.
    """
    if cells.dtype == object:  # may hold lists, and pandas takes True for 1
        is_text = pd.api.types.infer_dtype(cells) == "string"
        cells = (cells if is_text else cells.map(_as_text, na_action="ignore")).astype("str")
    codes, distinct = pd.factorize(cells)
    plain = distinct.dtype == "str" or distinct.dtype.kind in "iu"
    spelt = pa.array(distinct if plain else [_as_text(cell) for cell in distinct]).cast(pa.large_string())
    stripped = pc.utf8_trim_whitespace(pc.utf8_trim(spelt, "\0"))  # fixed-width exports pad with either
    written = pd.Index(stripped, dtype="str")
    texts = without_secrets(written)
    if texts is not written or not stripped.equals(spelt) or pc.index(spelt, "").as_py() >= 0:
        merged, remaining = texts.where(texts != "").factorize()
        texts = pd.Index(remaining)
        codes = np.append(merged, -1)[codes]
    return codes.astype(np.int32), texts


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "|".join(sorted(map(_as_text, cell)))
    if isinstance(cell, dict):
        return _as_text(
            [f"{name}={_as_text(value)}" for name, value in cell.items() if not names_a_secret(str(name))]
        )
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(int(cell)) if isinstance(cell, float | np.floating) and float(cell).is_integer() else str(cell)
