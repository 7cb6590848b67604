"""Making a study's runs. Each trains in a folder of its own, and leaves its predictions there but not its weights."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stance.checkpoint import LOG, RUN, RUN_FILES
from stance.classifier import load, predict_passages
from stance.config import Settings
from stance.data.cleaning import Corpus, Entry
from stance.data.splits import Splits
from stance.experiment import Encoded, encode_splits, lessons, run_experiment
from stance.files import LOCK, PARTIAL, write_json
from stance.hardware import choose_hardware
from stance.predictions_file import write_predictions
from stance.sentences import Splitter
from stance.study.grid import MATCHED, Run
from stance.training import validation_steps

RESULT, PREDICTIONS = "result.json", "predictions.jsonl"


class Runner:
    """Holds what runs share: the split, each document's sentences, and the encoding that is in use."""

    def __init__(self, shared: Settings, corpus: Corpus, splits: Splits, splitter: str) -> None:
        self.shared, self.corpus, self.splits = shared, corpus, splits
        self.hardware = choose_hardware(shared)
        self.splitter = Splitter(splitter, shared.language, remember=True)
        self.encodings: dict[tuple[str, bool], Encoded] = {}

    def encode(self, run: Run) -> Encoded:
        if (key := (run.model, run.chunk)) not in self.encodings:
            self.encodings = {key: encode_splits(self.splits, run.settings(self.shared), self.splitter)}
        return self.encodings[key]

    def make(self, run: Run, folder: Path) -> None:
        settings, encoded = run.settings(self.shared), self.encode(run)
        if run.approach == MATCHED:
            multi = replace(settings, approach="multi")
            examples, _ = lessons(self.splits, encoded, self.corpus.labels, multi)
            settings = replace(settings, max_steps=validation_steps(examples, multi)[-1])
        record = run_experiment(settings, self.corpus, self.splits, folder, self.hardware, encoded=encoded)

        test = self.splits["test"]
        classifier = load(folder, device=settings.device, precision=settings.precision)
        predictions = dict(
            zip((d.id for d in test), predict_passages(classifier, encoded.passages["test"]), strict=True)
        )
        write_predictions(folder / PREDICTIONS, [Entry(d.id, d, None) for d in test], predictions)
        write_json(
            folder / RESULT, {key: record[key] for key in ("steps", "best", "base_model", "hardware", "versions")}
        )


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
