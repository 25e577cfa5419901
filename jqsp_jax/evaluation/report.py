"""Writing a benchmark's report: tables as CSV, Markdown and LaTeX, and figures as PNG and PDF."""

import re
from collections.abc import Iterable
from pathlib import Path

from jqsp_jax.data.writing import write_table
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.markup import latex_document, to_markdown
from jqsp_jax.evaluation.results import Results
from jqsp_jax.evaluation.sections import sections
from jqsp_jax.files import PathLike, as_path, check_output, replacing

_FILES = ("summary.csv", "runs.csv", "sweeps.csv", "report.md", "report.tex")
_OPTIONAL_PLOT = re.compile(r"(sweep-\w+|training|calibration)\.(png|pdf)")


def prepare(folder: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Makes the output folder, and refuses one that cannot be written or where an input would be lost."""
    folder, inputs = as_path(folder), list(inputs)
    make_folder(folder / "runs")
    for path in [*(folder / name for name in _FILES), *folder.glob("splits/*.csv")]:
        check_output(path, inputs)


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from error
    return path


def write_report(results: Results, folder: PathLike) -> None:
    """Writes each file atomically, over that of an earlier report."""
    folder = make_folder(as_path(folder))
    for name, table in {"summary": results.summary, "runs": results.runs, "sweeps": results.sweeps}.items():
        if len(table):
            write_table(table, folder / f"{name}.csv")
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)  # it would describe another grid
    tables, plots = sections(results), _write_plots(results, make_folder(folder / "plots"))
    images = [f"![{name}](plots/{name}.png)\n" for name in plots]
    markdown = ["# Benchmark\n", "## Tables\n", *map(to_markdown, tables), "## Figures\n", *images]
    for name, text in {"report.md": "\n".join(markdown), "report.tex": latex_document(tables)}.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


def _write_plots(results: Results, folder: Path) -> list[str]:
    # matplotlib is slow to import, and a shard or a worker may never draw.
    from matplotlib import rc_context

    from jqsp_jax.evaluation.plots import STYLE, figures

    names = []
    with rc_context(STYLE):
        for name, figure in figures(results):
            names.append(name)
            for suffix in ("png", "pdf"):
                with replacing(folder / f"{name}.{suffix}") as draft:
                    figure.savefig(draft)
                figure.set_layout_engine("none")  # the first format has found the layout
    for file in folder.iterdir():
        if _OPTIONAL_PLOT.fullmatch(file.name) and file.stem not in names:
            file.unlink(missing_ok=True)  # it would describe another grid
    return names
