"""Preference nets: rank services by conditional preferences, and learn the weights from choices."""

from jqsp_jax.selection.preferences.adjustment import Adjustment, conflicts, reweight
from jqsp_jax.selection.preferences.net import Net
from jqsp_jax.selection.preferences.queries import all_patterns, best_pattern, compare, explain, violations
from jqsp_jax.selection.preferences.ranking import select
from jqsp_jax.selection.preferences.toml import load_net, save_net
from jqsp_jax.selection.preferences.validation import make_net

__all__ = [
    "Adjustment",
    "Net",
    "all_patterns",
    "best_pattern",
    "compare",
    "conflicts",
    "explain",
    "load_net",
    "make_net",
    "reweight",
    "save_net",
    "select",
    "violations",
]
