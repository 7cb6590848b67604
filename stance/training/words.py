"""--words: fitting model/word_model.py to the votes, by logistic regression. A student can skip this file.

Shapes: N documents; V slots of the bag that training met; K labels.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stance.model.word_model import Vocabulary, WordModel
from stance.numerics import logs_of
from stance.paper.documents import Document
from stance.text.bags import SLOTS, bag_of
from stance.training.head import documents_and_targets
from stance.training.machines import weights_to_try, with_machine_weight
from stance.training.plan import Plan

STRENGTHS = (1.0, 4.0, 16.0, 64.0)  # scikit-learn's C
MOST_BYTES = 45_000_000  # of a checkpoint's words, over all its folds
MOST_ENTRIES = 200_000_000  # in the training documents' bags. Beyond that, a random part of them is used
BLOCK = 2_000  # documents in one sparse matrix


def learn_vocabulary(documents: Sequence[Document], most: int) -> tuple[Vocabulary, int]:
    """The commonest slots, and how many documents fit in memory. Only a word counts though just one document has it."""
    has_queries = len({document.query for document in documents}) > 1
    frequency, entries, used = np.zeros((4 if has_queries else 2) * SLOTS, dtype=np.int32), 0, 0
    while used < len(documents) and entries < MOST_ENTRIES:
        slots, _ = bag_of(documents[used].text, documents[used].query if has_queries else None)
        frequency[slots] += 1
        entries, used = entries + len(slots), used + 1
    slots = np.flatnonzero(frequency)
    slots = slots[(frequency[slots] > 1) | (slots < SLOTS)]
    slots = np.sort(slots[np.argsort(-frequency[slots], kind="stable")[:most]]) if len(slots) else np.zeros(1, int)
    rarity = np.log((1 + used) / (1 + frequency[slots])) + 1
    return Vocabulary(slots.astype(np.int32), rarity.astype(np.float32), has_queries), used


class Bags:
    """A sparse (N, V) matrix, with the two products that a gradient needs."""

    def __init__(self, vocabulary: Vocabulary, documents: Sequence[Document]) -> None:
        self.width, self.blocks = len(vocabulary), []
        for start in range(0, len(documents), BLOCK):
            columns, values = zip(*map(vocabulary.row, documents[start : start + BLOCK]), strict=True)
            self.blocks.append((np.concatenate(columns), np.concatenate(values), np.array(list(map(len, columns)))))

    def times(self, weight: Tensor) -> Tensor:
        """(V, K) -> (N, K)"""
        products = []
        for columns, values, lengths in self.blocks:
            starts = torch.from_numpy(lengths.cumsum() - lengths).int()
            products.append(
                F.embedding_bag(
                    torch.from_numpy(columns), weight, starts, mode="sum", per_sample_weights=torch.from_numpy(values)
                )
            )
        return torch.cat(products)

    def transposed_times(self, errors: np.ndarray) -> Tensor:
        """(N, K) -> (V, K). Each row of `errors` adds up to zero, so the last label's column follows from the rest."""
        total = np.zeros((errors.shape[1], self.width))
        for start, (columns, values, lengths) in zip(range(0, len(errors), BLOCK), self.blocks, strict=True):
            for label, own in enumerate(errors[start : start + BLOCK].T[:-1]):
                total[label] += np.bincount(columns, values * own.repeat(lengths), self.width)
        total[-1] = -total.sum(0)
        return torch.from_numpy(total.T.astype(np.float32, order="C"))


def fit_words(
    train: Sequence[Document], votes: np.ndarray, val: Sequence[Document], val_votes: np.ndarray, folds: int = 1
) -> WordModel:
    """`votes` is (N, K). Validation chooses the strength; each fit starts from the one before."""
    order, labels = sorted(range(len(train)), key=lambda row: train[row].key), votes.shape[1]
    vocabulary, used = learn_vocabulary([train[row] for row in order], MOST_BYTES // folds // (8 + 4 * labels))
    bags, val_bags = Bags(vocabulary, [train[row] for row in order[:used]]), Bags(vocabulary, val)
    targets = torch.from_numpy(votes[order[:used]] / votes.sum(1).mean())
    weight, bias = torch.zeros(len(vocabulary), labels), torch.zeros(labels)
    best, least_loss = None, math.inf
    for strength in STRENGTHS:
        fit_in_place(bags, targets, strength, weight, bias)
        loss = -float((val_votes * (val_bags.times(weight) + bias).log_softmax(1).numpy()).sum())
        if best and loss >= least_loss:
            break
        best, least_loss = WordModel(vocabulary, weight.numpy().copy(), bias.numpy().copy()), loss
    assert best
    return best


def fit_in_place(bags: Bags, targets: Tensor, strength: float, weight: Tensor, bias: Tensor) -> None:
    """sum_n CE_n + |W|^2 / (2 strength), in place."""
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=100,
        history_size=6,
        tolerance_change=1e-6 * len(targets),
        line_search_fn="strong_wolfe",
    )

    def cost() -> Tensor:
        logs = (bags.times(weight) + bias).double().log_softmax(1)
        errors = logs.exp() * targets.sum(1, keepdim=True) - targets
        weight.grad = bags.transposed_times(errors.numpy()) + weight / strength
        bias.grad = errors.sum(0).float() + 2e-3 * bias  # the slight pull is for a label with no training vote
        return -(targets * logs).sum() + weight.square().sum() / (2 * strength) + 1e-3 * bias.square().sum()

    optimizer.step(cost)


def fit_words_to(plan: Plan) -> tuple[WordModel, np.ndarray]:
    """On the approach's own targets. Returns their shares too, none of which is zero."""
    val, val_votes = documents_and_targets(plan, "val")
    models = [
        fit_words(
            *documents_and_targets(with_machine_weight(plan, weight), "train"),
            val,
            val_votes,
            plan.settings.cross_fit or 1,
        )
        for weight in weights_to_try(plan)
    ]
    if len(models) > 1:
        models.sort(key=lambda model: -(val_votes * logs_of(model.probabilities(val))).sum())
    votes = documents_and_targets(plan, "train")[1].sum(0) + 0.01
    return models[0], votes / votes.sum()
