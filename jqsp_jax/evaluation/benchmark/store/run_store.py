"""Finished runs on disk: one JSON file each, named by a digest of all that went into it.

A file appears whole or not at all, and no two different runs share a name. So a killed benchmark loses
only the runs in progress, and any number of processes can fill one folder without a lock.
"""

import platform
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from secrets import token_hex

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.evaluation.benchmark.extra_scores import ExtraScores
from jqsp_jax.evaluation.benchmark.fitting import RunResult, device_kind
from jqsp_jax.evaluation.benchmark.model_specs import ModelSpec
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.evaluation.benchmark.store.digests import digest
from jqsp_jax.evaluation.benchmark.store.kept_predictions import predictions_name, write_predictions
from jqsp_jax.evaluation.benchmark.store.records import (
    DamagedError,
    Record,
    RunReader,
    read_record,
    write_record,
)
from jqsp_jax.evaluation.benchmark.store.stale_runs import matches_model, matches_test_set
from jqsp_jax.evaluation.protocol import PROTOCOL_REVISION
from jqsp_jax.models.interface import Values
from jqsp_jax.readers import EVERYONE, Readers

_RECORDED_PACKAGES = ("jqsp-jax", "jax", "flax", "optax", "numpy", "scipy", "pandas")


def run_name(spec: ModelSpec, split: Split, validate: bool, extra: ExtraScores) -> str:
    """Names the file of a run after all that decides its result.

    Args:
        spec: The predictor, and what it may see.
        split: The training and test pairs, and the seed.
        validate: Whether validation pairs are kept from the fit.
        extra: The scores that it has beyond the built-in ones.

    Returns:
        The file's name.
    """
    data = [split.digest, split.context_digest if spec.context else None]
    identity = spec.fingerprint
    model = [identity.model, identity.settings, identity.code]
    scores = [extra.identity] if extra.identity else []  # a plain run keeps the name of earlier releases
    key = digest(PROTOCOL_REVISION, data, split.seed, model, spec.separate, validate, *scores)
    return f"{split.name}-{key[:24]}.json"


@dataclass(frozen=True)
class RunStore:
    """The runs of a benchmark.

    Attributes:
        runs: Reads the folder that holds them.
        data_digest: A digest of the whole data set, by which a report tells runs of other data apart.
        extra: The scores that each run must have beyond the built-in ones.
        keeps_predictions: Whether a run counts as finished only if its predictions are stored too.
        readers: Who may read the data, and so the predictions.
    """

    runs: RunReader
    data_digest: str
    extra: ExtraScores = field(default_factory=ExtraScores)
    keeps_predictions: bool = False
    readers: Readers = EVERYONE
    _latest_split_runs: dict[str, list[Record]] = field(default_factory=dict)

    def find(self, name: str) -> Record | None:
        """Reads a run that the benchmark needs.

        Args:
            name: The name of its file.

        Returns:
            Its record, or None if it is missing, is damaged, or lacks predictions that are wanted.

        Raises:
            InputError: If it is in a newer format, since redoing it would overwrite it.
        """
        try:
            record = read_record(self.runs.folder / name)
        except DamagedError as error:
            self.runs.leave_out(name, f"{error}, and will be redone")
            return None
        return record if record is not None and self._has_all_that_is_asked(record) else None

    def find_stale(self, spec: ModelSpec, split: Split, validate: bool) -> str | None:
        """Gives the file name of the latest stale run that could stand in for a missing one, or None."""
        # Jobs come in the order of their splits, so only the latest split's records are cached.
        if split.name not in self._latest_split_runs:
            self._latest_split_runs.clear()
            self._latest_split_runs[split.name] = self.runs.read_all(f"{split.name}-")
        matching = []
        for record in self._latest_split_runs[split.name]:
            if not (matches_model(record, spec, split, validate) and self._has_all_that_is_asked(record)):
                continue
            if matches_test_set(record, split):
                matching.append(record)
            elif record["format"] == 1:
                file = self.runs.folder / record["name"]
                self.runs.leave_out(record["name"], f"{file} is damaged, or was scored on other data")
        return max(matching, key=lambda record: record["finished"])["name"] if matching else None

    def save(
        self, spec: ModelSpec, split: Split, validate: bool, result: RunResult, predicted: Values
    ) -> Record:
        """Stores a finished run, and gives its record. A damaged file in its place gets another name."""
        file = self.runs.folder / run_name(spec, split, validate, self.extra)
        record = {
            "name": file.name,
            "model": spec.fingerprint.model,
            "settings": spec.fingerprint.settings,
            "code": spec.fingerprint.code | {"protocol": PROTOCOL_REVISION},
            "data": self.data_digest,
            "context_data": split.context_digest if spec.context else None,
            "context": spec.context,
            "joint": spec.joint,
            "sweep_candidate": validate,
            "split": split.name,
            "conditions": split.conditions.in_force,
            "cold_start": split.cold_start,
            "extra_scores": self.extra.identity,
            "units": units_of(split.train),
            "density": split.density,
            "seed": split.seed,
            "finished": datetime.now(UTC).isoformat(timespec="microseconds"),
            "versions": _versions(),
            "device": device_kind(),
            "result": result,
        }
        if self.keeps_predictions and not validate:
            write_predictions(self._predictions_file(file.name), split, predicted, self.readers)
        _set_aside_if_damaged(file)
        write_record(file, record)
        return record

    def _has_all_that_is_asked(self, record: Record) -> bool:
        needs_predictions = self.keeps_predictions and not record["sweep_candidate"]
        if needs_predictions and not self._predictions_file(record["name"]).is_file():
            return False
        return _without_code(record.get("extra_scores", {})) == _without_code(self.extra.identity)

    def _predictions_file(self, run: str) -> Path:
        return self.runs.folder.parent / predictions_name(run)


def units_of(data: Measurements) -> dict[str, str]:
    """Gives the unit of each attribute that has one."""
    return {attribute.name: attribute.unit for attribute in data.attributes if attribute.unit}


def _without_code(extra_scores: Record) -> Record:
    """Keeps only the names of the metrics, since a stale run may date from other code."""
    return extra_scores | {"metrics": sorted(extra_scores.get("metrics", ()))}


def _set_aside_if_damaged(file: Path) -> None:
    """Renames a damaged file. It is not deleted, since the damage may be someone's edit."""
    try:
        read_record(file)
    except DamagedError:
        with suppress(FileNotFoundError):  # another process was quicker
            file.rename(file.with_suffix(f".damaged-{token_hex(4)}"))


@cache
def _versions() -> dict[str, str]:
    installed = {
        package: found.version for package in _RECORDED_PACKAGES for found in distributions(name=package)
    }
    return {"python": platform.python_version(), **installed}
