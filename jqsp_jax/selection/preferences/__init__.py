"""Preference nets: rank services by conditional preferences, and learn the weights from choices.

The model is the weighted CP-net of Wang et al. (ICSOC 2012). A *pattern* gives each attribute a value. A
*violation* says how far a value lies below the best one. A *score* is the weighted sum of the violations.

Read the modules in this order:

1. The model: `preference` (the rules of one attribute), `net`, and `rule_coverage` (whether every case has
   a rule). `mlp_scorer` is the neural network that may replace the weighted sum.
2. The file: `toml` reads and writes the text. `document` makes a net of it, with the help of `weights`,
   `learned` and `field_types`. `error_places` words the place of a mistake.
3. Ranking: `patterns` reads the candidates, `bin_units` checks their units, and `selecting` ranks them.
   `queries` answers the other questions about a net.
4. Learning: `feedback` reads rankings and choices, `comparisons` and `pattern_pairs` turn them into pairs
   of patterns, and `adjustment` fits the net to those with `fit_qp` or `fit_gradient`.
"""

from jqsp_jax.selection.preferences.adjustment import Adjustment, conflicts, reweight
from jqsp_jax.selection.preferences.document import make_net
from jqsp_jax.selection.preferences.net import Net
from jqsp_jax.selection.preferences.queries import all_patterns, best_pattern, compare, explain, violations
from jqsp_jax.selection.preferences.selecting import select
from jqsp_jax.selection.preferences.toml import load_net, save_net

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
