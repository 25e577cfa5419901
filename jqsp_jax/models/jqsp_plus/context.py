"""Which context columns a fit uses, and the graph that is built from them.

The choice is saved with the model, so that new users and services do not change the network's inputs.
"""

from typing import Any, TypedDict

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.neighbourhoods import SINGLE_NODE, NeighbourhoodIndex, build_neighbourhoods
from jqsp_jax.models.pool.columns import SideColumns, choose_columns, context_arrays, provider_column
from jqsp_jax.models.pool.scaling import standardise


class ContextChoice(TypedDict):
    """The context that a fit uses.

    Attributes:
        user: The users' columns.
        service: The services' columns.
        kinds: The kinds of cell, as `build_neighbourhoods` takes them.
    """

    user: SideColumns
    service: SideColumns
    kinds: list[tuple[int, int]]


def choose_context(data: Measurements, cells: bool = True) -> ContextChoice:
    """Chooses the columns of both sides and, if `cells` is true, the kinds of cell."""
    user = choose_columns(data.users)
    service = choose_columns(data.services)
    kinds = _cell_kinds(user["groups"], service["groups"], provider_column(data.services)) if cells else []
    return ContextChoice(user=user, service=service, kinds=kinds)


def index_measurements(data: Measurements, scale: Scale, context: ContextChoice) -> NeighbourhoodIndex:
    """Builds the graph that the network reads: standardised values, the chosen context, and the index."""
    values = standardise(scale, data.values)
    return build_neighbourhoods(data, values, *node_arrays(data, context), kinds=context["kinds"])


def node_arrays(data: Measurements, context: ContextChoice) -> tuple[dict[str, Any], dict[str, Any]]:
    """The chosen context of the users, and that of the services."""
    return context_arrays(data.users, context["user"]), context_arrays(data.services, context["service"])


def _cell_kinds(
    user_groups: list[str], service_groups: list[str], provider: str | None
) -> list[tuple[int, int]]:
    """Pairs the user with each service group, and each user group with the service and with its provider.

    If no column is the provider, the finest service group takes its place.
    """
    service_columns = range(len(service_groups))
    partners = [SINGLE_NODE]
    if provider in service_groups:
        partners.append(service_groups.index(provider))
    elif service_groups:
        partners.append(service_columns[-1])
    of_the_user = [(SINGLE_NODE, column) for column in service_columns]
    of_user_groups = [(column, partner) for column in range(len(user_groups)) for partner in partners]
    return of_the_user + of_user_groups
