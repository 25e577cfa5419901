"""The states of DNM and of the two-tower model in format 1.

The numbers here are those of release 0.2.0. They must not follow later changes to the models.
"""

import numpy as np

from jqsp_jax.core.scale import Scale
from jqsp_jax.storage import Tree

_DNM_KEYS = {"vocabulary", "scale", "range", "variables"}
_TOWER_KEYS = {"params", "fields", "shape", "scale"}


def upgrade_state(state: Tree) -> Tree:
    """Returns the state as the present format holds it. That of any other model stays as it is.

    The two are recognised by their keys, because a user's subclass is saved under another name.
    """
    if _has_keys(state, _DNM_KEYS):
        return _upgrade_dnm(state)
    if _has_keys(state, {"towers"}) and all(_has_keys(towers, _TOWER_KEYS) for towers in state["towers"]):
        return {"towers": [_upgrade_towers(towers) for towers in state["towers"]]}
    return state


def _has_keys(tree: object, keys: set[str]) -> bool:
    return isinstance(tree, dict) and tree.keys() == keys


def _upgrade_dnm(state: Tree) -> Tree:
    """Format 1 kept each attribute's mean as "scale", and its smallest and largest value as "range"."""
    scale = Scale.of(state["range"], unit=state["scale"])
    return {"vocabulary": state["vocabulary"], "scale": scale._asdict(), "variables": state["variables"]}


def _upgrade_towers(towers: Tree) -> Tree:
    """Format 1 did not save what the preset had chosen. Only the paper's towers have no bias layer."""
    is_paper = "bias" not in towers["params"]["user"]
    unsaved = {
        "set": {"count_padding": is_paper},
        "text": {"tokeniser": "spaces" if is_paper else "words", "length": 15},
        "number": {"limit": 5.0},
    }
    return {
        "fields": {
            side: [field | unsaved.get(field["kind"], {}) for field in fields]
            for side, fields in towers["fields"].items()
        },
        "params": towers["params"],
        "architecture": towers["shape"] | {"with_bias": not is_paper, "learn_padding": is_paper},
        "scaled_product": not is_paper,
        "scale": _tower_scale(towers["scale"])._asdict(),
    }


def _tower_scale(old: Tree) -> Scale:
    """In format 1, an offset of None meant that no logarithm was taken."""
    extremes = np.array([[old["low"]], [old["high"]]])
    scale = Scale.of(extremes, log=old["offset"] is not None, offset=old["offset"] or 0.0)
    return scale._replace(centre=np.array([old["centre"]]), spread=np.array([old["spread"]]))
