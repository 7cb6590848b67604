"""The paper's Table 1 (section 3.2), and scores against the whole spread of votes.

Shapes: N documents, K labels. p is a prediction and q the share of votes. An undefined figure is NaN here, and
`defined` makes it None for JSON.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stance.numerics import ratio

TIE = -1  # in place of a label's number, where no label has a majority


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
            "cross_entropy": -(q * np.log(p.clip(min=1e-12))).sum(1),  # -sum q ln p
            "jsd": (entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2).clip(min=0),  # Jensen-Shannon, in bits
            "tvd": np.abs(p - q).sum(1) / 2,
        }

    @cached_property
    def entropies(self) -> np.ndarray:
        return np.stack([entropy(self.probabilities), entropy(self.shares)])  # (2, N)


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
