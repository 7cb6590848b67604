"""A study from start to finish. Each run trains in a folder of its own, and leaves there its predictions alone."""

import hashlib
import math
import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from stance import __version__
from stance.commands.flags import Load
from stance.console import InputError, duration, note, warn
from stance.encoders.kinds import KINDS
from stance.files import read_json, write_json, write_text
from stance.jobs import Job, claimed
from stance.paper.documents import Splits, vote_counts
from stance.paper.hardware import choose_hardware
from stance.paper.loop import validation_steps
from stance.paper.pretrained import build_encoder, is_local, model_folder
from stance.paper.scoring import Prediction, outcomes_of, surprisal
from stance.paper.sentences import Splitter
from stance.prediction.evaluation import entries_of, write_predictions
from stance.prediction.predictor import Predictions, open_predictor
from stance.recipes.fitting import fit_temperature
from stance.recipes.head import Head, tempered
from stance.recipes.settings import Settings
from stance.runs.recipe import Features, fit_recipe, frozen_fit, plan_for, read_features, write_departures
from stance.runs.record import ANNOTATORS, LOG, RUN, RunRecord, WorkRecord, texts_learnt, versions, work_record
from stance.runs.resuming import differences, recorded_splits
from stance.runs.run import RUN_FILES, Encoded, Run, base_differences, encode_corpus, holds_this_run, write_log
from stance.settings import MODELS, Options
from stance.studies.comparisons import Trial
from stance.studies.grid import MATCHED, VARYING, GridRun, most_demanding
from stance.studies.results import (
    BY_WORDS,
    PREDICTIONS,
    RESULT,
    BestEpoch,
    FailedRun,
    Results,
    RunResult,
    Tested,
    gather,
)
from stance.tables import CELL_CHARACTERS, text_mark
from stance.tables.corpus import Corpus, why_untrainable
from stance.tables.folds import fold_splits
from stance.tables.writing import is_as_written, write_for_review
from stance.upgrade import read_record

STUDY = "study.json"
RUN_NAME = re.compile(r"(.+)_(chunked|cut)_([a-z-]+)_seed(\d+)_lr([\d.e+-]+?)(_fold\d+of\d+)?")


class StudyRecord(WorkRecord):
    """With folds, its splits have every document under 'train'."""

    folds: int | None


def conduct_study(
    job: Job, settings: Settings, preset: Options, grid: list[GridRun], corpus: Corpus, splits: Splits
) -> tuple[Results, list[Tested]]:
    """Runs are found by name, so a later command may add seeds, rates or models to the same study."""
    out, folds, stored = job.folder, grid[0].folds, stored_runs(job.folder) if job.earlier else {}
    to_make = [run for run in grid if not (out / "runs" / run.name / RESULT).exists()]
    origins = {record["base_model"]["name"]: record for record in stored.values()}
    if job.earlier:
        changes = differences(job.earlier, most_demanding(settings, grid), corpus, VARYING)
        if job.earlier["folds"] != folds:
            changes.append(f"--folds was {job.earlier['folds'] or 'not given'}, now {folds or 'not given'}")
        for model in {run.model for run in to_make} & origins.keys():
            changes += base_differences(model, origins[model]["base_model"])
        is_same = job.goes_on(changes) and job.earlier["data"]["fingerprint"] == corpus.fingerprint
        if job.earlier and not is_same and not to_make and (out / "results.json").exists():
            return cast(Results, read_json(out / "results.json")), []  # it cannot be scored anew on other documents

    if job.earlier:
        study, splits = job.earlier, recorded_splits(job.earlier, corpus)
        if not folds and not all(splits.values()):
            raise InputError(f"{job.path} is damaged: a split has no documents. Restore it, or give another --out")
    else:
        check_tests_are_unseen(corpus, {"test": corpus.documents} if folds else splits, grid)
        recorded = {"train": corpus.documents, "val": [], "test": []} if folds else splits
        study = StudyRecord(**work_record(settings, preset, corpus, recorded, settings.splitter), folds=folds)
        origins, to_make = {}, grid
    splits_of = {run: folds_splits(run.split_settings(settings), corpus) if folds else splits for run in grid}

    # A head on a frozen encoder is quickly fitted, and runs that are compared must have the same kind.
    is_remade = to_make and job.earlier and not settings.fine_tune and any(map(is_of_another_release, stored.values()))
    to_make, failed = grid if is_remade else to_make, []
    note(f"the study has {len(grid)} runs: {len(grid) - len(to_make)} finished, {len(to_make)} to make")
    if to_make:
        runner = Runner(job, study, settings, corpus, origins)
        for model in {run.model for run in to_make}:  # what cannot be had or read stops the study before it is written
            build_encoder(
                model_folder(model, origins.get(MODELS.get(model, model), {}).get("base_model", {}).get("commit")),
                2,
                KINDS,
            )
        runner.encode(to_make[0])
        if is_remade:
            kept = (out / "runs").rename(out / "earlier-runs")
            warn(f"an earlier release fitted another kind of head, so every run is made again. Its are kept in {kept}")
        elif not job.earlier:
            clear(out)
        failed = runner.make_all({run: splits_of[run] for run in to_make})

    finished = {run: folder for run in grid if ((folder := out / "runs" / run.name) / RESULT).exists()}
    for folder in finished.values():
        drop_weights(folder)  # where a kill came between a run's result and its clean-up
    results, tested = gather(study, settings, corpus, finished, splits_of, failed)
    warn_of_runs_left_out(grid, out)
    if failed:
        warn(f"{len(failed)} of {len(grid)} runs failed; the same command tries them again")
    return results, tested


