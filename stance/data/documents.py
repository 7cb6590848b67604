"""A document, as training sees it: a query, a text and all the votes on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stance.data.formats.marks import digest
from stance.data.formats.rows import MachineVote, squeeze


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    query: str
    text: str
    votes: tuple[str, ...] = ()
    split: str | None = None  # as the data gives it
    where: str = field(default="", compare=False)
    annotators: tuple[str, ...] = field(default=(), compare=False)  # one for each vote, or none where nobody is named
    machine_votes: tuple[MachineVote, ...] = field(default=(), compare=False)

    @property
    def text_key(self) -> str:
        return digest(squeeze(self.text))

    @property
    def key(self) -> str:
        return digest(self.query, squeeze(self.text))

    @property
    def top_labels(self) -> list[str]:
        counts = {label: self.votes.count(label) for label in set(self.votes)}
        most = max(counts.values(), default=0)
        return sorted(label for label, count in counts.items() if count == most)

    @property
    def majority(self) -> str | None:
        """The label with the most votes, or None where the top votes tie."""
        top = self.top_labels
        return top[0] if len(top) == 1 else None


def vote_counts(documents: Sequence[Document], labels: Sequence[str]) -> np.ndarray:
    """(N, K): how many votes each document has for each label."""
    column = {label: k for k, label in enumerate(labels)}
    cells = [row * len(labels) + column[vote] for row, document in enumerate(documents) for vote in document.votes]
    counts = np.zeros((len(documents), len(labels)))
    np.add.at(counts.reshape(-1), np.array(cells, dtype=int), 1)
    return counts
