"""Chunks -> a prediction -> the paper's Table 1 (section 3.2), and scores against the whole spread of votes.

Shapes: N documents, of which one has M chunks; K labels. p is a prediction and q the share of votes. An undefined
figure is NaN here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stance.numerics import defined, ratio
from stance.paper.documents import Document, vote_counts
from stance.paper.passages import Passage, weighted_mean

TIE = -1  # in place of a label's number, where no label has a majority


@dataclass(frozen=True)
class ChunkPrediction:
    """What the model made of text[start:end], which has `tokens` tokens."""

    start: int
    end: int
    tokens: int
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Prediction:
    """A document's label, each label's probability, a confidence from 0 to 1, and the chunks that were read."""

    label: str
    probabilities: dict[str, float]
    confidence: float
    chunks: list[ChunkPrediction]


def pool_chunks(
    probabilities: np.ndarray,
    chunks: list[Passage],
    labels: list[str],
    pool: str = "mean",
    mean: np.ndarray | None = None,
) -> Prediction:
    """`probabilities` is (M, K). The label has the highest mean; with pool='vote', among those that win most chunks."""
    mean = weighted_mean(probabilities, chunks) if mean is None else mean  # (K,)
    candidates = np.arange(len(labels))
    if pool == "vote":
        wins = np.bincount(probabilities.argmax(1), minlength=len(labels))  # (K,)
        candidates = candidates[wins == wins.max()]

    def by_label(row: np.ndarray) -> dict[str, float]:
        return dict(zip(labels, row.tolist(), strict=True))

    return Prediction(
        label=labels[candidates[mean[candidates].argmax()]],
        probabilities=by_label(mean),
        confidence=float(weighted_mean(probabilities.max(1), chunks)),
        chunks=[
            ChunkPrediction(chunk.start, chunk.end, chunk.tokens, by_label(row))
            for chunk, row in zip(chunks, probabilities, strict=True)
        ],
    )


@dataclass(frozen=True)
class Outcomes:
    """A model's predictions beside the votes, for documents that have some."""

    votes: np.ndarray  # (N, K) counts
    probabilities: np.ndarray  # (N, K)
    predicted: np.ndarray  # (N,) a label's number
    confidence: np.ndarray  # (N,)

    @cached_property
    def gold(self) -> np.ndarray:
        """(N,) the majority label, or TIE where the top votes tie."""
        is_top = self.votes == self.votes.max(1, keepdims=True, initial=0)
        return np.where(is_top.sum(1) == 1, self.votes.argmax(1), TIE)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.votes / self.votes.sum(1, keepdims=True)

    @cached_property
    def per_document(self) -> dict[str, np.ndarray]:
        """The figures that are a plain mean over documents, each (N,)."""
        p, q = self.probabilities, self.shares
        return {
            "confidence": self.confidence,
            "cross_entropy": (q * surprisal(p)).sum(1),  # -sum q ln p
            "jsd": (entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2).clip(min=0),  # Jensen-Shannon, in bits
            "tvd": np.abs(p - q).sum(1) / 2,
        }

    @cached_property
    def entropies(self) -> np.ndarray:
        return np.stack([entropy(self.probabilities), entropy(self.shares)])  # (2, N)


def outcomes_of(documents: list[Document], predictions: Iterable[Prediction], labels: list[str]) -> Outcomes:
    probabilities = np.zeros((len(documents), len(labels)))
    predicted, confidence = np.zeros(len(documents), dtype=int), np.zeros(len(documents))
    for row, prediction in enumerate(predictions):
        probabilities[row] = [prediction.probabilities[label] for label in labels]
        predicted[row], confidence[row] = labels.index(prediction.label), prediction.confidence
    return Outcomes(vote_counts(documents, labels), probabilities, predicted, confidence)


def surprisal(p: np.ndarray) -> np.ndarray:
    """-ln p, kept finite where p is 0."""
    return -np.log(p.clip(min=1e-12))