def stored_runs(out: Path) -> dict[Path, Any]:
    """Each run's result or, while it is unfinished, its record; whether or not this command asks for it."""
    found = {path.parent: read_record(path, RunRecord) for path in sorted(out.glob(f"runs/*/{RUN}"))}
    return found | {path.parent: read_record(path, RunResult) for path in sorted(out.glob(f"runs/*/{RESULT}"))}


def is_of_another_release(record: Any) -> bool:
    return record["versions"]["stance"].split(".")[0] != __version__.split(".")[0]


def folds_splits(settings: Settings, corpus: Corpus) -> Splits:
    splits = fold_splits(corpus.documents, str(settings.fold), settings.split_seed, settings.split_by)
    if problem := why_untrainable(corpus, splits, settings, settings.fold):
        raise InputError(problem)
    return splits


def check_tests_are_unseen(corpus: Corpus, splits: Splits, grid: list[GridRun]) -> None:
    """A teacher, or a checkpoint that the runs start from, would flatter the scores on what it has learnt."""
    learnt = {"--teacher": set(corpus.seen_by_teacher)}
    for model in {run.model for run in grid if is_local(run.model) and Path(run.model, RUN).is_file()}:
        learnt[f"--model {model}"] = texts_learnt(read_json(Path(model, RUN)))
    for source, marks in learnt.items():
        marks -= {text_mark(own.text) for split in ("train", "val") if marks for own in splits.get(split, [])}
        if marks and (count := sum(text_mark(document.text) in marks for document in splits["test"])):
            raise InputError(
                f"{source} has learnt from {count:,} of the documents that this study tests on. Train it on other "
                "documents, or with the same splits and leave --folds out"
            )


