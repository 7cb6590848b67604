"""The alternative annotator test (Calderon, Reichart and Dror, 2025): may a machine stand in for a person?

Each person is left out in turn, and they and the machine are scored against the other people.
Shapes: V votes of people on N documents, for K labels. A machine's votes are (N,) labels' numbers, and -1 for none.
"""

from typing import NamedTuple

import numpy as np

from stance.numerics import sums_by, t_tail
from stance.scoring.annotators import Ballots

LEAST_DOCUMENTS = 30  # for a person to be tested


class Verdict(NamedTuple):
    winning_rate: float
    advantage: float
    people: int  # who were tested


def alternative_test(
    ballots: Ballots, machine: np.ndarray, epsilon: float, values: np.ndarray | None
) -> Verdict | None:
    """`values` are the labels' numbers, on a rating scale. None where nobody can be tested."""
    theirs = machine[ballots.document]
    counts = (theirs >= 0) & (ballots.others > 0)
    if values is None:
        shares = ballots.others_shares
        gap = shares[np.arange(len(theirs)), ballots.label] - shares[np.arange(len(theirs)), theirs]
    else:  # the root mean square distance from the others is the less, the nearer a vote is to their mean
        middle = ballots.others_shares @ values
        gap = np.abs(values[theirs] - middle) - np.abs(values[ballots.label] - middle)
    d = np.sign(gap.round(9)) * counts  # 1 where the person does better

    n = ballots.by_annotator(counts)
    tested = n >= LEAST_DOCUMENTS
    if not tested.any():
        return None
    mean, square, lost = (ballots.by_annotator(x)[tested] / n[tested] for x in (d, d**2, d > 0))
    t = (mean - epsilon) / np.sqrt((square - mean**2) / (n[tested] - 1)).clip(min=1e-12)
    tails = np.array([t_tail(abs(own), size - 1) / 2 for own, size in zip(t, n[tested], strict=True)])
    p_values = np.sort(np.where(t < 0, tails, 1 - tails))

    ranks = np.arange(1, len(p_values) + 1)  # Benjamini and Yekutieli's correction
    rejected = ranks[p_values <= 0.05 * ranks / len(ranks) / (1 / ranks).sum()].max(initial=0)
    return Verdict(float(rejected / len(ranks)), float(1 - lost.mean()), len(ranks))


def commonest_elsewhere(counts: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The control, which reads nothing: the commonest vote on the query's other documents, or else on all others."""
    others = sums_by(query, counts)[query] - counts
    return np.where(others.any(1, keepdims=True), others, counts.sum(0) - counts).argmax(1)
