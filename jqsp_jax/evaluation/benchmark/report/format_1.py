"""Recognising the report in a folder of format 1, which has no markers of the files that were written.

Such a report can be recognised only by its layout, which an edited figure does not change. So each file is
copied before the benchmark may replace it.
"""

import logging
import re
from pathlib import Path

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.output_folder import MARKERS, OutputFolder
from jqsp_jax.evaluation.benchmark.store.records import read_record, run_files
from jqsp_jax.files import make_folder, replacing
from jqsp_jax.readers import Readers

logger = logging.getLogger(__name__)
_COPIES_FOLDER = "earlier-report"
_CHECKED_MARKER = f"{MARKERS}/adopted"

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
_LINE_PATTERNS = {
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
_PLOT_SIGNATURES = {"png": (b"Matplotlib", b"pHYs\x00\x00\x1e\xc2"), "pdf": (b"Matplotlib", b"/CIDFontType2")}


def adopt_format_1_report(output: OutputFolder) -> None:
    """Marks as the benchmark's the files that look like a format-1 report. It looks only once per folder.

    Args:
        output: The folder.
    """
    folder = output.path
    if (folder / _CHECKED_MARKER).exists():
        return
    names = [name for name in _report_files(folder) if not output.is_own_file(name)]
    if names and any(map(_is_format_1, run_files(folder / "runs"))):
        for name in names:
            _keep_copy(output, name)
        logger.info(f"A copy of the folder's earlier report is kept in {folder / _COPIES_FOLDER}.")
    make_folder(folder / MARKERS)
    (folder / _CHECKED_MARKER).touch()


def _keep_copy(output: OutputFolder, name: str) -> None:
    file = output.path / name
    copy = output.path / _COPIES_FOLDER / name
    content = _read(file)
    if not copy.exists():
        make_folder(copy.parent)
        with replacing(copy, readers=Readers.of(file)) as draft:
            draft.write_bytes(content)
    # The marker is of the copy, so that a file is given up only if the copy really holds it.
    output.mark(name, copy)


def _report_files(folder: Path) -> list[str]:
    texts = {name: _read(folder / name).decode(errors="replace") for name in _BEGINNINGS}
    names = [name for name, text in texts.items() if _is_report_text(name, text.replace("\r\n", "\n"))]
    for plot in {"errors", *re.findall(r"\]\(plots/([\w-]+)\.png\)", texts["report.md"])}:
        for suffix, signatures in _PLOT_SIGNATURES.items():
            content = _read(folder / f"plots/{plot}.{suffix}")
            if all(signature in content for signature in signatures):
                names.append(f"plots/{plot}.{suffix}")
    return names


def _is_report_text(name: str, text: str) -> bool:
    if not text.startswith(_BEGINNINGS[name]):
        return False
    if name in _LINE_PATTERNS:
        return all(re.fullmatch(_LINE_PATTERNS[name], line) for line in text.splitlines())
    return len({line.count(",") for line in _QUOTED.sub("", text).splitlines()}) == 1


def _read(file: Path) -> bytes:
    """Reads a file. One that is missing or cannot be read counts as empty."""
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
