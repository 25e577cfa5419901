"""Entering in the ledger the report of a folder in format 1, which has none.

Such a report can be told only by its look, which a changed figure does not alter. So a copy of each
file is kept.
"""

import logging
import re
from pathlib import Path

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.records import read_record, run_files
from jqsp_jax.evaluation.benchmark.report.ledger import MARKERS, Ledger, make_folder
from jqsp_jax.files import replacing
from jqsp_jax.readers import Readers

logger = logging.getLogger(__name__)
_COPIES = "earlier-report"
_DONE = f"{MARKERS}/adopted"

# These describe what format 1 wrote, so they must not follow changes to today's report.
_TITLE = r".*: (MAE / RMSE by density|errors|comparison|cold pairs|published figures|sweep)"
_NOTE = (
    r"(Runs per cell: \d+\. Bold marks the lowest MAE"
    r"|Mean \S+ standard deviation over (splits|seeds on the given split) \(n = \d+\), without cold pairs"
    r"|Each p is from a paired t-test .* where runs do not vary(\. Gains are over .*)?"
    r"|Test pairs whose user or service .* means over the runs"
    r"|Official figures are means of 20 splits, with the official settings"
    r"|Candidates are fitted without .* refitted on all training pairs)\."
)
_LINES = {
    "report.md": rf"# Benchmark|## Tables|## Figures|### {_TITLE}|{_NOTE}|\| .* \||!\[.*\]\(plots/.*\.png\)|",
    "report.tex": (
        rf"% Compile this file as it is, .* graphicx\.|\\caption\{{{_TITLE}( \(continued\)\.|\. {_NOTE})\}}"
        r"\\smallskip|.* & .* \\\\|\\ifdefined\\section|\\else|\\fi|\\EndOfReport|  \\def\\EndOfReport\{.*\}"
        r"|  \\documentclass\{article\}|  \\usepackage(\[margin=2cm\]\{geometry\}|\{booktabs, graphicx\})"
        r"|  \\begin\{document\}|\\begin\{table\*\}\[tp\]|\\centering\\footnotesize|\\resizebox\{.*\{%"
        r"|\\begin\{tabular\}\{[lr]+\}|\\(top|mid|bottom)rule|\\end\{tabular\}\}|\\end\{table\*\}|"
    ),
}
_BEGINNINGS = {
    "report.md": "# Benchmark\n\n## Tables\n",
    "report.tex": "% Compile this file as it is",
    "summary.csv": "attribute,density,model,context,learned_from,runs,mae,rmse,nmae,mre,npre,ndcg,pairs,",
    "runs.csv": "attribute,density,model,seed,context,learned_from,chosen,mae,rmse,nmae,mre,npre,ndcg,",
    "sweeps.csv": "model,density,seed,attribute,setting,value,chosen,validation_mae,pairs,mae,rmse,",
}
_QUOTED = re.compile(r'"[^"]*"')
# Matplotlib's name, with 200 dots per inch or with TrueType fonts, neither of which is its default.
_PLOT_SIGNS = {"png": (b"Matplotlib", b"pHYs\x00\x00\x1e\xc2"), "pdf": (b"Matplotlib", b"/CIDFontType2")}


def adopt_format_1_report(ledger: Ledger) -> None:
    """Marks as the benchmark's the files that look like a format-1 report. It looks only once per folder.

    Args:
        ledger: The folder's ledger.
    """
    folder = ledger.folder
    if (folder / _DONE).exists():
        return
    names = [name for name in _report_files(folder) if not ledger.is_ours(name)]
    if names and any(map(_is_format_1, run_files(folder / "runs"))):
        for name in names:
            _keep_copy(ledger, name)
        logger.info(f"A copy of the folder's earlier report is kept in {folder / _COPIES}.")
    make_folder(folder / MARKERS)
    (folder / _DONE).touch()


def _keep_copy(ledger: Ledger, name: str) -> None:
    file = ledger.folder / name
    copy = ledger.folder / _COPIES / name
    content = _read(file)
    if not copy.exists():
        make_folder(copy.parent)
        with replacing(copy, readers=Readers.of(file)) as draft:
            draft.write_bytes(content)
    # The marker is of the copy, so that a file is given up only if the copy really holds it.
    ledger.mark(name, copy)


def _report_files(folder: Path) -> list[str]:
    texts = {name: _read(folder / name).decode(errors="replace") for name in _BEGINNINGS}
    names = [name for name, text in texts.items() if _is_report_text(name, text.replace("\r\n", "\n"))]
    for plot in {"errors", *re.findall(r"\]\(plots/([\w-]+)\.png\)", texts["report.md"])}:
        for suffix, signs in _PLOT_SIGNS.items():
            content = _read(folder / f"plots/{plot}.{suffix}")
            if all(sign in content for sign in signs):
                names.append(f"plots/{plot}.{suffix}")
    return names


def _is_report_text(name: str, text: str) -> bool:
    if not text.startswith(_BEGINNINGS[name]):
        return False
    if name in _LINES:
        return all(re.fullmatch(_LINES[name], line) for line in text.splitlines())
    return len({line.count(",") for line in _QUOTED.sub("", text).splitlines()}) == 1


def _read(file: Path) -> bytes:
    """A file that is missing or cannot be read looks like no report."""
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _is_format_1(file: Path) -> bool:
    try:
        record = read_record(file)
    except InputError:
        return False
    return record is not None and record["format"] == 1
