"""Which files in a folder the benchmark wrote. It replaces and deletes no others.

Each file that is written leaves an empty marker, named by a digest of its name and its content. The marker
comes before the file and is never removed. So the old file and the new one are both known at every moment,
a kill loses nothing, and shards need no lock. An edited file has no marker, and so is the user's.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path

from jqsp_jax.errors import InputError, listing
from jqsp_jax.evaluation.benchmark.digests import digest
from jqsp_jax.files import check_output, replacing
from jqsp_jax.readers import EVERYONE, Readers

MARKERS = ".benchmark/written"


@dataclass(frozen=True)
class Ledger:
    """The files of `folder`, each named by its path within it, such as `plots/errors.png`."""

    folder: Path

    def is_ours(self, name: str) -> bool:
        """Tells whether a file is as the benchmark wrote it.

        Args:
            name: The file's path within the folder.

        Returns:
            False also if there is no such file, or it cannot be read.
        """
        file = self.folder / name
        try:
            return file.is_file() and self._marker(name, file).exists()
        except OSError:
            return False

    def check_free(self, names: Iterable[str]) -> None:
        """Refuses names that files of the user's have, or that cannot be written.

        Args:
            names: The paths, within the folder, of files that will be written.
        """
        names = list(names)
        if taken := [self.folder / name for name in names if self._is_users(name)]:
            raise _clash(taken)
        for name in names:
            make_folder((self.folder / name).parent)
            check_output(self.folder / name)

    @contextmanager
    def writing(self, name: str, readers: Readers = EVERYONE) -> Iterator[Path]:
        """Yields a draft that becomes the file, unless the user has a different file of that name.

        Args:
            name: The file's path within the folder.
            readers: Who may read the data that goes into it.
        """
        file = self.folder / name
        make_folder(file.parent)
        with replacing(file, readers=readers) as draft:
            yield draft
            # Marking first makes a file with the very same content ours, since writing it loses nothing.
            self.mark(name, draft)
            if self._is_users(name):
                raise _clash([file])

    def mark(self, name: str, content: Path) -> None:
        """Notes that the benchmark wrote a file.

        Args:
            name: The file's path within the folder.
            content: A file that holds what was written.
        """
        make_folder(self.folder / MARKERS)
        self._marker(name, content).touch()

    def remove(self, name: str) -> None:
        """Deletes a file if the benchmark wrote it.

        Args:
            name: The file's path within the folder.
        """
        if self.is_ours(name):
            (self.folder / name).unlink(missing_ok=True)

    def _is_users(self, name: str) -> bool:
        # Another process may create or remove the file meanwhile, so it must exist before and after.
        file = self.folder / name
        return file.exists() and not self.is_ours(name) and file.exists()

    def _marker(self, name: str, content: Path) -> Path:
        with content.open("rb") as file:
            return self.folder / MARKERS / digest(name, file_digest(file, "sha256").hexdigest())[:24]


def make_folder(path: Path) -> None:
    """Makes a folder and its parents, unless they exist.

    Args:
        path: The folder.
    """
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from error


def _clash(files: list[Path]) -> InputError:
    return InputError(
        f"writing would destroy {listing(files)}, which the benchmark did not write or which has been edited "
        "since; move or rename what you want to keep, or choose another output folder"
    )
