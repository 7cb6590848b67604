"""The settings -> the examples, the model's state and the loop. Each part of a recipe is switched on here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
from torch import Tensor

from stance.config import Settings
from stance.data.splits import Splits
from stance.errors import InputError
from stance.model.hardware import Hardware
from stance.model.kinds import Encoder
from stance.scoring.calibration import logit_mean
from stance.scoring.pooling import weighted_mean
from stance.text.passages import Passage
from stance.training.batches import validation_steps
from stance.training.loop import State, add_gradient, initial_state
from stance.training.perspectives import DocumentExample, Example, passages_of, training_examples, validation_examples
from stance.training.pooled import add_pooled_gradient, document_examples
from stance.training.shortcuts import UsedWords


@dataclass(frozen=True)
class Plan:
    examples: list[Example] | list[DocumentExample]
    validation: list[DocumentExample]
    steps: int
    gradient: Callable[..., Tensor]
    pool: Callable[..., np.ndarray]


def make_plan(splits: Splits, passages: dict[str, list[list[Passage]]], labels: list[str], settings: Settings) -> Plan:
    """`passages` has each split's documents' chunks."""
    make_examples = document_examples if settings.pool_logits else training_examples
    examples: list[Any] = make_examples(splits["train"], passages["train"], labels, settings)
    validation = validation_examples(splits["val"], passages["val"], labels, settings)
    if not examples or not validation:
        split = "validation" if examples else "training"
        raise InputError(f"the votes tie on every {split} document, so the baseline has none. Give --break-ties")

    if settings.balance:
        weights = balancing_weights(np.sum([example.target for example in examples], axis=0))
        examples = [replace(example, target=example.target * weights) for example in examples]
        validation = [replace(document, target=document.target * weights) for document in validation]
    steps = validation_steps(examples, settings)[-1] if settings.fine_tune else 0
    if settings.pool_logits:
        return Plan(examples, validation, steps, add_pooled_gradient, logit_mean)
    return Plan(examples, validation, steps, add_gradient, weighted_mean)


def balancing_weights(votes: np.ndarray) -> np.ndarray:
    """(K,) such that every label's training votes weigh the same in all. A label with none keeps the weight 1."""
    mean = votes.sum() / np.count_nonzero(votes)
    return (mean / np.where(votes > 0, votes, mean)).astype(np.float32)


def freeze_lower_half(model: Encoder) -> None:
    """And the embeddings under it, so that the backward pass stops half way."""
    embeddings = takewhile(lambda part: part is not model.layers, model.children())
    for part in (*embeddings, *model.layers[: len(model.layers) // 2]):
        part.requires_grad_(False)


def starting_state(model: Encoder, plan: Plan, settings: Settings, hardware: Hardware) -> State:
    passages = (passage for example in (*plan.examples, *plan.validation) for passage in passages_of(example))
    model.word = UsedWords(model.word.weight, passages)
    if settings.freeze_lower_half:
        freeze_lower_half(model)
    model.word.requires_grad_(not settings.freeze_words)
    return replace(initial_state(model, hardware), has_dropout=settings.dropout)
