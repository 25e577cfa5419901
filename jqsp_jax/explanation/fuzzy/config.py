"""The settings of a fuzzy rule system."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Gt

from jqsp_jax.settings import NonNegative, Positive, Settings, Size


@dataclass(frozen=True)
class RuleConfig(Settings):
    """How many rules there are, how far each reaches, and how much the tasks share.

    Attributes:
        rules: The number of rules, M.
        fuzzifier: How soft the clusters are, m. At the customary 2, centres often merge into one.
        width: Multiplies each cluster's variance, h. Wide rules blend smoothly; narrow ones read better.
        alpha: The penalty on the part of the consequents that the tasks share (its nuclear norm).
        beta: The penalty on each task's own part. The default is the middle of `beta_range`.
        schedule: How the solver changes its penalty μ. "balanced" reaches the optimum. "paper" starts at
            random and only increases μ, so it stops improving a little above the optimum.
        growth: The factor by which the paper's schedule grows μ.
        tolerance: The solver stops when both of its relative residuals are this small.
        iterations: The largest number of iterations of the solver.
    """

    rules: Size = 10
    fuzzifier: Annotated[float, Gt(1)] = 1.3
    width: Positive = 4.0
    alpha: NonNegative = 1.0
    beta: NonNegative | None = None
    schedule: Literal["balanced", "paper"] = "balanced"
    growth: Annotated[float, Gt(1)] = 1.1
    tolerance: Positive = 1e-4
    iterations: Size = 2000

    def beta_range(self, task_count: int) -> tuple[float, float]:
        """Returns the range of `beta` in which the model uses both its shared and its task-specific part.

        Below this range the tasks share nothing. Above it, no task has a part of its own.
        """
        return self.alpha / math.sqrt(task_count), self.alpha

    def beta_for(self, task_count: int) -> float:
        """Returns `beta`, or its default for this number of tasks."""
        return sum(self.beta_range(task_count)) / 2 if self.beta is None else self.beta
