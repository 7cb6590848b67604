"""How much annotators agree (paper, section 2.1). `counts` is (N, K): the votes of N documents for K labels.

A document with one vote has no pair of votes to compare, and is passed over. An undefined figure is None.
"""

import numpy as np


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


def krippendorff_alpha(counts: np.ndarray) -> float | None:
    """alpha = 1 - D_o / D_e: disagreement within documents, over disagreement among all votes thrown together."""
    counts = counts[counts.sum(1) > 1]
    if np.count_nonzero(counts.sum(0)) < 2:
        return None
    within = np.average(1 - agreeing_pairs(counts), weights=counts.sum(1))
    overall = 1 - agreeing_pairs(counts.sum(0, keepdims=True))[0]
    return float(1 - within / overall)
