"""Pooling by logits, and one temperature on the pooled prediction (Guo et al., 2017).

Shapes: N documents, M chunks, K labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stance.numerics import logs_of, softmax
from stance.scoring.pooling import ChunkPlace, Prediction, pool_chunks, weighted_mean

COLDEST, HOTTEST = 0.25, 8.0
PRIOR_DOCUMENTS = 2  # how much a temperature of 1 weighs against the validation set


def logit_mean(probabilities: np.ndarray, chunks: Sequence[ChunkPlace]) -> np.ndarray:
    """(M, K) -> (K,). One decisive chunk can carry the document, where a mean of probabilities caps its share."""
    return softmax(weighted_mean(logs_of(probabilities), chunks))


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """softmax(logits / temperature). The order of the labels stays."""
    return probabilities if temperature == 1 else softmax(logs_of(probabilities) / temperature)


def fit_temperature(probabilities: np.ndarray, votes: np.ndarray) -> float:
    """The temperature with the least cross-entropy against the documents' vote shares; both arguments are (N, K).

    A few documents that are all right would drive it to zero, so a pull towards 1 is added, which many outweigh.
    That pull is nothing at 1, which is among the candidates: so the cross-entropy never rises.
    """
    shares = votes / votes.sum(1, keepdims=True)

    def cost(temperature: float) -> float:
        cross_entropy = -(shares * np.log(tempered(probabilities, temperature).clip(min=1e-12))).sum()
        return float(cross_entropy + PRIOR_DOCUMENTS * np.log(temperature) ** 2)

    return min([1.0, *np.geomspace(COLDEST, HOTTEST, 350).round(3).tolist()], key=cost)


def reliability(probabilities: np.ndarray, shares: np.ndarray) -> list[tuple[float, float]]:
    """The likeliest label's mean probability and its mean share of votes, in up to ten groups of ten or more."""
    top, got = probabilities.max(1), shares[np.arange(len(shares)), probabilities.argmax(1)]
    groups = np.array_split(np.argsort(top, kind="stable"), min(10, max(1, len(top) // 10)))
    return [(float(top[rows].mean()), float(got[rows].mean())) for rows in groups]


def pooled_probabilities(
    probabilities: np.ndarray, chunks: Sequence[ChunkPlace], by_logits: bool, temperature: float
) -> np.ndarray:
    """(M, K) -> (K,)"""
    return tempered((logit_mean if by_logits else weighted_mean)(probabilities, chunks), temperature)


def final_prediction(
    probabilities: np.ndarray,
    chunks: Sequence[ChunkPlace],
    labels: list[str],
    pool: str,
    by_logits: bool,
    temperature: float,
    blend: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Prediction:
    """`pool_chunks`, under a recipe. With no logits, temperature or `blend` of words, it is the paper's."""
    mean = pooled_probabilities(probabilities, chunks, by_logits, temperature)
    if blend and pool == "mean":  # a vote is among the chunks, which are the encoder's alone
        mean, by_logits = blend(mean), True
    prediction = pool_chunks(tempered(probabilities, temperature), chunks, labels, pool, mean)
    # Chunks have no confidence of their own where only their mean was trained, or words have a say.
    return replace(prediction, confidence=float(mean.max())) if by_logits else prediction
