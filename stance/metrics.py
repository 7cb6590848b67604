"""The paper's Table 1, and scores against the whole spread of votes, on NumPy alone.

Shapes: N documents, K labels. p is a prediction and q the share of votes. An undefined figure is NaN inside this
module and None outside it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

RESAMPLES = 1000
AGREEMENT_LEVELS = ("unanimous", "strong", "weak", "tie", "single")


@dataclass(frozen=True)
class Outcomes:
    """A model's predictions beside the votes, for documents that have some."""

    votes: np.ndarray  # (N, K) counts
    probabilities: np.ndarray  # (N, K)
    predicted: np.ndarray  # (N,) a label's number
    confidence: np.ndarray  # (N,)

    @cached_property
    def gold(self) -> np.ndarray:
        """(N,) the majority label, or -1 where the top votes tie."""
        is_top = self.votes == self.votes.max(1, keepdims=True, initial=0)
        return np.where(is_top.sum(1) == 1, self.votes.argmax(1), -1)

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
    variances = mean(x * x, weights), mean(y * y, weights)
    return mean(x * y, weights) / np.sqrt(np.prod(variances)) if min(variances) > 1e-20 else np.nan


def class_scores(outcomes: Outcomes, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each label's scores, (K,), against the majority label. Ties are left out, and 0 / 0 is 0."""
    clear, labels = outcomes.gold >= 0, outcomes.votes.shape[1]
    gold, predicted, weights = outcomes.gold[clear], outcomes.predicted[clear], weights[clear]
    hits = np.bincount(gold, weights * (gold == predicted), labels)
    actual, claimed = np.bincount(gold, weights, labels), np.bincount(predicted, weights, labels)
    ratios = {"precision": (hits, claimed), "recall": (hits, actual), "f1": (2 * hits, actual + claimed)}
    return {key: top / np.where(bottom > 0, bottom, 1) for key, (top, bottom) in ratios.items()}


def scores(outcomes: Outcomes, weights: np.ndarray | None = None) -> dict[str, float]:
    """Every headline figure, with document i counted weights[i] times. That makes a resample just a set of weights."""
    weights = np.ones(len(outcomes.gold)) if weights is None else weights
    accuracy = mean(outcomes.predicted == outcomes.gold, weights * (outcomes.gold >= 0))
    # Macro averages run over the labels that are some document's majority: the same ones in every resample.
    present = np.isin(np.arange(outcomes.votes.shape[1]), outcomes.gold) & ~np.isnan(accuracy)
    return {
        "accuracy": accuracy,
        **{key: mean(values, present) for key, values in class_scores(outcomes, weights).items()},
        **{key: mean(values, weights) for key, values in outcomes.per_document.items()},
        "entropy_correlation": correlation(outcomes.entropies, weights),
    }


def resamples(groups: list[str], count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """The bootstrap: (N,) weights from drawing whole groups, such as the documents of one text, with replacement."""
    names, group_of = np.unique(groups, return_inverse=True)
    generator = np.random.default_rng(0)
    for _ in range(count if len(names) > 1 else 0):
        yield np.bincount(generator.integers(len(names), size=len(names)), minlength=len(names))[group_of]


def agreement_levels(outcomes: Outcomes) -> np.ndarray:
    """(N,) by the top label's share of the votes: all, at least three quarters, fewer, a tie, or a lone vote."""
    top = outcomes.shares.max(1, initial=0)
    tests = [outcomes.votes.sum(1) == 1, outcomes.gold < 0, top == 1, top >= 0.75]
    return np.select(tests, ["single", "tie", "unanimous", "strong"], "weak")


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def evaluate(outcomes: Outcomes, labels: list[str], queries: list[str], groups: list[str]) -> dict[str, Any]:
    """The object that `eval --json` prints."""
    gold, predicted = outcomes.gold, outcomes.predicted
    headline, draws = scores(outcomes), [scores(outcomes, weights) for weights in resamples(groups)]
    by_class = class_scores(outcomes, np.ones(len(gold)))
    confusion = np.zeros((len(labels), len(labels)), dtype=int)  # rows are the majority label
    np.add.at(confusion, (gold[gold >= 0], predicted[gold >= 0]), 1)

    def interval(key: str) -> list[float] | None:
        values = [draw[key] for draw in draws if not np.isnan(draw[key])]
        return np.percentile(values, [2.5, 97.5]).tolist() if values else None

    def breakdown(names: list[str]) -> dict[str, dict[str, Any]]:
        members: dict[str, list[int]] = {}
        for i, name in enumerate(names):
            members.setdefault(name, []).append(i)
        return {
            name: {
                "n": len(rows),
                "accuracy": defined(mean(predicted[rows] == gold[rows], gold[rows] >= 0)),
                "confidence": float(outcomes.confidence[rows].mean()),
            }
            for name, rows in sorted(members.items())
        }

    levels = breakdown(agreement_levels(outcomes).tolist())
    return {
        "documents": len(gold),
        "ties": int((gold < 0).sum()),
        **{key: defined(value) for key, value in headline.items()},
        "per_class": {
            label: {"n": int(confusion[k].sum())} | {key: float(values[k]) for key, values in by_class.items()}
            for k, label in enumerate(labels)
        },
        "confusion": {"labels": labels, "matrix": confusion.tolist()},
        "by_query": breakdown(queries),
        "by_agreement": {level: levels[level] for level in AGREEMENT_LEVELS if level in levels},
        "intervals": {key: interval(key) for key in headline},
    }
