"""The record that results.json holds, and that tables and reports are drawn from."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from stance.data.documents import Document, vote_counts
from stance.runs.record import WorkRecord
from stance.scoring.references import Figures, reference_rows
from stance.scoring.summary import Scores

RESULTS_FORMAT = 1


class RunName(TypedDict):
    model: str
    chunk: bool
    approach: str
    seed: int
    lr: float


class ScoredRun(RunName):
    steps: int
    metrics: Scores


class SearchedRun(RunName):
    val_loss: float


class FailedRun(RunName):
    error: str


class Pairing(TypedDict):
    a: str
    b: str
    model: str
    chunk: bool | None  # None where chunking is what is compared


class Difference(TypedDict):
    difference: float | None
    interval: list[float] | None
    verdict: str | None


class Comparison(Pairing, Difference):
    metric: str


class Results(TypedDict):
    format: int
    synthetic: bool
    runs: list[ScoredRun]
    comparisons: list[Comparison]
    references: dict[str, Figures]
    search: list[SearchedRun]
    failed: list[FailedRun]


def build_results(
    record: WorkRecord,
    test: list[Document],
    runs: list[ScoredRun],
    comparisons: Iterable[Comparison] = (),
    search: Iterable[SearchedRun] = (),
    failed: Iterable[FailedRun] = (),
) -> Results:
    """For a study, or for one checkpoint, which is a study of one run."""
    return Results(
        format=RESULTS_FORMAT,
        synthetic=record["data"]["source"] is None,
        runs=runs,
        comparisons=list(comparisons),
        references=reference_rows(np.array([record["train_votes"]]), vote_counts(test, record["labels"])),
        search=list(search),
        failed=list(failed),
    )
