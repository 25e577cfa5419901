"""The folder where the command keeps JAX's compiled programs. Free of JAX."""

import os
import re
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_LOCATION = "JAX_COMPILATION_CACHE_DIR"
_MOST_BYTES = 2**30
_FAILURE = "Error (reading|writing) persistent compilation cache entry"


def use_cache() -> None:
    """Has JAX, which must not be imported yet, keep its programs. The user's own values win.

    With no cache folder that can be written, programs are simply compiled each time.
    """
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if _LOCATION not in os.environ and (folder := _own_folder()):
        os.environ[_LOCATION] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
    heal_when_damaged()


def heal_when_damaged() -> None:
    """Empties the command's cache, in silence, whenever JAX fails on it. A user's own folder is left alone.

    JAX only warns of a damaged entry, names no file, and never writes over one.
    """
    if _LOCATION not in os.environ or (folder := _own_folder()) != Path(os.environ[_LOCATION]):
        return
    show = warnings.showwarning

    def heal_or_show(message: Warning | str, *details: Any) -> None:
        if not re.match(_FAILURE, str(message)):
            show(message, *details)
            return
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.mkdir()

    warnings.filterwarnings("always", _FAILURE)
    warnings.showwarning = heal_or_show  # type: ignore[assignment]


def _own_folder() -> Path | None:
    # With no home, platformdirs raises or leaves the `~` in place, by version.
    with suppress(RuntimeError, OSError):
        folder = user_cache_path("jqsp_jax") / "compiled"
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            return folder if os.access(folder, os.W_OK) else None
    return None
