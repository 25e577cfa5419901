"""Which parts are worth their cost on data of a given size."""

from typing import Literal

from jqsp_jax.core.measurements import Measurements

PartName = Literal["network", "gp", "coordinates"]

# With fewer pairs than this, the network takes most of the time and adds little.
_NETWORK_FROM = {"quick": 3000, "standard": 3000, "best": 300}
# With more values than this, the other parts do.
_OTHERS_UP_TO = {"quick": 3000, "standard": 12_000, "best": 50_000}
_MESH_FACTOR = 10  # only those parts know that a mesh is one


def choose_parts(data: Measurements, effort: str, asks_for_network: bool) -> tuple[PartName, ...]:
    """The parts to fit. There is always one."""
    others_fit = len(data) <= _OTHERS_UP_TO[effort] * (_MESH_FACTOR if data.schema.mesh else 1)
    if not others_fit:
        return ("network",)
    if asks_for_network or len(data) > _NETWORK_FROM[effort]:
        return ("gp", "coordinates", "network")
    return ("gp", "coordinates")
