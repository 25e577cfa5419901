"""In a mesh, the measurement from B to A as the prediction from A to B.

The network knows nothing of meshes. So beside it stands this part, which overrules the others wherever the
reverse pair is measured. It is used only for an attribute whose two directions agree better than the network
predicts them.
"""

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.mesh import user_rows_of_services
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.interface import Rows, Values
from jqsp_jax.models.pool.parts import Part, PartFit, abstaining, overruling
from jqsp_jax.models.pool.scaling import standardise
from jqsp_jax.models.pool.weighting import fit_error_shape, with_error_shape
from jqsp_jax.nn.mixture import Mixture
from jqsp_jax.storage import Tree

# One more link with this difference is assumed, in case none was measured both ways. A round trip takes
# about the same time in both directions, but nothing can be assumed of other attributes.
_ASSUMED_DIFFERENCE_OF_TIMES = 0.03
_ASSUMED_DIFFERENCE = 1.0


def fit_way_back(data: Measurements, scale: Scale, bounds: np.ndarray, network: PartFit) -> PartFit:
    """Learns how much the two directions of a link differ."""
    values = standardise(scale, data.values)
    reverse = _reverse_values(data, scale, data.user, data.service)
    assumed = [
        _ASSUMED_DIFFERENCE_OF_TIMES if one.kind == "time" else _ASSUMED_DIFFERENCE for one in data.attributes
    ]
    deviation = np.nanmean(np.vstack([np.abs(values - reverse), assumed]), axis=0)
    both = np.flatnonzero(~np.isnan(reverse).all(axis=1))
    shape = fit_error_shape(
        reverse[both], np.broadcast_to(deviation, reverse[both].shape), values[both], bounds
    )
    state = {"deviation": deviation, "error_shape": shape, "agree": deviation < network.errors(values)}
    # The weights and the calibration are for pairs with no measured reverse, so here this part abstains.
    return PartFit(
        state, network.rows, _predict(state, np.full(values[network.rows].shape, np.nan)), history=[]
    )


def restore_way_back(state: Tree, data: Measurements, scale: Scale) -> Part:
    """Joins the state with the measurements."""
    return lambda user, service: _predict(state, _reverse_values(data, scale, user, service))


def _predict(state: Tree, reverse: Values) -> Mixture:
    is_known = ~np.isnan(reverse) & state["agree"]
    mixture = with_error_shape(np.nan_to_num(reverse), state["deviation"], state["error_shape"])
    return overruling(abstaining(mixture, ~is_known), is_known)


def _reverse_values(data: Measurements, scale: Scale, user: Rows, service: Rows) -> Values:
    reverse_user = user_rows_of_services(data)[service]
    reverse_service = data.services.ids.get_indexer(data.users.ids)[user]
    exists = (reverse_user >= 0) & (reverse_service >= 0) & (reverse_user != user)
    values = data.lookup(reverse_user.clip(min=0), reverse_service.clip(min=0))
    return standardise(scale, np.where(exists[:, None], values, np.nan))
