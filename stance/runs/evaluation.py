"""A classifier's predictions beside the votes, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stance.config import Settings
from stance.data.documents import Document, digest, vote_counts
from stance.errors import warn
from stance.runs.ballots import ballots_of
from stance.runs.cautions import warn_of_new_annotators, warn_of_new_queries, warn_of_weak_intervals
from stance.runs.classifier import Classifier, checkpoint_of, departures_of, predict_documents, settings_of, takes_query
from stance.runs.record import QueryVotes, RunRecord, query_votes
from stance.runs.selection import Selection
from stance.scoring.metrics import Outcomes
from stance.scoring.personal import Departure
from stance.scoring.pooling import Prediction
from stance.scoring.references import Guesses
from stance.scoring.summary import Scores, members_of, summarise


@dataclass(frozen=True)
class Evaluation:
    record: RunRecord
    settings: Settings  # the run's, as the options changed them
    selection: Selection
    predictions: Mapping[str, Prediction]  # by document id
    scores: Scores


def evaluate_selection(classifier: Classifier, selection: Selection) -> Evaluation:
    (_, record), settings = checkpoint_of(classifier), settings_of(classifier)
    documents, voted = selection.documents, selection.voted
    predictions = predict_documents(classifier, documents)

    by_query = record.get("query_votes")
    if selection.split is None:
        warn_of_new_queries(record, documents)
    else:  # the training documents are at hand, and tell what a record of release 1.0.0 does not
        trained_on = set(record["splits"]["train"])
        by_query = query_votes([document for document in selection.corpus.documents if document.id in trained_on])
        if settings.split_by != "query":  # under which new queries are the aim
            warn_of_new_queries(record, documents, by_query)
    outcomes = outcomes_of(voted, predictions, classifier.labels)
    guesses = guesses_for(voted, classifier.labels, np.array(record["train_votes"]), by_query)
    scores = score(outcomes, voted, classifier.labels, settings.split_by, departures_of(classifier), guesses)
    if settings.approach == "personal":
        warn_of_new_annotators(voted, classifier.annotators)
    warn_of_weak_intervals(scores, bootstrap_groups(voted, settings.split_by), settings.split_by)
    return Evaluation(record, settings, selection, predictions, scores)


def without_long_queries(classifier: Classifier, selection: Selection) -> Selection:
    """Such a row gets a reason, and costs no other row its label."""
    too_long = {query for query in {d.query for d in selection.documents} if not takes_query(classifier, query)}
    if not too_long:
        return selection
    documents = [document for document in selection.documents if document.query in too_long]
    warn(
        f"not predicted: {len(documents):,} documents whose query has over {settings_of(classifier).max_length // 2} "
        f"tokens, the most that this model takes. The first is {documents[0].where}"
    )
    entries = [
        entry._replace(reason=entry.reason or "query-too-long") if entry.document.query in too_long else entry
        for entry in selection.entries
    ]
    return replace(selection, entries=entries)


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
