"""What makes two fits the same, so that one may go on from the checkpoint of the other."""

import json
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.files import PathLike
from jqsp_jax.models.interface import Predictor
from jqsp_jax.models.own_code import own_code, plain_settings
from jqsp_jax.models.registry import name_of
from jqsp_jax.storage import Tree
from jqsp_jax.training.checkpoint import Checkpoint, CheckpointFile


def open_checkpoint(path: PathLike, predictor: Predictor, data: Measurements, seed: int) -> Checkpoint:
    """Opens the checkpoint of this fit. The file of any other fit raises an `InputError`."""
    settings = plain_settings(predictor) | own_code(predictor)
    fit = {
        "the model": name_of(predictor),
        "the release of jqsp_jax": version("jqsp-jax"),
        "the seed": int(seed),
        # As text, a setting compares equal after saving, even if it is a tuple or NaN.
        **{f"the setting {name}": _as_text(value) for name, value in settings.items()},
        "the data": _digest(data.to_tree()),
    }
    return Checkpoint(CheckpointFile(path, fit, data.readers))


def _as_text(setting: Any) -> str | Tree:
    """A plain setting as a message shows it. Code is described at length, so it becomes a digest."""
    return _digest(setting) if isinstance(setting, dict) else json.dumps(setting)


def _digest(tree: Tree) -> Tree:
    def of_array(leaf: Any) -> list[object]:
        array = np.asarray(leaf)
        return [array.dtype.name, array.shape, sha256(array.tobytes()).hexdigest()]

    return {"sha256": sha256(json.dumps(tree, default=of_array).encode()).hexdigest()}
