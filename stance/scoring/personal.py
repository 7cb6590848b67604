"""How each annotator departs from the shared prediction, and scores over single votes.

Where the shared model has the logits z, centred on zero, annotator a votes by softmax((1 + scale_a) z + offset_a).
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypedDict

import numpy as np

from stance.annotators import Ballots
from stance.numerics import softmax
from stance.paper.scoring import Outcomes, mean
from stance.scoring.pooling import Prediction


class Departure(TypedDict):
    scale: float
    offset: list[float]  # for each label


def centred_logits(probabilities: np.ndarray) -> np.ndarray:
    logits = np.log(probabilities.clip(min=1e-12))
    return logits - logits.mean(-1, keepdims=True)


def as_annotator(probabilities: np.ndarray, departure: Departure) -> np.ndarray:
    return softmax((1 + departure["scale"]) * centred_logits(probabilities) + departure["offset"])


def for_annotator(prediction: Prediction, departure: Departure) -> Prediction:
    """Its chunks stay the shared model's: a person votes on the whole document."""
    personal = as_annotator(np.array(list(prediction.probabilities.values())), departure)
    by_label = dict(zip(prediction.probabilities, personal.tolist(), strict=True))
    return replace(
        prediction, label=list(by_label)[personal.argmax()], probabilities=by_label, confidence=float(personal.max())
    )


def vote_scores(
    outcomes: Outcomes, ballots: Ballots, departures: Mapping[str, Departure]
) -> Callable[[np.ndarray], dict[str, float]]:
    """Accuracy and cross-entropy per vote, as a function of the documents' weights in a resample."""
    chance = outcomes.probabilities[ballots.document, ballots.label]
    is_right = outcomes.predicted[ballots.document] == ballots.label
    in_order = np.argsort(ballots.annotator, kind="stable")
    starts = np.searchsorted(ballots.annotator[in_order], np.arange(len(ballots.names) + 1))
    for number, name in enumerate(ballots.names):
        if name in departures:
            own = in_order[starts[number] : starts[number + 1]]
            personal = as_annotator(outcomes.probabilities[ballots.document[own]], departures[name])
            chance[own] = personal[np.arange(len(own)), ballots.label[own]]
            is_right[own] = personal.argmax(1) == ballots.label[own]

    votes = outcomes.votes.sum(1)
    accuracy = np.bincount(ballots.document, is_right, len(votes)) / votes
    loss = np.bincount(ballots.document, -np.log(chance.clip(min=1e-12)), len(votes)) / votes
    return lambda weights: {
        "vote_accuracy": mean(accuracy, weights * votes),
        "vote_cross_entropy": mean(loss, weights * votes),
    }


def in_fold(fold: int, person: str) -> str:
    """Each fold learns its own departures, so a person is another in each."""
    return f"fold {fold}: {person}"
