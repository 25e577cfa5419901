"""Who may read a file, so that what is made from a private log stays private."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Readers:
    """Who may read some data, besides its owner. `a & b` are those who may read both.

    Attributes:
        everyone: Whether every account of the machine may.
        group: If not, the number of the one group that may, if there is one.
    """

    everyone: bool = True
    group: int | None = None

    @classmethod
    def of(cls, *paths: Path) -> "Readers":
        """Those who may read all of these files and folders, by their own permission bits."""
        readers = cls()
        for status in map(Path.stat, paths):
            if not status.st_mode & stat.S_IRGRP:
                readers &= cls(everyone=False)
            elif not status.st_mode & stat.S_IROTH:
                readers &= cls(everyone=False, group=status.st_gid)
        return readers

    def __and__(self, other: "Readers") -> "Readers":
        if self.everyone or self == other:
            return other
        return self if other.everyone else Readers(everyone=False)

    def admit(self, file: Path, mode: int) -> None:
        """Gives `file` the permission bits `mode`, less those that would let anyone else in."""
        if self.group is not None:
            with suppress(PermissionError):  # we are not in that group, so it is shut out below
                os.chown(file, -1, self.group)
        if not self.everyone:
            mode &= stat.S_IRWXU | (stat.S_IRWXG if file.stat().st_gid == self.group else 0)
        if mode != stat.S_IMODE(file.stat().st_mode):  # some file systems refuse every change of mode
            file.chmod(mode)


EVERYONE = Readers()
