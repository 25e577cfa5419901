"""The model file: the predictor's name and settings, its state and history, and the measurements."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError, argument
from jqsp_jax.files import PathLike, as_path, exclusive
from jqsp_jax.models.interface import Predictor
from jqsp_jax.models.migrations import migrate
from jqsp_jax.models.own_code import find_mismatch, own_code, plain_settings
from jqsp_jax.models.registry import MODELS, find_predictor, name_of
from jqsp_jax.readers import Readers
from jqsp_jax.settings import configure
from jqsp_jax.storage import Tree, load_tree, save_tree, stored_checksum
from jqsp_jax.training.run import History

Origin = dict[Path, str]
"""The file that a model was loaded from, with the checksum that this process last saw there."""


class ModelParts(NamedTuple):
    """What a model file holds, in the order of the fields of `Model`."""

    predictor: Predictor
    data: Measurements
    state: Tree
    history: History
    gained_availability: bool
    time_rules: Tree | None


def write_model(path: PathLike, parts: ModelParts, origin: Origin) -> None:
    """Saves a model, unless that would undo what someone else saved there since it was loaded."""
    predictor, data, state, history, gained_availability, time_rules = parts
    content = {
        "version": version("jqsp-jax"),
        "model": name_of(predictor),
        "settings": plain_settings(predictor),
        "own_code": own_code(predictor),
        "history": history,
        "state": state,
        "gained_availability": gained_availability,
        "time_rules": time_rules,
        "data": data.to_tree(),
    }
    target = as_path(path).resolve()
    with exclusive(path):
        if target in origin and stored_checksum(target) not in (None, origin[target]):
            raise InputError(
                f"{path} has changed since this model was loaded from it, and saving would undo that change; "
                "load it again and repeat the update, or save under another name"
            )
        checksum = save_tree(path, "model", content, data.readers)
        if target in origin:
            origin[target] = checksum


def read_model(path: PathLike, given: str | Predictor | type[Predictor] | None) -> tuple[ModelParts, Origin]:
    """The parts of the model in a file. `given` supplies any code of the user's own."""
    file = as_path(path)
    stored = load_tree(file, "model")
    content = migrate(stored.tree, stored.version)
    name = content["model"]
    if given is None and name not in MODELS:
        raise InputError(
            f"{path} holds the model {name}, which is not built in, and loading never imports code that a "
            f"file names; if you trust it, name it yourself with {argument('predictor', name)}"
        )
    predictor = find_predictor(name if given is None else given)
    if _short(name_of(predictor)) != _short(name):
        raise InputError(f"{path} holds the model {name}, not {name_of(predictor)}")
    predictor = configure(predictor, content["settings"])
    if mismatch := find_mismatch(content["own_code"], predictor):
        raise InputError(
            f"{path} was fitted with {mismatch}; give the predictor that it was fitted with as "
            f"{argument('predictor')}"
        )
    data = replace(Measurements.from_tree(content["data"]), readers=Readers.of(file))
    parts = ModelParts(
        predictor,
        data,
        content["state"],
        content["history"],
        content["gained_availability"],
        content["time_rules"],
    )
    return parts, {file.resolve(): stored.checksum}


def _short(name: str) -> str:
    """A class keeps its name when it moves from a script into a package."""
    return name.rpartition(":")[2]
