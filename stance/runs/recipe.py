"""A run that goes beyond the paper. Each part is optional: a head on the frozen encoder, fine-tuning with or without
machines' votes, a temperature, words, and each annotator's departure. Shapes: N documents, M chunks, K labels.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import save_file

from stance.console import Diverged, note
from stance.encoders.kinds import KINDS
from stance.encoders.prepared import prepared
from stance.encoders.shortcuts import LowerHalf, features_of, from_kept
from stance.files import replacing, write_json
from stance.numerics import softmax
from stance.paper.bert import Encoder
from stance.paper.documents import Document, vote_counts
from stance.paper.hardware import Hardware
from stance.paper.inference import chunk_probabilities, read_documents
from stance.paper.loop import State
from stance.paper.passages import Passages, weighted_mean
from stance.paper.perspectives import Plan, make_plan, training_examples
from stance.paper.pretrained import load_encoder, save_weights
from stance.paper.scoring import figures_of, no_good
from stance.recipes.fitting import (
    Lesson,
    blended,
    cross_entropy,
    fit_frozen,
    fit_temperature,
    label_weights,
    summed_targets,
)
from stance.recipes.head import Departure, Head, logit_mean, mark_of, tempered
from stance.recipes.personal import fit_departures
from stance.runs.record import ANNOTATORS, HEAD
from stance.runs.run import Run, show_epoch, write_log
from stance.tables import text_mark

MACHINE_WEIGHTS = (0.0, 0.25, 1.0)  # of a machine's vote in fine-tuning, where a person's is 1
STEEPEST = 5.0  # the root mean square of the lengths of a last layer's rows, as fine-tuning starts
MOST_KEPT_BYTES = 2_000_000_000
Features = Mapping[str, np.ndarray]  # (M, F) by a document's id


class Fitted(NamedTuple):
    head: Head
    line: dict[str, Any]  # of the log
    held_out: np.ndarray  # (N, K) the probabilities of the documents that judge it, which never saw their votes
    loss: float  # on those, with a charge for what was fitted to them


def fit_recipe(run: Run) -> None:
    settings, ranks, kept = run.settings, run.hardware.ranks, None
    plan = plan_for(run, machine_weight=0) if settings.fine_tune else None
    model = run.load_base(0 if settings.fit_head else settings.seed)  # it draws a pooler, where the file has none
    run.begin(model, plan)

    frozen = start = None
    if settings.fit_head:
        passages = {document.id: run.passages[document.id] for document in run.learnt + taught(run)}
        tokens = sum(len(passage.ids) for chunks in passages.values() for passage in chunks)
        is_constant = settings.freeze_lower_half and settings.freeze_words and not settings.dropout and model.layers[1:]
        if plan and is_constant and ranks.size == 1 and 4 * model.config["hidden_size"] * tokens <= MOST_KEPT_BYTES:
            kept = LowerHalf()
        with run.explaining_divergence("another --model"):
            features = read_features(model, passages, run.hardware, settings.words, kept)
        frozen = ranks.on_first(partial(frozen_fit, run, features, model.classifier.in_features))
        note(show_epoch(frozen.line))
        start = ranks.on_first(partial(starting_head, run, features, model.classifier.in_features)) if plan else None
        del features

    log = fine_tune_with_machines(run, model, start, kept) if plan else []
    ranks.on_first(partial(conclude, run, model, frozen, log))


def judges(run: Run) -> list[Document]:
    return run.splits["val"] or run.splits["test"]


def taught(run: Run, held_out: tuple[str, ...] = ("test",)) -> list[Document]:
    """The documents with machines' votes. Nothing that is held out comes back among them."""
    apart = [document for split in held_out for document in run.splits[split] if run.splits["train"]]
    texts = {document.text_key for document in apart if run.corpus.taught}
    queries = {document.query for document in apart if run.settings.split_by == "query"}
    return [
        document for document in run.corpus.taught if document.text_key not in texts and document.query not in queries
    ]


def read_features(
    model: Encoder, passages: Passages, hardware: Hardware, every_layer: bool, kept: LowerHalf | None = None
) -> Features:
    """The processes share the documents out."""
    ids, reader = hardware.ranks.shard(list(passages)), prepared(model, hardware)
    read = partial(features_of, reader, every_layer=every_layer, kept=kept)
    own = dict(zip(ids, read_documents(reader, [passages[id] for id in ids], hardware, read), strict=True))
    features = {id: rows for shard in hardware.ranks.gather(own) for id, rows in shard.items()}
    if not all(np.isfinite(rows).all() for rows in features.values()):
        raise Diverged("the encoder's output is NaN")
    return features


