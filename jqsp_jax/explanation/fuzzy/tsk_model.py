"""A fitted rule system: its predictions, its rules in the caller's units, and its file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, overload

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.scale import Scale
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.explanation.fuzzy.antecedents import Antecedents, with_intercept
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.solver import Solution
from jqsp_jax.explanation.fuzzy.training_tables import TableLike, is_table, read_inputs
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.storage import Tree, load_tree, save_tree

_KIND = "rules"


@dataclass(frozen=True)
class FuzzyRule:
    """IF the inputs are near `centre` THEN each task is `intercepts[task] + Σ slopes[task][input] · input`.

    Attributes:
        number: Counts from 1.
        share: The fraction of the training rows that the rule covers: its mean firing strength.
        labels: For each input, whether the centre is "low", "medium" or "high" among its training values.
        centre: For each input, the mean of the rule's Gaussian.
        spread: For each input, the standard deviation of the rule's Gaussian.
        intercepts: For each task, the constant of its linear formula.
        slopes: For each task, the coefficient of each input.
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
        formulas = [self._formula(task) for task in self.intercepts]
        separator = "\n  AND  "
        head = f"Rule {self.number} ({self.share:.0%} of the rows)"
        return f"{head}\n  IF   {separator.join(conditions)}\n  THEN {separator.join(formulas)}"

    def _formula(self, task: str) -> str:
        terms = [
            f"{'-' if slope < 0 else '+'} {abs(slope):.4g} {name}"
            for name, slope in self.slopes[task].items()
        ]
        return " ".join([f"{task} = {self.intercepts[task]:.4g}", *terms])


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One prediction as a sum in two ways: over the rules, and as `shared + specific`.

    Attributes:
        task: The task that was predicted.
        prediction: The predicted value.
        rules: By rule number, its `firing` strength, its `output` and their product, the `contribution`.
        shared: The task's mean, plus what the consequents that tasks share give.
        specific: What the task's own consequents add.
        rank: The same as `FuzzyRules.rank`.
        specific_norms: The same as `FuzzyRules.specific_norms`.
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
    """Fitted fuzzy rules: a multi-task Takagi-Sugeno-Kang (TSK) system, as `fit_rules` returns it.

    Each rule has a linear formula for each task. A prediction is the average of these formulas, weighted by
    the rules' firing strengths, which say how near the inputs are to each rule's centre.

    Attributes:
        config: The settings of the fit.
        inputs: The names of the input columns. Unnamed columns are called x1, x2, ...
        tasks: The names of the target columns. Unnamed columns are called y1, y2, ...
        input_scale: How the inputs are standardised.
        target_scale: How the targets are standardised.
        antecedents: The IF parts.
        solution: The THEN parts, with the solver's `objective`, `iterations` and `converged`.
        shares: The fraction of the training rows that each rule covers.
        cuts: For each input, the values at which "low" ends and "high" begins.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> table = pd.DataFrame({"load": [0, 10, 20, 30], "delay": [5, 25, 45, 65]})
        >>> system = jq.fit_rules(table[["load"]], table[["delay"]], rules=1, alpha=0, tolerance=1e-9)
        >>> system.predict(pd.DataFrame({"load": [40]})).round(3)
           delay
        0   85.0
        >>> system.explain({"load": 40}).rules.round(3)
              firing  output  contribution
        rule
        1        1.0    85.0          85.0
    """

    config: RuleConfig
    inputs: tuple[str, ...]
    tasks: tuple[str, ...]
    input_scale: Scale
    target_scale: Scale
    antecedents: Antecedents
    solution: Solution
    shares: Float[np.ndarray, " rule"]
    cuts: Float[np.ndarray, "2 input"]

    @property
    def rank(self) -> int:
        """The number of patterns that the tasks share: the rank of the shared consequents."""
        return int(np.linalg.matrix_rank(self.solution.shared))

    @property
    def specific_norms(self) -> dict[str, float]:
        """How far each task departs from the shared patterns: the norm of its own consequents."""
        return _named(self.tasks, np.linalg.norm(self.solution.specific, axis=0))

    @overload
    def predict(self, inputs: TableLike) -> pd.DataFrame: ...
    @overload
    def predict(self, inputs: TableLike, task: str) -> pd.Series: ...
    def predict(self, inputs: TableLike, task: str | None = None) -> pd.DataFrame | pd.Series:
        """Predicts the targets, in their own units.

        Args:
            inputs: A table with the training columns. Unnamed columns are taken by position.
            task: The only task to predict.

        Returns:
            A table with a column for each task, or only the column of `task`. It keeps the index of `inputs`.

        Raises:
            InputError: If the columns differ from the training columns, a value is not a finite number, or
                the task is unknown.
        """
        points = self.input_scale.transform(read_inputs(inputs, self.inputs))
        firing = self.antecedents.firing(points)
        terms = with_intercept(points)
        blend = sum(firing[:, [rule]] * (terms @ weights) for rule, weights in enumerate(self._consequents()))
        index = inputs.index if isinstance(inputs, pd.DataFrame | pd.Series) else None
        table = pd.DataFrame(self.target_scale.inverse(np.asarray(blend)), index, list(self.tasks))
        return table if task is None else table[self.tasks[self._column(task)]]

    def rules(self) -> list[FuzzyRule]:
        """Lists the rules in the units of the training table.

        Returns:
            Each rule with its `number`, `share`, `labels`, `centre`, `spread`, `intercepts` and `slopes`.
            Printing a rule shows its IF and THEN parts.
        """
        weights = self._consequents()
        centres = self.input_scale.inverse(self.antecedents.centres)
        spreads = np.sqrt(self.antecedents.widths) * self.input_scale.spread
        low_end, high_start = self.cuts
        labels = np.select([centres < low_end, centres > high_start], ["low", "high"], "medium")
        slopes = weights[:, 1:] * self.target_scale.spread / self.input_scale.spread[:, None]
        intercepts = self.target_scale.inverse(weights[:, 0]) - self.input_scale.centre @ slopes
        return [
            FuzzyRule(
                number=rule + 1,
                share=float(share),
                labels=_named(self.inputs, labels[rule]),
                centre=_named(self.inputs, centres[rule]),
                spread=_named(self.inputs, spreads[rule]),
                intercepts=_named(self.tasks, intercepts[rule]),
                slopes={task: _named(self.inputs, slopes[rule, :, t]) for t, task in enumerate(self.tasks)},
            )
            for rule, share in enumerate(self.shares)
        ]

    def explain(self, row: TableLike | Mapping[str, float], task: str | None = None) -> Breakdown:
        """Splits the prediction for one row into its parts.

        Args:
            row: The inputs, as a dict, a series, a list or a table of one row.
            task: The task to explain. A system with only one task does not need it.

        Returns:
            The `prediction`, and two ways to add it up. The table `rules` has each rule's `firing` strength,
            `output` and `contribution`. `shared` and `specific` are the part that the tasks share and the
            task's own part.

        Raises:
            InputError: If there is not exactly one valid row, or the task is missing or unknown.
        """
        if task is None and len(self.tasks) > 1:
            raise InputError(f"name the task to explain: one of {', '.join(self.tasks)}")
        column = 0 if task is None else self._column(task)
        table: Any = row if is_table(row) else [row]
        point = self.input_scale.transform(read_inputs(table, self.inputs, "row"))
        if len(point) != 1:
            raise InputError(f"row: explain takes one row at a time, and got {len(point)}")
        mean = float(self.target_scale.centre[column])
        spread = float(self.target_scale.spread[column])
        firing = self.antecedents.firing(point)[0]
        terms = self.antecedents.design_matrix(point)[0]
        outputs = mean + spread * self._consequents()[..., column] @ with_intercept(point)[0]
        rules = pd.DataFrame(
            {"firing": firing, "output": outputs, "contribution": firing * outputs},
            pd.RangeIndex(1, len(firing) + 1, name="rule"),
        )
        return Breakdown(
            task=self.tasks[column],
            prediction=float(firing @ outputs),
            rules=rules,
            shared=mean + spread * float(terms @ self.solution.shared[:, column]),
            specific=spread * float(terms @ self.solution.specific[:, column]),
            rank=self.rank,
            specific_norms=self.specific_norms,
        )

    def save(self, path: PathLike) -> None:
        """Writes the rules to one file, atomically, for `load_rules`.

        The file holds no training row, only statistics of each column, such as its mean and its range.

        Args:
            path: The file to write.

        Raises:
            InputError: If the file cannot be written, or if it exists and does not hold rules.
        """
        tree = {
            "config": asdict(self.config),
            "inputs": self.inputs,
            "tasks": self.tasks,
            "input_scale": self.input_scale._asdict(),
            "target_scale": self.target_scale._asdict(),
            "antecedents": self.antecedents._asdict(),
            "solution": self.solution._asdict(),
            "shares": self.shares,
            "cuts": self.cuts,
        }
        save_tree(path, _KIND, tree)

    def _consequents(self) -> Float[np.ndarray, "rule 1+input task"]:
        whole = self.solution.shared + self.solution.specific
        return np.asarray(whole.reshape(len(self.shares), -1, len(self.tasks)))

    def _column(self, task: object) -> int:
        if str(task) not in self.tasks:
            raise unknown("task", str(task), self.tasks)
        return self.tasks.index(str(task))


