"""The file from which an interrupted fit goes on. This file does not import JAX.

A fit may run the training loop several times, such as once for each member of an ensemble. One file holds
the progress of all these loops, each under a name of its own.
"""

from collections import Counter
from dataclasses import dataclass, replace
from threading import Lock

from jqsp_jax.errors import InputError, argument
from jqsp_jax.files import PathLike, as_path, check_output
from jqsp_jax.readers import EVERYONE, Readers
from jqsp_jax.storage import Tree, file_kind, load_tree, save_tree

KIND = "checkpoint"


class CheckpointFile:
    """One fit's open checkpoint. Loops in several threads may share it."""

    def __init__(self, path: PathLike, fit: Tree, readers: Readers = EVERYONE) -> None:
        """Reads the file, if there is one.

        Args:
            path: The file.
            fit: What decides the result, as JSON values by name, such as the seed.
            readers: Who may read the data, and so the file.

        Raises:
            InputError: If the file cannot be written, is no checkpoint, or is that of another fit.
        """
        check_output(path, kind=file_kind(KIND))
        self._path = as_path(path)
        self._fit = fit
        self._readers = readers
        self._loops: Tree = {}
        self._started: Counter[str] = Counter()
        self._lock = Lock()
        if self._path.exists() and self._path.stat().st_size:
            saved = load_tree(self._path, KIND).tree
            for name in fit | saved["fit"]:
                before, now = saved["fit"].get(name), fit.get(name)
                if before != now:
                    # A tree holds digests or code, which would tell a reader nothing.
                    is_tree = isinstance(before, dict) or isinstance(now, dict)
                    raise self.refusal(name if is_tree else f"{name}: it was {before}, and is now {now}")
            self._loops = saved["loops"]

    def start_loop(self, part: str) -> tuple[str, Tree | None]:
        """Names the next loop of one part of the fit. Returns the name, and what that loop last saved."""
        with self._lock:
            name = f"{part}#{self._started[part]}"
            self._started[part] += 1
            return name, self._loops.get(name)

    def save_loop(self, name: str, progress: Tree) -> None:
        """Records one loop's progress, and replaces the file atomically."""
        with self._lock:
            self._loops[name] = progress
            save_tree(self._path, KIND, {"fit": self._fit, "loops": self._loops}, self._readers)

    def refusal(self, difference: str) -> InputError:
        """The error for a file that another fit wrote."""
        return InputError(
            f"{self._path} is the checkpoint of a fit that differs in {difference}. Repeat that fit to "
            f"resume it. To start again, delete the file or give another {argument('checkpoint')}."
        )


@dataclass(frozen=True)
class Checkpoint:
    """Where one part of a fit keeps its progress.

    Attributes:
        file: The file, which all parts share.
        part: The part's name. Parts that run at the same time have different names.
    """

    file: CheckpointFile
    part: str = ""

    def of_part(self, number: int) -> "Checkpoint":
        """The place for one of several fits inside this part."""
        return replace(self, part=f"{self.part}/{number}")


def require_one_process(processes: int) -> None:
    """Refuses a checkpoint for a fit across processes, whose machines need not see the same file."""
    if processes > 1:
        raise InputError(f"a fit across processes cannot be resumed; leave out {argument('checkpoint')}")
