"""Making a study's runs. Each trains in a folder of its own, and leaves its predictions there but not its weights."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path

from stance.console import InputError, note
from stance.files import write_json, write_text
from stance.model.hardware import choose_hardware
from stance.model.hub import hub_name, model_folder
from stance.paper.documents import Splits, digest
from stance.prediction.predictions_file import write_predictions
from stance.prediction.selection import entries_of
from stance.runs.base_model import base_differences
from stance.runs.checkpoint import ANNOTATORS, LOG, claimed, write_departures
from stance.runs.editions import began_by_sequence
from stance.runs.encoding import Encoded, Origin, encode_corpus
from stance.runs.fitting import fit
from stance.runs.open_run import hardware_record, open_run
from stance.runs.record import versions
from stance.runs.resume import write_log
from stance.settings import Settings
from stance.studies.folder import BY_WORDS, PREDICTIONS, RESULT, RunResult, StudyRecord, drop_run, read_result
from stance.studies.frozen import FrozenEncoder
from stance.studies.grid import MATCHED, Run, run_to_match
from stance.tables.corpus import Corpus
from stance.text.sentences import Splitter
from stance.training.batches import validation_steps
from stance.training.distributed import ONE_PROCESS
from stance.training.perspectives import passages_of
from stance.training.plan import Plan, make_plan


class Runner:
    """Holds what runs share: each document's sentences, the encoding that is in use, and what has been trained."""

    def __init__(
        self, shared: Settings, corpus: Corpus, study: StudyRecord, origins: dict[str, Origin], made: list[Path]
    ) -> None:
        self.shared, self.corpus, self.study = shared, corpus, study
        self.origins = dict(origins)  # by a model's name on the hub, or its folder
        self.made = {read_result(folder).get("signature"): folder for folder in made}
        self.hardware = replace(choose_hardware(shared), by_sequence=began_by_sequence(study))
        self.splitter = Splitter(study["splitter"], shared.language)
        self.encodings: dict[tuple[str, bool], Encoded] = {}
        self.frozen: FrozenEncoder | None = None

    def encode(self, run: Run) -> Encoded:
        key, name = (run.model, run.chunk), hub_name(run.model)
        if key not in self.encodings:
            settings = run.settings(self.shared)
            encoded = encode_corpus(
                self.corpus.documents + self.corpus.taught, settings, self.splitter, self.origins.get(name)
            )
            self.origins.setdefault(name, Origin(base_model=encoded.base_model, format=encoded.format))
            self.encodings, self.frozen = {key: encoded}, None
        return self.encodings[key]

    def make(self, run: Run, splits: Splits, folder: Path, study_size: float | None) -> RunResult:
        settings, encoded, labels = run.settings(self.shared), self.encode(run), self.corpus.labels
        if changes := base_differences(run.model, self.origins[hub_name(run.model)]["base_model"]):
            raise InputError(f"{changes[0]}, while the study ran. Put it back")
        if not settings.fine_tune and self.frozen is None:
            base = model_folder(run.model, commit=encoded.base_model["commit"])
            self.frozen = FrozenEncoder(base, encoded.passages, len(labels), self.hardware, study_size)
        if run.approach == MATCHED and settings.fine_tune and not settings.max_steps:
            settings = self.matched(settings, splits, encoded)

        plan = make_plan(splits, encoded.passages, labels, settings, self.corpus.taught)
        training = signature_of(plan, is_seeded=self.frozen is None or not self.frozen.has_pooler)
        signature = digest(training, settings.learns_annotators)
        twin = self.made.get(signature)
        result = copy_run(twin, folder) if twin else self.train(plan, encoded, folder, study_size)
        result["epochs"], result["signature"], result["run"] = settings.epochs, signature, run.record
        write_json(folder / RESULT, result)
        self.made.setdefault(signature, folder)
        return result

    def matched(self, settings: Settings, splits: Splits, encoded: Encoded) -> Settings:
        """Its steps are many passes over its labels. Validated after each, it can keep a model before it overfits."""

        def steps_of(run: Settings) -> int:
            return make_plan(splits, encoded.passages, self.corpus.labels, run).steps

        steps, validations = steps_of(run_to_match(settings)), settings.epochs
        if self.study["validates_each_pass"]:
            validations = max(validations, math.ceil(steps / steps_of(replace(settings, epochs=1))))
        return replace(settings, max_steps=steps, epochs=validations)

    def train(self, plan: Plan, encoded: Encoded, folder: Path, study_size: float | None) -> RunResult:
        """The folder is this run's by its name, so whatever else is in it, or is damaged there, is trained anew."""
        if self.frozen:
            fitted = fit(plan, self.frozen.features(plan.settings.seed), predicts_test=True)
            drop_run(folder)
            write_log(folder, [fitted.best])
        else:
            with claimed(folder, plan.settings, self.corpus, overwrite=True) as earlier:
                run = open_run(plan, self.corpus, encoded, earlier, folder, self.hardware, ONE_PROCESS)
                fitted = fit(plan, run, predicts_test=True, study_size=study_size)
        write_departures(folder, fitted.departures)
        if fitted.words:
            write_json(folder / BY_WORDS, fitted.by_words)
        write_predictions(
            folder / PREDICTIONS, entries_of(self.corpus, fitted.predictions), fitted.predictions, plan.labels
        )
        return RunResult(
            steps=plan.steps,
            best=fitted.best,
            base_model=encoded.base_model,
            hardware=hardware_record(self.hardware, ONE_PROCESS),
            versions=versions(),
            format=encoded.format,
            temperature=1.0 if fitted.words else fitted.temperature,
            fitted_temperature=fitted.suited_temperature,
        )


def signature_of(plan: Plan, is_seeded: bool) -> str:
    """Two runs of a study that have the same one would train the same weights, and be tested on the same documents."""
    settings = plan.settings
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
    for name in (PREDICTIONS, BY_WORDS, LOG, ANNOTATORS):
        if (twin / name).exists():
            write_text(folder / name, (twin / name).read_text("utf-8"))
    return result
