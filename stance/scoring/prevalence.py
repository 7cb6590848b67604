"""A label's share of a corpus, from the model's probabilities on all N rows and people's votes on a random n.

This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023). With y a row's share of votes and f its probability,

    share = mean_n(y) + w (mean_N(f) - mean_n(f))

so the model only corrects for how the checked rows happen to differ from the rest. A useless model gets the weight
w = 0. The share is this corpus's own, so only the unchecked rows are uncertain. Shapes: N rows, n checked, K labels.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from stance.scoring.intervals import t_quantile

LEAST_CHECKED = 20


class Estimated(NamedTuple):
    share: np.ndarray  # each (K,)
    low: np.ndarray
    high: np.ndarray


def estimate_shares(probabilities: np.ndarray, checked: np.ndarray, votes: np.ndarray) -> Estimated | None:
    """`probabilities` is (N, K), `checked` has n rows' numbers, and `votes` is (n, K) counts. None if n is too few."""
    N, n = len(probabilities), len(checked)
    if n < min(N, LEAST_CHECKED):
        return None
    y, f = votes / votes.sum(1, keepdims=True), probabilities[checked]
    least = y.sum(0) / N  # if no unchecked row had the label
    if n == N:
        return Estimated(least, least, least)
    unchecked = 1 - n / N

    covariance = ((y - y.mean(0)) * (f - f.mean(0))).mean(0)
    weight = (covariance / f.var(0).clip(min=1e-12)).clip(0, 1 / unchecked)
    gap = probabilities.mean(0) - f.mean(0)
    centre = (y.mean(0) + weight * gap).clip(least, least + unchecked)

    errors = y - weight * f
    residuals = errors - errors.mean(0)
    lowest = -weight * probabilities.max(0) - errors.mean(0)  # the residuals that an unchecked row could have
    highest = 1 - weight * probabilities.min(0) - errors.mean(0)
    low = centre - distance_to_upper_end(-residuals, -lowest, N)
    high = centre + distance_to_upper_end(residuals, highest, N)

    # Each label has its own weight, so the unchecked rows' shares are scaled to add up.
    rest = centre - least
    share = least + unchecked * (rest / rest.sum() if rest.any() else y.mean(0))
    low, high = np.minimum(low.clip(min=least), share), np.maximum(high.clip(max=least + unchecked), share)
    return Estimated(share.clip(0, 1), low.clip(0, 1), high.clip(0, 1))


def distance_to_upper_end(residuals: np.ndarray, extreme: np.ndarray, N: int) -> np.ndarray:
    """How far above the estimate its 95% interval ends: the d for which d^2 = t^2 (1 - n/N) (s^2 + g d - d^2) / n.

    As in Wilson's interval, the variance is the one that the far end would have: it grows by g, the residuals' third
    moment over their second. One `extreme` residual counts in g, so a sample with no error in it never proves that
    there are none.
    """
    n = len(residuals)
    squares, cubes = (residuals**2).sum(0), (residuals**3).sum(0) + extreme**3
    # On the short side of a rare label, one or two rows are too few to narrow the interval by.
    growth = cubes / (squares + np.where(cubes > 0, extreme**2, 2.0)).clip(min=1e-12)
    scale = t_95(n - 2) ** 2 * (1 - n / N) / n
    half = scale * growth / 2
    d = (half + np.sqrt(half**2 + (1 + scale) * scale * squares / (n - 2))) / (1 + scale)
    return d + extreme * n / N**2  # where few rows are left unchecked, one of them may be extreme


t_95 = cache(t_quantile)


def combine_strata(parts: list[Estimated], sizes: list[int]) -> Estimated:
    """For groups that were sampled apart: their shares by size, and their distances to each end in quadrature."""
    weights = np.array(sizes)[:, None] / sum(sizes)
    shares, lows, highs = np.moveaxis(np.array(parts), 1, 0)
    share = (weights * shares).sum(0)
    below, above = (np.linalg.norm(weights * (ends - shares), axis=0) for ends in (lows, highs))
    return Estimated(share.clip(0, 1), (share - below).clip(0, 1), (share + above).clip(0, 1))


def sampling_gap(probabilities: np.ndarray, checked: np.ndarray) -> float:
    """Wilcoxon's |z| between the checked rows and the rest: the largest, over each label's and the top probability."""
    N, n, largest = len(probabilities), len(checked), 0.0
    for values in [*probabilities.T, probabilities.max(1)]:
        in_order = np.sort(values)
        ranks = (np.searchsorted(in_order, values, "left") + np.searchsorted(in_order, values, "right")) / 2
        if 0 < n < N and ranks.var() > 0:
            largest = max(
                largest, abs(ranks[checked].mean() - ranks.mean()) / np.sqrt(ranks.var(ddof=1) * (1 / n - 1 / N))
            )
    return largest
