"""Simulated meshes, whose delays are distances on a plane plus a height at each end."""

import numpy as np
import pandas as pd


def mesh_log(nodes=24, links=130, seed=0, noise=0.03, ids=lambda number: f"site-{number}"):
    """Returns a log with one direction of some links, one of the other links, and the nodes' positions."""
    random = np.random.default_rng(seed)
    degrees = random.uniform(-25, 25, (nodes, 2))
    height = random.uniform(1, 6, nodes)
    ends = random.permutation(np.column_stack(np.triu_indices(nodes, 1)))
    user, service = random.permuted(ends, axis=1).T
    delay = 2 * np.linalg.norm(degrees[user] - degrees[service], axis=1) + height[user] + height[service]
    names = np.array([ids(number) for number in range(nodes)])
    log = pd.DataFrame(
        {"user": names[user], "service": names[service], "rt": delay * random.lognormal(0, noise, len(ends))}
    )
    positions = pd.DataFrame({"node": names, "latitude": degrees[:, 0], "longitude": degrees[:, 1]})
    return log[:links], log[links:], positions


def reversed_calls(log):
    return log.rename(columns={"user": "service", "service": "user"})


def log_error(model, log):
    return np.abs(np.log(model.predict(log, allow_unknown=True).rt / log.rt)).mean()
