"""CloudPred (Zhang et al., 2011), as the official WS-DREAM benchmark computes it.

It is UIPCC with other similarities: two users, or two services, are compared by their factors from NMF. So
they need no shared measurements. The state is that of `nmf`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.dot_products import node_vectors
from jqsp_jax.models.baselines.measured_pairs import Factors
from jqsp_jax.models.baselines.neighbours import NeighbourPredictor
from jqsp_jax.models.baselines.nmf import Nmf
from jqsp_jax.settings import NonNegative, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run


@dataclass(frozen=True)
class CloudPred(NeighbourPredictor):
    """CloudPred: predicts from the users and the services whose non-negative factors are most similar.

    Attributes:
        user_weight: The weight of the prediction from similar users, from 0 to 1.
        rank: The number of factors. A correlation needs at least two.
        penalty: The weight of the L2 penalty on the factors. By default it follows the data, as in `nmf`.
        iterations: The number of updates of the factors.
    """

    user_weight: Annotated[float, Ge(0), Le(1)] = 0.5
    rank: Annotated[Size, Ge(2)] = 20
    penalty: NonNegative | None = None
    iterations: Size = 300

    sides = ("user", "service")

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Learns the factors. The scorer computes their similarities."""
        self._check_size(data)
        return Nmf(self.rank, self.penalty, self.iterations).fit(data, run)

    def _user_weights(self, data: Measurements) -> float:
        return self.user_weight

    def _factors(self, state: Tree, data: Measurements, side: Side) -> Sequence[Factors]:
        return list(node_vectors(state, data)[SIDES.index(side)].swapaxes(0, 1))
