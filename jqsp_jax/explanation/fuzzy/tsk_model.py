"""A fitted rule system: its predictions, its rules in the caller's units, and its file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, overload

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.explanation.fuzzy.antecedents import Antecedents, with_intercept
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.scaling import Scaling
from jqsp_jax.explanation.fuzzy.solver import Solution
from jqsp_jax.explanation.fuzzy.training_tables import Table, read_inputs
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.storage import load_tree, save_tree

_KIND = "rules"
_PARTS: dict[str, Any] = {
    "input_scaling": Scaling,
    "target_scaling": Scaling,
    "antecedents": Antecedents,
    "solution": Solution,
}


@dataclass(frozen=True)
class Rule:
    """IF the inputs are near `centre` THEN each task is `intercepts[task] + Σ slopes[task][input] · input`.

    Attributes:
        number: Counts from 1.
        share: This rule's part of all firing over the training rows.
        labels: "low", "medium" or "high": where the centre lies among the input's training values.
        spread: The standard deviation of the rule's Gaussian on each input.
    """

    number: int
    share: float
    labels: dict[str, str]
    centre: dict[str, float]
    spread: dict[str, float]
    intercepts: dict[str, float]
    slopes: dict[str, dict[str, float]]

    def __str__(self) -> str:
        conditions = [
            f"{name} is {label} (about {self.centre[name]:.4g})" for name, label in self.labels.items()
        ]
        formulas = [
            f"{task} = {intercept:.4g}"
            + "".join(
                f" {'-' if x < 0 else '+'} {abs(x):.4g} {name}" for name, x in self.slopes[task].items()
            )
            for task, intercept in self.intercepts.items()
        ]
        also = "\n  AND  "
        head = f"Rule {self.number} ({self.share:.0%} of the firing)"
        return f"{head}\n  IF   {also.join(conditions)}\n  THEN {also.join(formulas)}"


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One prediction, taken apart in two ways. Each adds up to `prediction`.

    Attributes:
        rules: By rule number, its `firing`, its `output` and their product, the `contribution`.
        shared: The task's mean, plus what the consequents that tasks share give.
        specific: What the task's own consequents add.
        rank, specific_norms: As in `FuzzyRules`.
    """

    task: str
    prediction: float
    rules: pd.DataFrame
    shared: float
    specific: float
    rank: int
    specific_norms: dict[str, float]


