"""Data and settings with which every model fits in a moment."""

from functools import cache

import pytest

import jqsp_jax as jq
from jqsp_jax.models.registry import MODELS

_JQSP = {"width": 4, "attention_width": 2, "components": 2, "steps": 20}
_FACTORISATION = {"rank": 4, "iterations": 30}
SETTINGS = {name: _JQSP if "jqsp" in name or "mgcn" in name or "anfm" in name else {} for name in MODELS} | {
    "jqsp-plus": {"width": 8, "layers": 1, "raters": 4, "siblings": 2, "passes": 4, "parts": "network"},
    "gp": {"steps": 10},
    "two-tower": {"epochs": 2},
    "dnm": {"epochs": 2},
    "ldcf": {"width": 2, "hidden": (8,), "rate": 0.02, "epochs": 2},
    "lightgcn": {"width": 4, "layers": 1, "steps": 20},
    **dict.fromkeys(["biased-mf", "nmf", "ln-lfm", "cloudpred", "cmf"], _FACTORISATION),
}


_SLOW = {
    "jqsp-tuned",
    "gp",
    "coordinates",
    "mlp-anfm",
    "mgcn-mlp",
    "single-mgcn",
    "jqsp-no-l0",
    "jqsp-no-attention",
}
_SLOW |= {"ldcf", "lightgcn"}
EVERY_MODEL = [pytest.param(name, marks=[pytest.mark.slow] if name in _SLOW else []) for name in MODELS]


@cache
def small_split():
    return jq.split(jq.simulate(12, 20, seed=0), density=0.5, seed=0)
