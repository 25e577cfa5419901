"""A model of your own: a log-scale bias for each user and each service.

From this folder, enter it in the benchmark and sweep its setting:

    jqsp benchmark DATA -o results --models own_model:LogBiases,imean,pmf --sweep shrinkage=0.1,1,10
"""

from dataclasses import dataclass

import numpy as np

import jqsp_jax as jq


@dataclass(frozen=True)
class LogBiases(jq.Settings):
    """value = exp(centre + user's bias + service's bias), fitted by alternating ridge regression.

    Attributes:
        shrinkage: The ridge penalty, which pulls the bias of a node with few measurements towards 0.
        passes: How often both sides are fitted in turn.
    """

    shrinkage: float = 1.0
    passes: int = 10
    joint = False  # each attribute is fitted alone; the report says so

    def fit(self, data, run):
        seen = data.values > 0  # NaN marks an unmeasured value
        logs = np.log(np.where(seen, data.values, 1.0))
        centre = logs.mean(axis=0, where=seen)

        def biases(node, count, residual):
            total = np.zeros((count, len(centre)))
            size = np.zeros_like(total)
            np.add.at(total, node, residual * seen)
            np.add.at(size, node, seen)
            return total / (size + self.shrinkage)

        users = np.zeros((len(data.users), len(centre)))
        for _ in range(self.passes):
            services = biases(data.service, len(data.services), logs - centre - users[data.user])
            users = biases(data.user, len(data.users), logs - centre - services[data.service])
        return jq.Fit({"centre": centre, "users": users, "services": services})

    def scorer(self, state, data):
        # New users and services may have been appended since the fit. They get a bias of 0.
        users = np.pad(state["users"], [(0, len(data.users) - len(state["users"])), (0, 0)])
        services = np.pad(state["services"], [(0, len(data.services) - len(state["services"])), (0, 0)])
        return lambda user, service: np.exp(state["centre"] + users[user] + services[service])
