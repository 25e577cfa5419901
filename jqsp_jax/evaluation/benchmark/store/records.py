"""The JSON files that a benchmark stores: their format number, their checksum, and format 1's migration."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.store.digests import digest
from jqsp_jax.files import replacing

logger = logging.getLogger(__name__)
FORMAT_VERSION = 2
Record = dict[str, Any]
"""The content of a file. That of a run has a `RunResult` under `result`, and says how it was made."""

_CONDITION = r"-(cold-users|cold-services|lying-users|corrupted)-[\d.e-]+"
_RUN_NAME = re.compile(
    rf"(density-[\d.e-]+|given(-cold)?|later)({_CONDITION})*-seed-\d+-[0-9a-f]{{24}}\.json"
)
_FORMAT_1_TYPES = {"model": str, "settings": dict, "context": bool, "joint": bool, "sweep_candidate": bool}
_FORMAT_1_MODULE = re.compile(r"<class 'jqsp_jax\.nn\.\w+\.(\w+)'>")
_ROUNDING_ALLOWANCE = 1 + 1e-9


class DamagedError(InputError):
    """A stored file is not as it was written."""


class NewerFormatError(InputError):
    """A stored file was written by a later release."""


def write_record(file: Path, content: Mapping[str, Any]) -> None:
    """Writes a file atomically, with the format number and a checksum.

    Args:
        file: Where to write.
        content: JSON values by name.
    """
    record = {"format": FORMAT_VERSION, "name": file.name, **content}
    with replacing(file) as draft:
        draft.write_text(json.dumps(record | {"sha256": digest(record)}, indent=1), encoding="utf-8")


def read_record(file: Path) -> Record | None:
    """Reads and checks what `write_record` wrote, or a run in format 1.

    Args:
        file: The file to read.

    Returns:
        Its content, or None if there is no such file.

    Raises:
        DamagedError: If it fails its checks.
        NewerFormatError: If its format is too new to be read.
    """
    try:
        record = _checked(json.loads(file.read_bytes()), file)
    except FileNotFoundError:
        return None
    except NewerFormatError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError):
        record = None
    if record is None:
        raise DamagedError(f"{file} is damaged")
    return record


def run_files(folder: Path, prefix: str = "") -> list[Path]:
    """Lists the stored runs. Files with other names are the user's.

    Args:
        folder: A benchmark's `runs` folder.
        prefix: What their names must begin with.

    Returns:
        The files, sorted by name.
    """
    return sorted(file for file in folder.glob(f"{prefix}*.json") if _RUN_NAME.fullmatch(file.name))


class RunReader:
    """Reads the runs of a folder, and warns once of each run that it cannot use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._warned_of: set[str] = set()

    def read(self, name: str) -> Record | None:
        """Reads one run.

        Args:
            name: The name of its file.

        Returns:
            Its record, or None if it is missing, damaged or in a newer format.
        """
        try:
            return read_record(self.folder / name)
        except (DamagedError, NewerFormatError) as error:
            self.leave_out(name, str(error))
            return None

    def read_all(self, prefix: str = "") -> list[Record]:
        """Reads every usable run.

        Args:
            prefix: What the names of their files must begin with.

        Returns:
            The records, sorted by name.
        """
        records = (self.read(file.name) for file in run_files(self.folder, prefix))
        return [record for record in records if record is not None]

    def leave_out(self, name: str, reason: str) -> None:
        """Warns that a run is not used, unless that has been said.

        Args:
            name: The name of its file.
            reason: A sentence that names the file.
        """
        if name not in self._warned_of:
            self._warned_of.add(name)
            logger.warning(f"{reason}. Its scores are not used.")


def _checked(record: Record, file: Path) -> Record | None:
    """Gives the record in the current format, or None if it fails its checks."""
    if record["format"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"{file} has format {record['format']}, from a newer jqsp_jax than this one, and is left as it "
            "is; upgrade, or choose another folder"
        )
    if record["format"] == 1 and "name" not in record:
        return _from_format_1(record, file.name) if _is_consistent(record, file.name) else None
    checksum = record.pop("sha256")
    return record if checksum == digest(record) and record["name"] == file.name else None


def _from_format_1(record: Record, name: str) -> Record:
    """Converts a run in format 1, which lacks digests of data and code, and names modules by their path."""
    settings = {
        setting: _FORMAT_1_MODULE.sub(r"\1", value) if isinstance(value, str) else value
        for setting, value in record["settings"].items()
    }
    return record | {"name": name, "settings": settings, "data": None, "context_data": None, "code": None}


def _is_consistent(record: Record, name: str) -> bool:
    """Checks what holds for every run, since format 1 has no checksum. A missing part raises an error."""
    result = record["result"]
    splits = f"density-{record['density']}-seed-{record['seed']}", f"given-seed-{record['seed']}"
    return (
        all(isinstance(record[key], kind) for key, kind in _FORMAT_1_TYPES.items())
        and isinstance(record["finished"], str)
        and record["split"] in splits
        and name.startswith(f"{record['split']}-")
        and min(result["fit_seconds"], result["predict_seconds"], *result["validation"].values()) >= 0
        and all(0 <= point["coverage"] <= 1 for point in result["calibration"])
        and isinstance(result["histories"], list)
        and len(result["scores"]) > 0
        and all(map(_are_possible, result["scores"].values()))
    )


def _are_possible(scores: Mapping[str, float]) -> bool:
    in_order = [("mae", "rmse"), ("cold_mae", "cold_rmse"), ("mre", "npre")]
    return (
        {"pairs", "mae"} <= scores.keys()
        and min(scores.values()) >= 0
        and all(scores.get(fraction, 0) <= _ROUNDING_ALLOWANCE for fraction in ("ndcg", "coverage"))
        and all(
            scores[less] <= _ROUNDING_ALLOWANCE * scores[more] for less, more in in_order if less in scores
        )
    )
