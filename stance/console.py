"""What the user reads: results on standard output; progress, warnings and errors on standard error."""

import os
import re
import sys
from collections.abc import Iterable
from typing import Any

# Control characters other than the line break, and the marks that reverse the direction of text.
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """A mistake in the input, a setting or the surroundings. The message names the cause and the way out."""


def printable(text: str) -> str:
    """Spell control characters out, so that users' text cannot drive a terminal."""
    return CONTROL.sub(lambda match: " " if match[0] == "\t" else ascii(match[0])[1:-1], text)


def listed(items: Iterable[object], most: int = 30) -> str:
    """Users' names for things, quoted and cut to a length that fits in a message."""
    names = [repr(str(item)[:60]) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def speaks() -> bool:
    """Under torchrun, only the first process prints."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK") == "0"


def say(text: str) -> None:
    if speaks():
        print(printable(text))


def note(text: str) -> None:
    if speaks():
        print(printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


def progress_bar(description: str, total: int, unit: str, done: int = 0) -> Any:
    """A bar with the time left. Where standard error is a log file, it is drawn twice a minute."""
    from huggingface_hub.utils import tqdm

    pause = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description, total=total, unit=unit, initial=done, leave=False, disable=not speaks(),
        delay=pause, mininterval=pause, maxinterval=pause,
    )  # fmt: skip
