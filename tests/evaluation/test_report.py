"""The report and the command."""

import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy.stats import ttest_rel

from jqsp_jax.core.splits import split
from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.evaluation.benchmark.main import benchmark
from jqsp_jax.evaluation.benchmark.report.plots import figures, training_curves
from jqsp_jax.evaluation.benchmark.report.tables import (
    errors_table,
    overview_table,
    published_table,
    report_tables,
    settings_table,
)
from jqsp_jax.evaluation.benchmark.report.typesetting import (
    BoldText,
    ReportTable,
    latex_document,
    to_frame,
    to_latex,
    to_markdown,
)
from jqsp_jax.evaluation.figures import STYLE
from jqsp_jax.models.baselines.means import UserMean
from jqsp_jax.models.interface import Forecast

EXAMPLES = Path(__file__).parents[2] / "experiments/examples"
AWKWARD = r"_[a]|$\b$ 5%"


@dataclass(frozen=True)
class Quantiles(UserMean):
    """Its intervals come from all training values, so they are calibrated."""

    def forecaster(self, state, data):
        def forecast(user, service, level):
            bounds = np.nanquantile(data.values, [0.5, 0.5, 0.5 - level / 2, 0.5 + level / 2], axis=0)
            return Forecast(*np.repeat(bounds[:, None], len(user), axis=1))

        return forecast


@pytest.fixture(scope="module")
def data():
    return simulate(20, 50, attributes=("rt",))


@pytest.fixture(scope="module")
def results(data, tmp_path_factory):
    options = {"densities": [0.3, 0.6], "runs": 2, "sweep": {"rank": [1, 2]}, "settings": {"iterations": 5}}
    models = {AWKWARD: Quantiles, "pmf": "pmf"}
    return benchmark(data, tmp_path_factory.mktemp("runs"), models=models, report=False, **options)


def unpadded(text):
    return re.sub(" +", " ", text)


def test_text_stays_text():
    table = ReportTable("a & b", ["Model", "MAE"], [[AWKWARD, BoldText("1 ± 2")], ["<i>\nx", "3"]])
    assert r"| \_\[a\]\|\$\\b\$ 5% | **1 ± 2** |" + "\n" + r"| \<i\> x | 3 |" in unpadded(to_markdown(table))
    assert r"\_{[}a]\textbar{}\$\textbackslash{}b\$ 5\% & \textbf{1 $\pm$ 2} \\" in unpadded(to_latex(table))


def test_figures_line_up_and_signs_and_greek_are_typeset():
    table = ReportTable("t", ["Model", "Gains"], [["λ--a", "-10.5%"], ["b", "+1%"]])
    assert to_frame(table)["Gains"].tolist() == ["-10.5%", "   +1%"]
    assert r"$\lambda$-{}-a & $-$10.5\% \\" in unpadded(to_latex(table))


LONG = ReportTable(
    AWKWARD, ["Density", "Model"], [[f"d{d}", f"m{m} Ω µ é"] for d in range(5) for m in range(20)], 2
)


def test_a_long_table_breaks_between_its_groups():
    floats = unpadded(to_latex(LONG)).split(r"\end{table*}")[:-1]
    assert [[part.count(f"d{d} &") for d in range(5)] for part in floats] == [
        [20, 20, 0, 0, 0],
        [0, 0, 20, 20, 0],
        [0, 0, 0, 0, 20],
    ]
    assert [part.count(r"\midrule") for part in floats] == [2, 2, 1]
    assert [part.count("& m") for part in to_latex(LONG._replace(label_columns=1)).split("continued")] == [
        42,
        42,
        16,
    ]


def test_the_latex_is_well_formed_and_holds_every_cell(results):
    """Unlike the next test, this one needs no pdflatex."""
    tables = report_tables(results)
    document = latex_document(tables)
    markup = re.sub(r"(?m)%$|^%.*", "", re.sub(r"\\[\\&%$#_{}]", "", document))  # no escapes or comments
    assert not set("%#_^~|") & set(markup)
    depths = np.cumsum([1 if brace == "{" else -1 for brace in re.findall("[{}]", markup)])
    assert (depths.min(), depths[-1]) == (0, 0)
    assert all(line.count("$") % 2 == 0 for line in markup.splitlines())
    tabulars = re.findall(r"\\begin\{tabular\}\{([lr]+)\}\n(.*?)\n\\end\{tabular\}", markup, re.DOTALL)
    for table, (columns, body) in zip(tables, tabulars, strict=True):
        rows = [line.split("&") for line in body.splitlines() if not re.search("rule|multicolumn", line)]
        assert [len(row) for row in rows] == [len(columns)] * (1 + len(table.rows))
        for row, expected in zip(rows[1:], table.rows, strict=True):
            assert re.findall(r"[\d.]+", row[-1]) == re.findall(r"[\d.]+", expected[-1])


def test_number_like_cells_and_empty_tables_are_left_as_they_are():
    table = ReportTable("t", ["Model", "MAE"], [["1e3", "0.5000"]])
    assert "| 1e3 | 0.5000 |" in unpadded(to_markdown(table))
    assert "1e3 & 0.5000" in unpadded(to_latex(table))
    assert "| Model | MAE |" in unpadded(to_markdown(table._replace(rows=[])))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("name", ["report", "paper"])
