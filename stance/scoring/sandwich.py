"""Robust and clustered variances of a regression's coefficients, and their degrees of freedom.

Shapes: N rows; P coefficients; G clusters of M rows, which are single rows where none are named.
"""

from collections.abc import Iterator

import numpy as np

from stance.numerics import ratio
from stance.scoring.terms import BLOCK, Terms

MOST_CELLS = 4_000_000  # in one (G, P, P) array


def sandwich(
    terms: Terms, residuals: np.ndarray, slope: np.ndarray, whiten: np.ndarray, clusters: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each (P,): White's variance; Bell and McCaffrey's (2002), which makes up for the fit; and its degrees of freedom.

    The last is NaN for a coefficient that rests on one cluster, whose own luck nothing can show.
    """
    contrasts, P = terms.to_units @ whiten, len(whiten)
    plain, variance, trace, squares = np.zeros((4, P))
    overlap = np.zeros((P, P, P))
    for rows in clusters_by_size(len(terms), clusters, most=MOST_CELLS // P**2 + 1):  # (G, M)
        q = (terms.matrix(rows.ravel()) @ whiten).reshape(*rows.shape, P)
        scores = (q * residuals[rows, None]).sum(1)
        plain += ((scores @ contrasts.T) ** 2).sum(0)
        leverage, axes = principal_axes(q * np.sqrt(slope[rows, None]))  # (G, R, 1) and (G, R, P)
        root = np.where(leverage < 1 - 1e-9, (1 - leverage).clip(min=1e-9) ** -0.5, 0)
        along = (axes.reshape(-1, P) @ contrasts.T).reshape(axes.shape) * root  # (G, R, coefficient)
        variance += ((along * (axes * scores[:, None]).sum(2, keepdims=True)).sum(1) ** 2).sum(0)
        own = (along**2 * leverage * (1 - leverage)).sum(1)
        trace += own.sum(0)
        squares += (own**2).sum(0)
        # The clusters share one fit, which costs degrees of freedom. A light one's part in that is too small to pay.
        is_heavy = leverage.sum((1, 2)) > min(0.05, P**3 / MOST_CELLS)
        if is_heavy.any():
            shared = (along * leverage)[is_heavy].mT @ axes[is_heavy]  # (G, coefficient, P)
            overlap += shared.transpose(1, 2, 0) @ shared.transpose(1, 0, 2)
            squares -= ((shared**2).sum(2) ** 2).sum(0)  # `overlap` has each cluster with itself too
    freedom = ratio(trace**2, squares + (overlap**2).sum((1, 2)))
    return plain, variance, np.where(trace > 0.9 * (contrasts**2).sum(1), freedom.clip(min=1), np.nan)


def squared_pulls(terms: Terms, bread: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """(P,) the part of the variance from clusters of several rows, if each one's shared a residual of variance 1."""
    total = np.zeros(len(bread))
    for rows in clusters_by_size(len(terms), clusters, most=BLOCK):
        if rows.shape[1] > 1:
            total += ((terms.matrix(rows.ravel()).reshape(*rows.shape, -1).sum(1) @ bread) ** 2).sum(0)
    return total


def principal_axes(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of each cluster's q^T q. `q` is (G, M, P), and there are min(M, P) of them."""
    if q.shape[1] == 1:
        leverage = (q**2).sum(2, keepdims=True)
        return leverage, ratio(q, np.sqrt(leverage))
    _, lengths, axes = np.linalg.svd(q, full_matrices=False)
    return lengths[..., None] ** 2, axes


def clusters_by_size(size: int, clusters: np.ndarray | None, most: int) -> Iterator[np.ndarray]:
    """(G, M) the rows of at most `most` clusters that each have M."""
    clusters = np.arange(size) if clusters is None else clusters
    sizes = np.bincount(clusters)[clusters]
    order = np.lexsort((clusters, sizes))
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        members = rows.reshape(-1, sizes[rows[0]])
        step = min(most, BLOCK // members.shape[1] + 1)
        yield from (members[start : start + step] for start in range(0, len(members), step))
