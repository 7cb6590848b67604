"""The one way to fit, for `train` and for studies: the last layer, the steps, a temperature, words, then annotators."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from stance.annotators import ballots_of
from stance.console import note
from stance.model.inference import check_numbers, chunk_probabilities
from stance.model.word_model import Words
from stance.paper.documents import vote_counts
from stance.runs.open_run import OpenRun
from stance.runs.progress import StepBar, show_epoch
from stance.scoring.blending import fit_blend
from stance.scoring.calibration import final_prediction, fit_temperature, tempered
from stance.scoring.personal import Departure
from stance.scoring.pooling import Prediction
from stance.scoring.references import Figures
from stance.training.features import Features
from stance.training.frozen_half import can_keep_lower_half, keep_lower_half
from stance.training.head import FittedHead, fit_head, soften_head, summed_targets
from stance.training.log import EpochLog, best_epoch
from stance.training.loop import fine_tune
from stance.training.machines import weights_to_try, with_machine_weight
from stance.training.personal import fit_departures
from stance.training.plan import Plan
from stance.training.words import fit_words_to


@dataclass(frozen=True)
class Fitted:
    best: EpochLog
    head: FittedHead | None = None  # where the encoder is frozen, this is the whole model
    temperature: float = 1.0  # that its predictions are under
    suited_temperature: float = 1.0  # to the validation votes, whether or not it is applied; over any blend
    departures: dict[str, Departure] = field(default_factory=dict)
    predictions: dict[str, Prediction] = field(default_factory=dict)  # of the test split, if they were asked for
    words: list[Words] = field(default_factory=list)  # under --words: one, or one for each fold
    by_words: dict[str, list[float]] = field(default_factory=dict)  # their probabilities alone, beside `predictions`
    rivals: dict[str, Figures] = field(default_factory=dict)  # on validation, with its own under 'model'


def fit(plan: Plan, start: OpenRun | Features, predicts_test: bool = False, study_size: float | None = None) -> Fitted:
    """From a frozen encoder's features, it writes nothing. A run is fine-tuned, and saved as it goes."""
    if isinstance(start, Features):
        heads = [head_for(with_machine_weight(plan, weight), start) for weight in weights_to_try(plan)]
        head = min(heads, key=lambda head: head.losses["val_loss"])
        return complete(
            Fitted(head.losses, head), plan, lambda ids: [head.probabilities(start[id]) for id in ids], predicts_test
        )

    run, settings, features, kept = start, plan.settings, None, dict[bytes, Tensor]()
    for weight in weights_to_try(plan):
        if weight < run.state.machine_weight:  # a resumed run is past this one
            continue
        if weight > run.state.machine_weight:
            if best_epoch(run.state.earlier + run.state.log) not in run.state.log:  # a little did harm, as more would
                break
            run.start_again(plan, weight)
        own, state = with_machine_weight(plan, weight), run.state
        keeps = can_keep_lower_half(plan, state.model, run.ranks) and state.step < own.steps
        if keeps:
            keep_lower_half(state.model, kept)
        if settings.fit_head and not state.log:
            features = features or run.features(plan.passages_to_learn)
            run.keep_head(run.ranks.on_rank_zero(partial(head_for, own, features)))
        elif keeps and not kept:
            run.features(plan.passages_to_learn)
        if settings.soften_head and state.step == 0:
            soften_head(state.model)
        examples: list[Any] = own.examples
        with run.stepping() as signals, closing(StepBar(state.step, own.steps, None if weight else study_size)) as bar:
            for _ in fine_tune(
                state, examples, own.validation, settings, run.hardware, run.ranks, own.gradient, own.pool
            ):
                if state.just_validated and plan.taught:
                    state.log[-1]["machine_weight"] = weight
                bar.show(state)
                run.save_if_due(signals, own.steps)

    def read(ids: list[str]) -> list[np.ndarray]:
        by_chunk = chunk_probabilities(run.best_model, [plan.passages[id] for id in ids], run.hardware)
        return check_numbers(by_chunk, run.hardware.precision)

    kept.clear()
    best = best_epoch(run.state.earlier + run.state.log)
    return run.ranks.on_rank_zero(lambda: complete(Fitted(best), plan, read, predicts_test))