def load_rules(path: PathLike) -> FuzzyRules:
    """Reads rules that `FuzzyRules.save` wrote, in this release or an earlier one.

    Args:
        path: The file to read.

    Returns:
        Rules that predict exactly as the saved ones did.

    Raises:
        InputError: If the file is missing, damaged, of another kind, or from a newer release.

    Examples:
        >>> import jqsp_jax as jq
        >>> jq.fit_rules([0, 10, 20, 30], [5, 25, 45, 65], rules=1, alpha=0).save("rules.jqsp")
        >>> jq.load_rules("rules.jqsp").predict([40], "y1").round().tolist()
        [85.0]
    """
    stored = load_tree(as_path(path), _KIND)
    tree = _from_format_1(stored.tree) if stored.version == 1 else stored.tree
    return FuzzyRules(
        config=RuleConfig(**tree["config"]),
        inputs=tuple(tree["inputs"]),
        tasks=tuple(tree["tasks"]),
        input_scale=Scale(**tree["input_scale"]),
        target_scale=Scale(**tree["target_scale"]),
        antecedents=Antecedents(**tree["antecedents"]),
        solution=Solution(**tree["solution"]),
        shares=tree["shares"],
        cuts=tree["cuts"],
    )


def _from_format_1(tree: Tree) -> Tree:
    """Upgrades a file that stored only the mean and standard deviation of each column."""

    def scale(old: Tree) -> Tree:
        unbounded = Scale.of(np.full((2, len(old["mean"])), [[-np.inf], [np.inf]]))
        return unbounded._replace(centre=old["mean"], spread=old["scale"])._asdict()

    return tree | {"input_scale": scale(tree["input_scaling"]), "target_scale": scale(tree["target_scaling"])}


def _named(names: tuple[str, ...], values: np.ndarray) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))
