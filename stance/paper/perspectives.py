"""Votes -> training examples: the paper's whole idea (section 2.2, figure 1).

A target is a row of vote counts. For the votes pro, pro, neutral and the labels (against, neutral, pro):

    baseline   (0, 0, 1)                          the majority alone
    multi      (0, 0, 1), (0, 0, 1), (0, 1, 0)    the document once for each annotator
    soft       (0, 1, 2)                          multi's three examples in one forward pass
    disputed   as multi where the top votes tie, else as baseline (the paper's future work)

To add an approach, give it a branch in `targets`, and its name to `Approach` in settings.py. A run is known by its
settings, not by this code: after changing a branch, train into another --out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stance.console import InputError
from stance.paper.documents import Document, Splits, Vote, digest
from stance.paper.passages import Passage, Passages
from stance.settings import Method


def targets(document: Document, labels: list[str], method: Method) -> list[np.ndarray]:
    """The model sees the document once for each of these (K,) rows. A row adds up to the votes that it stands for."""

    def counts(*votes: Vote) -> np.ndarray:
        row = np.zeros(len(labels), dtype=np.float32)
        for vote in votes:
            row[labels.index(vote.label)] += vote.weight
        return row

    majority = document.majority  # None where the top votes tie
    if method.approach in ("soft", "personal"):  # the second goes on to learn how each annotator departs from soft
        return [counts(*document.votes)]
    if method.approach == "multi" or (method.approach == "disputed" and majority is None):
        return [counts(vote) for vote in sorted(document.votes)]
    assert method.approach in ("baseline", "disputed"), f"{method.approach} has no branch here"
    if majority is None and method.break_ties:  # by a hash, which favours no label
        majority = min(document.top_labels, key=lambda label: digest(method.seed, document.id, label))
    return [] if majority is None else [counts(Vote(majority))]


class Example(NamedTuple):
    passage: Passage
    target: np.ndarray  # (K,)
    votes: int  # how many it stands for: a batch's loss is its mean per vote
    size: int  # what it counts towards --batch-size: its votes, so that `soft` takes as many steps as `multi`


@dataclass(frozen=True)
class Plan:
    """All that the loop learns from."""

    method: Method
    examples: list[Example]
    validation: list[tuple[list[Passage], np.ndarray]]  # each document's chunks, and its targets added up


def training_examples(
    documents: list[Document], passages: Passages, labels: list[str], method: Method
) -> list[Example]:
    """Every chunk of a document carries every one of its targets."""
    examples = []
    for document in documents:
        for target in targets(document, labels, method):
            votes = max(1, round(float(target.sum())))
            examples += [Example(passage, target, votes, size=votes) for passage in passages[document.id]]
    return examples


def make_plan(splits: Splits, passages: Passages, labels: list[str], method: Method) -> Plan:
    """An approach is validated on its own targets: the baseline never sees the minority's votes."""
    examples, validation = training_examples(splits["train"], passages, labels, method), []
    for document in splits["val"]:
        if own := targets(document, labels, method):
            validation.append((passages[document.id], np.sum(own, axis=0)))
    if not examples or not validation:
        split = "validation" if examples else "training"
        raise InputError(
            f"{method.approach} leaves no {split} document. If the votes tie on every one, give --break-ties"
        )
    return Plan(method, examples, validation)
