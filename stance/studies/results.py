"""The record that results.json holds, and that tables and reports are drawn from."""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

from stance.runs.record import WorkRecord
from stance.scoring.references import Figures
from stance.scoring.summary import Scores

RESULTS_FORMAT = 1


class RunName(TypedDict):
    model: str
    chunk: bool
    approach: str
    seed: int
    lr: float


class RunKeys(RunName):
    """All that sets a run apart from the others of its study."""

    fold: int | None
    folds: int | None


class ScoredRun(RunName):
    steps: int
    metrics: Scores
    untempered_cross_entropy: NotRequired[float]  # these two in a study
    calibrated_cross_entropy: NotRequired[float | None]


class SearchedRun(RunName):
    fold: int | None
    val_loss: float
    command: str


class FailedRun(RunName):
    fold: int | None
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
    adjusted_verdict: str | None


class Comparison(Pairing, Difference):
    metric: str


class Results(TypedDict):
    format: int
    synthetic: bool
    folds: int | None
    runs: list[ScoredRun]
    comparisons: list[Comparison]
    references: dict[str, Figures]
    search: list[SearchedRun]
    failed: list[FailedRun]
    notes: list[str]


def build_results(
    record: WorkRecord,
    runs: list[ScoredRun],
    comparisons: Iterable[Comparison] = (),
    search: Iterable[SearchedRun] = (),
    failed: Iterable[FailedRun] = (),
    folds: int | None = None,
    notes: Iterable[str] = (),
) -> Results:
    """For a study, or for one checkpoint, which is a study of one run."""
    return Results(
        format=RESULTS_FORMAT,
        synthetic=record["data"]["source"] is None,
        folds=folds,
        runs=runs,
        comparisons=list(comparisons),
        references=runs[0]["metrics"]["references"],
        search=list(search),
        failed=list(failed),
        notes=list(notes),
    )
