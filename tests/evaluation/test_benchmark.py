"""What the benchmark computes, and that its comparisons are fair."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from small_models import SETTINGS

from jqsp_jax.core.splits import split
from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.main import benchmark
from jqsp_jax.evaluation.benchmark.model_specs import resolve_models
from jqsp_jax.evaluation.benchmark.published import published_figures
from jqsp_jax.evaluation.benchmark.workers import gpu_environments
from jqsp_jax.evaluation.scoring import evaluate
from jqsp_jax.models.model import fit
from jqsp_jax.models.registry import MODELS
from jqsp_jax.reading import read
from jqsp_jax.training.run import Fit

SEEN = []


@dataclass(frozen=True)
class Constant:
    """Predicts `value` everywhere, and notes what it was trained on."""

    value: float = 1.0
    uses_context = True

    def fit(self, data, run):
        SEEN.append(data)
        return Fit({})

    def scorer(self, state, data):
        return lambda user, service: np.full((len(user), len(data.attributes)), self.value or np.nan)


@pytest.fixture(scope="module")
def data():
    return simulate(12, 30)


@pytest.fixture
def bench(data, tmp_path):
    SEEN.clear()
    return partial(benchmark, data, tmp_path, densities=[0.4], runs=1, report=False)


def test_the_summary_is_that_of_separate_fits(data, bench):
    names = ["umean", "imean", "upcc"]
    summary = bench(models=names, runs=4, seed=3, gains_over="umean").summary.query("attribute == 'rt'")
    splits = [split(data, density=0.4, seed=seed) for seed in range(3, 7)]
    maes = np.array(
        [[evaluate(fit(train, name), test).loc["rt", "mae"] for train, test in splits] for name in names]
    )
    means = maes.mean(axis=1)
    assert summary["model"].tolist() == names
    assert summary["mae"].tolist() == pytest.approx(means)
    assert summary["mae_sd"].tolist() == pytest.approx(maes.std(axis=1))
    assert summary["mae_gain"].tolist() == pytest.approx(100 * (1 - means / means[0]))
    low, high = sorted(ttest_rel(maes[means.argmin()], maes[other]).pvalue for other in means.argsort()[1:])
    assert sorted(summary["mae_p"].dropna()) == pytest.approx([min(1, 2 * low), min(1, max(2 * low, high))])


def test_cold_pairs_are_scored_apart(data, bench):
    row = bench(models=[Constant], densities=[0.08]).runs.iloc[0]
    train, everything = SEEN[0].frame().dropna(subset="rt"), data.frame().dropna(subset="rt")
    test = everything.merge(train, how="left", indicator=True).query("_merge == 'left_only'")
    warm, error = (
        test["user"].isin(train["user"]) & test["service"].isin(train["service"]),
        abs(test["rt"] - 1),
    )
    assert (row["pairs"], row["cold_pairs"]) == (warm.sum(), (~warm).sum())
    assert (row["mae"], row["cold_mae"]) == pytest.approx((error[warm].mean(), error[~warm].mean()))


def test_rows_say_what_a_model_saw_and_options_level_it(bench):
    def inputs(**options):
        SEEN.clear()
        runs = bench(models=[Constant, "umean"], **options).runs.query("attribute == 'rt'")
        seen = [(data.users.has_context, tuple(data.attribute_names)) for data in SEEN]
        return list(zip(runs["context"], runs["learned_from"], strict=True)), seen

    assert inputs() == ([(True, "rt, tp"), (False, "rt")], [(True, ("rt", "tp"))])
    assert inputs(context=False, separate=True) == ([(False, "rt")] * 2, [(False, ("rt",)), (False, ("tp",))])


def test_a_sweep_picks_on_validation_pairs_and_refits(data, tmp_path):
    SEEN.clear()
    train, test = split(data, density=0.5)
    train = replace(train, values=np.tile([1.0, 2.0], (len(train), 1)))
    test = replace(test, values=np.full_like(test.values, 3))
    results = benchmark(
        train, tmp_path, test=test, models=[Constant], runs=1, sweep={"value": [1, 2, 3]}, report=False
    )
    assert results.runs[["chosen", "mae"]].to_numpy().tolist() == [["value=1", 2], ["value=2", 1]]
    assert results.sweeps.query("attribute == 'rt'")["validation_mae"].tolist() == [0, 1, 2]
    assert [len(seen) for seen in SEEN] == [0.9 * len(train)] * 3 + [len(train)] * 2


def test_a_setting_goes_to_all_models_or_to_one(data, bench):
    models = {"one-a": Constant, "one-b": Constant, "mean": "umean"}
    runs = bench(models=models, settings={"one_b.value": "3", "value": 2}).runs
    train, test = split(data, density=0.4)
    expected = [evaluate(fit(train, Constant(value)), test).loc["rt", "mae"] for value in (2, 3)]
    assert runs["mae"][:2].tolist() == pytest.approx(expected)


def test_given_test_tables_lose_unknown_and_trained_pairs(tmp_path):
    train = read(pd.DataFrame({"user": list("bbcc"), "service": list("xyxz"), "rt": [1, 3, 5, 7.0]}))
    first = pd.DataFrame({"user": list("abb"), "service": list("yzx"), "rt": [4, 4, 9.0], "count": 1})
    second = pd.DataFrame({"user": ["c"], "service": ["y"], "rt": [3.0], "count": 3})
    tests = [read(table, weight="count") for table in (first, second)]
    row = benchmark(train, tmp_path, test=tests, models=["umean"], runs=2, report=False).summary.iloc[0]
    assert (row["pairs"], row["mae"], row["runs"]) == (2, (2 + 3 * 3) / 4, 2)


def test_a_lone_model_density_or_test_table_needs_no_list(data, bench, tmp_path):
    train, test = split(data, density=0.4)
    expected = evaluate(fit(train, Constant), test)["mae"].tolist()
    test.frame().to_parquet(tmp_path / "test.parquet")
    assert bench(models=Constant, densities=0.4).runs["mae"].tolist() == pytest.approx(expected)
    for table in (test.frame(), str(tmp_path / "test.parquet")):
        given = benchmark(train, tmp_path, models=[Constant], test=table, runs=1, report=False)
        assert given.runs["mae"].tolist() == pytest.approx(expected)


def test_a_label_keeps_a_models_gains_and_published_figures(bench, monkeypatch):
    official = pd.DataFrame({"attribute": "rt", "density": 0.4, "model": ["upcc"], "mae": 7.0, "source": ""})
    monkeypatch.setattr(
        "jqsp_jax.evaluation.benchmark.main.published_figures", lambda data, densities: official
    )
    monkeypatch.setitem(MODELS, "dnm", MODELS["umean"])
    monkeypatch.delitem(MODELS, "umean")
    models = ["Ten = upcc", "K=1=upcc", "DNM=dnm"]
    summary = bench(models=models, settings={"K=1.neighbours": 1}).summary.query("attribute == 'rt'")
    assert summary["model"].tolist() == ["Ten", "K=1", "DNM"]
    assert summary["mae"].nunique() == 3
    assert summary["mae_gain"].tolist() == pytest.approx(100 * (1 - summary["mae"] / summary["mae"][2]))
    assert summary["published_mae"].fillna(0).tolist() == [7, 0, 0]


@pytest.mark.parametrize("name", MODELS)
def test_built_in_models_say_what_they_learn_from(data, name):
    (entry,) = resolve_models([name], data, {}, {}, context=True, separate=False)
    alone = (
        "umean",
        "imean",
        "upcc",
        "ipcc",
        "uipcc",
        "pmf",
        "biased-mf",
        "nmf",
        "ln-lfm",
        "cloudpred",
        "cmf",
        "ldcf",
        "lightgcn",
        "two-tower",
        "single-mgcn",
        "gp",
        "coordinates",
    )
    assert entry.spec.joint == (name not in alone)
    assert entry.spec.context == (
        name in ("dnm", "ldcf", "ln-lfm", "two-tower", "jqsp-plus", "gp", "coordinates")
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dnm", "jqsp", "jqsp-plus"])
def test_a_further_run_at_the_same_density_compiles_nothing(bench, name, caplog):
    compiled = []
    for seed in (0, 1):
        caplog.clear()
        with jax.log_compiles():
            bench(models=[name], settings=SETTINGS[name], seed=seed)
        compiled.append("Compiling" in caplog.text)
    assert compiled == [True, False]


def test_an_outside_rival_joins_through_files(bench, tmp_path):
    bench(models=["imean"], export_splits=True)
    train, test = (
        pd.read_csv(tmp_path / f"splits/density-0.4-seed-0-{part}.csv") for part in ("train", "test")
    )
    predicted = test[["user", "service"]].assign(
        rt=test["service"].map(train.groupby("service")["rt"].mean())
    )
    file = tmp_path / "density-0.4-seed-0.csv"
    rival = partial(bench, models=["imean"], outside={"mine": tmp_path})

    predicted[::-1].to_csv(file, index=False)
    runs = rival().runs
    assert runs[["attribute", "model"]].to_numpy().tolist() == [
        ["rt", "imean"],
        ["rt", "mine"],
        ["tp", "imean"],
    ]
    assert runs.loc[1, "mae"] == pytest.approx(runs.loc[0, "mae"])

    for table, problem in [
        (predicted[5:], "no prediction of rt"),
        (pd.concat([predicted, predicted.assign(rt=-1.0)]), "two different predictions"),
        (predicted.rename(columns={"rt": "guess"}), "column of predictions named rt or tp"),
    ]:
        table.to_csv(file, index=False)
        with pytest.raises(InputError, match=problem):
            rival()
    with pytest.raises(InputError, match=r"must hold either density-0\.4-seed-1\.csv"):
        rival(seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": [Constant, "pfm"]}, "did you mean 'pmf'"),
        ({"models": [Constant, Constant]}, "entered twice"),
        ({"models": []}, "at least one model"),
        ({"sweep": {"valeu": [1]}}, "did you mean 'value'"),
        ({"sweep": {"value": []}}, "list of values"),
        ({"sweep": {"value": [1, "many"]}}, "value cannot be 'many'.* a number"),
        ({"settings": {"pmf.rank": 1}}, "unknown model 'pmf'"),
        ({"densities": [0.4, 1.5]}, "density"),
        ({"runs": 0}, "runs must be 1 or more"),
        ({"shard": (3, 2)}, "no shard 3 of 2"),
        ({"gains_over": "dnm"}, "reference must be a model"),
        ({"test": []}, "not both"),
        ({"test": [], "densities": None}, "test tables is empty"),
    ],
)
def test_mistakes_show_before_any_training(bench, options, message):
    with pytest.raises(InputError, match=message):
        bench(**{"models": [Constant], **options})
    assert not SEEN


def test_a_model_that_predicts_nan_is_named(bench):
    with pytest.raises(InputError, match=r"broken on the split density-0\.4-seed-0: .* finite"):
        bench(models={"broken": Constant(0)})


def test_published_figures_need_the_full_set(data):
    users, services = data.users.extended(range(1000, 1327)), data.services.extended(range(10_000, 15_795))
    service, user = np.divmod(np.arange(339 * 5825), 339)
    values = np.tile([0.908, 30.0], (len(user), 1))  # WS-DREAM's mean response time, but not its throughput
    full = replace(data, users=users, services=services, user=user, service=service, values=values)
    figures = published_figures(full, [0.05]).set_index(["attribute", "model"])
    assert figures.loc[("rt", "pmf"), ["mae", "rmse"]].tolist() == [0.5690, 1.5371]
    assert "tp" not in figures.index
    assert published_figures(full.take(user % 20 == 0), [0.05]).empty
    assert published_figures(data, [0.05]).empty


def test_jobs_take_the_visible_gpus_in_turn():
    assert [place["CUDA_VISIBLE_DEVICES"] for place in gpu_environments(3, 2, "4,6")] == ["4", "6", "4"]
    assert [place["CUDA_VISIBLE_DEVICES"] for place in gpu_environments(2, 4, None)] == ["0", "1"]
    assert gpu_environments(2, 0, None) == [{}, {}]
