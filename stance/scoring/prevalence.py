"""Each label's share of each group of a corpus, by the estimator of sampling.py.

The share is this corpus's own, so only the unchecked rows are uncertain. Shapes: N rows, n checked, K labels.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stance.numerics import ratio, sums_by
from stance.scoring.sampling import LEAST_CHECKED, Doubt, Sample, distance_to_end, model_weight, rows_needed, t_95

LEAST_EFFECTIVE = 5  # rows, where a few of the checked ones speak for nearly all the rest


class Estimated(NamedTuple):
    share: np.ndarray  # each (K,)
    low: np.ndarray
    high: np.ndarray
    worth: np.ndarray  # the checked rows that would do as well with no model


def estimate_shares(
    probabilities: np.ndarray, groups: np.ndarray, sample: Sample, votes: np.ndarray, uses_model: bool = True
) -> list[Estimated | None]:
    """`probabilities` is (N, K), `groups` (N,) and `votes` (n, K) shares, with NaN in a row that was passed over.

    None for a group with too few checked.
    """
    count, has_vote = groups.max() + 1, np.isfinite(votes[:, 0])
    is_drawn, weight = (sample.chance < 1) & has_vote, np.zeros(probabilities.shape[1])
    if uses_model and is_drawn.any():
        drawn = sample[is_drawn]
        y, f = (less_group_means(x, groups[drawn.rows], drawn) for x in (votes[is_drawn], probabilities[drawn.rows]))
        weight = model_weight(y, f, drawn)

    found = []
    for rows, checked in zip(rows_in(groups, count), rows_in(groups[sample.rows], count), strict=True):
        own, voted = replace(sample[checked], rows=np.searchsorted(rows, sample.rows[checked])), has_vote[checked].sum()
        estimate = bounded_shares(probabilities[rows], own, votes[checked], weight)
        if estimate and weight.any() and len(own) < len(rows):
            alone = bounded_shares(probabilities[rows], own, votes[checked], 0 * weight) or estimate
            narrowing = ratio(estimate.high - estimate.low, alone.high - alone.low)
            estimate = estimate._replace(worth=np.array([rows_needed(voted, len(rows), x**2) for x in narrowing]))
        found.append(estimate)
    return found


def bounded_shares(f: np.ndarray, sample: Sample, y: np.ndarray, weight: np.ndarray) -> Estimated | None:
    """A row that was passed over gets its guess. At the ends, it has none of a label's votes, or all (Manski, 1989)."""
    has_vote = np.isfinite(y[:, 0])
    if has_vote.sum() < (1 if len(sample) == len(f) else LEAST_CHECKED):
        return None
    if has_vote.all():
        return group_shares(f, sample, y, weight)
    guess = weight * f[sample.rows]
    guess = (guess + np.average((y - guess)[has_vote], 0, 1 / sample.chance[has_vote])).clip(min=1e-9)
    likeliest, least, most = (
        group_shares(f, sample, np.where(has_vote[:, None], y, filling), weight)
        for filling in (guess / guess.sum(1, keepdims=True), 0, 1)
    )
    if not (likeliest and least and most):
        return None
    low, high = np.minimum(least.low, likeliest.low), np.maximum(most.high, likeliest.high)
    return Estimated(likeliest.share, low, high, np.full(len(weight), has_vote.sum()))


def rows_in(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """Each group's rows, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count).cumsum()[:-1])


def less_group_means(values: np.ndarray, groups: np.ndarray, sample: Sample) -> np.ndarray:
    stands_for = 1 / sample.chance[:, None]
    return values - ratio(sums_by(groups, stands_for * values), sums_by(groups, stands_for))[groups]


def group_shares(f: np.ndarray, sample: Sample, y: np.ndarray, weight: np.ndarray) -> Estimated | None:
    N, n = len(f), len(sample)
    least, unchecked, worth = y.sum(0) / N, 1 - n / N, np.full(len(weight), n)  # if no unchecked row had the label
    if n == N:
        return Estimated(least, least, least, worth)

    # Strata that were checked whole are known. The drawn rows speak for the rest.
    is_drawn, is_rest = sample.chance < 1, np.ones(N, dtype=bool)
    is_rest[sample.rows[~is_drawn]] = False
    drawn = sample[is_drawn]
    if not len(drawn):
        return None
    pull = is_rest.mean() / drawn.chance / (1 / drawn.chance).sum()
    errors = y[is_drawn] - weight * f[drawn.rows]
    offset = pull @ errors / pull.sum()
    centre = (y[~is_drawn].sum(0) + (weight * f[is_rest] + offset).sum(0)) / N
    centre = centre.clip(least, least + unchecked)

    above, below = 1 - weight * f.min(0) - offset, weight * f.max(0) + offset
    doubt = Doubt(drawn, np.tile(pull[:, None], len(weight)), errors - offset, above, below)
    rows = float(doubt.effective_rows()[0])
    if rows < LEAST_EFFECTIVE - 1e-9:
        return None
    t, variance = t_95(round(rows - 2, 1)), doubt.variance * (rows - 1) / (rows - 2)
    ends = []
    for side, room in ((-1, below), (1, above)):
        distance = distance_to_end(variance, doubt.growth(side), t, bend=doubt.unchecked @ pull**2 / pull.sum() ** 2)
        ends.append(centre + side * (distance + room * n / N**2))  # of a few unchecked rows, one may be extreme

    # Each label has its own weight, so the unchecked rows' shares are scaled to add up.
    rest = centre - least
    share = least + unchecked * (rest / rest.sum() if rest.any() else y.mean(0))
    low, high = np.minimum(ends[0].clip(min=least), share), np.maximum(ends[1].clip(max=least + unchecked), share)
    return Estimated(share.clip(0, 1), low.clip(0, 1), high.clip(0, 1), worth)
