"""Finished runs on disk: one JSON file each, named by a digest of all that went into it.

A file appears whole or not at all, and no two different runs share a name. So a killed benchmark loses
only the runs in progress, and any number of processes can fill one folder without a lock.
"""

import json
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from jqsp_jax.evaluation.entries import Recipe
from jqsp_jax.evaluation.fingerprints import digest, source_digest
from jqsp_jax.evaluation.protocol import Split
from jqsp_jax.evaluation.trials import Trial, run_trial
from jqsp_jax.files import replacing
from jqsp_jax.models.registry import name_of
from jqsp_jax.settings import settings_of

FORMAT_VERSION = 1
_PACKAGES = ("jqsp-jax", "jax", "flax", "optax", "numpy", "scipy", "pandas")
_SCORING = tuple(f"{__package__}.{module}" for module in ("metrics", "protocol", "trials"))


@dataclass(frozen=True)
class Store:
    """The runs in `folder`.

    Attributes:
        scoring: Stands for the code that scores a run.
    """

    folder: Path
    scoring: str = field(default_factory=lambda: source_digest(*_SCORING))

    def find(self, recipe: Recipe, split: Split, validate: bool) -> Trial | None:
        """The stored run, unless it is missing or unreadable."""
        try:
            record = json.loads(self._path(recipe, split, validate).read_bytes())
            trial: Trial = record["result"]
            return trial if record["format"] == FORMAT_VERSION else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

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
            **_environment(),
            "result": trial,
        }
        with replacing(self._path(recipe, split, validate)) as draft:
            draft.write_text(json.dumps(record, indent=1, default=repr), encoding="utf-8")
        return trial

    def _path(self, recipe: Recipe, split: Split, validate: bool) -> Path:
        data = split.digests[recipe.context]
        key = digest(FORMAT_VERSION, self.scoring, data, split.seed, recipe.digest, recipe.separate, validate)
        return self.folder / f"{split.name}-{key[:24]}.json"


@cache
def _environment() -> dict[str, Any]:
    import jax

    installed = {package: found.version for package in _PACKAGES for found in distributions(name=package)}
    versions = {"python": platform.python_version(), **installed}
    return {"versions": versions, "device": jax.local_devices()[0].device_kind}
