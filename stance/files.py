"""Reading text, writing files that are never half-written, and keeping a folder to one process."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from stance.errors import InputError

LOCK = ".stance.lock"
PARTIAL = ".stance-partial"


def read_text(path: Path, encoding: str) -> str:
    """A user's file, or standard input for '-'."""
    try:
        with open(0 if str(path) == "-" else path, encoding=encoding) as file:
            return file.read()
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is no text encoding; try utf-8, cp1252 or utf-16") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_json(path: Path) -> Mapping[str, Any]:
    """Someone else's JSON object, such as a model's config.json. Our own go through `read_record`."""
    try:
        return dict(json.loads(path.read_bytes()))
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
        scratch.write_bytes(text.encode())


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
