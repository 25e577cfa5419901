"""The built-in predictors by name. Each is imported on first use."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.models.interface import Predictor
from jqsp_jax.settings import configure

DEFAULT = "jqsp-plus"
MODELS = {
    "jqsp-plus": "jqsp_plus.predictor:JqspPlus",
    "jqsp": "jqsp.predictor:Jqsp",
    "jqsp-tuned": "jqsp.tuned:JqspTuned",
    "mlp-anfm": "jqsp.ablations:MlpAnfm",
    "mgcn-mlp": "jqsp.ablations:MgcnMlp",
    "single-mgcn": "jqsp.ablations:SingleMgcn",
    "jqsp-no-l0": "jqsp.ablations:NoL0",
    "jqsp-no-attention": "jqsp.ablations:NoAttention",
    "gp": "gp.predictor:GaussianProcess",
    "coordinates": "coordinates.predictor:Coordinates",
    "two-tower": "two_tower.predictor:TwoTower",
    "umean": "baselines.means:UserMean",
    "imean": "baselines.means:ServiceMean",
    "upcc": "baselines.neighbours:Upcc",
    "ipcc": "baselines.neighbours:Ipcc",
    "uipcc": "baselines.neighbours:Uipcc",
    "pmf": "baselines.pmf:Pmf",
    "biased-mf": "baselines.biased_mf:BiasedMf",
    "nmf": "baselines.nmf:Nmf",
    "ln-lfm": "baselines.ln_lfm:LnLfm",
    "cloudpred": "baselines.cloudpred:CloudPred",
    "cmf": "baselines.cmf:Cmf",
    "dnm": "dnm.predictor:Dnm",
    "ldcf": "ldcf.predictor:Ldcf",
    "lightgcn": "lightgcn.predictor:LightGcn",
}
_JQSP_FAMILY = [name for name, place in MODELS.items() if place.startswith("jqsp.")]
# A benchmark reuses a stored run while its model's revision is unchanged. Every model starts at 1. Raise its
# revision with every change that can alter its predictions, also one in a layer, the graph or the training
# loop.
REVISIONS = dict.fromkeys(MODELS, 1) | {"jqsp-plus": 3, "pmf": 2} | dict.fromkeys(_JQSP_FAMILY, 2)


def find_predictor(model: str | Predictor | type[Predictor], /, **settings: Any) -> Predictor:
    """The predictor that `model` stands for: a built-in name, `package:Name`, a class or an instance."""
    found: Any = import_named(model) if isinstance(model, str) else model
    if not all(hasattr(found, method) for method in ("fit", "scorer")):
        raise InputError(f"{model} is not a predictor: it needs the methods `fit` and `scorer`")
    try:
        predictor: Predictor = found() if isinstance(found, type) else found
    except TypeError as error:
        raise InputError(f"cannot make the model {model}: {error}; give each setting a default") from error
    return configure(predictor, settings)


def name_of(predictor: Predictor) -> str:
    """The built-in name of `predictor`, or else `package:Name`."""
    kind = type(predictor)
    return built_in_name(kind) or f"{kind.__module__}:{kind.__qualname__}"


def built_in_name(kind: type) -> str | None:
    """Looks a class up among the built-in predictors, without importing any.

    Args:
        kind: Any class.

    Returns:
        Its built-in name, or None. A subclass of a built-in predictor has none.
    """
    path = f"{kind.__module__}:{kind.__qualname__}"
    return next((name for name, place in MODELS.items() if path == f"{__package__}.{place}"), None)


def models_with(ability: type) -> list[str]:
    """The built-in models that have one of the optional abilities."""
    return [name for name in MODELS if isinstance(find_predictor(name), ability)]


def import_named(name: str) -> Any:
    """Imports a built-in predictor, or anything that is written `package:Name`."""
    if name in MODELS:
        return resolve_name(f"{__package__}.{MODELS[name]}")
    if ":" not in name:
        raise unknown("model", name, MODELS, "A model of your own is written package:Name.")
    package = name.partition(":")[0].partition(".")[0]
    try:
        # Only a model that lives in the working folder opens it to imports. It stays open, and comes last,
        # for the neighbours that the model imports later.
        if package not in sys.modules and not find_spec(package) and PathFinder.find_spec(package, [""]):
            sys.path.append(str(Path.cwd()))
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the model {name}: {error}") from error
