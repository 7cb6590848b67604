"""A row, as a file gives it, and a document, as training sees it."""

import hashlib
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


def squeeze(text: str) -> str:
    """One spelling for texts that differ only in white space, or in how an accent is encoded."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def digest(*parts: object) -> str:
    """A short hash that is the same on every machine. Checkpoints store it, so it must never change."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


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


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    query: str
    text: str
    votes: tuple[str, ...] = ()
    split: str | None = None  # as the data gives it
    where: str = field(default="", compare=False)

    @property
    def text_key(self) -> str:
        return digest(squeeze(self.text))

    @property
    def key(self) -> str:
        return digest(self.query, squeeze(self.text))

    @property
    def top_labels(self) -> list[str]:
        counts = Counter(self.votes)
        most = max(counts.values(), default=0)
        return sorted(label for label, count in counts.items() if count == most)

    @property
    def majority(self) -> str | None:
        """The label with the most votes, or None where the top votes tie."""
        top = self.top_labels
        return top[0] if len(top) == 1 else None