def frozen_fit(run: Run, features: Features, width: int) -> Fitted:
    """It is epoch 0. Its losses are those of left-out predictions."""
    lesson = Lesson(run.learnt, taught(run), run.corpus.labels, run.settings)
    head = fit_frozen(lesson, lesson.vectors(features, run.passages), width, run.settings)
    readout = head.readout()

    def probabilities(documents: list[Document]) -> np.ndarray:
        found = (head.predict(d, run.passages[d.id], features[d.id] @ readout, run.corpus.labels) for d in documents)
        return np.array([list(prediction.probabilities.values()) for prediction in found])

    assert head.model.left_out is not None
    held_out, left_out = probabilities(judges(run)), softmax(head.model.left_out[: len(lesson.voted)])
    loss = cross_entropy(held_out, judges_targets(run))
    line = {"epoch": 0, "step": 0, "train_loss": cross_entropy(left_out, lesson.counts), "val_loss": loss}
    if lesson.machine_weight is not None:
        line["machine_weight"] = lesson.machine_weight
    if run.settings.approach == "personal":
        train, val = run.splits["train"] or run.splits["test"], run.splits["val"]
        head = replace(head, departures=fit_departures(train, probabilities(train), val, held_out, run.corpus.labels))
    return Fitted(head, line, held_out, loss)


def judges_targets(run: Run) -> np.ndarray:
    """(N, K), which are the approach's own."""
    every, own = (summed_targets(documents, run.corpus.labels, run.settings) for documents in (run.learnt, judges(run)))
    return own * label_weights(every.sum(0), run.settings)


def starting_head(run: Run, features: Features, width: int) -> Head:
    """Fine-tuning from a random last layer spends its first steps bending the encoder to suit that layer."""
    settings = replace(run.settings, words=False, calibrate=False)
    lesson = Lesson(run.splits["train"], taught(run, ("val", "test")), run.corpus.labels, settings)
    head = fit_frozen(lesson, lesson.vectors(features, run.passages), width, settings)
    # Features that differ little between documents get weights of a hundred times the usual size. Through those, the
    # first step would move every logit by more than the whole fit is worth.
    steepness = max(1, np.square(head.classifier).sum(1).mean() ** 0.5 / STEEPEST) if settings.soften_head else 1
    return replace(head, classifier=head.classifier / steepness, classifier_bias=head.classifier_bias / steepness)


def set_classifier(model: Encoder, head: Head) -> None:
    model.classifier.load_state_dict(
        {"weight": torch.tensor(head.classifier), "bias": torch.tensor(head.classifier_bias)}
    )


def plan_for(run: Run, machine_weight: float) -> Plan:
    settings, labels = run.settings, run.corpus.labels
    plan = make_plan(run.splits, run.passages, labels, settings)
    weights, examples = label_weights(np.sum([own.target for own in plan.examples], axis=0), settings), plan.examples
    if machine_weight:
        further = training_examples(
            taught(run, ("val", "test")), run.passages, labels, replace(settings, approach="soft")
        )
        examples = examples + [own._replace(target=machine_weight * own.target) for own in further]
    examples = [
        own._replace(target=own.target * weights, size=own.size if settings.batch_by == "votes" else 1)
        for own in examples
    ]
    return Plan(settings, examples, [(chunks, target * weights) for chunks, target in plan.validation])


