"""Votes -> training examples: the paper's whole idea (section 2.2, figure 1).

A target is a row of vote counts. For the votes pro, pro, neutral and the labels (against, neutral, pro):

    baseline   (0, 0, 1)                          the majority alone
    multi      (0, 0, 1), (0, 0, 1), (0, 1, 0)    the document once for each annotator
    soft       (0, 1, 2)                          multi's three examples in one forward pass
    disputed   as multi where the top votes tie, else as baseline (the paper's future work)
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from stance.paper.documents import Document, digest
from stance.settings import Recipe
from stance.text.passages import Passage


@dataclass(frozen=True, slots=True)
class Example:
    passage: Passage
    target: np.ndarray  # (K,) votes for each label
    votes: int  # how many it stands for


@dataclass(frozen=True, slots=True)
class DocumentExample:
    """A whole document, as validation takes it: its chunks are pooled into one prediction."""

    passages: list[Passage]
    target: np.ndarray
    votes: int


AnyExample = TypeVar("AnyExample", Example, DocumentExample)


def passages_of(example: Example | DocumentExample) -> list[Passage]:
    return [example.passage] if isinstance(example, Example) else example.passages


def targets(document: Document, labels: list[str], settings: Recipe) -> list[np.ndarray]:
    def counts(*votes: str) -> np.ndarray:
        return np.array([votes.count(label) for label in labels], dtype=np.float32)

    majority = document.majority  # None where the top votes tie
    if settings.shared_approach == "soft":
        return [counts(*document.labels)]
    if settings.approach == "multi" or (settings.approach == "disputed" and majority is None):
        return [counts(vote) for vote in sorted(document.labels)]
    if majority is not None:
        return [counts(majority)]
    return [counts(break_tie(document, settings.seed))] if settings.break_ties else []


def break_tie(document: Document, seed: int) -> str:
    """One of the top labels, by a hash, which favours none of them."""
    return min(document.top_labels, key=lambda label: digest(seed, document.id, label))


def training_examples(
    documents: list[Document], passages: list[list[Passage]], labels: list[str], settings: Recipe
) -> list[Example]:
    """Every chunk of a document carries every one of its targets."""
    return [
        Example(passage, target, int(target.sum()))
        for document, chunks in zip(documents, passages, strict=True)
        for target in targets(document, labels, settings)
        for passage in chunks
    ]


def validation_examples(
    documents: list[Document], passages: list[list[Passage]], labels: list[str], settings: Recipe
) -> list[DocumentExample]:
    """An approach is validated on its own targets: the baseline never sees the minority's votes."""
    examples = []
    for document, chunks in zip(documents, passages, strict=True):
        if own := targets(document, labels, settings):
            examples.append(DocumentExample(chunks, np.sum(own, axis=0), int(np.sum(own))))
    return examples
