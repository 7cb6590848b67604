"""Two rows to read a model's scores against: the floor, and how hard people find the task."""

import numpy as np

from stance.scoring.metrics import Outcomes, defined, scores

Figures = dict[str, float | None]


def vote_shares(train_votes: np.ndarray, test_votes: np.ndarray) -> Figures:
    """Predict the training set's shares of votes for every document, without reading it."""
    p = np.tile(train_votes.sum(0) / train_votes.sum(), (len(test_votes), 1))
    return {key: defined(value) for key, value in scores(Outcomes(test_votes, p, p.argmax(1), p.max(1))).items()}


def held_out_annotator(votes: np.ndarray) -> Figures:
    """Score each vote in turn against the majority of the document's other votes. Documents weigh the same."""
    votes = votes[votes.sum(1) > 1]
    document, label = np.nonzero(votes)
    held_out = np.eye(votes.shape[1])[label]
    outcomes = Outcomes(votes[document] - held_out, held_out, label, np.ones(len(label)))
    found = scores(outcomes, weights=votes[document, label] / votes.sum(1)[document])
    return {key: defined(found[key]) for key in ("accuracy", "precision", "recall", "f1")}


def reference_rows(train_votes: np.ndarray, test_votes: np.ndarray) -> dict[str, Figures]:
    return {"vote-shares": vote_shares(train_votes, test_votes), "held-out-annotator": held_out_annotator(test_votes)}
