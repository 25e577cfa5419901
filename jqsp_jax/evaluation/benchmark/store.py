"""Finished runs on disk: one JSON file each, named by a digest of all that went into it.

A file appears whole or not at all, and no two different runs share a name. So a killed benchmark loses
only the runs in progress, and any number of processes can fill one folder without a lock.

A run is *stale* if it has the model, settings and split that are asked for, but not the digest: a revision,
the user's own code or the context has changed since, or the run is in format 1.
"""

import json
import platform
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from secrets import token_hex

from jqsp_jax.evaluation.benchmark.digests import digest
from jqsp_jax.evaluation.benchmark.fingerprints import plain_setting
from jqsp_jax.evaluation.benchmark.model_specs import Recipe
from jqsp_jax.evaluation.benchmark.records import DamagedError, Record, RunReader, read_record, write_record
from jqsp_jax.evaluation.benchmark.splits import PROTOCOL_REVISION, Split
from jqsp_jax.evaluation.benchmark.trials import device_kind, run_trial
from jqsp_jax.settings import settings_of

_PACKAGES = ("jqsp-jax", "jax", "flax", "optax", "numpy", "scipy", "pandas")


def run_name(recipe: Recipe, split: Split, validate: bool) -> str:
    """Names the file of a run after all that decides its result.

    Args:
        recipe: The predictor, and what it may see.
        split: The training and test pairs, and the seed.
        validate: Whether validation pairs are kept from the fit.

    Returns:
        The file's name.
    """
    data = [split.digest, split.context_digest if recipe.context else None]
    identity = recipe.fingerprint
    model = [identity.model, identity.settings, identity.code]
    key = digest(PROTOCOL_REVISION, data, split.seed, model, recipe.separate, validate)
    return f"{split.name}-{key[:24]}.json"


@dataclass(frozen=True)
class Store:
    """The runs of a benchmark.

    Attributes:
        runs: Reads the folder that holds them.
        data: Stands for the whole data set, by which a report tells its runs from those of other data.
    """

    runs: RunReader
    data: str
    _latest: dict[str, list[Record]] = field(default_factory=dict)

    def find(self, name: str) -> Record | None:
        """Reads a run that the benchmark needs.

        Args:
            name: The name of its file.

        Returns:
            Its record, or None if it is missing or damaged.

        Raises:
            InputError: If it is in a newer format, since redoing it would overwrite it.
        """
        try:
            return read_record(self.runs.folder / name)
        except DamagedError as error:
            self.runs.leave_out(name, f"{error}, and will be redone")
            return None

    def find_stale(self, recipe: Recipe, split: Split, validate: bool) -> str | None:
        """Looks for a stale run that could stand in for a missing one.

        Args:
            recipe, split, validate: The run that is missing, as for `run_name`.

        Returns:
            The name of the latest such run, or None.
        """
        # As in a study, only the latest split's records are kept.
        if split.name not in self._latest:
            self._latest.clear()
            self._latest[split.name] = self.runs.read_all(f"{split.name}-")
        fitting = []
        for record in self._latest[split.name]:
            if not _is_run_of(record, recipe, split, validate):
                continue
            if split.could_give(record["result"]["scores"]):
                fitting.append(record)
            elif record["format"] == 1:
                file = self.runs.folder / record["name"]
                self.runs.leave_out(record["name"], f"{file} is damaged, or was scored on other data")
        return max(fitting, key=lambda record: record["finished"])["name"] if fitting else None

    def run(self, recipe: Recipe, split: Split, validate: bool) -> Record:
        """Fits, scores, and stores the run. A damaged file in its place is kept under another name.

        Args:
            recipe, split, validate: The run to do, as for `run_name`.

        Returns:
            Its record.
        """
        trial = run_trial(recipe, split, validate=validate)
        record = {
            "name": run_name(recipe, split, validate),
            "model": recipe.fingerprint.model,
            "settings": recipe.fingerprint.settings,
            "code": recipe.fingerprint.code | {"protocol": PROTOCOL_REVISION},
            "data": self.data,
            "context_data": split.context_digest if recipe.context else None,
            "context": recipe.context,
            "joint": recipe.joint,
            "sweep_candidate": validate,
            "split": split.name,
            "density": split.density,
            "seed": split.seed,
            "finished": datetime.now(UTC).isoformat(timespec="microseconds"),
            "versions": _versions(),
            "device": device_kind(),
            "result": trial,
        }
        file = self.runs.folder / run_name(recipe, split, validate)
        _set_aside_if_damaged(file)
        write_record(file, record)
        return record


def _set_aside_if_damaged(file: Path) -> None:
    """The damage may be someone's edit, which is theirs to delete."""
    try:
        read_record(file)
    except DamagedError:
        with suppress(FileNotFoundError):  # another process was quicker
            file.rename(file.with_suffix(f".damaged-{token_hex(4)}"))


def _is_run_of(record: Record, recipe: Recipe, split: Split, validate: bool) -> bool:
    """Judges by what the file says, since no other code can arrive at the digest in its name."""
    wanted = {
        "model": recipe.fingerprint.model,
        "context": recipe.context,
        "sweep_candidate": validate,
        "density": split.density,
    }
    if recipe.joint or recipe.separate:
        wanted["joint"] = recipe.joint
    return wanted.items() <= record.items() and _has_settings(record, recipe)


def _has_settings(record: Record, recipe: Recipe) -> bool:
    """A setting that is newer than the run counts as having had its default."""
    predictor = recipe.predictor
    defaults: dict[str, object] = {}
    if is_dataclass(predictor):
        defaults = {one.name: one.default for one in fields(predictor)}
    for name, value in settings_of(predictor).items():
        stored = record["settings"][name] if name in record["settings"] else plain_setting(defaults[name])
        in_format_1 = record["format"] == 1 and stored == json.loads(json.dumps(value, default=repr))
        if stored != recipe.fingerprint.settings[name] and not in_format_1:
            return False
    return True


@cache
def _versions() -> dict[str, str]:
    installed = {package: found.version for package in _PACKAGES for found in distributions(name=package)}
    return {"python": platform.python_version(), **installed}
