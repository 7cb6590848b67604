"""The commands, which the command line and the Python functions share. Each takes the options that were given."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NamedTuple


class Result(NamedTuple):
    value: Any  # what the function returns, and --json prints
    text: Callable[[], str]  # what the command prints otherwise
    summary: str = ""  # a sentence of that text, which goes to standard error where the text is not shown
    status: int = 0
    is_coloured: bool = False  # the text has a terminal's codes, and has spelled out any in the user's words


def titled(kind: str, source: str | None) -> str:
    """A page's title, which names its data."""
    return f"{kind}: {PurePath(source).name if source else 'the synthetic sample'}"
