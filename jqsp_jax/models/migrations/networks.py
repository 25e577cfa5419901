"""The state of JQSP, DNM and the two towers in format 1."""

from jqsp_jax.storage import Tree


def upgrade_state(model: str, state: Tree) -> Tree:
    """The state as the present format holds it. That of any other `model` stays as it is."""
    return state
