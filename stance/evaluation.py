"""Which documents `eval` takes, and their predictions beside their votes."""

from dataclasses import replace
from typing import Any

import numpy as np

from stance.agreement import vote_counts
from stance.checkpoint import Record, recorded_settings
from stance.config import Settings
from stance.console import InputError, listed, warn
from stance.data import load_corpus
from stance.data.cleaning import Corpus, Entry
from stance.data.documents import Document
from stance.metrics import Outcomes, evaluate
from stance.predict import Prediction

FEW_GROUPS = 30


def recorded_split(record: Record, split: str, reading: dict[str, Any]) -> tuple[Corpus, list[Entry]]:
    """A split of the run's own data, which `reading` may place elsewhere."""
    settings = replace(recorded_settings(record), **({"data": record["data"]["source"]} | reading))
    try:
        corpus = load_corpus(settings)
    except InputError as error:
        raise InputError(f"the run's data: {error}. If it has moved, give --data FILE --split {split}") from error
    if corpus.fingerprint != record["data"]["fingerprint"]:
        raise InputError(
            f"{settings.data} is not the data that this run was trained on: its documents or votes have changed. "
            f"Give the original with --data FILE --split {split}, or take all of a file with --data FILE alone"
        )
    by_id = {document.id: document for document in corpus.documents}
    return corpus, [Entry(id, by_id[id], None) for id in record["splits"][split]]


def whole_file(record: Record, reading: dict[str, Any]) -> tuple[Corpus, list[Entry]]:
    """Every input id of a file. Without column flags, the run's own are used where they fit."""
    flagged = reading.keys() - {"data", "encoding"}
    trained = recorded_settings(record)
    base = Settings(max_doc_words=trained.max_doc_words) if flagged else replace(trained, encoding=Settings.encoding)
    corpus = load_corpus(replace(base, **reading), keep_unvoted=True, strict=bool(flagged))

    known, trained_on = set(record["labels"]), set(record["trained_on"])
    for document in corpus.documents:
        if unknown := sorted(set(document.votes) - known):
            raise InputError(
                f"{document.where}: the model does not know the label {listed(unknown)}. "
                f"Change it to one of {listed(record['labels'])}, or remove the vote"
            )
    if seen := sum(document.key in trained_on for document in corpus.documents):
        warn(f"{seen:,} of these {len(corpus.documents):,} documents were trained on, which flatters the scores")
    if corpus.documents and record["has_queries"] and not any(document.query for document in corpus.documents):
        warn("the model was trained with queries and these documents have none; give --query or --query-column")
    if corpus.dropped:
        warn("not predicted: " + ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items()))
    # A table with a row for each vote gets one row for an id. Rows without votes all stay, to line up with the file's.
    rows = {(e.id, e.document.id) if e.document.votes else n: e for n, e in enumerate(corpus.entries)}
    return corpus, list(rows.values())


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
    if 1 < (count := len(set(bootstrap_groups(documents, split_by)))) < FEW_GROUPS:
        unit = "queries" if split_by == "query" else "texts"
        warn(f"the intervals rest on only {count} {unit}; with under {FEW_GROUPS}, expect them to be too narrow")


def score(outcomes: Outcomes, documents: list[Document], labels: list[str], split_by: str) -> dict[str, Any]:
    return evaluate(outcomes, labels, [document.query for document in documents], bootstrap_groups(documents, split_by))