def entropy(p: np.ndarray) -> np.ndarray:
    """H(p) = -sum p log2 p, with 0 log 0 = 0."""
    return -(p * np.log2(np.where(p > 0, p, 1))).sum(1)


def mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float((values * weights).sum() / weights.sum()) if weights.any() else np.nan


def correlation(xy: np.ndarray, weights: np.ndarray) -> float:
    """Pearson's r = cov(x, y) / sqrt(var x var y), for the two rows of `xy`."""
    x, y = (row - mean(row, weights) for row in xy)
    variance_x, variance_y = mean(x * x, weights), mean(y * y, weights)
    if variance_x > 1e-20 and variance_y > 1e-20:
        return mean(x * y, weights) / np.sqrt(variance_x * variance_y)
    return np.nan


def class_scores(outcomes: Outcomes, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each label's scores, (K,), against the majority label. Ties are left out."""
    clear, label_count = outcomes.gold != TIE, outcomes.votes.shape[1]
    gold, predicted, weights = outcomes.gold[clear], outcomes.predicted[clear], weights[clear]
    right = gold == predicted
    true_positives = np.bincount(gold[right], weights=weights[right], minlength=label_count)
    gold_counts = np.bincount(gold, weights=weights, minlength=label_count)
    predicted_counts = np.bincount(predicted, weights=weights, minlength=label_count)
    return {
        "precision": ratio(true_positives, predicted_counts),
        "recall": ratio(true_positives, gold_counts),
        "f1": ratio(2 * true_positives, gold_counts + predicted_counts),  # which is 2 P R / (P + R)
    }


def scores(outcomes: Outcomes, weights: np.ndarray | None = None) -> dict[str, float]:
    """Every headline figure, with document i counted weights[i] times. That makes a resample just a set of weights."""
    if weights is None:
        weights = np.ones(len(outcomes.gold))
    clear = outcomes.gold != TIE
    found = {"accuracy": mean((outcomes.predicted == outcomes.gold)[clear], weights[clear])}

    # Macro averages run over the labels that are some document's majority. A resample may lack a rare one.
    majority_labels = np.flatnonzero(np.bincount(outcomes.gold[clear], weights[clear]))
    for key, by_label in class_scores(outcomes, weights).items():
        found[key] = float(by_label[majority_labels].mean()) if len(majority_labels) else np.nan

    for key, by_document in outcomes.per_document.items():
        found[key] = mean(by_document, weights)
    found["entropy_correlation"] = correlation(outcomes.entropies, weights)
    return found


Figures = dict[str, float | None]


def figures_of(p: np.ndarray, votes: np.ndarray) -> Figures:
    """The scores of (N, K) probabilities."""
    return {key: defined(value) for key, value in scores(Outcomes(votes, p, p.argmax(1), p.max(1))).items()}


def no_good(model: Figures, references: Mapping[str, Figures], documents: int) -> str | None:
    """A sentence, where the model gains too little on a simple rival for the gain to be more than luck, or of use."""
    rivals = {
        "vote-shares": "guessing the vote shares without reading",
        "query-shares": "guessing each query's vote shares without reading",
        "bag-of-words": "counting words",
    }
    own = model["cross_entropy"]
    for name, rival in rivals.items():
        theirs = references.get(name, {}).get("cross_entropy")
        if own is None or theirs is None:
            continue
        least_gain = theirs * (0.01 if name == "bag-of-words" else max(0.03, 0.3 / documents**0.5))
        if own <= theirs - least_gain:
            continue
        sentence = (
            f"This model is {'hardly' if own < theirs else 'no'} better than {rival}: cross-entropy {own:.3f} against "
            f"{theirs:.3f}."
        )
        f1, their_f1 = model.get("f1") or 0, references[name].get("f1") or 0
        if f1 > their_f1 + 0.1:
            return (
                f"{sentence} Its labels are better (F1 {100 * f1:.1f} against {100 * their_f1:.1f}), but do not rely "
                f"on its probabilities."
            )
        return f"{sentence} {'The encoder adds little here.' if name == 'bag-of-words' else 'Do not rely on it.'}"
    return None
