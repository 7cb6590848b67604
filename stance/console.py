"""What the user reads: results on standard output; progress, warnings and mistakes on standard error."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import accumulate
from typing import Any

# Control characters other than the line break, the marks that reverse the direction of text, and the
# surrogates that stand for the bytes of a file name that is not UTF-8.
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
QUIET = ContextVar("quiet", default=False)


class InputError(ValueError):
    """A mistake in the input, a setting or the surroundings. The message names the cause and the way out."""


class Diverged(InputError):
    """Training met a loss that is not a number."""


class InputWarning(UserWarning):
    """The work goes on, but its result may not be what was meant."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or another signal stopped training, after its state was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def printable(text: str) -> str:
    """Spell control characters out, so that users' text cannot drive a terminal."""
    return CONTROL.sub(lambda match: " " if match[0] == "\t" else ascii(match[0])[1:-1], text)


def is_rank_zero() -> bool:
    """Under torchrun, only the first process prints."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK") == "0"


def shows_progress() -> bool:
    return is_rank_zero() and not QUIET.get()


@contextmanager
def silenced(quiet: bool) -> Iterator[None]:
    token = QUIET.set(quiet or QUIET.get())
    try:
        yield
    finally:
        QUIET.reset(token)


def say(text: str) -> None:
    if is_rank_zero():
        print(printable(text))


class TolerantStderr:
    """Standard error, where a closed terminal or a pipe with no reader must not cost the work."""

    def write(self, text: str) -> None:
        with suppress(OSError):
            sys.stderr.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            sys.stderr.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


STDERR = TolerantStderr()


def tell(text: str) -> None:
    """On standard error, however quiet the work is."""
    print(printable(text), file=STDERR, flush=True)


def note(text: str) -> None:
    if shows_progress():
        tell(text)


def warn(text: str) -> None:
    """A Python warning that points at the caller's line, not at ours."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("stance", "contextlib"):
        frame, level = frame.f_back, level + 1
    if is_rank_zero():
        warnings.warn(printable(text), InputWarning, stacklevel=level)


def listed(items: Iterable[object], most: int = 30, width: int = 70) -> str:
    """Users' names for things, quoted, and as many as fit in `width` characters."""
    names = [repr(shortened(str(item))) for item in items]
    shown = max(1, sum(end <= width for end in accumulate(len(name) + 2 for name in names[:most])))
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def counted(counts: Mapping[str, int], width: int = 70) -> str:
    """Such as '3 pro, 1 against': the largest counts, and as many as fit in `width` characters."""
    items = [f"{count:,} {shortened(name)}" for name, count in sorted(counts.items(), key=lambda item: -item[1])]
    shown = max(1, sum(end <= width for end in accumulate(len(item) + 2 for item in items)))
    return (", ".join(items[:shown]) or "none") + (f" and {len(items) - shown:,} more" if len(items) > shown else "")


def shortened(text: str, most: int = 40) -> str:
    """Long names tend to differ at one end or the other."""
    return text if len(text) <= most else f"{text[: most - 13]}...{text[-10:]}"


def progress_bar(description: str, total: int, unit: str, done: int = 0) -> Any:
    """A bar with the time left. Where standard error is a log file, it is drawn twice a minute."""
    pause = 0.5 if sys.stderr.isatty() else 30
    return bar_class()(
        desc=description,
        total=total,
        unit=unit,
        initial=done,
        leave=False,
        delay=pause,
        mininterval=pause,
        miniters=1,
    )


@cache
def bar_class() -> Any:
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm would leave a thread running

        def __init__(self, *arguments: Any, **options: Any) -> None:
            if not shows_progress():
                options["disable"] = True
            super().__init__(*arguments, **options | {"file": STDERR, "dynamic_ncols": True})

    return Bar


def duration(seconds: float) -> str:
    if seconds < 50:
        return "under a minute"
    return f"about {seconds / 60:.0f} min" if seconds < 7200 else f"about {seconds / 3600:.1f} hours"


@contextmanager
def library_call(quiet: bool) -> Iterator[None]:
    """Around each public function: it is as quiet as was asked, and leaves the environment as it found it."""
    variables = set(os.environ)
    try:
        with silenced(quiet):
            yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
    except InputError as error:
        if "--" in str(error) and not hasattr(error, "__notes__"):
            error.add_note("In Python, a flag such as --max-length is the keyword max_length.")
        raise
    finally:
        for name in set(os.environ) - variables:  # torch sets some when its optimisers are first imported
            if name.startswith(("TORCH", "KMP_", "TRITON_")):
                del os.environ[name]
