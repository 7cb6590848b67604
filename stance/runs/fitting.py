"""The one way to fit, for `train` and for studies: the last layer, the steps, a temperature, then the annotators."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stance.auditing.ballots import ballots_of
from stance.console import note
from stance.data.documents import vote_counts
from stance.model.inference import check_numbers, chunk_probabilities
from stance.runs.open_run import OpenRun
from stance.runs.progress import StepBar, show_epoch
from stance.scoring.calibration import final_prediction, fit_temperature, tempered
from stance.scoring.personal import Departure
from stance.scoring.pooling import Prediction
from stance.training.features import Features
from stance.training.head import FittedHead, fit_head, soften_head
from stance.training.log import EpochLog, best_epoch
from stance.training.loop import fine_tune
from stance.training.personal import fit_departures
from stance.training.plan import Plan


@dataclass(frozen=True)
class Fitted:
    best: EpochLog
    head: FittedHead | None = None  # where the encoder is frozen, this is the whole model
    temperature: float = 1.0  # that its predictions are under
    suited_temperature: float = 1.0  # to the validation votes, whether or not --calibrate applies it
    departures: dict[str, Departure] = field(default_factory=dict)
    predictions: dict[str, Prediction] = field(default_factory=dict)  # of the test split, if they were asked for


def fit(plan: Plan, start: OpenRun | Features, predicts_test: bool = False, study_size: float | None = None) -> Fitted:
    """From a frozen encoder's features, it writes nothing. A run is fine-tuned, and saved as it goes."""
    if isinstance(start, Features):
        head = fit_head(start, plan)
        show_epoch(head.losses)
        return complete(
            Fitted(head.losses, head), plan, lambda ids: [head.probabilities(start[id]) for id in ids], predicts_test
        )

    run, state, settings = start, start.state, plan.settings
    if settings.fit_head and not state.log:
        features = run.features(plan)
        run.keep_head(run.ranks.on_rank_zero(lambda: fit_head(features, plan)))
        show_epoch(state.log[0])
    if settings.soften_head and state.step == 0:
        soften_head(state.model)

    examples: list[Any] = plan.examples
    with run.stepping() as signals, closing(StepBar(state.step, plan.steps, study_size)) as bar:
        for _ in fine_tune(
            state, examples, plan.validation, settings, run.hardware, run.ranks, plan.gradient, plan.pool
        ):
            bar.show(state)
            run.save_if_due(signals)

    def read(ids: list[str]) -> list[np.ndarray]:
        by_chunk = chunk_probabilities(run.best_model, [plan.passages[id] for id in ids], run.hardware)
        return check_numbers(by_chunk, run.hardware.precision)

    return run.ranks.on_rank_zero(lambda: complete(Fitted(best_epoch(state.log)), plan, read, predicts_test))


def complete(fitted: Fitted, plan: Plan, read: Callable[[list[str]], list[np.ndarray]], predicts_test: bool) -> Fitted:
    """What follows once the encoder is trained. `read` gives (M, K) for each document, by its id."""
    settings, labels, splits = plan.settings, plan.labels, plan.splits
    if not (settings.calibrate or settings.learns_annotators or predicts_test):
        return fitted

    def by_chunk(split: str) -> dict[str, np.ndarray]:
        ids = [document.id for document in splits[split]]
        return dict(zip(ids, read(ids), strict=True))

    def pooled(split: str) -> np.ndarray:
        return np.stack([plan.pool(rows, plan.passages[id]) for id, rows in by_chunk(split).items()])

    val = pooled("val")
    suited = fit_temperature(val, vote_counts(splits["val"], labels))  # to all the votes, whatever the approach
    temperature = suited if settings.calibrate else 1.0
    if settings.calibrate:
        note(f"temperature {temperature:g}, fitted on {len(val):,} validation documents")

    departures = {}
    if settings.learns_annotators:
        train_ballots, val_ballots = ballots_of(splits["train"], labels), ballots_of(splits["val"], labels)
        train = tempered(pooled("train"), temperature)
        departures = fit_departures(train_ballots, train, val_ballots, tempered(val, temperature))

    predictions = {}
    for id, rows in by_chunk("test").items() if predicts_test else ():
        predictions[id] = final_prediction(rows, plan.passages[id], labels, "mean", settings.pool_logits, temperature)
    return Fitted(fitted.best, fitted.head, temperature, suited, departures, predictions)