def test_the_latex_compiles_alone_and_in_a_paper(results, tmp_path, name):
    (tmp_path / "report.tex").write_text(latex_document([LONG, *report_tables(results)]), "utf-8")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs, graphicx}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{report}Text.\end{document}")
    subprocess.run(["pdflatex", "-interaction=batchmode", "-draftmode", name], cwd=tmp_path, check=True)
    log = (tmp_path / f"{name}.log").read_text("latin-1")
    assert "Overfull" not in log
    assert "too large" not in log


def test_an_overview_has_one_precision(results):
    runs = results.runs.assign(mae=np.where(results.runs["model"] == "pmf", 8.4137, 17.2774), rmse=133.333)
    rows = overview_table(replace(results, runs=runs), "rt").rows
    assert [row[1:3] for row in rows[:2]] == [("17.28", "133.33"), ("8.41", "133.33")]


def three_models(results, **changes):
    """The middle model has the lowest RMSE, and the last the lowest MAE."""
    maes = {"a": [4.0, 4.1, 4.2], "b": [2.5, 2.0, 3.0], "c": [2.0, 2.01, 1.99]}
    rmses = {"a": [9.0, 9.1, 8.9], "b": [5.0, 5.2, 4.8], "c": [6.0, 6.1, 5.9]}
    first = results.runs.iloc[0].to_dict()
    rows = [
        first | {"model": name, "seed": seed, "mae": maes[name][seed], "rmse": rmses[name][seed]}
        for name in maes
        for seed in range(3)
    ]
    return overview_table(replace(results, runs=pd.DataFrame(rows), **changes), "rt"), maes


def test_the_overview_bolds_each_column_and_gives_the_improvement(results):
    table, _ = three_models(results, units={"rt": "ms"})
    assert "of rt (ms)" in table.title
    assert [[isinstance(cell, BoldText) for cell in row[1:]] for row in table.rows[:3]] == [
        [False, False],
        [False, True],
        [True, False],
    ]
    assert table.rows[3] == ("Improvement", "+20.0%", "-20.0%")
    assert "| Model | 30% MAE | 30% RMSE |" in unpadded(to_markdown(table))
    assert r"\multicolumn{2}{c}{30\%}" in to_latex(table)


def test_the_overview_tests_against_a_named_model(results):
    table, maes = three_models(results, against="b")
    p_of_a, p_of_c = (ttest_rel(maes[name], maes["b"]).pvalue for name in "ac")
    assert p_of_a < p_of_c
    assert table.rows[4][:2] == ("p", f"{max(p_of_c, 2 * p_of_a):.3f}")
    assert [row[2].startswith("†") for row in table.rows[:3]] == [True, False, True]
    assert three_models(results, against="a")[0].rows[3][1:] == ("+51.2%", "+33.3%")
    assert three_models(results, against="c")[0].rows[3][1:] == ("+20.0%", "-20.0%")


def test_the_settings_are_those_that_were_used(results):
    text = " ".join(row[1] for row in settings_table(results).rows)
    ranks = re.search(r"rank=([\d/]+)", text)[1].split("/")
    assert {f"rank={rank}" for rank in ranks} == set(results.runs["chosen"].dropna())
    assert "iterations=5" in text


def test_every_table_has_a_label_of_its_own():
    tables = [
        ReportTable(title, ["Model"], [["a"]]) for title in ("rt (s): errors", "延迟: errors", "吞吐: errors")
    ]
    labels = re.findall(r"\\label\{(.*?)\}", latex_document(tables))
    assert labels == ["tab:rt-s-errors", "tab:errors", "tab:errors-2"]


def test_tables_show_the_summary_and_mark_the_best(results):
    table = errors_table(results, "rt")
    for row, (_, expected) in zip(table.rows, results.summary.iterrows(), strict=True):
        cell = row[table.header.index("MAE")]
        assert list(map(float, cell.split(" ± "))) == pytest.approx(
            [expected["mae"], expected["mae_sd"]], abs=1e-3
        )
        rivals = results.summary[results.summary["density"] == expected["density"]]
        assert isinstance(cell, BoldText) == (expected["mae"] == rivals["mae"].min())


def test_published_figures_stand_beside_ours(results):
    assert "rt: published figures" not in [table.title for table in report_tables(results)]
    row = {
        "attribute": "rt",
        "density": 0.3,
        "model": "pmf",
        "mae": 0.4082,
        "rmse": 1.1206,
        "source": "official",
    }
    results = replace(results, published=pd.DataFrame([row]))
    rows = {row[1]: row for row in published_table(results, "rt").rows}
    shown, unpublished = rows["pmf"], results.summary.query("density == 0.3 and model != 'pmf'")["mae"].item()
    assert list(rows) == (["pmf", AWKWARD] if unpublished > 0.4082 else [AWKWARD, "pmf"])
    assert rows[AWKWARD][:4] == ("30%", AWKWARD, "", "")
    assert float(rows[AWKWARD][4]) == pytest.approx(unpublished, rel=1e-3)
    ours = results.summary.query("published_mae == 0.4082")["mae"].item()
    assert shown[:4] == ("30%", "pmf", "official", "0.4082")
    assert float(shown[4]) == pytest.approx(ours, rel=1e-3)


