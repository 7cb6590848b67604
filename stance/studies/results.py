"""A study's stored predictions -> results.json, the record that tables and reports are drawn from."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Any, NotRequired, TypedDict

import numpy as np

from stance.console import InputError, warn
from stance.files import read_json
from stance.numerics import defined
from stance.paper.documents import Document, Splits, vote_counts
from stance.paper.scoring import ChunkPrediction, Figures, Prediction, figures_of, outcomes_of
from stance.prediction.scores import (
    Guesses,
    Scores,
    bootstrap_groups,
    guesses_for,
    summarise,
    vote_scores,
    weak_intervals,
)
from stance.recipes.fitting import by_words_alone
from stance.recipes.head import Departure, read_departures, tempered
from stance.recipes.settings import Settings
from stance.runs.record import ANNOTATORS, BaseModel, WorkRecord, query_votes
from stance.settings import SAMPLE_PRESET, names_in, spelled
from stance.studies.comparisons import Comparison, Trial, all_comparisons
from stance.studies.grid import MATCHED, Cell, GridRun, RunName
from stance.tables.corpus import Corpus
from stance.typed import conformed
from stance.upgrade import read_record

RESULTS_FORMAT = 1
RESULT, PREDICTIONS = "result.json", "predictions.jsonl"
BY_WORDS = "words.json"  # under --words: the bag of words' own probabilities, by id


class BestEpoch(TypedDict):
    val_loss: float


class StoredChunk(TypedDict):
    start: int
    end: int
    tokens: int
    probabilities: dict[str, float]


class RunResult(TypedDict):
    """result.json: what is kept of run.json once the weights are gone."""

    steps: int
    best: BestEpoch
    base_model: BaseModel
    hardware: dict[str, Any]
    versions: dict[str, str]
    epochs: NotRequired[int]  # how often it was validated
    temperature: NotRequired[float]  # that its predictions are under
    fitted_temperature: NotRequired[float]  # that suits its validation votes, whether or not it was applied
    signature: NotRequired[str]  # of all that decides its predictions
    same_as: NotRequired[str]  # the run that it was copied from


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


@dataclass(frozen=True)
class Tested:
    """One seed's predictions, from its one run or from all its folds."""

    documents: list[Document]
    predictions: dict[str, Prediction]
    trial: Trial
    scores: Scores


def gather(
    study: Any,
    shared: Settings,
    corpus: Corpus,
    folders: dict[GridRun, Path],
    splits: Mapping[GridRun, Splits],
    failed: list[FailedRun],
) -> tuple[Results, list[Tested]]:
    """results.json, and what each of its `runs` predicted. A rate that is not chosen is never scored on test."""
    stored: dict[GridRun, RunResult] = {run: read_record(folder / RESULT, RunResult) for run, folder in folders.items()}
    losses = {run: result["best"]["val_loss"] for run, result in stored.items()}
    by_seed: dict[tuple[Cell, int], list[GridRun]] = {}
    for run in choose_rates(losses):
        by_seed.setdefault((run.cell, run.seed), []).append(run)
    whole = [runs for runs in by_seed.values() if len(runs) == (study["folds"] or 1)]
    if not whole:
        which = "every system has a fold that" if folders else "every run"
        raise InputError(f"{which} failed; the first with: {failed[0]['error']}")

    documents = corpus.documents if study["folds"] else splits[whole[0][0]]["test"]
    groups, scored, tested = bootstrap_groups(documents, shared.split_by), [], []
    systems: dict[Cell, dict[int, Trial]] = {}
    for runs in whole:
        found = read_tested({run: folders[run] for run in runs}, stored, splits, documents, corpus.labels, groups)
        tested.append(found)
        systems.setdefault(runs[0].cell, {})[runs[0].seed] = found.trial
        _, untempered, _, calibrated = found.trial.figures(np.ones(len(documents)))
        scored.append(
            ScoredRun(
                **replace(runs[0], lr=mode(run.lr for run in runs)).keys,
                steps=round(np.mean([stored[run]["steps"] for run in runs])),
                metrics=found.scores,
                untempered_cross_entropy=untempered,
                calibrated_cross_entropy=defined(calibrated),
            )
        )
    if cause := weak_intervals(scored[0]["metrics"], groups, shared.split_by)[1]:
        warn(f"{cause}. Expect them to be too narrow")
    shared = replace(shared, splitter=study["splitter"])
    search = [
        SearchedRun(**run.keys, fold=run.fold, val_loss=loss, command=train_command(run, shared, stored[run]))
        for run, loss in losses.items()
    ]
    comparisons, notes = all_comparisons(systems, groups), notes_on(study, corpus, stored)
    results = build_results(study, scored, comparisons, search, failed, study["folds"], notes)

    folds = [splits[run] for run in whole[0]]
    by_words = np.concatenate([by_words_alone(own["train"] + own["val"], own["test"], corpus.labels) for own in folds])
    votes = vote_counts([document for own in folds for document in own["test"]], corpus.labels)
    results["references"] = results["references"] | {"bag-of-words": figures_of(by_words, votes)}
    return results, tested


