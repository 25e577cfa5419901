"""The nonlinear scorer: one hidden layer of tanh units over the violation vector. Free of JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True, eq=False)
class Network:
    """`tanh(v @ hidden + biases) @ output + offset`, for a violation vector `v`."""

    hidden: Float[np.ndarray, "attribute unit"]
    biases: Float[np.ndarray, " unit"]
    output: Float[np.ndarray, " unit"]
    offset: Float[np.ndarray, ""]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __call__(self, violations: Any, tanh: Callable[[Any], Any] = np.tanh) -> Any:
        """One score per row. Training runs this same pass on JAX arrays, with JAX's `tanh`."""
        return tanh(self._drive(violations)) @ self.output + self.offset

    def gradients(self, violations: Float[np.ndarray, "row attribute"]) -> Float[np.ndarray, "row attribute"]:
        """How fast the score rises with each violation."""
        return self._back(1 - np.tanh(self._drive(violations)) ** 2)

    def costs(self, violations: Float[np.ndarray, "row attribute"]) -> Float[np.ndarray, "row attribute"]:
        """Each attribute's share of the score above that of no violation, by integrated gradients.

        The shares add up exactly, and for a linear scorer they would be weight times violation.
        """
        start, end = self.biases, self._drive(violations)
        # Along a straight path a unit's mean slope is its secant, or its tangent if it hardly moves.
        tangent = 1 - np.tanh(end) ** 2
        slope = np.divide(
            np.tanh(end) - np.tanh(start), end - start, out=tangent, where=abs(end - start) > 1e-8
        )
        return np.asarray(violations * self._back(slope))

    def _drive(self, violations: Any) -> Any:
        return violations @ self.hidden + self.biases

    def _back(self, slope: Float[np.ndarray, "row unit"]) -> Float[np.ndarray, "row attribute"]:
        return np.asarray((slope * self.output) @ self.hidden.T)
