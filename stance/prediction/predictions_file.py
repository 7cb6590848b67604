"""A row of predictions for each row of the input."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np

from stance.annotators import scale_of
from stance.console import InputError
from stance.scoring.pooling import ChunkPrediction, Prediction
from stance.settings import mismatch
from stance.tables.corpus import Entry
from stance.tables.formats import read_text
from stance.tables.writing import columns_of, write_rows

COLUMNS = ["id", "query", "label", "probabilities", "confidence", "votes"]


class StoredChunk(TypedDict):
    start: int
    end: int
    tokens: int
    probabilities: dict[str, float]


class StoredPrediction(TypedDict):
    id: str
    label: str
    probabilities: dict[str, float]
    confidence: float
    chunks: list[StoredChunk]


def holds_predictions(path: Path) -> bool:
    """And no column that someone has added."""
    return set(columns_of(path)) - {"chunks", "reason", "line", "file", "expected"} == set(COLUMNS)


def write_predictions(
    path: Path, entries: list[Entry], predictions: Mapping[str, Prediction], labels: list[str]
) -> None:
    """A row for each entry. `predictions` goes by the id of the entry's document."""
    values = scale_of(labels)
    optional = {
        "reason": any(entry.reason for entry in entries),
        "line": True,
        "file": any(entry.file for entry in entries),
        "expected": values is not None,
    }
    columns = COLUMNS + [column for column, is_needed in optional.items() if is_needed]
    write_rows(path, columns, (prediction_row(entry, predictions, values) for entry in entries))


def prediction_row(entry: Entry, predictions: Mapping[str, Prediction], values: np.ndarray | None) -> dict[str, object]:
    """`values` are the labels' numbers, on a rating scale."""
    row: dict[str, object] = {"id": entry.id, "query": entry.document.query, "votes": entry.document.labels}
    expected = None
    if entry.reason:
        row |= {"label": None, "probabilities": None, "confidence": None, "chunks": [], "reason": entry.reason}
    else:
        prediction = predictions[entry.document.id]
        row |= vars(prediction) | {"chunks": [vars(chunk) for chunk in prediction.chunks]}
        if values is not None:
            expected = float(values @ list(prediction.probabilities.values()))
    row["line"] = entry.line
    if entry.file:
        row["file"] = entry.file
    if values is not None:
        row["expected"] = expected
    return row


def read_predictions(path: Path, labels: list[str]) -> dict[str, Prediction]:
    """Our own JSON Lines, by id."""
    predictions = {}
    try:
        for line in filter(None, read_text(path, "utf-8").split("\n")):
            row = json.loads(line)
            if problem := mismatch(row, StoredPrediction, "a row"):
                raise ValueError(problem)
            named = [row["probabilities"], *(chunk["probabilities"] for chunk in row["chunks"])]
            if row["label"] not in labels or any(list(probabilities) != labels for probabilities in named):
                raise ValueError("its labels are not the study's")
            chunks = [ChunkPrediction(c["start"], c["end"], c["tokens"], c["probabilities"]) for c in row["chunks"]]
            predictions[row["id"]] = Prediction(row["label"], row["probabilities"], row["confidence"], chunks)
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or remove its folder to repeat that run") from error
    return predictions
