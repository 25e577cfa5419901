"""The state of jqsp-plus in format 1."""

import numpy as np

from jqsp_jax.storage import Tree

_STATE_KEYS = {"members", "scale", "context", "levels", "sizes"}

# Format 1 did not store these numbers, because they were part of the code. They are what its weights were
# fitted with, so they must never follow a change to the defaults of `PlusConstants`.
_ATTENTION_HEADS = 4
_CONSTANTS = {
    "bias_robustness": [0.0, 0.0, 5.0, 5.0],
    "user_bias_prior": 1.0,
    "service_bias_prior": 0.2,
    "residual_gain": 1.5,
    "residual_sign_slope": 5.0,
    "value_cuts": [-1.0, 0.0, 1.0, 2.0],
    "value_cut_slope": 6.0,
    "residual_cuts": [-0.5, 0.5, 1.5],
    "residual_cut_slope": 8.0,
    "small_residual_width": 0.07,
    "user_histogram_prior": 3.0,
    "user_histogram_gain": 3.0,
    "service_histogram_prior": 0.5,
    "bias_cuts": [-0.7, 0.0, 0.7],
    "bias_cut_slope": 2.0,
    "spread_gain": 2.0,
    "spread_shift": 0.6,
    "position_gain": 1.5,
    "group_member_prior": 3.0,
    "group_prior": 0.3,
    "cell_prior": 0.3,
    "degree_divisor": 3.0,
    "degree_shift": 1.0,
    "evidence_divisor": 2.0,
    "distance_floor": 1e-4,
    "distance_divisor": 5.0,
    "distance_shift": 0.8,
    "pair_distance_gain": 2.0,
    "key_width": 8,
    "message_width": 16,
    "score_limit": 6.0,
    "attention_prior": 0.1,
    "norm_epsilon": 1e-5,
    "location_offsets": [-0.3, 0.6],
    "log_scale_shift": 1.5,
    "min_scale": 0.004,
}


def upgrade_state(model: str, state: Tree) -> Tree:
    """Returns the state as the present format holds it. That of any other `model` stays as it is."""
    # A user's subclass of `JqspPlus` is stored under its own name, so its state must identify it.
    if model != "jqsp-plus" and not (isinstance(state, dict) and state.keys() >= _STATE_KEYS):
        return state
    scale = _as_shared_scale(state["scale"])
    network = {
        "members": state["members"],
        "context": state["context"],
        "sizes": state["sizes"] | {"heads": _ATTENTION_HEADS},
        "constants": dict(_CONSTANTS),
    }
    # It is a pool of the network alone, whose predictions stay inside the measured range.
    return {name: value for name, value in state.items() if name not in network} | {
        "parts": {"network": network},
        "weights": {"network": np.ones_like(scale["unit"])},
        "scale": scale,
        "bounds": np.stack([scale["least"], scale["most"]]),
        "errors": [],
    }


def _as_shared_scale(scale: Tree) -> Tree:
    """Returns the fields of `core.scale.Scale`. Format 1 marked the columns with no warp as `bounded`."""
    return {
        "log": scale["logarithmic"],
        "asinh": ~scale["logarithmic"] & ~scale["bounded"],
        "offset": np.zeros_like(scale["unit"]),
        **{name: scale[name] for name in ("unit", "centre", "spread", "least", "most")},
    }
