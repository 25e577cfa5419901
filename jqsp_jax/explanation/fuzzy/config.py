"""The settings of a fuzzy rule system."""

import math
from dataclasses import dataclass
from typing import Literal

from jqsp_jax.errors import InputError
from jqsp_jax.settings import require


@dataclass(frozen=True)
class RuleConfig:
    """How many rules there are, how far each reaches, and how much the tasks share.

    Attributes:
        rules: The number of rules, M.
        fuzzifier: How soft the clusters are, m. At the customary 2, centres often merge into one.
        width: Multiplies each cluster's variance, h. Wide rules blend smoothly; narrow ones read better.
        alpha: The weight of the nuclear norm of the shared consequents.
        beta: The weight of each task's own consequents. By default, the middle of the range in which both
            parts are used.
        schedule: How the solver's penalty μ moves. "balanced" reaches the optimum. "paper" starts at random
            and only grows μ, which freezes the iterates a little above the optimum.
        growth: The factor by which the paper's schedule grows μ.
        tolerance: The solver stops when both of its relative residuals are this small.
        iterations: The most that the solver may take.
    """

    rules: int = 10
    fuzzifier: float = 1.3
    width: float = 4.0
    alpha: float = 1.0
    beta: float | None = None
    schedule: Literal["balanced", "paper"] = "balanced"
    growth: float = 1.1
    tolerance: float = 1e-4
    iterations: int = 2000

    def __post_init__(self) -> None:
        require(self, positive="rules width tolerance iterations", non_negative="alpha beta")
        for name in ("fuzzifier", "growth"):
            if not getattr(self, name) > 1:
                raise InputError(f"setting {name} cannot be {getattr(self, name)!r}: it must be above 1")

    def beta_range(self, tasks: int) -> tuple[float, float]:
        """Below this range nothing is shared, and above it nothing is specific to a task."""
        return self.alpha / math.sqrt(tasks), self.alpha

    def beta_for(self, tasks: int) -> float:
        return sum(self.beta_range(tasks)) / 2 if self.beta is None else self.beta
