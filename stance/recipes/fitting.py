"""Votes, and what a frozen encoder makes of their documents -> a head. It needs NumPy alone.

Every document that is learnt from gets a prediction that left its text out. Those predictions fit the softmax, and
stand in for validation. Shapes: N documents, of which one has M chunks; F features; K labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from stance.console import InputError
from stance.numerics import logs_of, softmax
from stance.paper.documents import Document, vote_counts
from stance.paper.passages import Passages, weighted_mean
from stance.paper.perspectives import targets
from stance.paper.scoring import surprisal
from stance.recipes.head import Head, Linear, mark_of, tempered
from stance.recipes.process import BLOCK, Rows, fit_process, fit_softmax
from stance.recipes.settings import Settings
from stance.recipes.words import Bags, learn_vocabulary
from stance.tables import text_mark

COLDEST, HOTTEST = 0.25, 8.0
PRIOR_DOCUMENTS = 2  # how much a temperature of 1 weighs against held-out documents


class Vectors:
    """The first `width` of each document's features, standardised, as process.py takes them, a part at a time."""

    def __init__(self, rows: Sequence[np.ndarray], width: int | None = None) -> None:
        self.rows = [row[:width] for row in rows]
        self.parts = np.array_split(np.arange(len(rows)), -(-len(rows) // BLOCK))
        sample = np.stack(self.rows[:: len(self.parts)])
        self.mean, spread = sample.mean(0), sample.std(0)
        least = 0.05 * spread.mean() + 1e-12  # a feature that barely moves would get a huge weight
        self.scale = 1 / spread.clip(min=least) / len(spread) ** 0.5

    def standard(self, documents: np.ndarray) -> np.ndarray:
        return (np.stack([self.rows[number] for number in documents]) - self.mean) * self.scale

    def gram(self, documents: np.ndarray) -> np.ndarray:
        x = self.standard(documents)
        return x @ x.T

    def times(self, weight: np.ndarray) -> np.ndarray:
        return np.concatenate([self.standard(part) @ weight for part in self.parts])

    def transposed_times(self, alpha: np.ndarray) -> np.ndarray:
        return np.sum([self.standard(part).T @ alpha[part] for part in self.parts], axis=0)


class Lesson:
    """What a head learns from: people's documents with the approach's targets, then those that machines voted on."""

    def __init__(self, voted: list[Document], taught: list[Document], labels: list[str], settings: Settings) -> None:
        counts = summed_targets(voted, labels, settings)
        if not counts.any():
            raise InputError("the votes tie on every training document, so the baseline has none. Give --break-ties")
        self.voted, self.labels, self.counts = voted, labels, counts * label_weights(counts.sum(0), settings)

        each_row = self.voted + taught
        place: dict[str, int] = {}  # of each document, which people and machines may both have voted on
        document = np.array([place.setdefault(own.key, len(place)) for own in each_row])
        self.first_rows = np.unique(document, return_index=True)[1]
        self.documents = [each_row[row] for row in self.first_rows]
        text = np.unique([text_mark(own.text) for own in self.documents], return_inverse=True)[1][document]
        # A document that the approach drops still needs its prediction. It is as if a machine had all but abstained.
        is_machine = np.append(~counts.any(1), np.ones(len(taught), dtype=bool))
        self.rows = Rows(document, text, np.concatenate([counts, vote_counts(taught, labels)]) + 1e-9, is_machine)
        self.machine_weight: float | None = None  # of a vote, where a person's is 1, in the latest fit

    def fit(self, vectors: Vectors | None, bags: Bags | None) -> Linear:
        posterior = fit_process([kernel for kernel in (vectors, bags) if kernel], self.rows)
        if len(self.rows.text) > len(self.voted):
            self.machine_weight = float(posterior.variances[-2] / posterior.variances[-1])
        [slope], offset = fit_softmax(posterior.left_out[None, : len(self.voted)], self.counts)
        linear = Linear(
            bias=slope * posterior.bias + offset, left_out=slope * posterior.left_out[self.first_rows] + offset
        )
        if vectors:  # the stored weights read the features as they come
            weight = slope * posterior.weights[0] * vectors.scale[:, None]
            linear = replace(linear, features=weight, bias=linear.bias - vectors.mean @ weight)
        return replace(linear, words=(slope * posterior.weights[-1]).astype(np.float32)) if bags else linear

    def with_words(self, head: Head) -> tuple[Head, Bags]:
        """It gains the bag of words alone, as its rival."""
        vocabulary = learn_vocabulary(self.documents, len(self.labels))
        bags = Bags(vocabulary, self.documents)
        return replace(head, vocabulary=vocabulary, rival=self.fit(None, bags), marks=self.marks()), bags

    def marks(self) -> dict[int, int]:
        return {mark_of(document): row for row, document in enumerate(self.documents)}

    def vectors(self, features: Mapping[str, np.ndarray], passages: Passages) -> list[np.ndarray]:
        """(F,) for each document, from its chunks' (M, F)."""
        chunks = ((features[document.id], passages[document.id]) for document in self.documents)
        return [rows[0] if len(own) == 1 else weighted_mean(rows, own).astype(np.float32) for rows, own in chunks]


def fit_frozen(lesson: Lesson, vectors: list[np.ndarray], width: int, settings: Settings) -> Head:
    """The classifier reads the first `width` features. With --words, the document's head reads all, and the words."""
    last = lesson.fit(Vectors(vectors, width), None)
    assert last.features is not None and last.left_out is not None
    temperature = 1.0
    if settings.calibrate:
        temperature = fit_temperature(
            softmax(last.left_out[: len(lesson.voted)]), vote_counts(lesson.voted, lesson.labels)
        )
    model = Linear(0.0, last.features / temperature, None, last.bias / temperature, last.left_out / temperature)
    classifier = last.features.T.astype(np.float32), last.bias.astype(np.float32)
    head = Head(*classifier, temperature, settings.pool_logits, model, marks=lesson.marks())
    if not settings.words:
        return head
    head, bags = lesson.with_words(head)
    return replace(head, model=lesson.fit(Vectors(vectors), bags))


def blended(head: Head, pooled: np.ndarray, documents: list[Document], counts: np.ndarray) -> tuple[Head, np.ndarray]:
    """A fine-tuned encoder and the bag of words, each with the slope that suits these documents; and their (N, K)."""
    assert head.rival and head.rival.words is not None
    scores = logs_of(np.stack([pooled, [head.rivals_probabilities(document) for document in documents]])) / 2
    slopes, offset = fit_softmax(scores, counts)
    a, b = (slopes / 2).tolist()
    head = replace(head, model=Linear(a, words=b * head.rival.words, bias=b * head.rival.bias + offset))
    return head, softmax(np.tensordot(slopes, scores, 1) + offset)


def by_words_alone(learnt: list[Document], documents: list[Document], labels: list[str]) -> np.ndarray:
    """(N, K) from a bag of words that has learnt every vote."""
    head, _ = Lesson(learnt, [], labels, Settings(approach="soft")).with_words(Head(np.zeros(0), np.zeros(0)))
    return np.stack([head.rivals_probabilities(document) for document in documents])


def summed_targets(documents: list[Document], labels: list[str], settings: Settings) -> np.ndarray:
    """(N, K), with zeros where the approach drops a document."""
    rows = [sum(targets(document, labels, settings), np.zeros(len(labels))) for document in documents]
    return np.reshape(rows, (len(documents), len(labels)))


def label_weights(votes: np.ndarray, settings: Settings) -> np.ndarray:
    """(K,). Under --balance, every label's votes weigh the same in all. A label with none keeps the weight 1."""
    mean = votes.sum() / np.count_nonzero(votes)
    return (mean / np.where((votes > 0) & settings.balance, votes, mean)).astype(np.float32)


def cross_entropy(p: np.ndarray, counts: np.ndarray) -> float:
    """Per vote."""
    return float((counts * surprisal(p)).sum() / counts.sum())


def fit_temperature(probabilities: np.ndarray, votes: np.ndarray) -> float:
    """The one with the least cross-entropy against the documents' shares of all votes (Guo et al., 2017).

    A few documents that are all right would drive it to zero, so a pull towards 1 is added, which many outweigh.
    That pull is nothing at 1, which is among the candidates: so the cross-entropy never rises.
    """
    shares = votes / votes.sum(1, keepdims=True)

    def cost(temperature: float) -> float:
        loss = len(shares) * cross_entropy(tempered(probabilities, temperature), shares)
        return loss + PRIOR_DOCUMENTS * np.log(temperature) ** 2

    return min([1.0, *np.geomspace(COLDEST, HOTTEST, 350).round(3).tolist()], key=cost)
