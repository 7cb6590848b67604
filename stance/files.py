"""Writing files that are never half-written, and keeping a folder to one process."""

import errno
import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from stance.console import InputError, warn

LOCK = ".stance.lock"
PARTIAL = ".stance-partial"
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # what some clusters' file systems answer


def is_utf8(name: str) -> bool:
    """Python spells the other bytes of a file's name as lone surrogates."""
    return name.encode(errors="replace").decode() == name


def check_writable(flag: str, path: Path, folder: Path) -> None:
    """Before the work. Only trying tells: permissions say nothing of a read-only disk."""
    place = next(parent for parent in (folder.absolute(), *folder.absolute().parents) if parent.exists())
    if not place.is_dir():
        raise InputError(f"{flag} {path}: {place} is a file, not a folder")
    try:
        trial = place / f".{uuid.uuid4().hex}{PARTIAL}"  # on Windows, mkdtemp would try again without end
        trial.mkdir()
        trial.rmdir()
    except OSError as error:
        raise InputError(f"{flag} {path}: cannot write in {place} ({error.strerror}). Give another place") from error


def sha256_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Mapping[str, Any]:
    """A JSON object, still unchecked."""
    try:
        return {**json.loads(path.read_bytes())}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is no JSON object. Restore it from a copy") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, whose file takes the place of `path` in one step once it is whole and on disk."""
    scratch = path.parent / f".{path.name}{PARTIAL}"  # a folder, to catch safetensors' own temporary file too
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        yield scratch / path.name
        with open(scratch / path.name, "rb+") as file:
            os.fsync(file.fileno())
        os.chmod(scratch / path.name, scratch.stat().st_mode & 0o666)  # safetensors ignores the umask
        os.replace(scratch / path.name, path)
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot write {path}: {cause}. Mend that, then run the same command again") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def contents(folder: Path) -> list[str]:
    """The names in a folder, apart from what a killed process may have left."""
    names = os.listdir(folder) if folder.exists() else []
    return sorted(name for name in names if name != LOCK and not name.endswith(PARTIAL))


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


def model_path(value: Any, name: str = "the checkpoint") -> Path:
    """Of a folder for weights, which safetensors opens only by a UTF-8 name."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {repr(value)[:60]}")
    if not is_utf8(os.fspath(value)):
        raise InputError(f"the name {os.fspath(value)!r} is not UTF-8, as a model's folder must be. Rename it")
    return Path(value)
