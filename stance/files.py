"""Our own files, which are never half-written."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from stance.console import InputError

PARTIAL = ".stance-partial"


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


def model_path(value: Any, name: str = "the checkpoint") -> Path:
    """Of a folder for weights, which safetensors opens only by a UTF-8 name."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {repr(value)[:60]}")
    if str(value).encode(errors="replace").decode() != str(value):  # Python spells other bytes as lone surrogates
        raise InputError(f"the name {os.fspath(value)!r} is not UTF-8, as a model's folder must be. Rename it")
    return Path(value)
