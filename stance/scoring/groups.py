"""Whether a group of annotators leans: its votes against the other votes on the same documents."""

import numpy as np

from stance.numerics import ratio, t_quantile
from stance.scoring.annotators import Ballots, Tallies


def group_leans(ballots: Ballots, tallies: Tallies, group_of: np.ndarray, group: int) -> tuple[np.ndarray, np.ndarray]:
    """The lean for each label, and the half-width of its 95% interval. Both are (K,), and NaN where undefined.

    `group_of` is (A,). The variance is what resampling annotators would give, worked out and not drawn. It resamples
    all of them: a vote counts for the group's lean if it is a member's, and against it as one of a member's 'others'.
    """
    labels = ballots.counts.shape[1]
    members = (group_of == group) & (tallies.compared > 0)
    votes = tallies.compared[members].sum()
    if not votes:
        return np.full(labels, np.nan), np.full(labels, np.nan)
    lean = tallies.lean[members].sum(0) / votes

    # The lean is sum_v weight_v * vote_v / votes, and a document's weights add up to zero.
    counts_for = np.append(members, False)[ballots.annotator] & (ballots.others > 0)
    against = ratio(counts_for.astype(float), ballots.others)
    on_document = np.bincount(ballots.document, against)[ballots.document]
    weight = counts_for - (on_document - np.bincount(ballots.own, against)[ballots.own])
    pull = np.abs(ballots.by_annotator(weight))  # (A,) of each one's own lean, on the group's
    if members.sum() < 2 or pull.sum() < 1e-9:
        return lean, np.full(labels, np.nan)

    totals = ballots.counts.sum(1)[ballots.document]
    # A vote draws its document's share towards itself. The power 1/2 undoes that for luck, and 1 for a steady lean.
    widening = (totals / np.maximum(totals - 1, 1)) ** 0.75
    # Someone who casts most of a side's votes sets its lean, and so seems to depart from it less than they do.
    # The power lies between HC2's and HC3's: simulated crowds of under 12 need more than HC2.
    leverage = (2 * pull / pull.sum()).clip(max=0.9)
    variances = []
    for label in range(labels):
        surprise = (ballots.label == label) - ballots.counts[ballots.document, label] / totals
        parts = ballots.by_annotator(weight * surprise * widening)  # (A,)
        variances.append(((parts - pull * parts.sum() / pull.sum()) ** 2 / (1 - leverage) ** 1.25).sum())
    people = (pull**2).sum() ** 2 / (pull**4).sum()  # as many equal contributors would give this variance
    return lean, t_quantile(max(people - 1, 1)) * np.sqrt(variances) / votes
