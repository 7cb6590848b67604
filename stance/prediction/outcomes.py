"""Predictions beside the votes -> their scores. It needs no model, so studies and reports can use it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stance.annotators import ballots_of
from stance.paper.documents import Document, digest, vote_counts
from stance.paper.scoring import Outcomes
from stance.prediction.selection import Selection
from stance.runs.record import QueryVotes, RunRecord
from stance.scoring.personal import Departure
from stance.scoring.pooling import Prediction
from stance.scoring.references import Guesses
from stance.scoring.summary import Scores, members_of, summarise
from stance.settings import Settings


@dataclass(frozen=True)
class Evaluation:
    record: RunRecord
    settings: Settings  # the run's, as the options changed them
    selection: Selection
    predictions: Mapping[str, Prediction]  # by document id
    scores: Scores


def outcomes_of(documents: list[Document], predictions: Mapping[str, Prediction], labels: list[str]) -> Outcomes:
    probabilities = np.zeros((len(documents), len(labels)))
    predicted, confidence = np.zeros(len(documents), dtype=int), np.zeros(len(documents))
    for row, document in enumerate(documents):
        prediction = predictions[document.id]
        probabilities[row] = [prediction.probabilities[label] for label in labels]
        predicted[row], confidence[row] = labels.index(prediction.label), prediction.confidence
    return Outcomes(vote_counts(documents, labels), probabilities, predicted, confidence)


def bootstrap_groups(documents: list[Document], split_by: str) -> list[str]:
    """Resample the unit that the split drew: documents of one text, or of one query, are not independent."""
    return [document.query if split_by == "query" else document.text_key for document in documents]


def guesses_for(
    documents: list[Document], labels: list[str], train_votes: np.ndarray, by_query: QueryVotes | None
) -> Guesses:
    overall = np.tile(train_votes / train_votes.sum(), (len(documents), 1))
    if by_query is None:
        return Guesses(overall, None)
    own = overall.copy()
    for query, rows in members_of([document.query for document in documents]).items():
        if counts := by_query.get(digest(query)):
            own[rows] = np.array([counts.get(label, 0) for label in labels]) / sum(counts.values())
    return Guesses(overall, own)


def score(
    outcomes: Outcomes,
    documents: list[Document],
    labels: list[str],
    split_by: str,
    departures: Mapping[str, Departure],
    guesses: Guesses,
) -> Scores:
    queries, groups = [document.query for document in documents], bootstrap_groups(documents, split_by)
    return summarise(outcomes, labels, queries, groups, ballots_of(documents, labels), departures, guesses)
