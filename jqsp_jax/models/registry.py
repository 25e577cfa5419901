"""The built-in predictors by name. Each is imported on first use."""

from pkgutil import resolve_name
from typing import Any

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.models.interface import Predictor
from jqsp_jax.settings import configure

DEFAULT = "jqsp-plus"
MODELS = {
    "jqsp-plus": "plus.predictor:JqspPlus",
    "jqsp": "jqsp:Jqsp",
    "mlp-anfm": "ablations:MlpAnfm",
    "mgcn-mlp": "ablations:MgcnMlp",
    "single-mgcn": "ablations:SingleMgcn",
    "jqsp-no-l0": "ablations:NoL0",
    "jqsp-no-attention": "ablations:NoAttention",
    "two-tower": "two_tower:TwoTower",
    "umean": "means:UserMean",
    "imean": "means:ServiceMean",
    "upcc": "neighbours:Upcc",
    "ipcc": "neighbours:Ipcc",
    "uipcc": "neighbours:Uipcc",
    "pmf": "pmf:Pmf",
    "dnm": "dnm:Dnm",
}


def find_predictor(model: str | Predictor | type[Predictor], /, **settings: Any) -> Predictor:
    """The predictor that `model` stands for: a built-in name, `package:Name`, a class or an instance."""
    found: Any = _import(model) if isinstance(model, str) else model
    if not all(hasattr(found, method) for method in ("fit", "scorer")):
        raise InputError(f"{model} is not a predictor: it needs the methods `fit` and `scorer`")
    try:
        predictor: Predictor = found() if isinstance(found, type) else found
    except TypeError as error:
        raise InputError(f"cannot make the model {model}: {error}; give each setting a default") from error
    return configure(predictor, settings)


def name_of(predictor: Predictor) -> str:
    """The built-in name of `predictor`, or else `package:Name`."""
    path = f"{type(predictor).__module__}:{type(predictor).__qualname__}"
    return next((name for name, place in MODELS.items() if path == f"{__package__}.{place}"), path)


def models_with(ability: type) -> list[str]:
    """The built-in models that have one of the optional abilities."""
    return [name for name in MODELS if isinstance(find_predictor(name), ability)]


def _import(name: str) -> Any:
    if name in MODELS:
        return resolve_name(f"{__package__}.{MODELS[name]}")
    if ":" not in name:
        raise unknown("model", name, MODELS, "A model of your own is written package:Name.")
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the model {name}: {error}") from error
