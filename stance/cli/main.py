"""A command's whole process: its warnings, one plain message for a mistake, and the exit status."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stance.cli.parser import build_parser
from stance.console import tell
from stance.errors import InputError, InputWarning, Stopped


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot spell every character
    tune_for_cpus()
    command = ""
    try:
        with warnings_as_lines():
            flags = vars(build_parser().parse_args(argv))
            command = flags.pop("command")
            from stance.cli.commands import COMMANDS  # late, so that --help is instant

            status = COMMANDS[command](**flags)
        sys.stdout.flush()
    except (KeyboardInterrupt, InputError, OSError, RuntimeError, MemoryError) as error:
        status = report_failure(error, command)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # its reader has gone. Python would try again as it exits, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def report_failure(error: BaseException, command: str) -> int:
    """Returns the exit status. What is no mistake of the user's is raised again."""
    if isinstance(error, Stopped):
        return 128 + error.signal_number
    if isinstance(error, KeyboardInterrupt):
        tell("\ninterrupted")
        return 130
    if isinstance(error, BrokenPipeError):  # as after `| head`
        return 141
    if isinstance(error, InputError | OSError):
        message = str(error)
    elif not is_out_of_memory(error):
        raise error
    elif command in ("train", "eval", "study", "label"):
        message = "out of memory. Give a smaller --micro-batch-tokens, another --device, or less data"
    else:
        message = "out of memory. The data is read whole, so give a smaller file"
    if os.environ.get("LOCAL_RANK", "0") == "0":  # under torchrun, once for each machine
        tell(f"error: {message}")
    return 2


def is_out_of_memory(error: BaseException) -> bool:
    wordings = ("out of memory", "allocate memory", "not enough memory")  # torch's on a GPU, on Unix and on Windows
    return isinstance(error, MemoryError) or any(wording in str(error) for wording in wordings)


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Each of our warnings shows, whatever Python's filters say, and without a line of source."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is InputWarning:
            tell(f"warning: {message}")
        else:
            show_others(message, category, *place, **more)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show
        yield


def tune_for_cpus() -> None:
    """Before torch is imported. docs/performance.md has the figures."""
    # oneDNN keeps a compiled kernel for each shape. Sentences have few shapes; long inputs' would grow to a gigabyte.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "512")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
    # OpenMP's threads spin while they wait, which on a shared machine takes the core from the one that they wait for.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
