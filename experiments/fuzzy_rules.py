"""The fuzzy rules on the five data sets of their paper, beside ridge regression and a random forest.

    python experiments/fuzzy_rules.py FOLDER [slump parkinsons wine housing mv] [--seed N]

FOLDER holds the files that docs/rules.md lists. Prints RMSE in each target's units, averaged over five
folds and then over the tasks. The baselines need scikit-learn, and fit each task alone.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jqsp_jax.explanation.fuzzy.search import search_rules

FOLDS = 5
RMSE_GOALS = {"slump": 7.9, "parkinsons": 8.6, "wine": 0.695, "housing": 3.5, "mv": 0.25}

Problem = tuple[pd.DataFrame, pd.DataFrame]
"""Inputs, and a column of targets per task that is NaN outside the task's rows."""


def slump(folder: Path) -> Problem:
    table = pd.read_csv(folder / "slump.csv")
    return table.iloc[:, :7], table[["slump", "flow", "strength"]]


def parkinsons(folder: Path) -> Problem:
    table = pd.read_csv(folder / "parkinsons.csv")
    return table.loc[:, "jitter_pct":"ppe"], table[["motor_updrs", "total_updrs"]]


def wine(folder: Path) -> Problem:
    table = pd.read_csv(folder / "wine_quality.csv")
    return table.iloc[:, :11], table.pivot(columns="colour", values="quality")


def housing(folder: Path) -> Problem:
    table = pd.read_csv(folder / "housing.csv")
    access = np.select([table.rad < 5, table.rad <= 8], ["below 5", "5 to 8"], "24")
    return table.iloc[:, :13], table.assign(access=access).pivot(columns="access", values="medv")


def mv(folder: Path) -> Problem:
    table = pd.read_csv(folder / "mv.csv.gz").groupby("x8").head(1000)
    levels = {"x3": ["brown", "red", "green"], "x7": ["no", "yes"], "x8": ["normal", "large"]}
    coded = table.assign(**{name: table[name].map(order.index) for name, order in levels.items()})
    return coded.loc[:, "x1":"x10"], table.pivot(columns="x8", values="y")


def fuzzy_rules(seed: int, inputs: pd.DataFrame, targets: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    return search_rules(inputs, targets, seed=seed, tolerance=1e-3).best.predict(test)


def single_task(
    make_regressor: Callable, inputs: pd.DataFrame, targets: pd.DataFrame, test: pd.DataFrame
) -> pd.DataFrame:
    """Predicts `test` with a separate scikit-learn regressor for each task."""
    fitted = {task: make_regressor().fit(inputs[y.notna()], y.dropna()) for task, y in targets.items()}
    return pd.DataFrame({task: model.predict(test) for task, model in fitted.items()}, test.index)


def cross_validated_rmse(method: Callable, inputs: pd.DataFrame, targets: pd.DataFrame) -> float:
    """The RMSE of `method(inputs, targets, test)`, averaged over the folds and the tasks."""
    fold = np.zeros(len(inputs), int)
    for rows in targets.notna().to_numpy().T:
        fold[rows] = np.random.default_rng(0).permutation(rows.sum()) % FOLDS
    errors = [
        method(inputs[~held], targets[~held], inputs[held]) - targets[held]
        for held in (fold == number for number in range(FOLDS))
    ]
    return float(np.mean([np.sqrt((error**2).mean()) for error in errors]))


PROBLEMS = {problem.__name__: problem for problem in (slump, parkinsons, wine, housing, mv)}
BASELINES = {
    "ridge": partial(single_task, lambda: make_pipeline(StandardScaler(), RidgeCV())),
    "random forest": partial(single_task, lambda: RandomForestRegressor(100, random_state=0)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the data sets to run; all by default")
    parser.add_argument("--seed", type=int, default=0, help="of the rules' search and clusters")
    arguments = parser.parse_args()
    methods = {"fuzzy rules": partial(fuzzy_rules, arguments.seed)} | BASELINES
    if unknown := set(arguments.names) - set(PROBLEMS):
        parser.error(f"unknown data set {min(unknown)!r}; choose from: {', '.join(PROBLEMS)}")
    print(f"| Data | {' | '.join(methods)} | target |\n|{'---|' * (len(methods) + 2)}")
    for name in arguments.names or PROBLEMS:
        problem = PROBLEMS[name](arguments.folder)
        scores = [cross_validated_rmse(method, *problem) for method in methods.values()]
        verdict = "met" if scores[0] <= RMSE_GOALS[name] else "missed"
        cells = " | ".join(f"{score:.3f}" for score in scores)
        print(f"| {name} | {cells} | {RMSE_GOALS[name]}, {verdict} |", flush=True)


if __name__ == "__main__":
    main()
