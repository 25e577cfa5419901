"""Writing a benchmark's report: tables as CSV, Markdown and LaTeX, and figures as PNG and PDF."""

from collections.abc import Iterable
from pathlib import Path

from jqsp_jax.evaluation.benchmark.output_folder import OutputFolder
from jqsp_jax.evaluation.benchmark.report.format_1 import adopt_format_1_report
from jqsp_jax.evaluation.benchmark.report.tables import paper_tables, report_tables
from jqsp_jax.evaluation.benchmark.report.typesetting import latex_document, to_markdown
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.files import PathLike, as_path, check_output, make_folder
from jqsp_jax.io.writing import write_table

_ALWAYS_WRITTEN = ("summary.csv", "runs.csv", "report.md", "report.tex", "paper-tables.tex")
# A PDF without a date is the same file for the same results.
_PLOT_METADATA = {"png": {}, "pdf": {"CreationDate": None}}


def report_files(*, swept: Iterable[str], curves: bool, calibration: bool) -> list[str]:
    """Lists the files of a report.

    Args:
        swept: The settings that are swept.
        curves: Whether a model has a training history.
        calibration: Whether a model gives intervals.

    Returns:
        Their paths within the report's folder.
    """
    tables = list(_ALWAYS_WRITTEN)
    plots = ["errors"]
    if sweep_plots := [f"sweep-{setting}" for setting in dict.fromkeys(swept)]:
        tables.append("sweeps.csv")
        plots += sweep_plots
    if curves:
        plots.append("training")
    if calibration:
        plots.append("calibration")
    return tables + [f"plots/{plot}.{suffix}" for plot in plots for suffix in _PLOT_METADATA]


def check_report_files(folder: Path, names: Iterable[str]) -> None:
    """Refuses a folder where writing these files would destroy one of the user's, or would fail.

    Args:
        folder: The report's folder.
        names: What `report_files` gave.
    """
    output = OutputFolder(folder)
    adopt_format_1_report(output)
    output.check_free(names)


def check_inputs(folder: PathLike, inputs: Iterable[PathLike | None], *, export_splits: bool) -> None:
    """Makes the output folder, and refuses one where an input would be written over.

    Args:
        folder: The benchmark's folder.
        inputs: The files that the benchmark reads.
        export_splits: Whether the splits will be written too.
    """
    path = as_path(folder)
    inputs = list(inputs)
    make_folder(path)
    splits = path.glob("splits/*-seed-*.csv") if export_splits else ()
    for file in [*(path / name for name in _ALWAYS_WRITTEN), *splits]:
        check_output(file, inputs)


def write_report(results: Results, folder: PathLike) -> None:
    """Writes each file atomically, in place of an earlier report. The user's own files stay as they are.

    Args:
        results: What to report.
        folder: Where to write.

    Raises:
        InputError: If a file of the user's is in the way. Nothing has then been written.
    """
    path = as_path(folder)
    names = report_files(
        swept=results.sweeps.get("setting", ()),
        curves=not results.curves.empty,
        calibration=not results.calibration.empty,
    )
    check_report_files(path, names)
    output = OutputFolder(path)
    frames = {"summary.csv": results.summary, "runs.csv": results.runs, "sweeps.csv": results.sweeps}
    for name, frame in frames.items():
        if name in names:
            with output.writing(name) as draft:
                write_table(frame, draft)
    tables = report_tables(results)
    images = [f"![{name}](plots/{name}.png)\n" for name in _write_plots(results, output)]
    markdown = ["# Benchmark\n", "## Tables\n", *map(to_markdown, tables), "## Figures\n", *images]
    documents = {
        "report.md": "\n".join(markdown),
        "report.tex": latex_document(tables),
        "paper-tables.tex": latex_document(paper_tables(results)),
    }
    for name, text in documents.items():
        with output.writing(name) as draft:
            draft.write_text(text, encoding="utf-8")
    for name in ["sweeps.csv", *(f"plots/{file.name}" for file in path.glob("plots/*"))]:
        if name not in names:
            output.remove(name)  # it would describe another grid


def _write_plots(results: Results, output: OutputFolder) -> list[str]:
    # matplotlib is slow to import, and a shard or a worker may never draw.
    from matplotlib import rc_context

    from jqsp_jax.evaluation.benchmark.report.plots import figures
    from jqsp_jax.evaluation.figures import STYLE

    names = []
    with rc_context(STYLE):
        for name, figure in figures(results):
            names.append(name)
            for suffix, metadata in _PLOT_METADATA.items():
                with output.writing(f"plots/{name}.{suffix}") as draft:
                    figure.savefig(draft, metadata=metadata)
                figure.set_layout_engine("none")  # the first format has found the layout
    return names
