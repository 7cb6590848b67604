"""The stored predictions of one seed, from its one run or from all its folds, beside the votes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stance.console import InputError, warn
from stance.files import read_json
from stance.paper.documents import Document, Splits, vote_counts
from stance.paper.scoring import Outcomes
from stance.prediction.outcomes import guesses_for, outcomes_of, score
from stance.prediction.predictions_file import read_predictions
from stance.runs.checkpoint import ANNOTATORS, read_departures
from stance.runs.record import query_votes
from stance.scoring.calibration import tempered
from stance.scoring.personal import Departure, in_fold
from stance.scoring.pooling import Prediction
from stance.scoring.references import Guesses
from stance.scoring.summary import Scores
from stance.settings import learns_annotators
from stance.studies.comparisons import Trial
from stance.studies.folder import BY_WORDS, PREDICTIONS, read_result
from stance.studies.grid import Run
from stance.tables import as_key


@dataclass(frozen=True)
class Tested:
    documents: list[Document]
    predictions: dict[str, Prediction]
    trial: Trial
    scores: Scores


def read_tested(
    folders: dict[Run, Path], splits: Mapping[Run, Splits], documents: list[Document], labels: list[str], split_by: str
) -> Tested:
    """Between them, the runs of `folders` tested each of the documents once."""
    row_of = {document.id: row for row, document in enumerate(documents)}
    predictions: dict[str, Prediction] = {}
    departures: dict[str, Departure] = {}
    signed, fold_of = list(documents), np.zeros(len(documents), dtype=int)
    untempered, calibrated, overall, by_query, by_words = np.zeros((5, len(documents), len(labels)))
    results = {run: read_result(folder) for run, folder in folders.items()}

    for run, folder in folders.items():
        train, test = splits[run]["train"], splits[run]["test"]
        rows, by_id = [row_of[document.id] for document in test], read_predictions(folder / PREDICTIONS, labels)
        if by_id.keys() != {document.id for document in test}:
            raise InputError(f"{folder / PREDICTIONS} lacks documents. Remove its folder to repeat that run")
        predictions |= by_id
        fold_of[rows] = run.fold or 0
        as_stored = outcomes_of(test, by_id, labels).probabilities
        untempered[rows] = tempered(as_stored, 1 / results[run].get("temperature", 1.0))
        calibrated[rows] = tempered(untempered[rows], results[run].get("fitted_temperature", 1.0))
        guesses = guesses_for(test, labels, vote_counts(train, labels).sum(0), query_votes(train))
        overall[rows], by_query[rows], _ = guesses
        if (folder / BY_WORDS).exists():
            stored = read_json(folder / BY_WORDS)
            with suppress(KeyError, ValueError, TypeError):  # then the run merely lacks this reference
                by_words[rows] = [stored[document.id] for document in test]

        own = read_departures(folder, labels)
        if learns_annotators(run.approach) and not own:
            warn(f"{folder / ANNOTATORS} is gone, so that run's scores over single votes are the shared model's")
        if run.fold:
            own = {in_fold(run.fold, name): departure for name, departure in own.items()}
            for row in rows:
                votes = (v._replace(voter=v.voter and in_fold(run.fold, as_key(v.voter))) for v in documents[row].votes)
                signed[row] = replace(documents[row], votes=tuple(votes))
        departures |= own

    outcomes = outcomes_of(documents, predictions, labels)

    def with_probabilities(probabilities: np.ndarray) -> Outcomes:
        return replace(outcomes, probabilities=probabilities)

    is_fitted = all("fitted_temperature" in result for result in results.values())
    trial = Trial(
        outcomes,
        with_probabilities(untempered),
        with_probabilities(calibrated) if is_fitted else None,
        fold_of if fold_of.any() else None,
    )
    scores = score(
        outcomes,
        signed,
        labels,
        split_by,
        departures,
        Guesses(overall, by_query, by_words if by_words.any(1).all() else None),
    )
    return Tested(documents, predictions, trial, scores)
