"""The settings -> the examples, the model's state and the loop. Each part of a recipe is switched on here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from typing import Any

import numpy as np
from torch import Tensor

from stance.console import InputError
from stance.model.encoder import Encoder
from stance.model.hardware import Hardware
from stance.paper.documents import Document, Splits
from stance.scoring.calibration import logit_mean
from stance.scoring.pooling import weighted_mean
from stance.settings import Settings
from stance.text.passages import Passage
from stance.training.batches import validation_steps
from stance.training.loop import State, add_gradient, initial_state
from stance.training.perspectives import DocumentExample, Example, training_examples, validation_examples
from stance.training.pooled import add_pooled_gradient, document_examples
from stance.training.shortcuts import UsedWords

Passages = Mapping[str, list[Passage]]  # a document's id -> its chunks


@dataclass(frozen=True)
class Plan:
    """All that is to be learnt, and from what."""

    settings: Settings
    labels: list[str]
    splits: Splits
    passages: Passages
    label_weights: np.ndarray  # (K,) all 1, but under --balance
    examples: list[Example] | list[DocumentExample]
    validation: list[DocumentExample]
    steps: int
    gradient: Callable[..., Tensor]
    pool: Callable[..., np.ndarray]
    taught: list[Document]  # those for training that have machines' votes
    machine_weight: float = 0.0

    def machine_target(self, document: Document) -> np.ndarray:
        target = np.zeros(len(self.labels), dtype=np.float32)
        for vote in document.votes:
            target[self.labels.index(vote.label)] += self.machine_weight * vote.weight
        return target * self.label_weights

    @property
    def passages_to_learn(self) -> Passages:
        documents = self.splits["train"] + self.splits["val"] + self.taught
        return {document.id: self.passages[document.id] for document in documents}


def make_plan(
    splits: Splits, passages: Passages, labels: list[str], settings: Settings, further: Sequence[Document] = ()
) -> Plan:
    """`further` are the documents that only machines voted on."""
    train, val = ([passages[document.id] for document in splits[split]] for split in ("train", "val"))
    make_examples = document_examples if settings.pool_logits else training_examples
    examples: list[Any] = make_examples(splits["train"], train, labels, settings)
    validation = validation_examples(splits["val"], val, labels, settings)
    if not examples or not validation:
        split = "validation" if examples else "training"
        raise InputError(f"the votes tie on every {split} document, so the baseline has none. Give --break-ties")

    weights = np.ones(len(labels), dtype=np.float32)
    if settings.balance:
        weights = balancing_weights(np.sum([example.target for example in examples], axis=0))
        examples = [replace(example, target=example.target * weights) for example in examples]
        validation = [replace(document, target=document.target * weights) for document in validation]
    steps = validation_steps(examples, settings)[-1] if settings.fine_tune else 0
    gradient = add_pooled_gradient if settings.pool_logits else add_gradient
    pool = logit_mean if settings.pool_logits else weighted_mean
    return Plan(
        settings,
        labels,
        splits,
        passages,
        weights,
        examples,
        validation,
        steps,
        gradient,
        pool,
        taught(splits, further, settings),
    )


def taught(splits: Splits, further: Sequence[Document], settings: Settings) -> list[Document]:
    """Nothing that validation or the test holds out comes back with a machine's vote."""
    held_out = splits["val"] + splits["test"] if further else []
    texts = {document.text_key for document in held_out}
    queries = {document.query for document in held_out if settings.split_by == "query"}
    further = [document for document in further if document.text_key not in texts and document.query not in queries]
    return further


def balancing_weights(votes: np.ndarray) -> np.ndarray:
    """(K,) such that every label's training votes weigh the same in all. A label with none keeps the weight 1."""
    mean = votes.sum() / np.count_nonzero(votes)
    return (mean / np.where(votes > 0, votes, mean)).astype(np.float32)


def freeze_lower_half(model: Encoder) -> None:
    """And the embeddings under it, so that the backward pass stops half way."""
    embeddings = takewhile(lambda part: part is not model.layers, model.children())
    for part in (*embeddings, *model.layers[: len(model.layers) // 2]):
        part.requires_grad_(False)


def starting_state(model: Encoder, plan: Plan, hardware: Hardware) -> State:
    settings = plan.settings
    model.word = UsedWords(model.word.weight.to(hardware.device), chain.from_iterable(plan.passages_to_learn.values()))
    if settings.freeze_lower_half:
        freeze_lower_half(model)
    model.word.requires_grad_(not settings.freeze_words)
    return replace(initial_state(model, hardware), has_dropout=settings.dropout)
