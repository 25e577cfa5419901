"""Predict, explain and select by web-service quality, from sparse measurements.

This file lists what is public. Each name is imported on first use, so that `jqsp --help` and the parts
that need no JAX start at once.
"""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "errors": ["InputError"],
    "core.measurements": ["Measurements"],
    "core.calls": ["Calls"],
    "core.schema": ["Schema"],
    "reading": ["read", "read_more", "schema"],
    "datasets.simulator": ["simulate"],
    "core.splits": ["split", "split_cold"],
    "datasets.download": ["download_wsdream"],
    "models.interface": ["Predictor"],
    "models.model": ["Model", "fit", "load"],
    "training.run": ["Fit", "Run"],
    "evaluation.scoring": ["evaluate"],
    "models.jqsp": ["Jqsp"],
    "selection.recommending": ["recommend", "recommend_preferred", "stream_recommendations"],
    "selection.similarity": ["also_liked", "liked_by_similar", "similar"],
    "selection.preferences": ["Net", "load_net", "save_net", "select", "reweight"],
    "evaluation.benchmark": ["benchmark"],
    "evaluation.stored": ["report"],
    "evaluation.results": ["Results"],
    "models.means": ["with_cold_fallback"],
    "rules.fitting": ["fit_rules"],
    "rules.search": ["search_rules"],
    "rules.system": ["FuzzyRules", "load_rules"],
    "rules.surrogate": ["explain"],
    "rules.plot": ["plot_rules"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