def test_plots_draw_the_results(results):
    with rc_context(STYLE):
        drawn = dict(figures(results))
        drawn["calibration"].draw_without_rendering()  # fails if the label is read as a formula
    assert list(drawn) == ["errors", "sweep-rank", "training", "calibration"]
    assert [text.get_text() for text in drawn["errors"].legends[0].get_texts()] == [AWKWARD, "pmf"]
    pmf = drawn["errors"].axes[0].containers[1].lines[0]
    assert list(pmf.get_ydata()) == results.summary.query("model == 'pmf'")["mae"].tolist()
    level, coverage = drawn["calibration"].axes[0].lines[1].get_data()
    assert coverage == pytest.approx(level, abs=0.06)


def test_plots_spell_out_control_characters(results):
    names = {"pmf": "pmf\x1b[2J", "rt": "rt\x07", "1": "1\x00"}
    tables = {
        name: getattr(results, name).replace(names) for name in ("runs", "sweeps", "curves", "calibration")
    }
    shown = set()
    with rc_context(STYLE | {"svg.fonttype": "none"}):
        for _, figure in figures(replace(results, **tables)):
            figure.savefig(svg := BytesIO(), format="svg")
            shown |= set(ElementTree.fromstring(svg.getvalue()).itertext())
    assert {r"pmf\x1b[2J", r"rt\x07", r"1\x00"} <= shown


def test_attributes_trained_in_turn_get_a_curve_each():
    steps = pd.DataFrame({"step": [1, 2, 1, 2], "attribute": [0, 0, 1, 1], "loss": [4, 3, 2, 1.5]})
    figure = training_curves(steps.assign(model="towers", density=0.1, seed=0, fit=0))
    assert [list(line.get_ydata()) for line in figure.axes[0].lines] == [[4, 3], [2, 1.5]]


def test_loss_and_validation_error_have_axes_of_their_own():
    steps = pd.DataFrame({"step": [1, 2], "loss": [4, 3], "validation": [900, 800], "model": "a"})
    curves = pd.concat([steps, steps.assign(model="b", loss=[2, 1], validation=np.nan)])
    figure = training_curves(curves.assign(density=0.1, seed=0, fit=0))
    drawn = [[list(line.get_ydata()) for line in axes.lines] for axes in figure.axes]
    assert drawn == [[[4, 3]], [[2, 1]], [[900, 800]], []]


def test_the_example_model_goes_through_the_command(data, jqsp, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    train, test = split(data, density=0.3)
    train.frame().to_csv(tmp_path / "train.csv", index=False)
    test.frame().to_csv(tmp_path / "test.csv", index=False)
    models = ["--models", "own_model:LogBiases,umean", "--set", "shrinkage=0.5", "--runs", 1]
    (tmp_path / "plots").mkdir()
    for name in ("sweep-rank.png", "mine.png"):
        (tmp_path / "plots" / name).touch()
    shown = jqsp(
        "benchmark", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "-o", tmp_path, *models
    )

    own, mean = pd.read_csv(tmp_path / "summary.csv")["mae"]
    assert own < 0.9 * mean
    for text in (
        shown.stdout,
        (tmp_path / "report.md").read_text("utf-8"),
        (tmp_path / "report.tex").read_text("utf-8"),
    ):
        assert f"{own:.4f}" in text
    assert "Device: " in shown.stderr
    assert sorted(file.name for file in tmp_path.glob("plots/*.png")) == [
        "errors.png",
        "mine.png",
        "sweep-rank.png",
    ]
    pixels = imread(tmp_path / "plots/errors.png")[..., :3]
    assert pixels.shape[1] == 7 * 200  # the width of a two-column page, at 200 dots per inch
    mae_panel = pixels[:, : pixels.shape[1] // 2]
    # Each model is a point in its own colour, and the lower error lies further to the left.
    own_x, mean_x = (
        np.argwhere(np.isclose(mae_panel, to_rgb(colour), atol=0.01).all(axis=-1))[:, 1].mean()
        for colour in ("tab:blue", "tab:orange")
    )
    assert own_x < mean_x
    assert (tmp_path / "plots/errors.pdf").read_bytes().startswith(b"%PDF")


def test_the_command_refuses_to_destroy_or_misread(data, jqsp, tmp_path):
    data.frame().to_csv(tmp_path / "runs.csv", index=False)
    command = ["benchmark", tmp_path / "runs.csv", "-o"]
    assert "is an input" in jqsp(*command, tmp_path, code=2).stderr
    assert "cannot make the folder" in jqsp(*command, tmp_path / "runs.csv", code=2).stderr
    for option, value in [
        ("--densities", "5%"),
        ("--shard", "2"),
        ("--sweep", "rank"),
        ("--outside", "mine"),
    ]:
        assert option in jqsp(*command, tmp_path / "out", option, value, code=2).stderr
