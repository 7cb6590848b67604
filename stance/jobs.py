"""A folder with work that can be stopped and taken up again: a run, a study or a labelling.

Its record says which work it is. A lock keeps it to one process.
"""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stance.console import InputError, listed, warn
from stance.files import PARTIAL, check_writable, write_json
from stance.upgrade import read_record

LOCK = ".stance.lock"
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # what some clusters' file systems answer


@dataclass
class Job:
    path: Path  # of its record
    earlier: Any  # what that held, while it may be the work that is asked for; else None
    overwrite: bool

    @property
    def folder(self) -> Path:
        return self.path.parent

    def goes_on(self, changes: list[str]) -> bool:
        """Whether the earlier work is taken up. If it differs, that is refused, unless it may be overwritten."""
        if changes and not self.overwrite:
            raise InputError(
                f"{self.folder} holds other work: {'; '.join(changes)}. Give another --out, or --overwrite"
            )
        if changes:
            self.earlier = None
        return self.earlier is not None

    def write(self, record: object) -> None:
        write_json(self.path, record)


@contextmanager
def claimed(path: Path, kind: Any, overwrite: bool) -> Iterator[Job]:
    """Hold the folder whose record, a TypedDict of this kind, is `path`. Someone else's folder is refused."""
    folder = path.parent
    if folder.is_file():
        raise InputError(f"--out {folder} is a file. Give a folder")
    names = sorted(file.name for file in folder.glob("*") if file.name != LOCK and not file.name.endswith(PARTIAL))
    if names and path.name not in names:
        raise InputError(f"--out {folder} holds other files ({listed(names, 3)}). Give a new or empty folder")
    check_writable("--out", folder, folder)
    with locked(folder):
        yield Job(path, read_record(path, kind) if path.exists() else None, overwrite)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder. The lock is the operating system's, so it ends with the process however that dies."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / LOCK, "ab") as file:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), os.stat(folder / LOCK)):
                raise BlockingIOError  # the last holder removed the file between our open and our lock
        except (BlockingIOError, PermissionError, FileNotFoundError) as error:
            raise InputError(f"another process is using {folder}. Wait for it, or give another --out") from error
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            warn(f"{folder} cannot be locked ({error.strerror}). Take care that no second process uses it")
        try:
            for leftover in folder.glob(f".*{PARTIAL}"):
                shutil.rmtree(leftover)
            yield
        finally:
            if sys.platform == "win32":
                file.close()  # Windows cannot remove an open file
            with suppress(OSError):
                (folder / LOCK).unlink()
                for path in made:  # only while empty: a refused run leaves nothing behind
                    path.rmdir()
