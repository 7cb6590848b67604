"""A study's stored predictions -> results.json."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stance.data.documents import Document
from stance.errors import InputError, warn
from stance.reports.results import FailedRun, Results, ScoredRun, SearchedRun, build_results
from stance.runs.ballots import read_departures
from stance.runs.cautions import warn_of_weak_intervals
from stance.runs.checkpoint import ANNOTATORS
from stance.runs.evaluation import bootstrap_groups, outcomes_of, score
from stance.runs.predictions_file import read_predictions
from stance.runs.record import WorkRecord, recorded_settings
from stance.scoring.calibration import tempered
from stance.scoring.metrics import Outcomes
from stance.scoring.pooling import Prediction
from stance.studies.comparisons import Cell, all_comparisons
from stance.studies.grid import Run
from stance.studies.runner import PREDICTIONS, read_result


def choose_rates(losses: dict[Run, float]) -> list[Run]:
    """In each cell, the runs of the rate with the lowest mean validation loss. A rate that lost runs comes last."""
    cells: dict[Cell, dict[float, list[Run]]] = {}
    for run in losses:
        cells.setdefault((run.model, run.chunk, run.approach), {}).setdefault(run.lr, []).append(run)

    def rank(runs: list[Run]) -> tuple[int, float]:
        return -len(runs), float(np.mean([losses[run] for run in runs]))

    return [run for rates in cells.values() for run in min(rates.values(), key=rank)]


def gather(
    study: WorkRecord, folders: dict[Run, Path], test: list[Document], failed: list[FailedRun]
) -> tuple[Results, list[dict[str, Prediction]]]:
    """results.json, and the predictions of each of its `runs`. A rate that is not chosen is never scored on test."""
    labels, split_by = study["labels"], recorded_settings(study).split_by
    stored = {run: read_result(folder) for run, folder in folders.items()}
    losses = {run: result["best"]["val_loss"] for run, result in stored.items()}
    runs, predictions = [], []
    systems: dict[Cell, list[Outcomes]] = {}
    for run in choose_rates(losses):
        by_id = read_predictions(folders[run] / PREDICTIONS, labels)
        if by_id.keys() != {document.id for document in test}:
            raise InputError(f"{folders[run] / PREDICTIONS} lacks documents. Remove its folder to repeat that run")
        predictions.append(by_id)
        outcomes = outcomes_of(test, by_id, labels)
        # Comparisons are made before any temperature, which would hide how overconfident an approach leaves a model.
        raw = tempered(outcomes.probabilities, 1 / stored[run].get("temperature", 1.0))
        untempered = replace(outcomes, probabilities=raw)
        systems.setdefault((run.model, run.chunk, run.approach), []).append(untempered)
        departures = read_departures(folders[run], labels)
        if run.approach == "personal" and not departures:
            warn(f"{folders[run] / ANNOTATORS} is gone, so that run's scores over single votes are the shared model's")
        metrics = score(outcomes, test, labels, split_by, departures)
        runs.append(ScoredRun(**run.keys, steps=stored[run]["steps"], metrics=metrics))
    warn_of_weak_intervals(runs[0]["metrics"], bootstrap_groups(test, split_by), split_by)
    comparisons = all_comparisons(systems, bootstrap_groups(test, split_by))
    search = [SearchedRun(**run.keys, val_loss=loss) for run, loss in losses.items()]
    return build_results(study, test, runs, comparisons, search, failed), predictions
