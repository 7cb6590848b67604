"""Making a study's runs. Each trains in a folder of its own, and leaves its predictions there but not its weights."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

from stance.config import Settings
from stance.data.cleaning import Corpus, Entry
from stance.data.splits import Splits
from stance.files import LOCK, PARTIAL, read_json, write_json
from stance.model.hardware import choose_hardware
from stance.runs.checkpoint import LOG, RUN, RUN_FILES
from stance.runs.classifier import Classifier, predict_passages
from stance.runs.experiment import Encoded, build_examples, encode_splits, run_experiment
from stance.runs.predictions_file import write_predictions
from stance.runs.record import BaseModelRecord, HardwareRecord
from stance.studies.grid import MATCHED, Run
from stance.text.sentences import Splitter
from stance.training.batches import validation_steps
from stance.training.log import EpochLog

RESULT, PREDICTIONS = "result.json", "predictions.jsonl"


class RunResult(TypedDict):
    """result.json: what is kept of run.json once the weights are gone."""

    steps: int
    best: EpochLog
    base_model: BaseModelRecord
    hardware: HardwareRecord
    versions: dict[str, str]


def read_result(folder: Path) -> RunResult:
    return cast(RunResult, read_json(folder / RESULT))


class Runner:
    """Holds what runs share: the split, each document's sentences, and the encoding that is in use."""

    def __init__(self, shared: Settings, corpus: Corpus, splits: Splits, splitter: str) -> None:
        self.shared, self.corpus, self.splits = shared, corpus, splits
        self.hardware = choose_hardware(shared)
        self.splitter = Splitter(splitter, shared.language, remember=True)
        self.encodings: dict[tuple[str, bool], Encoded] = {}

    def encode(self, run: Run) -> Encoded:
        key = run.model, run.chunk
        if key not in self.encodings:
            self.encodings = {key: encode_splits(self.splits, run.settings(self.shared), self.splitter)}
        return self.encodings[key]

    def make(self, run: Run, folder: Path) -> None:
        settings, encoded = run.settings(self.shared), self.encode(run)
        if run.approach == MATCHED:
            multi = replace(settings, approach="multi")
            examples, _ = build_examples(self.splits, encoded, self.corpus.labels, multi)
            settings = replace(settings, max_steps=validation_steps(examples, multi)[-1])
        record = run_experiment(settings, self.corpus, self.splits, folder, self.hardware, encoded=encoded)

        test = self.splits["test"]
        classifier = Classifier(folder, settings.device, settings.precision, splitter=None, pool="mean")
        found = predict_passages(classifier, encoded.passages["test"])
        predictions = {document.id: prediction for document, prediction in zip(test, found, strict=True)}
        write_predictions(folder / PREDICTIONS, [Entry(document.id, document, None) for document in test], predictions)
        result = RunResult(
            steps=record["steps"],
            best=record["best"],
            base_model=record["base_model"],
            hardware=record["hardware"],
            versions=record["versions"],
        )
        write_json(folder / RESULT, result)


def drop_weights(folder: Path) -> None:
    for name in (*RUN_FILES, RUN):
        if name != LOG:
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
