"""Making a study's runs. Each trains in a folder of its own, and leaves its predictions there but not its weights."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from stance.config import Settings
from stance.data.cleaning import Corpus
from stance.data.splits import Splits
from stance.errors import InputError
from stance.files import LOCK, PARTIAL, read_json, write_json
from stance.model.hardware import choose_hardware
from stance.runs.base_model import base_differences
from stance.runs.checkpoint import ANNOTATORS, LOG, RUN, RUN_FILES
from stance.runs.classifier import Classifier, Predictions
from stance.runs.experiment import Encoded, Precedent, encode_splits, run_experiment
from stance.runs.predictions_file import write_predictions
from stance.runs.record import BaseModelRecord, HardwareRecord
from stance.runs.selection import entries_of
from stance.studies.grid import MATCHED, Run
from stance.text.sentences import Splitter
from stance.training.log import EpochLog
from stance.training.recipe import make_plan
from stance.typecheck import mismatch

RESULT, PREDICTIONS = "result.json", "predictions.jsonl"


class RunResult(TypedDict):
    """result.json: what is kept of run.json once the weights are gone."""

    steps: int
    best: EpochLog
    base_model: BaseModelRecord
    hardware: HardwareRecord
    versions: dict[str, str]
    temperature: NotRequired[float]
    format: NotRequired[int]  # of its checkpoint; 1 where it is missing


def read_result(folder: Path) -> RunResult:
    stored = read_json(folder / RESULT)
    problem = mismatch(stored, RunResult, "the result")
    if not problem and not stored.get("temperature", 1) > 0:
        problem = "its temperature is not above zero"
    if problem:
        raise InputError(
            f"{folder / RESULT} is damaged: {problem}. Restore it, or remove its folder to repeat that run"
        )
    return cast(RunResult, stored)


class Runner:
    """Holds what runs share: the split, each document's sentences, and the encoding that is in use."""

    def __init__(
        self, shared: Settings, corpus: Corpus, splits: Splits, splitter: str, precedents: dict[str, Precedent]
    ) -> None:
        self.shared, self.corpus, self.splits = shared, corpus, splits
        self.precedents = dict(precedents)  # by model
        self.hardware = choose_hardware(shared)
        self.splitter = Splitter(splitter, shared.language)
        self.encodings: dict[tuple[str, bool], Encoded] = {}

    def encode(self, run: Run) -> Encoded:
        key = run.model, run.chunk
        if key not in self.encodings:
            encoded = encode_splits(
                self.splits, run.settings(self.shared), self.splitter, self.precedents.get(run.model)
            )
            self.precedents.setdefault(run.model, Precedent(base_model=encoded.base_model, format=encoded.format))
            self.encodings = {key: encoded}
        return self.encodings[key]

    def make(self, run: Run, folder: Path) -> None:
        settings, encoded = run.settings(self.shared), self.encode(run)
        for change in base_differences(run.model, self.precedents[run.model]["base_model"]):
            raise InputError(f"{change}, while the study ran. Put it back")
        if run.approach == MATCHED:
            # Where a batch counts examples, `soft` takes fewer steps than `multi`, and is the recipes' approach.
            multi = replace(settings, approach="multi" if settings.batch_by == "votes" else "soft")
            steps = make_plan(self.splits, encoded.passages, self.corpus.labels, multi).steps
            settings = replace(settings, max_steps=steps or None)
        # The folder is this run's by its name, so whatever else is in it, or is damaged there, is trained anew.
        record = run_experiment(
            settings, self.corpus, self.splits, folder, self.hardware, overwrite=True, encoded=encoded
        )

        test = self.splits["test"]
        classifier = Classifier(folder, settings.device, settings.precision, splitter=None, pool="mean")
        predictions = Predictions(classifier, test, encoded.passages["test"])
        entries = entries_of(self.corpus, (document.id for document in test))
        write_predictions(folder / PREDICTIONS, entries, predictions, self.corpus.labels)
        result = RunResult(
            steps=record["steps"],
            best=record["best"],
            base_model=record["base_model"],
            hardware=record["hardware"],
            versions=record["versions"],
            temperature=record["temperature"],
            format=record["format"],
        )
        write_json(folder / RESULT, result)


def drop_weights(folder: Path) -> None:
    for name in (*RUN_FILES, RUN):
        if name not in (LOG, ANNOTATORS):
            (folder / name).unlink(missing_ok=True)


def drop_run(folder: Path) -> None:
    """Remove what a run wrote, and its folder if nobody put anything else there."""
    for name in (RESULT, PREDICTIONS, *RUN_FILES, RUN):
        (folder / name).unlink(missing_ok=True)
    for leftover in folder.glob(f".*{PARTIAL}"):
        shutil.rmtree(leftover)
    (folder / LOCK).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
