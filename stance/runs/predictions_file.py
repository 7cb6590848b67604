"""Predictions as JSON Lines, or as a CSV file in which users' text stays text."""

import csv
import io
import json
import re
from dataclasses import asdict
from pathlib import Path

from stance.data.cleaning import Entry
from stance.errors import InputError
from stance.files import read_text, write_text
from stance.scoring.pooling import ChunkPrediction, Prediction

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def write_predictions(path: Path, entries: list[Entry], predictions: dict[str, Prediction]) -> None:
    """A row for each entry. `predictions` goes by the id of the entry's document."""
    rows = []
    for id, document, reason in entries:
        result: dict[str, object]
        if reason:
            result = {"label": None, "probabilities": None, "confidence": None, "chunks": [], "reason": reason}
        else:
            result = asdict(predictions[document.id])
        rows.append({"id": id, "query": document.query, "votes": list(document.votes)} | result)
    if path.suffix.lower() != ".csv":
        return write_text(path, "".join(json.dumps(row) + "\n" for row in rows))

    columns = ["id", "query", "label", "probabilities", "confidence", "votes"]
    if any(entry.reason for entry in entries):
        columns.append("reason")
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([as_cell(row.get(column)) for column in columns] for row in rows)])
    write_text(path, "\ufeff" + text.getvalue())  # the mark tells Excel that this is UTF-8


def as_cell(value: object) -> object:
    """A spreadsheet runs a cell that begins with =, +, - or @. An apostrophe stops that; a number needs none."""
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) or NUMBER.fullmatch(value):
        return value
    # Where the list separator is a semicolon or a tab, a new cell begins after each one, and after a line break.
    return re.sub(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@])""", "'", value)


def read_predictions(path: Path) -> dict[str, Prediction]:
    """Our own JSON Lines, by id."""
    try:
        rows = [json.loads(line) for line in read_text(path, "utf-8").split("\n") if line]
        return {
            row["id"]: Prediction(
                row["label"], row["probabilities"], row["confidence"], [ChunkPrediction(**c) for c in row["chunks"]]
            )
            for row in rows
        }
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or remove its folder to repeat that run") from error
