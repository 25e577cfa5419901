"""Bringing the content of an older model file up to the present format.

`migrate` calls the others: `credentials` and `schema` for the data, and `jqsp_plus` and `networks` for what
a predictor learned. They work on plain trees, so that opening a baseline does not load JAX.
"""

from jqsp_jax.models.migrations import jqsp_plus, networks
from jqsp_jax.models.migrations.credentials import without_stored_credentials
from jqsp_jax.models.migrations.schema import with_a_schema
from jqsp_jax.storage import Tree


def migrate(content: Tree, version: int) -> Tree:
    """The content of a model file of format `version`, as the present format would hold it."""
    if version > 1:
        return content
    content = without_stored_credentials(content)
    state = jqsp_plus.upgrade_state(content["model"], content["state"])
    state = networks.upgrade_state(state)
    return content | {
        # Format 1 knew a user's module by its name alone.
        "own_code": {setting: {"name": name} for setting, name in content["own_code"].items()},
        "data": with_a_schema(content["data"]),
        "state": state,
        "gained_availability": False,
        "time_rules": None,
    }
