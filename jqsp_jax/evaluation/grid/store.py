"""Finished runs on disk: one JSON file each, named by a digest of all that went into it.

A file appears whole or not at all, and no two different runs share a name. So a killed benchmark loses
only the runs in progress, and any number of processes can fill one folder without a lock.

A run is *stale* if it has the model, settings and split that are asked for, but not the digest: the code or
the context has changed since.
"""

import json
import platform
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from jqsp_jax.evaluation.grid.entries import Recipe
from jqsp_jax.evaluation.grid.fingerprints import digest, source_digest
from jqsp_jax.evaluation.grid.protocol import Split
from jqsp_jax.evaluation.grid.trials import Trial, device_kind, run_trial
from jqsp_jax.evaluation.metrics import errors
from jqsp_jax.files import replacing
from jqsp_jax.models.registry import name_of
from jqsp_jax.settings import settings_of

FORMAT_VERSION = 1
_PACKAGES = ("jqsp-jax", "jax", "flax", "optax", "numpy", "scipy", "pandas")
_SCORING = (errors.__module__, Split.__module__, run_trial.__module__)
Record = dict[str, Any]
"""The content of a file: a trial under `result`, and how it came about."""


@dataclass(frozen=True)
class Store:
    """The runs in `folder`.

    Attributes:
        reuse_stale: Let a stale run stand in for a missing one.
        scoring: Stands for the code that scores a run.
    """

    folder: Path
    reuse_stale: bool = False
    scoring: str = field(default_factory=lambda: source_digest(*_SCORING))
    _latest: dict[str, list[Record]] = field(default_factory=dict)

    def find(self, recipe: Recipe, split: Split, validate: bool) -> Trial | None:
        """The stored run, unless it is missing or unreadable."""
        record = _read(self._path(recipe, split, validate))
        if record is None and self.reuse_stale:
            stale = [old for old in self._records(split) if _is_run_of(old, recipe, split, validate)]
            record = max(stale, key=lambda old: old["finished"], default=None)
        return None if record is None else record["result"]

    def find_or_run(self, recipe: Recipe, split: Split, validate: bool) -> Trial:
        if (trial := self.find(recipe, split, validate)) is not None:
            return trial
        trial = run_trial(recipe, split, validate=validate)
        record = {
            "format": FORMAT_VERSION,
            "model": name_of(recipe.predictor),
            "settings": settings_of(recipe.predictor),
            "context": recipe.context,
            "joint": recipe.joint,
            "sweep_candidate": validate,
            "split": split.name,
            "density": split.density,
            "seed": split.seed,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": _versions(),
            "device": device_kind(),
            "result": trial,
        }
        with replacing(self._path(recipe, split, validate)) as draft:
            draft.write_text(json.dumps(record, indent=1, default=repr), encoding="utf-8")
        return trial

    def _records(self, split: Split) -> list[Record]:
        """Every run on a split of this name. As in a study, only the latest split's are kept."""
        if split.name not in self._latest:
            self._latest.clear()
            files = sorted(self.folder.glob(f"{split.name}-*.json"))
            self._latest[split.name] = list(filter(None, map(_read, files)))
        return self._latest[split.name]

    def _path(self, recipe: Recipe, split: Split, validate: bool) -> Path:
        data = split.digests[recipe.context]
        key = digest(FORMAT_VERSION, self.scoring, data, split.seed, recipe.digest, recipe.separate, validate)
        return self.folder / f"{split.name}-{key[:24]}.json"


def _read(file: Path) -> Record | None:
    try:
        record: Record = json.loads(file.read_bytes())
        return record if record["format"] == FORMAT_VERSION and record["result"] else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _is_run_of(record: Record, recipe: Recipe, split: Split, validate: bool) -> bool:
    """Judges by what the file says, since no other code can arrive at the digest in its name."""
    wanted = {
        "model": name_of(recipe.predictor),
        "context": recipe.context,
        "sweep_candidate": validate,
        "density": split.density,
    }
    if recipe.joint or recipe.separate:
        wanted["joint"] = recipe.joint
    return (
        wanted.items() <= record.items()
        and _has_settings(record, recipe.predictor)
        and split.could_give(record["result"]["scores"])
    )


def _has_settings(record: Record, predictor: object) -> bool:
    """A setting that is newer than the run counts as having had its default."""
    defaults = {one.name: one.default for one in fields(predictor)} if is_dataclass(predictor) else {}
    then, now = json.loads(json.dumps([defaults | record["settings"], settings_of(predictor)], default=repr))
    return all(then[name] == value for name, value in now.items())


@cache
def _versions() -> dict[str, str]:
    installed = {package: found.version for package in _PACKAGES for found in distributions(name=package)}
    return {"python": platform.python_version(), **installed}
