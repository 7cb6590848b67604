"""Votes -> training examples: the paper's whole idea (section 2.2, figure 1).

A target is a row of vote counts. For the votes pro, pro, neutral and the labels (against, neutral, pro):

    baseline   (0, 0, 1)                          the majority alone
    multi      (0, 0, 1), (0, 0, 1), (0, 1, 0)    the document once for each annotator
    soft       (0, 1, 2)                          multi's three examples in one forward pass
    disputed   as multi where the top votes tie, else as baseline (the paper's future work)
"""

from dataclasses import dataclass

import numpy as np

from stance.config import Settings
from stance.data.documents import Document, digest
from stance.passages import Passage


@dataclass(frozen=True, slots=True)
class Example:
    passage: Passage
    target: np.ndarray  # (K,) votes for each label


def targets(document: Document, labels: list[str], settings: Settings) -> list[np.ndarray]:
    if settings.approach == "soft":
        ballots = [list(document.votes)]
    elif settings.approach == "multi" or (settings.approach == "disputed" and document.majority is None):
        ballots = [[vote] for vote in sorted(document.votes)]
    elif document.majority is not None:
        ballots = [[document.majority]]
    elif settings.break_ties:
        ballots = [[min(document.top_labels, key=lambda label: digest(settings.seed, document.id, label))]]
    else:
        ballots = []
    return [np.array([ballot.count(label) for label in labels], dtype=np.float32) for ballot in ballots]


def training_examples(
    documents: list[Document], passages: list[list[Passage]], labels: list[str], settings: Settings
) -> list[Example]:
    """Every chunk of a document carries every one of its targets."""
    return [
        Example(passage, target)
        for document, chunks in zip(documents, passages, strict=True)
        for target in targets(document, labels, settings)
        for passage in chunks
    ]
