"""review.csv: the documents whose votes are the least expected by models that never saw them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stance.prediction.selection import entries_of
from stance.studies.comparisons import Trial
from stance.tables import CELL_CHARACTERS
from stance.tables.corpus import Corpus
from stance.tables.writing import write_for_review

LEAST_ROWS = 200  # or a tenth of the documents, if that is more


def surprise(votes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """(N,) sum_k n_k ln(q_k / p_k). More votes against the model count for more; a split it foresaw, nothing."""
    shares = votes / votes.sum(1, keepdims=True)
    return (votes * np.log(shares.clip(min=1e-12) / probabilities.clip(min=1e-12))).sum(1)


def write_review(path: Path, corpus: Corpus, trials: Sequence[Trial]) -> None:
    """By the mean of every system's calibrated predictions."""
    probabilities = np.mean([(trial.calibrated or trial.outcomes).probabilities for trial in trials], axis=0)
    surprises = surprise(trials[0].outcomes.votes, probabilities)
    worst = np.argsort(-surprises, kind="stable")[: max(LEAST_ROWS, len(surprises) // 10)]
    entries = entries_of(corpus, (corpus.documents[row].id for row in worst))
    rows = [
        {
            "id": entry.id,
            "query": entry.document.query,
            "text": entry.document.text[:CELL_CHARACTERS],
            "votes": entry.document.labels,
            "majority": entry.document.majority,
            "predicted": corpus.labels[probabilities[row].argmax()],
            "probability": round(float(probabilities[row].max()), 4),
            "surprise": round(float(surprises[row]), 4),
            "line": entry.line,
            **({"file": entry.file} if entry.file else {}),
        }
        for row, entry in zip(worst, entries, strict=True)
    ]
    write_for_review(path, list(rows[0]), rows, may_go_beside=True)
