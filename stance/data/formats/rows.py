"""What reading makes: a Table of cells, and from it a Row for each of its lines."""

import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple

Columns = dict[str, dict[str, list[str]]]  # file -> role -> the columns taken for it; 'unused' has the rest


def squeeze(text: str) -> str:
    """One spelling for texts that differ only in white space, or in how an accent is encoded."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


class Vote(NamedTuple):
    label: str
    annotator: str = ""  # empty where the file does not say


@dataclass(frozen=True, slots=True)
class Row:
    """Every layout becomes these, so that each cleaning rule exists once."""

    id: str
    query: str
    text: str
    votes: tuple[Vote, ...]
    split: str | None = None
    where: str = ""  # file and line, for messages
    rejected: bool = False  # its votes were rejected or cancelled on the annotation platform


@dataclass(frozen=True)
class Table:
    """Named columns, from a CSV file or from JSON records."""

    name: str
    header: list[str]
    rows: list[tuple[str, list[Any]]]  # where it stands in the file, and its cells


@dataclass(frozen=True)
class Source:
    rows: list[Row]
    columns: Columns
