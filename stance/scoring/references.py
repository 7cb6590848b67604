"""Rows to read a model's scores against: two floors, and how hard people find the task."""

from typing import NamedTuple

import numpy as np

from stance.scoring.metrics import Outcomes, defined, scores

Figures = dict[str, float | None]


class Guesses(NamedTuple):
    """What can be predicted for each document, (N, K), without reading it."""

    overall: np.ndarray  # the training set's shares of votes
    by_query: np.ndarray | None  # those of its query, if training saw it. None where they were not recorded


def guessed(p: np.ndarray, votes: np.ndarray) -> Outcomes:
    return Outcomes(votes, p, p.argmax(1), p.max(1))


def held_out_annotator(votes: np.ndarray) -> Figures:
    """Score each vote in turn against the majority of the document's other votes. Documents weigh the same."""
    votes = votes[votes.sum(1) > 1]
    document, label = np.nonzero(votes)
    held_out = np.eye(votes.shape[1])[label]
    outcomes = Outcomes(votes[document] - held_out, held_out, label, np.ones(len(label)))
    found = scores(outcomes, weights=votes[document, label] / votes.sum(1)[document])
    return {key: defined(found[key]) for key in ("accuracy", "precision", "recall", "f1")}


def reference_rows(guesses: Guesses, votes: np.ndarray) -> dict[str, Figures]:
    def floor(p: np.ndarray) -> Figures:
        return {key: defined(value) for key, value in scores(guessed(p, votes)).items()}

    constant = floor(guesses.overall) | {"entropy_correlation": None}  # it varies only from fold to fold
    rows = {"vote-shares": constant, "held-out-annotator": held_out_annotator(votes)}
    return rows if guesses.by_query is None else rows | {"query-shares": floor(guesses.by_query)}
