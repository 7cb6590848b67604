"""A classifier's predictions beside the votes, and their scores."""

from dataclasses import dataclass

import numpy as np

from stance.data.documents import Document, vote_counts
from stance.errors import warn
from stance.runs.classifier import Classifier, checkpoint_of, predict_documents
from stance.runs.record import RunRecord, recorded_settings
from stance.runs.selection import Selection
from stance.scoring.metrics import Outcomes
from stance.scoring.pooling import Prediction
from stance.scoring.summary import Scores, summarise

FEW_GROUPS = 30


@dataclass(frozen=True)
class Evaluation:
    record: RunRecord
    selection: Selection
    predictions: dict[str, Prediction]  # by document id
    scores: Scores


def evaluate_selection(classifier: Classifier, selection: Selection) -> Evaluation:
    _, record = checkpoint_of(classifier)
    documents, voted = selection.documents, selection.voted
    found = predict_documents(classifier, documents)
    predictions = {document.id: prediction for document, prediction in zip(documents, found, strict=True)}
    outcomes = outcomes_of(voted, [predictions[document.id] for document in voted], classifier.labels)
    split_by = recorded_settings(record).split_by
    warn_of_few_groups(voted, split_by)
    return Evaluation(record, selection, predictions, score(outcomes, voted, classifier.labels, split_by))


def outcomes_of(documents: list[Document], predictions: list[Prediction], labels: list[str]) -> Outcomes:
    probabilities = [[prediction.probabilities[label] for label in labels] for prediction in predictions]
    return Outcomes(
        votes=vote_counts(documents, labels),
        probabilities=np.array(probabilities).reshape(-1, len(labels)),
        predicted=np.array([labels.index(prediction.label) for prediction in predictions], dtype=int),
        confidence=np.array([prediction.confidence for prediction in predictions]),
    )


def bootstrap_groups(documents: list[Document], split_by: str) -> list[str]:
    """Resample the unit that the split drew: documents of one text, or of one query, are not independent."""
    return [document.query if split_by == "query" else document.text_key for document in documents]


def warn_of_few_groups(documents: list[Document], split_by: str) -> None:
    """A bootstrap knows only the sample: six right answers in six get the interval 100 to 100."""
    count = len(set(bootstrap_groups(documents, split_by)))
    if 1 < count < FEW_GROUPS:
        unit = "queries" if split_by == "query" else "texts"
        warn(f"the intervals rest on only {count} {unit}; with under {FEW_GROUPS}, expect them to be too narrow")


def score(outcomes: Outcomes, documents: list[Document], labels: list[str], split_by: str) -> Scores:
    return summarise(
        outcomes, labels, [document.query for document in documents], bootstrap_groups(documents, split_by)
    )
