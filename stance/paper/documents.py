"""Documents with their votes, and the split into train, validation and test (paper, section 3.1).

Checkpoints and studies store these hashes and find these splits again, so neither may change.
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stance.console import warn
from stance.settings import SPLITS

SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}


def digest(*parts: object) -> str:
    """A short hash that is the same on every machine."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def squeeze(text: str) -> str:
    """One spelling for texts that differ only in white space, or in how an accent is encoded."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


class Vote(NamedTuple):
    label: str
    voter: str = ""  # empty where the data does not say
    weight: float = 1.0  # a person's is 1


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    query: str
    text: str
    votes: tuple[Vote, ...] = ()
    split: str | None = None  # as the data gives it
    where: str = field(default="", compare=False)  # its file and line, for messages

    @property
    def text_key(self) -> str:
        return digest(squeeze(self.text))

    @property
    def key(self) -> str:
        return digest(self.query, squeeze(self.text))

    @property
    def labels(self) -> list[str]:
        """One for each vote."""
        return [vote.label for vote in self.votes]

    @property
    def voters(self) -> list[str]:
        return [vote.voter for vote in self.votes]

    @property
    def top_labels(self) -> list[str]:
        labels = self.labels
        counts = {label: labels.count(label) for label in set(labels)}
        most = max(counts.values(), default=0)
        return sorted(label for label, count in counts.items() if count == most)

    @property
    def majority(self) -> str | None:
        """The label with the most votes, or None where the top votes tie."""
        top = self.top_labels
        return top[0] if len(top) == 1 else None


def vote_counts(documents: Sequence[Document], labels: Sequence[str]) -> np.ndarray:
    """(N, K): the weight of each document's votes for each label."""
    column = {label: k for k, label in enumerate(labels)}
    cells = [row * len(labels) + column[vote.label] for row, own in enumerate(documents) for vote in own.votes]
    weights = [vote.weight for document in documents for vote in document.votes]
    counts = np.bincount(np.array(cells, dtype=int), weights, len(documents) * len(labels))
    return counts.reshape(len(documents), len(labels)).astype(float)


Splits = dict[str, list[Document]]


def split_documents(documents: list[Document], seed: int, by: str) -> Splits:
    """Keep the splits that the data gives and draw the others. With too few documents, a split stays empty."""
    texts = by_text(documents)
    place: dict[str, str] = {}  # text -> split. Placing texts, not documents, is what rules out a leak.
    named = {document.split for document in documents}
    if len(named) == 1 and None not in named:
        warn(f"every row names the split {named.pop()!r}, so that is ignored and all three are drawn")
    else:
        given = {text: {d.split for d in group if d.split} for text, group in texts.items()}
        place = {text: max(splits, key=SPLITS.index) for text, splits in given.items() if splits}
        if moved := sum(len(splits) > 1 for splits in given.values()):
            warn(f"{moved:,} texts are given in two splits; each goes to the later of train, val and test")

    pool = {text: group for text, group in texts.items() if place.get(text, "train") == "train"}
    wanted = ["train", *(split for split in ("val", "test") if split not in place.values())]
    if seed and len(wanted) == 1:
        warn(
            "--split-seed does nothing, as the data gives all three splits. To draw new ones, name their column in "
            "--ignore-columns, or give the files as one"
        )
    elif seed and "test" not in wanted:
        warn("--split-seed draws the validation set alone, as the data gives the test set")
    place |= draw(pool, by, {split: SHARES[split] for split in wanted}, seed)

    split_of = {document.id: place[text] for text, group in texts.items() for document in group}
    splits = {split: [d for d in documents if split_of[d.id] == split] for split in SPLITS}
    if by == "query" and {d.query for d in splits["train"]} & {d.query for d in splits["test"]}:
        warn("the data's own splits are kept, and they share queries: remove them to test on unseen queries")
    return splits


def by_text(documents: list[Document]) -> dict[str, list[Document]]:
    texts: dict[str, list[Document]] = {}
    for document in documents:
        texts.setdefault(document.text_key, []).append(document)
    return texts


def linked_by_query(texts: dict[str, list[Document]]) -> list[list[str]]:
    """Groups of texts that must stay together: those of one query, and of queries that share a text."""
    parent: dict[str, str] = {}

    def root(query: str) -> str:
        while parent.setdefault(query, query) != query:
            parent[query] = parent[parent[query]]  # halve the path, so that the next search is short
            query = parent[query]
        return query

    for first, *others in texts.values():
        for other in others:
            parent[root(other.query)] = root(first.query)
    groups: dict[str, list[str]] = {}
    for text, documents in texts.items():
        groups.setdefault(root(documents[0].query), []).append(text)
    return list(groups.values())


def draw(texts: dict[str, list[Document]], by: str, shares: dict[str, float], seed: object) -> dict[str, str]:
    """Deal groups out like cards, one majority label after another, each to the split furthest below its share."""

    def order(group: list[str]) -> tuple[str, str]:
        majorities = Counter(document.majority or "" for text in group for document in texts[text])
        return max(sorted(majorities), key=majorities.__getitem__), digest(seed, min(group))

    groups = linked_by_query(texts) if by == "query" else [[text] for text in texts]
    wanted, total = list(shares), sum(shares.values())
    hands: dict[str, list[list[str]]] = {split: [] for split in wanted}
    owed = dict.fromkeys(wanted, 0.0)
    for group in sorted(groups, key=order):
        size = sum(len(texts[text]) for text in group)
        owed = {split: owed[split] + size * shares[split] / total for split in wanted}
        split = max(wanted, key=owed.__getitem__)
        owed[split] -= size
        hands[split].append(group)
    for hand in hands.values():  # in a tiny set, every split still gets something
        if not hand and len(fullest := max(hands.values(), key=len)) > 1:
            hand.append(fullest.pop())
    return {text: split for split, hand in hands.items() for group in hand for text in group}
