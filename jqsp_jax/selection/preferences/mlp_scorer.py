"""The multi-layer perceptron that can score patterns in place of the weighted sum. It needs no JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

# Over a shorter step than this, a secant loses its digits to cancellation.
_SMALLEST_SECANT = 1e-8


@dataclass(frozen=True, eq=False)
class MlpScorer:
    """A perceptron with one hidden layer: `score = tanh(violations @ hidden + biases) @ output + offset`.

    Attributes:
        hidden: The weights from each attribute to each hidden unit.
        biases: The bias of each hidden unit.
        output: The weight from each hidden unit to the score.
        offset: The bias of the score.
    """

    hidden: Float[np.ndarray, "attribute unit"]
    biases: Float[np.ndarray, " unit"]
    output: Float[np.ndarray, " unit"]
    offset: Float[np.ndarray, ""]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MlpScorer) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __call__(self, violations: Any, tanh: Callable[[Any], Any] = np.tanh) -> Any:
        """Scores each row of violations. Training runs this same pass on JAX arrays, with JAX's `tanh`."""
        return tanh(self._preactivation(violations)) @ self.output + self.offset

    def gradients(self, violations: Float[np.ndarray, "row attribute"]) -> Float[np.ndarray, "row attribute"]:
        """The derivative of each row's score by each of its violations."""
        return self._input_gradient(1 - np.tanh(self._preactivation(violations)) ** 2)

    def costs(self, violations: Float[np.ndarray, "row attribute"]) -> Float[np.ndarray, "row attribute"]:
        """Each attribute's part of the score above that of no violation, by integrated gradients.

        The parts add up exactly, and for a linear scorer they would be weight times violation.
        """
        start = self.biases
        end = self._preactivation(violations)
        # Along a straight path a unit's mean slope is its secant, or its tangent if it hardly moves.
        tangent = 1 - np.tanh(end) ** 2
        slope = np.divide(
            np.tanh(end) - np.tanh(start), end - start, out=tangent, where=abs(end - start) > _SMALLEST_SECANT
        )
        return np.asarray(violations * self._input_gradient(slope))

    def _preactivation(self, violations: Any) -> Any:
        return violations @ self.hidden + self.biases

    def _input_gradient(self, slope: Float[np.ndarray, "row unit"]) -> Float[np.ndarray, "row attribute"]:
        """Applies the chain rule from the score to the violations, given the slope of each unit's tanh."""
        return np.asarray((slope * self.output) @ self.hidden.T)
