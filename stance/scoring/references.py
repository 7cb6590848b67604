"""Rows to read a model's scores against: two floors, and how hard people find the task."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stance.numerics import defined
from stance.paper.scoring import Outcomes, scores

Figures = dict[str, float | None]


class Guesses(NamedTuple):
    """What can be predicted for each document, (N, K), without reading it."""

    overall: np.ndarray  # the training set's shares of votes
    by_query: np.ndarray | None  # those of its query, if training saw it. None where they were not recorded
    by_words: np.ndarray | None = None  # the bag of words', which does read it, where one was fitted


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


def figures_of(p: np.ndarray, votes: np.ndarray) -> Figures:
    return {key: defined(value) for key, value in scores(guessed(p, votes)).items()}


def reference_rows(guesses: Guesses, votes: np.ndarray) -> dict[str, Figures]:
    constant = figures_of(guesses.overall, votes) | {"entropy_correlation": None}  # it varies only from fold to fold
    rows = {"vote-shares": constant, "held-out-annotator": held_out_annotator(votes)}
    for name, p in {"query-shares": guesses.by_query, "bag-of-words": guesses.by_words}.items():
        if p is not None:
            rows[name] = figures_of(p, votes)
    return rows


def no_good(model: Figures, references: Mapping[str, Figures], documents: int) -> str | None:
    """A sentence, where the model gains too little on a simple rival for the gain to be more than luck, or of use."""
    rivals = {
        "vote-shares": "guessing the vote shares without reading",
        "query-shares": "guessing each query's vote shares without reading",
        "bag-of-words": "counting words",
    }
    own = model["cross_entropy"]
    for name, rival in rivals.items():
        theirs = references.get(name, {}).get("cross_entropy")
        if own is None or theirs is None:
            continue
        least_gain = theirs * (0.01 if name == "bag-of-words" else max(0.03, 0.3 / documents**0.5))
        if own <= theirs - least_gain:
            continue
        sentence = (
            f"This model is {'hardly' if own < theirs else 'no'} better than {rival}: cross-entropy {own:.3f} against "
            f"{theirs:.3f}."
        )
        f1, their_f1 = model.get("f1") or 0, references[name].get("f1") or 0
        if f1 > their_f1 + 0.1:
            return (
                f"{sentence} Its labels are better (F1 {100 * f1:.1f} against {100 * their_f1:.1f}), but do not rely "
                f"on its probabilities."
            )
        return f"{sentence} {'The encoder adds little here.' if name == 'bag-of-words' else 'Do not rely on it.'}"
    return None