def fine_tune_with_machines(
    run: Run, model: Encoder, start: Head | None, kept: LowerHalf | None
) -> list[dict[str, float]]:
    """Each weight of machines' votes is a training of its own, and people's validation votes choose among them."""
    settings, weights = run.settings, MACHINE_WEIGHTS if taught(run, ("val", "test")) else MACHINE_WEIGHTS[:1]

    def starting_state(model: Encoder) -> State:
        if start:
            set_classifier(model, start)
        if settings.freeze_lower_half:  # and the embeddings under it, so that the backward pass stops half way
            embeddings = takewhile(lambda part: part is not model.layers, model.children())
            for part in (*embeddings, *model.layers[: len(model.layers) // 2]):
                part.requires_grad_(False)
        model.word.requires_grad_(not settings.freeze_words)
        state = run.initial_state(model.train(settings.dropout))
        return replace(state, forward=from_kept(model, kept)) if kept else state

    state, tags = run.restored(starting_state(model))
    resumed = weights.index(tags.get("machine_weight", 0))
    for number, weight in enumerate(weights[resumed:], resumed):
        if number > resumed:
            if state.best.get("machine_weight", 0) < weights[number - 1]:  # a little did harm, as more would
                break
            state = replace(starting_state(run.load_base(0 if start else settings.seed)), log=state.log)
        pool = logit_mean if settings.pool_logits else weighted_mean
        run.fine_tune(state, plan_for(run, weight), pool, **({"machine_weight": weight} if weights[1:] else {}))
    return state.log


def tuned_fit(run: Run, line: dict[str, float], frozen: Fitted | None) -> Fitted:
    """What follows fine-tuning: a temperature, words, and annotators."""
    settings, labels, val = run.settings, run.corpus.labels, run.splits["val"]
    model = prepared(load_encoder(run.job.folder, len(labels), kinds=KINDS).to(run.hardware.device), run.hardware)

    def pooled(documents: list[Document]) -> np.ndarray:
        chunks = [run.passages[document.id] for document in documents]
        pool = logit_mean if settings.pool_logits else weighted_mean
        return np.stack(list(map(pool, chunk_probabilities(model, chunks, run.hardware), chunks)))

    raw, counts = pooled(val), judges_targets(run)
    temperature = fit_temperature(raw, vote_counts(val, labels)) if settings.calibrate else 1.0
    classifier = (tensor.detach().cpu().numpy() for tensor in model.classifier.parameters())
    head = Head(next(classifier), next(classifier), temperature, settings.pool_logits).with_chunks_alone()
    held_out = tempered(raw, temperature)
    if settings.calibrate:
        note(f"temperature {temperature:g}, fitted on {len(val):,} validation documents")
    if settings.words:
        if frozen:
            head = replace(head, vocabulary=frozen.head.vocabulary, rival=frozen.head.rival, marks=frozen.head.marks)
        else:
            head, _ = Lesson(run.learnt, taught(run), labels, settings).with_words(head)
        head, held_out = blended(head, raw, val, counts)
    if settings.approach == "personal":  # without the words, which know their training votes by heart
        train = run.splits["train"]
        head = replace(
            head, departures=fit_departures(train, tempered(pooled(train), temperature), val, held_out, labels)
        )
    # Choosing the epoch, and each slope, flatters validation by about one document's worth (Akaike, 1974).
    return Fitted(head, line, held_out, cross_entropy(held_out, counts) + (2 + settings.words) / len(val))


def conclude(run: Run, model: Encoder, frozen: Fitted | None, log: list[dict[str, float]]) -> None:
    """Fine-tuning is kept only where it beats the frozen encoder's head on validation."""
    folder, fits = run.job.folder, [frozen] if frozen else []
    if log:
        fits.append(tuned_fit(run, min(log, key=lambda line: line["val_loss"]), frozen))
    fitted = min(fits, key=lambda own: own.loss)
    head = without_inherited(fitted.head, run.learnt + taught(run), run.encoded.inherited)
    if fitted is frozen:
        model = run.load_base(0) if log else model
        set_classifier(model, head)
        save_weights(model, folder)
    if run.settings.fit_head or run.settings.words:
        with replacing(folder / HEAD) as scratch:
            save_file(head.tensors(), scratch)
        run.record["head_files"] = [HEAD]
    write_log(folder, [frozen.line, *log] if frozen else log)
    write_departures(folder, head.departures)
    run.record["temperature"] = head.temperature

    votes, guess = vote_counts(judges(run), run.corpus.labels), np.array(run.record["train_votes"], dtype=float)
    rivals = {"vote-shares": figures_of(np.tile(guess / guess.sum(), (len(votes), 1)), votes)}
    if head.rival:
        rivals["bag-of-words"] = figures_of(np.stack(list(map(fitted.head.rivals_probabilities, judges(run)))), votes)
    own = figures_of(fitted.held_out, votes)
    run.finish(fitted.line if run.splits["val"] else fitted.line | {"left_out": {"model": own, **rivals}})
    if sentence := no_good(own, rivals, len(votes)):
        note(f"on validation: {sentence}" if run.splits["val"] else sentence)


def without_inherited(head: Head, documents: list[Document], inherited: set[str]) -> Head:
    """Leaving a text out undoes nothing of what the base model or the teacher learnt from it."""
    if not inherited or not head.marks:
        return head
    dropped = {mark_of(document) for document in documents if text_mark(document.text) in inherited}
    return replace(head, marks={mark: row for mark, row in head.marks.items() if mark not in dropped})


def write_departures(folder: Path, departures: dict[str, Departure]) -> None:
    if departures:
        write_json(folder / ANNOTATORS, departures)
        note(f"{folder / ANNOTATORS} holds the ids and departures of {len(departures):,} annotators")