@dataclass(frozen=True, eq=False)
class FuzzyRules:
    """A multi-task Takagi-Sugeno-Kang system, as `fit_rules` returns it.

    Attributes:
        inputs, tasks: Their names. Unnamed columns are called x1, x2, ... and y1, y2, ...
        solution: The consequents, with the solver's `objective`, `iterations` and `converged`.
        shares: Each rule's part of all firing over the training rows.
        cuts: Where low ends and high begins, for each input.
    """

    config: RuleConfig
    inputs: tuple[str, ...]
    tasks: tuple[str, ...]
    input_scaling: Scaling
    target_scaling: Scaling
    antecedents: Antecedents
    solution: Solution
    shares: Float[np.ndarray, " rule"]
    cuts: Float[np.ndarray, "2 input"]

    @property
    def rank(self) -> int:
        """How many patterns the tasks share: the rank of V."""
        return int(np.linalg.matrix_rank(self.solution.shared))

    @property
    def specific_norms(self) -> dict[str, float]:
        """How far each task departs from those patterns: its column norm in E."""
        return _named(self.tasks, np.linalg.norm(self.solution.specific, axis=0))

    @overload
    def predict(self, inputs: Table) -> pd.DataFrame: ...
    @overload
    def predict(self, inputs: Table, task: str) -> pd.Series: ...
    def predict(self, inputs: Table, task: str | None = None) -> pd.DataFrame | pd.Series:
        """A column for each task, or the one for `task`, in the targets' units."""
        points = self.input_scaling.standardise(read_inputs(inputs, self.inputs))
        firing, terms = self.antecedents.firing(points), with_intercept(points)
        blend = sum(firing[:, [rule]] * (terms @ weights) for rule, weights in enumerate(self._consequents()))
        index = inputs.index if isinstance(inputs, pd.DataFrame | pd.Series) else None
        table = pd.DataFrame(self.target_scaling.restore(np.asarray(blend)), index, list(self.tasks))
        return table if task is None else table[self.tasks[self._column(task)]]

    def rules(self) -> list[Rule]:
        """The rules in the caller's units. Printing one gives its IF and THEN."""
        weights, (mean, scale) = self._consequents(), self.input_scaling
        centres = self.input_scaling.restore(self.antecedents.centres)
        labels = np.select([centres < self.cuts[0], centres > self.cuts[1]], ["low", "high"], "medium")
        slopes = weights[:, 1:] * self.target_scaling.scale / scale[:, None]
        intercepts = self.target_scaling.restore(weights[:, 0]) - mean @ slopes
        return [
            Rule(
                number=rule + 1,
                share=float(share),
                labels=_named(self.inputs, labels[rule]),
                centre=_named(self.inputs, centres[rule]),
                spread=_named(self.inputs, np.sqrt(self.antecedents.widths[rule]) * scale),
                intercepts=_named(self.tasks, intercepts[rule]),
                slopes={task: _named(self.inputs, slopes[rule, :, t]) for t, task in enumerate(self.tasks)},
            )
            for rule, share in enumerate(self.shares)
        ]

    def explain(self, row: Table | Mapping[str, float], task: str | None = None) -> Breakdown:
        """How the prediction for one row comes about. A system with one task needs no `task`."""
        if task is None and len(self.tasks) > 1:
            raise InputError(f"name the task to explain: one of {', '.join(self.tasks)}")
        column = 0 if task is None else self._column(task)
        table: Any = row if np.ndim(np.asarray(row, dtype=object)) == 2 else [row]
        point = self.input_scaling.standardise(read_inputs(table, self.inputs, "row"))
        if len(point) != 1:
            raise InputError(f"row: explain takes one row at a time, and got {len(point)}")
        mean, scale = (float(part[column]) for part in self.target_scaling)
        firing, terms = self.antecedents.firing(point)[0], self.antecedents.dictionary(point)[0]
        outputs = mean + scale * self._consequents()[..., column] @ with_intercept(point)[0]
        rules = pd.DataFrame(
            {"firing": firing, "output": outputs, "contribution": firing * outputs},
            pd.RangeIndex(1, len(firing) + 1, name="rule"),
        )
        return Breakdown(
            task=self.tasks[column],
            prediction=float(firing @ outputs),
            rules=rules,
            shared=mean + scale * float(terms @ self.solution.shared[:, column]),
            specific=scale * float(terms @ self.solution.specific[:, column]),
            rank=self.rank,
            specific_norms=self.specific_norms,
        )

    def save(self, path: PathLike) -> None:
        """Writes one file, atomically. It holds no training row."""
        parts = {name: getattr(self, name)._asdict() for name in _PARTS}
        save_tree(path, _KIND, vars(self) | parts | {"config": asdict(self.config)})

    def _consequents(self) -> Float[np.ndarray, "rule 1+input task"]:
        whole = self.solution.shared + self.solution.specific
        return np.asarray(whole.reshape(len(self.shares), -1, len(self.tasks)))

    def _column(self, task: object) -> int:
        if str(task) not in self.tasks:
            raise unknown("task", str(task), self.tasks)
        return self.tasks.index(str(task))


def load_rules(path: PathLike) -> FuzzyRules:
    """Reads what `FuzzyRules.save` wrote."""
    tree = load_tree(as_path(path), _KIND).tree
    tree |= {name: part(**tree[name]) for name, part in (_PARTS | {"config": RuleConfig}).items()}
    tree |= {name: tuple(tree[name]) for name in ("inputs", "tasks")}
    return FuzzyRules(**tree)


def _named(names: tuple[str, ...], values: np.ndarray) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))
