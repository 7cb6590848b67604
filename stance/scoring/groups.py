"""Whether a group of annotators leans: its votes against the other votes on the same documents."""

import numpy as np

from stance.scoring.annotators import Ballots, Tallies
from stance.scoring.intervals import t_quantile
from stance.scoring.metrics import ratio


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
    size = ballots.by_annotator(weight**2)
    if members.sum() < 2 or size.sum() < 1e-9:
        return lean, np.full(labels, np.nan)

    totals = ballots.counts.sum(1)[ballots.document]
    widening = np.sqrt(totals / np.maximum(totals - 1, 1))  # a vote pulls its document's share towards itself
    variances = []
    for label in range(labels):
        surprise = (ballots.label == label) - ballots.counts[ballots.document, label] / totals
        parts = ballots.by_annotator(weight * surprise * widening)  # (A,)
        variances.append(((parts - size * parts.sum() / size.sum()) ** 2).sum())
    people = size.sum() ** 2 / (size**2).sum()  # as many equal contributors would give this variance
    if people < 1.5:
        return lean, np.full(labels, np.nan)
    error = np.sqrt(np.array(variances) * people / (people - 1)) / votes
    return lean, t_quantile(max(people - 1, 1)) * error
