"""Making a study's runs. Each trains in a folder of its own, and leaves its predictions there but not its weights."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from stance.config import Settings
from stance.console import note
from stance.data.cleaning import Corpus
from stance.data.documents import digest, vote_counts
from stance.data.splits import Splits
from stance.errors import InputError
from stance.files import read_text, write_json, write_text
from stance.model.hardware import choose_hardware
from stance.model.hub import model_folder
from stance.runs.base_model import base_differences
from stance.runs.checkpoint import ANNOTATORS, LOG
from stance.runs.classifier import Classifier, Predictions
from stance.runs.experiment import EPOCH_LINE, Encoded, Precedent, encode_splits, run_experiment
from stance.runs.finishing import Finishing
from stance.runs.predictions_file import write_predictions
from stance.runs.record import HardwareRecord, WorkRecord, work_record
from stance.runs.selection import entries_of
from stance.scoring.calibration import final_prediction, fit_temperature, softmax
from stance.scoring.pooling import Prediction
from stance.studies.folder import PREDICTIONS, RESULT, RunResult, StudyRecord, drop_run, read_result
from stance.studies.frozen import FrozenEncoder
from stance.studies.grid import MATCHED, Run, pacemaker
from stance.text.sentences import Splitter
from stance.training.batches import validation_steps
from stance.training.log import EpochLog
from stance.training.perspectives import passages_of
from stance.training.recipe import Plan, make_plan


class Runner:
    """Holds what runs share: each document's sentences, the encoding that is in use, and what has been trained."""

    def __init__(
        self, shared: Settings, corpus: Corpus, study: StudyRecord, precedents: dict[str, Precedent], made: list[Path]
    ) -> None:
        self.shared, self.corpus, self.study = shared, corpus, study
        self.precedents = dict(precedents)  # by model
        self.made = {read_result(folder).get("signature"): folder for folder in made}
        self.hardware = choose_hardware(shared)
        self.splitter = Splitter(study["splitter"], shared.language)
        self.encodings: dict[tuple[str, bool], Encoded] = {}
        self.frozen: FrozenEncoder | None = None

    def encode(self, run: Run) -> Encoded:
        """All the documents, as one split."""
        key = run.model, run.chunk
        if key not in self.encodings:
            everything, settings = {"all": self.corpus.documents}, run.settings(self.shared)
            encoded = encode_splits(everything, settings, self.splitter, self.precedents.get(run.model))
            self.precedents.setdefault(run.model, Precedent(base_model=encoded.base_model, format=encoded.format))
            self.encodings, self.frozen = {key: encoded}, None
        return self.encodings[key]

    def make(self, run: Run, splits: Splits, folder: Path, study_size: float | None) -> RunResult:
        settings, encoded, labels = run.settings(self.shared), self.encode(run), self.corpus.labels
        for change in base_differences(run.model, self.precedents[run.model]["base_model"]):
            raise InputError(f"{change}, while the study ran. Put it back")
        if not settings.fine_tune and self.frozen is None:
            base = model_folder(run.model, commit=encoded.base_model["commit"])
            every_passage = [passage for chunks in encoded.passages["all"] for passage in chunks]
            self.frozen = FrozenEncoder(base, every_passage, len(labels), self.hardware, study_size)

        chunks = dict(zip((document.id for document in self.corpus.documents), encoded.passages["all"], strict=True))
        encoded = replace(encoded, passages={split: [chunks[d.id] for d in splits[split]] for split in splits})
        if run.approach == MATCHED and settings.fine_tune and not settings.max_steps:
            settings = self.matched(settings, splits, encoded)
        plan = make_plan(splits, encoded.passages, labels, settings)
        training = signature_of(plan, settings, is_seeded=self.frozen is None or not self.frozen.has_pooler)
        signature = digest(training, settings.approach == "personal")

        if twin := self.made.get(signature):
            result = copy_run(twin, folder)
        else:
            if self.frozen:
                result, predictions = self.fit(self.frozen, training, plan, settings, splits, encoded, folder)
            else:
                result, predictions = self.fine_tune(settings, splits, encoded, folder, study_size)
            entries = entries_of(self.corpus, (document.id for document in splits["test"]))
            write_predictions(folder / PREDICTIONS, entries, predictions, labels)
        result["epochs"], result["signature"] = settings.epochs, signature
        write_json(folder / RESULT, result)
        self.made.setdefault(signature, folder)
        return result

    def matched(self, settings: Settings, splits: Splits, encoded: Encoded) -> Settings:
        """Its steps are many passes over its labels. Validated after each, it can keep a model before it overfits."""

        def steps_of(run: Settings) -> int:
            return make_plan(splits, encoded.passages, self.corpus.labels, run).steps

        steps, validations = steps_of(pacemaker(settings)), settings.epochs
        if self.study["validates_each_pass"]:
            validations = max(validations, math.ceil(steps / steps_of(replace(settings, epochs=1))))
        return replace(settings, max_steps=steps, epochs=validations)

    def fine_tune(
        self, settings: Settings, splits: Splits, encoded: Encoded, folder: Path, study_size: float | None
    ) -> tuple[RunResult, Mapping[str, Prediction]]:
        # The folder is this run's by its name, so whatever else is in it, or is damaged there, is trained anew.
        record = run_experiment(
            settings, self.corpus, splits, folder, self.hardware, overwrite=True, encoded=encoded, study_size=study_size
        )
        classifier = Classifier(folder, settings.device, settings.precision, splitter=None, pool="mean")
        fitted = record["temperature"]
        if not settings.calibrate:
            val = Predictions(classifier, splits["val"], encoded.passages["val"])
            predicted = np.array([list(prediction.probabilities.values()) for prediction in val.values()])
            fitted = fit_temperature(predicted, vote_counts(splits["val"], self.corpus.labels))
        result = self.result(record, encoded, record["steps"], record["best"], record["temperature"], fitted)
        return result, Predictions(classifier, splits["test"], encoded.passages["test"])

    def fit(
        self,
        frozen: FrozenEncoder,
        training: str,
        plan: Plan,
        settings: Settings,
        splits: Splits,
        encoded: Encoded,
        folder: Path,
    ) -> tuple[RunResult, Mapping[str, Prediction]]:
        """What `train` would do, but that no weights are written."""
        labels, head = self.corpus.labels, frozen.head(plan, settings.seed, training)
        best = EpochLog(epoch=0, step=0, train_loss=head.train_loss, val_loss=head.val_loss)
        note(EPOCH_LINE.format(**best))
        drop_run(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / LOG, json.dumps(best) + "\n")
        finishing = Finishing(folder, splits, encoded.passages, labels, plan, self.hardware, head)
        temperature = finishing.fit(settings)
        fitted = fit_temperature(finishing.predicted("val"), vote_counts(splits["val"], labels))
        predictions = {}
        for document, chunks in zip(splits["test"], encoded.passages["test"], strict=True):
            by_chunk = softmax(np.stack([head.logits[id(chunk)] for chunk in chunks]))
            predictions[document.id] = final_prediction(
                by_chunk, chunks, labels, "mean", settings.pool_logits, temperature
            )
        work = work_record(settings, self.corpus, splits, encoded.splitter, encoded.format)
        return self.result(work, encoded, 0, best, temperature, fitted), predictions

    def result(
        self, work: WorkRecord, encoded: Encoded, steps: int, best: EpochLog, temperature: float, fitted: float
    ) -> RunResult:
        return RunResult(
            steps=steps,
            best=best,
            base_model=encoded.base_model,
            hardware=HardwareRecord(device=self.hardware.device.type, precision=self.hardware.precision, processes=1),
            versions=work["versions"],
            format=encoded.format,
            temperature=temperature,
            fitted_temperature=fitted,
        )


def signature_of(plan: Plan, settings: Settings, is_seeded: bool) -> str:
    """Two runs of a study that have the same one would train the same weights, and be tested on the same documents."""
    steps = (settings.lr, validation_steps(plan.examples, settings)) if settings.fine_tune else None
    seed = settings.seed if is_seeded else None
    signature = hashlib.sha256(repr((settings.model, settings.chunk, settings.fold, settings.split_seed)).encode())
    signature.update(repr((seed, steps, len(plan.examples))).encode())
    for example in (*plan.examples, *plan.validation):
        signature.update(b"".join(passage.ids.tobytes() for passage in passages_of(example)) + example.target.tobytes())
    return signature.hexdigest()


def copy_run(twin: Path, folder: Path) -> RunResult:
    result = read_result(twin)
    result["same_as"] = result.get("same_as", twin.name)
    note(f"it would be the same as {result['same_as']}, and is not trained again")
    drop_run(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in (PREDICTIONS, LOG, ANNOTATORS):
        if (twin / name).exists():
            write_text(folder / name, read_text(twin / name, "utf-8"))
    return result