def choose_rates(losses: dict[GridRun, float]) -> list[GridRun]:
    """In each cell, the runs of the rate with the lowest mean validation loss. A rate that lost runs comes last.

    A fold chooses alone: the others validate on documents that it tests.
    """
    cells: dict[object, dict[float, list[GridRun]]] = {}
    for run in losses:
        choosers = (run.cell, run.seed, run.fold) if run.fold else run.cell
        cells.setdefault(choosers, {}).setdefault(run.lr, []).append(run)

    def rank(runs: list[GridRun]) -> tuple[int, float]:
        return -len(runs), float(np.mean([losses[run] for run in runs]))

    return [run for rates in cells.values() for run in min(rates.values(), key=rank)]


def read_tested(
    folders: dict[GridRun, Path],
    stored: Mapping[GridRun, RunResult],
    splits: Mapping[GridRun, Splits],
    documents: list[Document],
    labels: list[str],
    groups: list[str],
) -> Tested:
    """Between them, the runs of `folders` tested each of the documents once."""
    row_of = {document.id: row for row, document in enumerate(documents)}
    predictions: dict[str, Prediction] = {}
    departures: dict[str, Mapping[str, Departure]] = {}  # for each document, those of the fold that tested it
    untempered, calibrated, overall, by_query, by_words = np.zeros((5, len(documents), len(labels)))
    fold_of = np.zeros(len(documents), dtype=int)

    for run, folder in folders.items():
        train, test = splits[run]["train"], splits[run]["test"]
        rows, own = [row_of[document.id] for document in test], read_predictions(folder / PREDICTIONS, test, labels)
        predictions |= own
        fold_of[rows] = run.fold or 0
        as_stored = outcomes_of(test, own.values(), labels).probabilities
        untempered[rows] = tempered(as_stored, 1 / stored[run].get("temperature", 1.0))
        calibrated[rows] = tempered(untempered[rows], stored[run].get("fitted_temperature", 1.0))
        overall[rows], by_query[rows], _ = guesses_for(
            test, labels, vote_counts(train, labels).sum(0), query_votes(train)
        )
        if (folder / BY_WORDS).exists():
            by_words[rows] = list(map(read_json(folder / BY_WORDS).get, own))
        known = read_departures(folder / ANNOTATORS, labels)
        if run.approach == "personal" and not known:
            warn(f"{folder / ANNOTATORS} is gone, so that run's scores over single votes are the shared model's")
        departures |= dict.fromkeys(own, known)

    outcomes = outcomes_of(documents, (predictions[document.id] for document in documents), labels)
    is_fitted = all("fitted_temperature" in stored[run] for run in folders)
    trial = Trial(
        outcomes,
        replace(outcomes, probabilities=untempered),
        replace(outcomes, probabilities=calibrated) if is_fitted else None,
        fold_of if fold_of.any() else None,
    )
    by_vote = vote_scores(outcomes, documents, labels, [departures[document.id] for document in documents])
    guesses = Guesses(overall, by_query, by_words if by_words.any(1).all() else None)
    scores = summarise(outcomes, labels, [document.query for document in documents], groups, guesses, by_vote)
    return Tested(documents, predictions, trial, scores)


def read_predictions(path: Path, documents: list[Document], labels: list[str]) -> dict[str, Prediction]:
    """Our own JSON Lines, in the order of the documents."""
    try:
        rows, predictions = {row["id"]: row for row in map(json.loads, path.read_bytes().splitlines())}, {}
        for row in (rows[document.id] for document in documents):
            probabilities = conformed(row["probabilities"], dict[str, float], "a row's probabilities")
            if row["label"] not in labels or list(probabilities) != labels:
                raise ValueError("its labels are not the study's")
            chunks = [ChunkPrediction(**chunk) for chunk in conformed(row["chunks"], list[StoredChunk], "its chunks")]
            predictions[row["id"]] = Prediction(row["label"], probabilities, float(row["confidence"]), chunks)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or lacks documents ({error!r}). Remove its folder to repeat that run"
        ) from error
    return predictions


def train_command(run: GridRun, shared: Settings, result: RunResult) -> str:
    """It spells out every setting that is not the default, and so depends on no recipe or preset."""
    settings = replace(run.settings(shared), data=shared.source, precision=result["hardware"].get("precision", "auto"))
    if run.approach == MATCHED and result["steps"]:
        settings = replace(settings, max_steps=result["steps"], epochs=result.get("epochs", settings.epochs))
    flags = {
        name: value
        for name in names_in(Settings)
        if (value := getattr(settings, name)) != getattr(Settings, name)
        or (not settings.data and name in SAMPLE_PRESET)
    }
    return f"python -m stance train {spelled(flags | {'recipe': 'paper', 'out': run.name})}"


def notes_on(study: Any, corpus: Corpus, stored: dict[GridRun, RunResult]) -> list[str]:
    notes = []
    if study["folds"] and any(document.split for document in corpus.documents):
        notes.append("The data's own splits were set aside, so these scores are not comparable with scores on them.")
    if len(releases := sorted({result["versions"].get("stance", "") for result in stored.values()})) > 1:
        notes.append(
            f"Releases {' and '.join(releases)} made these runs. The changelog says where they train otherwise."
        )
    if copies := [run for run, result in stored.items() if "same_as" in result]:
        approaches = ", ".join(dict.fromkeys(run.approach for run in copies))
        reason = "would have been identical to another"
        if all(len(document.votes) == 1 for document in corpus.documents):
            reason += ": with one vote a document, the approaches are the same"
        notes.append(f"Not trained again: {len(copies)} of the {len(stored)} runs ({approaches}), as each {reason}.")
    return notes
