"""The model file: the predictor's name and settings, its state and history, and the measurements."""

from importlib.metadata import version
from typing import Any

from jqsp_jax.data.measurements import Measurements
from jqsp_jax.errors import InputError, listing
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.models.interface import Predictor
from jqsp_jax.models.registry import MODELS, find_predictor, name_of
from jqsp_jax.settings import configure, settings_of
from jqsp_jax.storage import Tree, load_tree, save_tree
from jqsp_jax.training.run import History


def write_model(
    path: PathLike, predictor: Predictor, data: Measurements, state: Tree, history: History
) -> None:
    content = {
        "version": version("jqsp-jax"),
        "model": name_of(predictor),
        "settings": plain_settings(predictor),
        "own_code": _own_code(predictor),
        "history": history,
        "state": state,
        "data": data.to_tree(),
    }
    save_tree(path, "model", content)


def read_model(
    path: PathLike, given: str | Predictor | type[Predictor] | None
) -> tuple[Predictor, Measurements, Tree, History]:
    content = load_tree(as_path(path), "model")
    name, own_code = content["model"], content["own_code"]
    if given is None and name not in MODELS:
        raise InputError(
            f"{path} holds the model {name}, which is not built in, and loading never imports code that a "
            f"file names; if you trust it, name it yourself: load(path, {name!r}) or --predictor {name}"
        )
    predictor = find_predictor(name if given is None else given)
    if _short(name_of(predictor)) != _short(name):
        raise InputError(f"{path} holds the model {name}, not {name_of(predictor)}")
    if _own_code(predictor).keys() != own_code.keys():
        parts = listing(f"{setting}={code}" for setting, code in own_code.items()) or "no module of your own"
        raise InputError(f"{path} was fitted with {parts}; pass a predictor like that: load(path, predictor)")
    data = Measurements.from_tree(content["data"])
    return configure(predictor, content["settings"]), data, content["state"], content["history"]


def plain_settings(predictor: Predictor) -> dict[str, Any]:
    """The settings that are values, and not code such as a Flax module."""
    return {name: value for name, value in settings_of(predictor).items() if _is_plain(value)}


def _own_code(predictor: Predictor) -> dict[str, str]:
    """The settings that hold code other than the predictor's default, with that code's name."""
    return {
        name: getattr(value, "__name__", type(value).__name__)
        for name, value in settings_of(predictor).items()
        if not _is_plain(value) and value != getattr(type(predictor), name, None)
    }


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def _short(name: str) -> str:
    """A class keeps its name when it moves from a script into a package."""
    return name.rpartition(":")[2]