def head_for(plan: Plan, features: Features) -> FittedHead:
    head = fit_head(features, plan)
    if plan.taught:
        head.losses["machine_weight"] = plan.machine_weight
    show_epoch(head.losses)
    return head


def complete(fitted: Fitted, plan: Plan, read: Callable[[list[str]], list[np.ndarray]], predicts_test: bool) -> Fitted:
    """What follows once the encoder is trained. `read` gives (M, K) for each document, by its id."""
    settings, labels, splits = plan.settings, plan.labels, plan.splits
    own_targets = summed_targets(plan, "val")
    has_target, val_targets = [d.id in own_targets for d in splits["val"]], np.stack(list(own_targets.values()))
    train_targets = np.sum(list(summed_targets(plan, "train").values()), axis=0)

    def loss(p: np.ndarray) -> Figures:
        return {"cross_entropy": float(-(val_targets * np.log(p.clip(min=1e-12))).sum() / val_targets.sum())}

    rivals: dict[str, Figures] = {
        "model": {"cross_entropy": fitted.best["val_loss"]},
        "vote-shares": loss(train_targets / train_targets.sum()),
    }
    if not (settings.calibrate or settings.words or settings.learns_annotators or predicts_test):
        return replace(fitted, rivals=rivals)

    def by_chunk(split: str) -> dict[str, np.ndarray]:
        ids = [document.id for document in splits[split]]
        return dict(zip(ids, read(ids), strict=True))

    def pooled(split: str) -> np.ndarray:
        return np.stack([plan.pool(rows, plan.passages[id]) for id, rows in by_chunk(split).items()])

    val, val_votes = pooled("val"), vote_counts(splits["val"], labels)
    suited = fit_temperature(val, val_votes)  # to all the votes, whatever the approach
    temperature = suited if settings.calibrate else 1.0
    val = tempered(val, temperature)
    if settings.calibrate:
        note(f"temperature {temperature:g}, fitted on {len(val):,} validation documents")

    words = None
    if settings.words:
        model, shares = fit_words_to(plan)
        alone = model.probabilities(splits["val"])
        words = Words(model, shares, fit_blend(val[has_target], alone[has_target], shares, val_targets))
        val, rivals["bag-of-words"] = words.blended(val, alone), loss(alone[has_target])
        has_every_vote = np.array_equal(val_targets, val_votes)  # then the blend has done a temperature's work
        suited = 1.0 if has_every_vote else fit_temperature(val, val_votes)
        note("the encoder weighs {encoder:g}, and the words {words:g}".format(**words.blend))
    rivals["model"] = loss(val[has_target])

    departures = {}
    if settings.learns_annotators:  # without the words, which know their training votes by heart
        train_ballots, val_ballots = ballots_of(splits["train"], labels), ballots_of(splits["val"], labels)
        departures = fit_departures(train_ballots, tempered(pooled("train"), temperature), val_ballots, val)

    predictions, by_words = {}, {}
    for document, rows in zip(splits["test"], by_chunk("test").values(), strict=True) if predicts_test else ():
        blend, passages = None, plan.passages[document.id]
        if words:
            [alone] = words.model.probabilities([document])
            blend, by_words[document.id] = partial(words.blended, by_words=alone), alone.tolist()
        predictions[document.id] = final_prediction(
            rows, passages, labels, "mean", settings.pool_logits, temperature, blend
        )
    return Fitted(
        fitted.best,
        fitted.head,
        temperature,
        suited,
        departures,
        predictions,
        [words] if words else [],
        by_words,
        rivals,
    )
