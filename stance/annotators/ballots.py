"""Votes as arrays, and how much they agree (paper, section 2.1), as names or as points on a rating scale.

Everything goes by the list of votes, never by a table of documents and annotators, which would be nearly empty.
Shapes: V votes on N documents by A annotators, for K labels. An undefined figure is None.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stance.numerics import ratio
from stance.paper.documents import Document, vote_counts
from stance.paper.scoring import Outcomes, correlation, mean

RATING = re.compile(r"[-+]?(\d{1,15}(\.\d*)?|\.\d+)", re.ASCII)


@dataclass(frozen=True)
class Ballots:
    document: np.ndarray  # (V,)
    annotator: np.ndarray  # (V,) a place in `names`; len(names) stands for everyone who is not named
    label: np.ndarray  # (V,)
    names: list[str]
    counts: np.ndarray  # (N, K)

    @cached_property
    def own(self) -> np.ndarray:
        """(V,) numbers the sets of votes that are one person's on one document. Most have one vote."""
        person = np.where(self.annotator < len(self.names), self.annotator, -1 - np.arange(len(self.label)))
        return np.unique(person * len(self.counts) + self.document, return_inverse=True)[1]

    def others_sum(self, values: np.ndarray | None) -> np.ndarray:
        """(V,) -> (V,) for each vote, the sum over other people's votes on its document."""
        return np.bincount(self.document, values)[self.document] - np.bincount(self.own, values)[self.own]

    @cached_property
    def others(self) -> np.ndarray:
        """(V,) how many such votes there are."""
        return self.others_sum(None)

    def others_mean(self, values: np.ndarray) -> np.ndarray:
        """It is 0 where nobody else voted."""
        return ratio(self.others_sum(values), self.others)

    @cached_property
    def agreement(self) -> np.ndarray:
        """(V,) the share of those votes that are for the same label."""
        same = np.unique(self.own * self.counts.shape[1] + self.label, return_inverse=True)[1]
        return ratio(self.counts[self.document, self.label] - np.bincount(same)[same], self.others)

    def by_annotator(self, values: np.ndarray) -> np.ndarray:
        """(V,) -> (A,) each named annotator's sum."""
        return np.bincount(self.annotator, values, len(self.names) + 1)[:-1]


def ballots_of(documents: list[Document], labels: list[str]) -> Ballots:
    """The ids 7 and 7.0 are one annotator. Numbers come first, by their value."""
    counts, votes = vote_counts(documents, labels), [vote for document in documents for vote in document.votes]
    name_of = {voter: re.sub(r"^(-?\d+)\.0+$", r"\1", voter) for voter in {vote.voter for vote in votes}}
    names = sorted(set(name_of.values()) - {""}, key=lambda name: (len(name) if name.isdecimal() else np.inf, name))
    place, column = ({name: number for number, name in enumerate(own)} for own in ([*names, ""], labels))
    return Ballots(
        np.repeat(np.arange(len(documents)), [len(document.votes) for document in documents]),
        np.fromiter((place[name_of[vote.voter]] for vote in votes), int),
        np.fromiter((column[vote.label] for vote in votes), int),
        names,
        counts,
    )


# Agreement. `counts` is (N, K). A document with one vote has no pair of votes to compare, and is passed over.


def agreeing_pairs(counts: np.ndarray) -> np.ndarray:
    """P_i = sum_k n_ik (n_ik - 1) / (n_i (n_i - 1)): the share of a document's pairs of votes that agree."""
    votes = counts.sum(1)
    return (counts * (counts - 1)).sum(1) / (votes * (votes - 1))


def agreement(counts: np.ndarray) -> float | None:
    counts = counts[counts.sum(1) > 1]
    return float(agreeing_pairs(counts).mean()) if len(counts) else None


def fleiss_kappa(counts: np.ndarray) -> float | None:
    """kappa = (P - P_e) / (1 - P_e), with P_e = sum_k p_k^2. It needs the same number of votes throughout."""
    observed = agreement(counts)
    if observed is None or np.ptp(counts.sum(1)) > 0:
        return None
    chance = ((counts.sum(0) / counts.sum()) ** 2).sum()
    return float((observed - chance) / (1 - chance)) if chance < 1 else None


def krippendorff_alpha(counts: np.ndarray, values: np.ndarray | None = None) -> float | None:
    """alpha = 1 - D_o / D_e: disagreement within documents, over disagreement among all votes thrown together.

    With `values`, (K,), it is the interval alpha, in which two votes disagree by the square of their difference.
    """

    def disagreement(counts: np.ndarray) -> np.ndarray:
        if values is None:
            return 1 - agreeing_pairs(counts)
        votes = counts.sum(1)  # the mean squared difference between two votes is twice their sample variance
        return (counts * (values - (counts @ values / votes)[:, None]) ** 2).sum(1) / (votes - 1)

    counts = counts[counts.sum(1) > 1]
    if not len(counts) or (overall := disagreement(counts.sum(0, keepdims=True))[0]) < 1e-20:
        return None
    return float(1 - np.average(disagreement(counts), weights=counts.sum(1)) / overall)


def ordinal_alpha(counts: np.ndarray, values: np.ndarray) -> float | None:
    """The interval alpha on the labels' ranks among all the votes, so that only their order matters."""
    return krippendorff_alpha(counts, mean_ranks(values, counts[counts.sum(1) > 1].sum(0)))


# Rating scales, where 4 is nearer to 5 than 1 is. `values` is (K,), each label's number, in the labels' stored order.


def scale_of(labels: Collection[str]) -> np.ndarray | None:
    """The labels' values, where there are three or more and all are numbers."""
    if len(labels) >= 3 and all(map(RATING.fullmatch, labels)):
        return np.array([float(label) for label in labels])
    return None


def in_reading_order(labels: Collection[str]) -> list[str]:
    """For tables: 2 before 10. A model's own order is the alphabet's, and stays so."""
    return list(labels) if scale_of(labels) is None else sorted(labels, key=float)


def commonest_labels(counts: Mapping[str, float], most: int) -> list[str]:
    """In reading order."""
    kept = sorted(counts, key=lambda label: -counts[label])[:most]
    return [label for label in in_reading_order(counts) if label in kept]


def mean_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each value's rank, where value i stands weights[i] times and equal values share their mean rank."""
    _, place = np.unique(values, return_inverse=True)
    sizes = np.bincount(place, weights)
    return (sizes.cumsum() - sizes / 2)[place]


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