class Runner:
    """Holds what runs share: each document's sentences, the encoding in use, and a frozen encoder's features."""

    def __init__(self, job: Job, study: StudyRecord, shared: Settings, corpus: Corpus, origins: dict[str, Any]) -> None:
        self.job, self.study, self.shared, self.corpus = job, study, shared, corpus
        self.origins = origins  # the record of a run that began from each model, by that model's name
        self.hardware, self.splitter = choose_hardware(shared), Splitter(study["splitter"], shared.language)
        self.encodings: dict[tuple[str, bool], Encoded] = {}
        self.features: tuple[Features, int] | None = None  # and how many of them the classifier reads

    def encode(self, run: GridRun) -> Encoded:
        key, name = (run.model, run.chunk), MODELS.get(run.model, run.model)
        if key not in self.encodings:
            encoded = encode_corpus(self.corpus, run.settings(self.shared), self.splitter, self.origins.get(name))
            self.origins.setdefault(name, {"base_model": encoded.base_model})
            self.encodings, self.features = {key: encoded}, None
        if changes := base_differences(run.model, self.origins[name]["base_model"]):
            raise InputError(f"{changes[0]}, while the study ran. Put it back")
        return self.encodings[key]

    def make_all(self, work: dict[GridRun, Splits]) -> list[FailedRun]:
        """Returns the runs that failed, each with its error."""
        failed, began = [], time.monotonic()
        for done, (run, splits) in enumerate(work.items()):
            left = (
                f" (at this rate, {duration((time.monotonic() - began) * (len(work) / done - 1))} left)" if done else ""
            )
            note(f"\nrun {done + 1} of {len(work)}{left}: {run.name}")
            try:
                encoded = self.encode(run)
                self.study["splitter"] = self.splitter.name  # 'auto' is settled once, for every later sitting too
                self.job.write(self.study)
                self.make(run, splits, encoded)
            except Exception as error:  # whatever stops one run, the others are worth having
                failed.append(FailedRun(**run.keys, fold=run.fold, error=str(error) or type(error).__name__))
                warn(f"{run.name} failed: {failed[-1]['error']}")
        return failed

    def make(self, asked: GridRun, splits: Splits, encoded: Encoded) -> None:
        folder = self.job.folder / "runs" / asked.name
        job = Job(folder / RUN, earlier=None, overwrite=True)
        run = Run(job, asked.settings(self.shared), self.study["preset"], self.corpus, splits, encoded, self.hardware)
        if asked.approach == MATCHED and run.settings.fine_tune and not run.settings.max_steps:
            run = matched(run)
        signature = signature_of(run)
        twins = [own for own, result in stored_runs(self.job.folder).items() if result.get("signature") == signature]
        result = copy_run(twins[0], folder) if twins else self.train(run)
        write_json(folder / RESULT, result | {"epochs": run.settings.epochs, "signature": signature})
        drop_weights(folder)

    def train(self, run: Run) -> RunResult:
        labels, folder, val, test = self.corpus.labels, run.job.folder, run.splits["val"], run.splits["test"]
        head, best, steps, predictions = self.fine_tuned(run) if run.settings.fine_tune else self.frozen(run)
        temperature = 1.0 if head.rival else head.temperature  # the words' slope has done a temperature's work
        untempered = tempered(
            outcomes_of(val, (predictions[own.id] for own in val), labels).probabilities, 1 / temperature
        )
        if head.rival:
            write_json(
                folder / BY_WORDS, {document.id: head.rivals_probabilities(document).tolist() for document in test}
            )
        write_predictions(folder / PREDICTIONS, entries_of(self.corpus, (own.id for own in test)), predictions, labels)
        return RunResult(
            steps=steps,
            best=cast(BestEpoch, best),
            base_model=run.encoded.base_model,
            hardware={"device": self.hardware.device.type, "precision": self.hardware.precision, "processes": 1},
            versions=versions(),
            temperature=temperature,
            fitted_temperature=fit_temperature(untempered, vote_counts(val, labels)),
        )

    def fine_tuned(self, run: Run) -> tuple[Head, dict[str, Any], int, Any]:
        """The folder is this run's by its name, so whatever else is in it, or is damaged there, is trained anew."""
        if not run.job.path.exists():
            drop_run(run.job.folder)
        with claimed(run.job.path, RunRecord, overwrite=True) as job:
            if not (holds_this_run(job, run.settings, self.corpus) and job.earlier["finished"]):
                fit_recipe(replace(run, job=job))
        compute = {name: getattr(self.shared, name) for name in ("device", "precision", "micro_batch_tokens")}
        predictor = replace(open_predictor(Load(job.folder, **compute)), splitter=self.splitter)
        predictions = {**Predictions(predictor, run.splits["val"]), **Predictions(predictor, run.splits["test"])}
        return predictor.heads[0], predictor.record["best"], predictor.record["steps"], predictions

    def frozen(self, run: Run) -> tuple[Head, dict[str, Any], int, dict[str, Prediction]]:
        """The encoder reads each document once, and every fold and approach fits a head to that."""
        if self.features is None:
            model = run.load_base(0)
            self.features = (
                read_features(model, run.passages, self.hardware, run.settings.words),
                model.classifier.in_features,
            )
        head, line, *_ = frozen_fit(run, *self.features)
        drop_run(run.job.folder)
        write_log(run.job.folder, [line])
        write_departures(run.job.folder, head.departures)
        readout, predictions = head.readout(), {}
        for document in run.splits["val"] + run.splits["test"]:
            outputs = self.features[0][document.id] @ readout
            predictions[document.id] = head.predict(document, run.passages[document.id], outputs, self.corpus.labels)
        return head, line, 0, predictions


def matched(run: Run) -> Run:
    """It takes multi's steps or, unless a batch counts votes, soft's. Those are many passes over its labels: validated
    after each, it can keep a model before it overfits.
    """

    def steps_of(**changes: Any) -> int:
        return validation_steps(plan_for(replace(run, settings=replace(run.settings, **changes)), 0))[-1]

    steps = steps_of(approach="multi" if run.settings.batch_by == "votes" else "soft")
    epochs = max(run.settings.epochs, math.ceil(steps / steps_of(epochs=1)))
    if run.job.path.exists():  # it goes on as it began
        epochs = read_record(run.job.path, RunRecord)["settings"]["epochs"]
    return replace(run, settings=replace(run.settings, max_steps=steps, epochs=epochs))


