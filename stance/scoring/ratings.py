"""Labels that are points on a scale, where 4 is nearer to 5 than 1 is.

Shapes: N documents, K labels. `values` is (K,), each label's number, in the labels' stored order.
"""

import re
from collections.abc import Callable, Collection

import numpy as np

from stance.paper.scoring import Outcomes, correlation, mean

RATING = re.compile(r"[-+]?(\d{1,15}(\.\d*)?|\.\d+)", re.ASCII)


def scale_of(labels: Collection[str]) -> np.ndarray | None:
    """The labels' values, where there are three or more and all are numbers."""
    if len(labels) >= 3 and all(map(RATING.fullmatch, labels)):
        return np.array([float(label) for label in labels])
    return None


def in_reading_order(labels: Collection[str]) -> list[str]:
    """For tables: 2 before 10. A model's own order is the alphabet's, and stays so."""
    return list(labels) if scale_of(labels) is None else sorted(labels, key=float)


def mean_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each value's rank, where value i stands weights[i] times and equal values share their mean rank."""
    _, place = np.unique(values, return_inverse=True)
    sizes = np.bincount(place, weights)
    return (sizes.cumsum() - sizes / 2)[place]


def interval_alpha(counts: np.ndarray, values: np.ndarray) -> float | None:
    """Krippendorff's alpha, 1 - D_o / D_e, where two votes disagree by the square of their difference.

    The mean squared difference between two of a set's votes is twice their sample variance.
    """

    def variances(counts: np.ndarray) -> np.ndarray:
        votes = counts.sum(1)
        means = counts @ values / votes
        return (counts * (values - means[:, None]) ** 2).sum(1) / (votes - 1)

    counts = counts[counts.sum(1) > 1]
    if len(set(values[counts.sum(0) > 0])) < 2:
        return None
    within = np.average(variances(counts), weights=counts.sum(1))
    return float(1 - within / variances(counts.sum(0, keepdims=True))[0])


def ordinal_alpha(counts: np.ndarray, values: np.ndarray) -> float | None:
    """The same on the labels' ranks among all the votes, so that only their order matters."""
    return interval_alpha(counts, mean_ranks(values, counts[counts.sum(1) > 1].sum(0)))


def rating_scorer(outcomes: Outcomes, values: np.ndarray) -> Callable[[np.ndarray], dict[str, float]]:
    """The scores, as a function of the documents' weights in a resample."""
    expected, mean_vote = outcomes.probabilities @ values, (outcomes.shares @ values).round(12)  # (N,)
    # Wasserstein's distance on a line is the area between the two cumulative distributions.
    order = values.argsort()
    gaps = (outcomes.probabilities - outcomes.shares)[:, order].cumsum(1)[:, :-1]  # (N, K - 1)
    distances = np.abs(gaps) @ np.diff(values[order])

    def score(weights: np.ndarray) -> dict[str, float]:
        ranks = np.stack([mean_ranks(expected, weights), mean_ranks(mean_vote, weights)])
        return {
            "mae": mean(np.abs(expected - mean_vote), weights),
            "spearman": correlation(ranks, weights),
            "wasserstein": mean(distances, weights),
        }

    return score
