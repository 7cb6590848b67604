"""Each annotator, and each group of them, against the other votes on the same documents.

Shapes: V votes on N documents by A annotators, for K labels.
"""

from collections import Counter
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from stance.annotators.ballots import Ballots
from stance.console import shortened, warn
from stance.numerics import defined, ratio, softmax, t_quantile
from stance.paper.documents import Document
from stance.paper.scoring import surprisal

PRIOR_VOTES = 0.5  # in each row of an annotator's confusion matrix, spread as the whole crowd's are
MAX_ROUNDS, TOLERANCE = 100, 1e-4
MAX_CELLS = 5_000_000  # in all the confusion matrices
MAX_WORK = 50_000_000  # votes times labels, in each round of the consensus
LEAST_VOTES = 20  # for someone to be judged, on documents that others voted on too
LEAST_GAP = 0.1  # in agreement or in a label's share: a smaller one is no news, however certain

Records = dict[str, dict[str, Any]]  # a name -> its part of `audit --json`


class Consensus(NamedTuple):
    probabilities: np.ndarray  # (N, K) of each document's true label
    confusion: np.ndarray  # (A, K, K) a row for each true label: how the annotator then votes
    prior: np.ndarray  # (K,) the true labels' shares


def dawid_skene(ballots: Ballots) -> Consensus | None:
    """Dawid and Skene's (1979) model, by expectation and maximisation. Those who are not named count as one."""
    documents, labels = ballots.counts.shape
    people = len(ballots.names) + 1
    if people * labels**2 > MAX_CELLS or len(ballots.label) * labels > MAX_WORK:
        warn(f"{labels:,} labels are too many to model this many annotators and votes. Merge some with --map-labels")
        return None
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
        before, truth = truth, softmax(evidence - surprisal(prior))
        if np.abs(truth - before).sum(1).mean() < TOLERANCE:
            break
    return Consensus(truth, confusion[:-1], prior)


def least_certain(documents: list[Document], labels: list[str], model: Consensus) -> list[tuple[Document, str, float]]:
    """Every document, with its consensus and that label's probability."""
    best, certainty = model.probabilities.argmax(1), model.probabilities.max(1)
    return [(documents[n], labels[best[n]], float(certainty[n])) for n in np.argsort(certainty, kind="stable")]


def annotator_records(ballots: Ballots, consensus: Consensus, labels: list[str]) -> Records:
    votes, lean = np.zeros((2, len(ballots.names), len(labels)))
    is_compared = ballots.others > 0
    for label in range(len(labels)):
        chose = ballots.label == label
        votes[:, label] = ballots.by_annotator(chose)
        lean[:, label] = ballots.by_annotator((chose & is_compared) - ballots.others_mean(chose))
    compared = ballots.by_annotator(is_compared)
    compared[compared == 0] = np.nan
    agreement, lean = ballots.by_annotator(ballots.agreement) / compared, lean / compared[:, None]
    remarks = standing_out(compared, agreement, lean, consensus, [shortened(label, 20) for label in labels])
    return {
        name: {
            "votes": int(votes[a].sum()),
            "shares": dict(zip(labels, (votes[a] / votes[a].sum()).tolist(), strict=True)),
            "agreement": defined(agreement[a]),
            "lean": dict(zip(labels, map(defined, lean[a]), strict=True)),
            "confusion": consensus.confusion[a].tolist(),
            "reliability": float(consensus.confusion[a].diagonal() @ consensus.prior),
            "stands_out": remarks.get(a),
        }
        for a, name in enumerate(ballots.names)
    }


