"""A study's stored predictions -> results.json."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from stance.agreement import vote_counts
from stance.checkpoint import FORMAT, Record
from stance.config import Settings
from stance.console import InputError
from stance.data.splits import Splits
from stance.evaluation import bootstrap_groups, outcomes_of, score, warn_of_few_groups
from stance.files import read_json
from stance.metrics import Outcomes
from stance.predict import Prediction
from stance.predictions_file import read_predictions
from stance.references import reference_rows
from stance.study.comparisons import Cell, all_comparisons
from stance.study.grid import Run
from stance.study.runs import PREDICTIONS, RESULT


def choose_rates(losses: dict[Run, float]) -> list[Run]:
    """In each cell, the runs of the rate with the lowest mean validation loss. A rate that lost runs comes last."""
    cells: dict[Cell, dict[float, list[Run]]] = {}
    for run in losses:
        cells.setdefault((run.model, run.chunk, run.approach), {}).setdefault(run.lr, []).append(run)

    def rank(runs: list[Run]) -> tuple[int, float]:
        return -len(runs), float(np.mean([losses[run] for run in runs]))

    return [run for rates in cells.values() for run in min(rates.values(), key=rank)]


def gather(
    folders: dict[Run, Path], splits: Splits, labels: list[str], settings: Settings
) -> tuple[dict[str, Any], list[list[Prediction]]]:
    """results.json, and the predictions of each of its `runs`. A rate that is not chosen is never scored on test."""
    test = splits["test"]
    warn_of_few_groups(test, settings.split_by)
    stored: dict[Run, Record] = {run: read_json(folder / RESULT) for run, folder in folders.items()}
    losses = {run: result["best"]["val_loss"] for run, result in stored.items()}
    runs, predictions = [], []
    systems: dict[Cell, list[Outcomes]] = {}
    for run in choose_rates(losses):
        by_id = read_predictions(folders[run] / PREDICTIONS)
        if by_id.keys() != {document.id for document in test}:
            raise InputError(f"{folders[run] / PREDICTIONS} lacks documents. Remove its folder to repeat that run")
        predictions.append([by_id[document.id] for document in test])
        outcomes = outcomes_of(test, predictions[-1], labels)
        systems.setdefault((run.model, run.chunk, run.approach), []).append(outcomes)
        runs.append(
            asdict(run) | {"steps": stored[run]["steps"], "metrics": score(outcomes, test, labels, settings.split_by)}
        )
    results = {
        "format": FORMAT,
        "synthetic": settings.data is None,
        "runs": runs,
        "comparisons": all_comparisons(systems, bootstrap_groups(test, settings.split_by)),
        "references": reference_rows(vote_counts(splits["train"], labels), vote_counts(test, labels)),
        "search": [asdict(run) | {"val_loss": loss} for run, loss in losses.items()],
    }
    return results, predictions
