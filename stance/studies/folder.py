"""A study's files: study.json, and what each run leaves in its folder."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from stance.console import InputError
from stance.files import LOCK, PARTIAL, read_json
from stance.runs.checkpoint import ANNOTATORS, LOG, RUN, RUN_FILES
from stance.runs.record import BaseModelRecord, HardwareRecord, WorkRecord
from stance.settings import mismatch
from stance.studies.results import RunKeys
from stance.tables.writing import is_as_written
from stance.training.log import EpochLog

STUDY, RESULT, PREDICTIONS = "study.json", "result.json", "predictions.jsonl"
BY_WORDS = "words.json"  # under --words: the bag of words' own probabilities, by id
OUTPUTS = ("results.json", "results.md", "results.tex", "review.csv", "report.html")


class StudyRecord(WorkRecord):
    """study.json. With folds, its splits have every document under 'train'."""

    folds: NotRequired[int | None]
    validates_each_pass: NotRequired[bool]  # baseline-matched does, unless release 1.0.0 began its runs


class RunResult(TypedDict):
    """result.json: what is kept of run.json once the weights are gone. Release 1.0.0 wrote the first five keys."""

    steps: int
    best: EpochLog
    base_model: BaseModelRecord
    hardware: HardwareRecord
    versions: dict[str, str]
    run: NotRequired[RunKeys]  # releases up to 1.2.0 said this only in the folder's name
    format: NotRequired[int]  # of its checkpoint
    epochs: NotRequired[int]  # how often it was validated
    temperature: NotRequired[float]  # that its predictions are under; 1 for a blend, which is fitted anew
    fitted_temperature: NotRequired[float]  # that suits its validation votes, whether or not it was applied
    signature: NotRequired[str]  # of all that decides its predictions
    same_as: NotRequired[str]  # the run that it was copied from


def run_folders(out: Path) -> list[Path]:
    return sorted((out / "runs").glob("*_seed*_lr*"))


def read_result(folder: Path) -> RunResult:
    stored = read_json(folder / RESULT)
    problem = mismatch(stored, RunResult, "the result")
    if not problem and not (stored.get("temperature", 1) > 0 and stored.get("fitted_temperature", 1) > 0):
        problem = "its temperature is not above zero"
    if problem:
        raise InputError(
            f"{folder / RESULT} is damaged: {problem}. Restore it, or remove its folder to repeat that run"
        )
    return cast(RunResult, stored)


def drop_weights(folder: Path) -> None:
    for name in (*RUN_FILES, RUN):
        if name not in (LOG, ANNOTATORS):
            (folder / name).unlink(missing_ok=True)


def drop_run(folder: Path) -> None:
    """Remove what a run wrote, and its folder if nobody put anything else there."""
    for name in (RESULT, PREDICTIONS, BY_WORDS, *RUN_FILES, RUN):
        (folder / name).unlink(missing_ok=True)
    for leftover in folder.glob(f".*{PARTIAL}"):
        shutil.rmtree(leftover)
    (folder / LOCK).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def clear(out: Path) -> None:
    for name in OUTPUTS:
        if name != "review.csv" or is_as_written(out / name):
            (out / name).unlink(missing_ok=True)
    for folder in run_folders(out):
        drop_run(folder)