def signature_of(run: Run) -> str:
    """Two runs of a study that have the same one would train the same weights, and be tested on the same documents."""
    settings, plan = run.settings, plan_for(run, 0)
    steps = (settings.seed, settings.lr, validation_steps(plan)) if settings.fine_tune else None
    work = settings.model, settings.chunk, settings.fold, settings.split_seed, settings.approach == "personal", steps
    signature = hashlib.sha256(repr(work).encode())
    for example in plan.examples:
        signature.update(example.passage.key + example.target.tobytes())
    for chunks, target in plan.validation:
        signature.update(chunks[0].key + target.tobytes())
    return signature.hexdigest()


def copy_run(twin: Path, folder: Path) -> RunResult:
    result: RunResult = read_record(twin / RESULT, RunResult)
    result.setdefault("same_as", twin.name)
    note(f"it would be the same as {result['same_as']}, and is not trained again")
    drop_run(folder)
    for name in (PREDICTIONS, BY_WORDS, LOG, ANNOTATORS):
        if (twin / name).exists():
            write_text(folder / name, (twin / name).read_text("utf-8"))
    return result


def drop_weights(folder: Path) -> None:
    for name in {*RUN_FILES, RUN} - {LOG, ANNOTATORS}:
        (folder / name).unlink(missing_ok=True)


def drop_run(folder: Path) -> None:
    """Remove what a run wrote, and its folder if nobody put anything else there."""
    for name in (RESULT, PREDICTIONS, BY_WORDS, *RUN_FILES, RUN):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def clear(out: Path) -> None:
    for name in ("results.json", "results.md", "results.tex", "report.html", "review.csv"):
        if name != "review.csv" or is_as_written(out / name):
            (out / name).unlink(missing_ok=True)
    for folder in out.glob("runs/*_seed*_lr*"):
        drop_run(folder)


def warn_of_runs_left_out(grid: list[GridRun], out: Path) -> None:
    asked, left_out = {run.name for run in grid}, []
    for folder, record in stored_runs(out).items():
        if folder.name not in asked and "finished" not in record and (name := RUN_NAME.fullmatch(folder.name)):
            model = name[1] if name[1] in MODELS else record["base_model"]["name"]
            left_out.append(GridRun(model, name[2] == "chunked", name[3], int(name[4]), float(name[5])))
    lacking, flags = [], []
    for flag in grid[0].flags:
        ours = {run.flags[flag] for run in grid}
        if others := {run.flags[flag] for run in left_out} - ours:
            lacking.append(f"{flag} {', '.join(map(str, sorted(others)))}")
            flags.append(f"--{flag} {shlex.join(map(str, sorted(ours | others)))}")
    if lacking:
        warn(
            f"{len(left_out)} stored runs are left out of these results ({'; '.join(lacking)}). They are kept: "
            f"to include them, give {' '.join(flags)}"
        )


def write_review(path: Path, corpus: Corpus, trials: Sequence[Trial]) -> None:
    """The documents whose votes are least expected by the mean of every system's calibrated predictions."""
    p, outcomes = (
        np.mean([(trial.calibrated or trial.outcomes).probabilities for trial in trials], axis=0),
        trials[0].outcomes,
    )
    # sum_k n_k ln(q_k / p_k): more votes against the model count for more; a split that it foresaw, for nothing.
    surprises = (outcomes.votes * (surprisal(p) - surprisal(outcomes.shares))).sum(1)
    worst = np.argsort(-surprises, kind="stable")[: max(200, len(surprises) // 10)]
    rows = [
        {
            "id": entry.id,
            "query": entry.document.query,
            "text": entry.document.text[:CELL_CHARACTERS],
            "votes": entry.document.labels,
            "majority": entry.document.majority,
            "predicted": corpus.labels[p[row].argmax()],
            "probability": round(float(p[row].max()), 4),
            "surprise": round(float(surprises[row]), 4),
            "line": entry.line,
            **({"file": entry.file} if entry.file else {}),
        }
        for row, entry in zip(worst, entries_of(corpus, (corpus.documents[row].id for row in worst)), strict=True)
    ]
    write_for_review(path, list(rows[0]), rows, may_go_beside=True)
