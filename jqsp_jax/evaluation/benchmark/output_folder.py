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
from jqsp_jax.evaluation.benchmark.store.digests import digest
from jqsp_jax.files import check_output, make_folder, replacing
from jqsp_jax.readers import EVERYONE, Readers

MARKERS = ".benchmark/written"


@dataclass(frozen=True)
class OutputFolder:
    """Writes the files of a report. Each is named by its path within `path`, such as `plots/errors.png`."""

    path: Path

    def is_own_file(self, name: str) -> bool:
        """Tells whether a file is as the benchmark wrote it.

        Args:
            name: The file's path within the folder.

        Returns:
            False also if there is no such file, or it cannot be read.
        """
        file = self.path / name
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
        if taken := [self.path / name for name in names if self._belongs_to_user(name)]:
            raise _clash_error(taken)
        for name in names:
            make_folder((self.path / name).parent)
            check_output(self.path / name)

    @contextmanager
    def writing(self, name: str, readers: Readers = EVERYONE) -> Iterator[Path]:
        """Yields a draft that becomes the file, unless the user has a different file of that name.

        Args:
            name: The file's path within the folder.
            readers: Who may read the data that goes into it.
        """
        file = self.path / name
        make_folder(file.parent)
        with replacing(file, readers=readers) as draft:
            yield draft
            # Marking first makes a file with the very same content ours, since writing it loses nothing.
            self.mark(name, draft)
            if self._belongs_to_user(name):
                raise _clash_error([file])

    def mark(self, name: str, content: Path) -> None:
        """Notes that the benchmark wrote a file.

        Args:
            name: The file's path within the folder.
            content: A file that holds what was written.
        """
        make_folder(self.path / MARKERS)
        self._marker(name, content).touch()

    def remove(self, name: str) -> None:
        """Deletes a file if the benchmark wrote it.

        Args:
            name: The file's path within the folder.
        """
        if self.is_own_file(name):
            (self.path / name).unlink(missing_ok=True)

    def _belongs_to_user(self, name: str) -> bool:
        # Another process may create or remove the file meanwhile, so it must exist before and after.
        file = self.path / name
        return file.exists() and not self.is_own_file(name) and file.exists()

    def _marker(self, name: str, content: Path) -> Path:
        with content.open("rb") as file:
            return self.path / MARKERS / digest(name, file_digest(file, "sha256").hexdigest())[:24]


def _clash_error(files: list[Path]) -> InputError:
    return InputError(
        f"writing would destroy {listing(files)}, which the benchmark did not write or which has been edited "
        "since; move or rename what you want to keep, or choose another output folder"
    )