def standing_out(
    compared: np.ndarray, agreement: np.ndarray, lean: np.ndarray, consensus: Consensus, labels: list[str]
) -> dict[int, str]:
    """An annotator's number -> a description, which opens with 'erratic', 'swaps', 'leans' or 'differs'.

    Among any number of like-minded annotators, chance should single out one in at most one study in twenty.
    """
    judged = compared >= LEAST_VOTES
    if judged.sum() < 3:  # of two who disagree, neither is the odd one
        return {}
    tests = judged.sum() * (1 + 2 * len(labels))
    luck = NormalDist().inv_cdf(1 - 0.05 / tests) * 0.45 / np.sqrt(compared)  # 0.45 is about one vote's deviation
    least = np.maximum(luck, LEAST_GAP)
    agrees_less = np.median(agreement[judged]) - agreement > least
    leans = np.abs(lean - np.median(lean[judged], 0)).max(1) > least

    # How far an annotator's votes depend on the true label at all: the mean distance of the rows from their mean.
    _, confusion, prior = consensus
    signal = np.abs(confusion - (prior @ confusion)[:, None]).sum(2) @ prior / 2

    remarks = {}
    for a in np.flatnonzero(judged & (agrees_less | leans)).tolist():
        right = confusion[a].diagonal()
        crossed = confusion[a] + confusion[a].T - right - right[:, None]  # > 0 where two labels change places
        first, second = divmod(crossed.argmax(), len(labels))
        if signal[a] < 0.35 * np.median(signal[judged]):
            remarks[a] = "erratic: the votes barely depend on the document"
        elif crossed.max() > 0.5:
            remarks[a] = f"swaps {labels[first]!r} and {labels[second]!r}"
        elif leans[a]:
            remarks[a] = f"leans to {labels[lean[a].argmax()]!r} by {100 * lean[a].max():.0f} points, consistently"
        else:
            remarks[a] = "differs from the others, in no one direction"
    return remarks


def group_records(ballots: Ballots, labels: list[str], group_of: dict[str, str]) -> Records:
    """The largest group comes first."""
    records = {}
    for group, size in Counter(sorted(group_of.values())).most_common():
        is_member = np.array([group_of.get(name) == group for name in ballots.names] + [False])[ballots.annotator]
        leans = {}
        for label, lean, reach in zip(labels, *group_leans(ballots, is_member).tolist(), strict=True):
            interval = None if np.isnan(reach) else [lean - reach, lean + reach]
            leans[label] = {"estimate": defined(lean), "interval": interval}
        records[group] = {"annotators": size, "votes": int(is_member.sum()), "lean": leans}
    return records


def group_leans(ballots: Ballots, is_member: np.ndarray) -> np.ndarray:
    """(V,) -> (2, K): the lean to each label, and the half-width of its 95% interval. They are NaN where undefined.

    The variance is what resampling annotators would give, worked out and not drawn. It resamples all of them: a vote
    counts for the group's lean if it is a member's, and against it as one of a member's 'others'.
    """
    counts_for = is_member & (ballots.others > 0)
    votes, totals = counts_for.sum() or np.nan, ballots.counts.sum(1)[ballots.document]
    # The lean is sum_v weight_v * vote_v / votes, and a document's weights add up to zero.
    weight = counts_for - ballots.others_sum(ratio(counts_for, ballots.others))
    lean = np.bincount(ballots.label, weight) / votes
    pull = np.abs(ballots.by_annotator(weight))  # (A,) of each one's own lean, on the group's
    if np.count_nonzero(ballots.by_annotator(counts_for)) < 2 or pull.sum() < 1e-9:
        return np.stack([lean, lean * np.nan])

    # A vote draws its document's share towards itself. The power 1/2 undoes that for luck, and 1 for a steady lean.
    widening = (totals / np.maximum(totals - 1, 1)) ** 0.75
    # Someone who casts most of a side's votes sets its lean, and so seems to depart from it less than they do.
    # The power lies between HC2's and HC3's: simulated crowds of under 12 need more than HC2.
    leverage = (2 * pull / pull.sum()).clip(max=0.9)
    variances = []
    for label in range(len(lean)):
        surprise = (ballots.label == label) - ballots.counts[ballots.document, label] / totals
        parts = ballots.by_annotator(weight * surprise * widening)  # (A,)
        variances.append(((parts - pull * parts.sum() / pull.sum()) ** 2 / (1 - leverage) ** 1.25).sum())
    people = (pull**2).sum() ** 2 / (pull**4).sum()  # as many equal contributors would give this variance
    return np.stack([lean, t_quantile(max(people - 1, 1)) * np.sqrt(variances) / votes])
