"""Each annotator against the others on the same documents, and Dawid and Skene's (1979) model of them all.

Everything goes by the list of votes, never by a table of documents and annotators, which would be nearly empty.
Shapes: V votes on N documents by A annotators, for K labels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stance.numerics import ratio, softmax

PRIOR_VOTES = 0.5  # in each row of an annotator's confusion matrix, spread as the whole crowd's are
MAX_ROUNDS, TOLERANCE = 100, 1e-4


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
        is_named = self.annotator < len(self.names)
        person = np.where(is_named, self.annotator, len(self.names) + np.arange(len(self.label)))
        return np.unique(person * len(self.counts) + self.document, return_inverse=True)[1]

    @cached_property
    def others(self) -> np.ndarray:
        """(V,) how many votes the vote's document has from other people."""
        return self.counts.sum(1)[self.document] - np.bincount(self.own)[self.own]

    def others_share(self, label: int) -> np.ndarray:
        """(V,) of those votes, for this label; 0 where there are none."""
        own_votes = np.bincount(self.own, self.label == label)[self.own]
        return ratio(self.counts[self.document, label] - own_votes, self.others)

    @cached_property
    def others_shares(self) -> np.ndarray:
        """(V, K)"""
        return np.stack([self.others_share(label) for label in range(self.counts.shape[1])], 1)

    def by_annotator(self, values: np.ndarray) -> np.ndarray:
        """(V,) -> (A,) each named annotator's sum."""
        return np.bincount(self.annotator, values, len(self.names) + 1)[:-1]


def anonymous_ballots(counts: np.ndarray) -> Ballots:
    document, label = np.repeat(np.nonzero(counts), counts[counts > 0].astype(int), axis=1)
    return Ballots(document, np.zeros_like(document), label, [], counts)


@dataclass(frozen=True)
class Tallies:
    votes: np.ndarray  # (A, K)
    compared: np.ndarray  # (A,) the votes on documents that others voted on too. The rest are sums over those:
    agreement: np.ndarray  # (A,) of the others' share for the same label
    lean: np.ndarray  # (A, K) of the vote, as 0 or 1, less the others' share


def tally(ballots: Ballots) -> Tallies:
    is_compared = ballots.others > 0
    votes, lean, agreement = [], [], np.zeros(len(ballots.names))
    for label in range(ballots.counts.shape[1]):
        chose, share = ballots.label == label, ballots.others_share(label)
        votes.append(ballots.by_annotator(chose))
        lean.append(ballots.by_annotator((chose & is_compared) - share))
        agreement += ballots.by_annotator(chose * share)
    return Tallies(np.stack(votes, 1), ballots.by_annotator(is_compared), agreement, np.stack(lean, 1))


@dataclass(frozen=True)
class Consensus:
    probabilities: np.ndarray  # (N, K) of each document's true label
    confusion: np.ndarray  # (A, K, K) a row for each true label: how the annotator then votes
    prior: np.ndarray  # (K,) the true labels' shares

    @property
    def reliability(self) -> np.ndarray:
        """(A,) the chance that a vote is the true label."""
        return self.confusion.diagonal(axis1=1, axis2=2) @ self.prior


def dawid_skene(ballots: Ballots) -> Consensus:
    """Expectation and maximisation, from the shares of votes. Those who are not named count as one annotator."""
    documents, labels = ballots.counts.shape
    people = len(ballots.names) + 1
    cell = ballots.annotator * labels + ballots.label
    truth = ballots.counts / ballots.counts.sum(1, keepdims=True)
    for _ in range(MAX_ROUNDS):
        # Given the true labels: how each annotator votes on each of them.
        seen = np.stack([np.bincount(cell, column[ballots.document], people * labels) for column in truth.T])
        seen = seen.reshape(labels, people, labels).transpose(1, 0, 2)
        crowd = seen.sum(0) + 1e-3
        confusion = seen + PRIOR_VOTES * crowd / crowd.sum(1, keepdims=True)
        confusion /= confusion.sum(2, keepdims=True)
        prior = truth.mean(0)

        # Given that: P(true label | votes) is proportional to prior * the product of each vote's chance.
        chances = np.log(confusion).transpose(1, 0, 2).reshape(labels, -1)
        evidence = np.stack([np.bincount(ballots.document, row[cell], documents) for row in chances], 1)
        before, truth = truth, softmax(evidence + np.log(prior.clip(min=1e-12)))
        if np.abs(truth - before).sum(1).mean() < TOLERANCE:
            break
    return Consensus(truth, confusion[:-1], prior)
