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
    limit_kernel_cache()
    with warnings_as_lines():
        status = run_command(argv)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # its reader has gone. Python would try again as it exits, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def run_command(argv: list[str] | None) -> int:
    command = ""
    try:
        flags = vars(build_parser().parse_args(argv))
        command = flags.pop("command")
        from stance.cli import commands  # late, so that --help is instant

        status = getattr(commands, f"run_{command}")(**flags)
        sys.stdout.flush()
        return status
    except Stopped as stop:
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        tell("\ninterrupted")
        return 130
    except BrokenPipeError:  # as after `| head`
        return 141
    except (InputError, OSError) as error:
        message = str(error)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        message = "out of memory. The data is read whole, so give a smaller file"
        if command in ("train", "eval", "study", "label"):
            message = "out of memory. Give a smaller --micro-batch-tokens, another --device, or less data"
    if os.environ.get("LOCAL_RANK", "0") == "0":  # under torchrun, once for each machine
        tell(f"error: {message}")
    return 2


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error)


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


def limit_kernel_cache() -> None:
    """oneDNN keeps a compiled kernel for each shape it meets. Without padding, that grows to most of a gigabyte."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
