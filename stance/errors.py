"""What we raise, and what we warn of."""

import sys
import warnings
from collections.abc import Iterable
from itertools import accumulate

from stance.console import is_rank_zero, printable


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


def shortened(text: str, most: int = 40) -> str:
    """Long names tend to differ at one end or the other."""
    return text if len(text) <= most else f"{text[: most - 13]}...{text[-10:]}"
