"""A document's chunks -> its prediction and the model's confidence in it (paper, section 3.2).

Shapes: a document has M chunks; there are K labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class ChunkPrediction:
    """What the model made of text[start:end], which has `tokens` tokens."""

    start: int
    end: int
    tokens: int
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Prediction:
    """A document's label, each label's probability, a confidence from 0 to 1, and the chunks that were read."""

    label: str
    probabilities: dict[str, float]
    confidence: float
    chunks: list[ChunkPrediction]


class ChunkPlace(Protocol):
    """What pooling needs to know of a chunk. A Passage is one."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def tokens(self) -> int: ...


def weighted_mean(values: np.ndarray, chunks: Sequence[ChunkPlace]) -> np.ndarray:
    """sum_m n_m x_m / sum_m n_m, where chunk m has n_m tokens of text."""
    return np.average(values, axis=0, weights=[max(chunk.tokens, 1) for chunk in chunks])


def pool_chunks(
    probabilities: np.ndarray,
    chunks: Sequence[ChunkPlace],
    labels: list[str],
    pool: str = "mean",
    pooled: np.ndarray | None = None,
) -> Prediction:
    """`probabilities` is (M, K). The label has the highest mean; with pool='vote', among those that win most chunks.

    Only calibration.py gives `pooled`, in place of the paper's mean.
    """
    mean = weighted_mean(probabilities, chunks) if pooled is None else pooled  # (K,)
    candidates = np.arange(len(labels))
    if pool == "vote":
        wins = np.bincount(probabilities.argmax(1), minlength=len(labels))  # (K,)
        candidates = candidates[wins == wins.max()]
    best = candidates[mean[candidates].argmax()]

    def by_label(row: np.ndarray) -> dict[str, float]:
        return dict(zip(labels, row.tolist(), strict=True))

    return Prediction(
        label=labels[best],
        probabilities=by_label(mean),
        confidence=float(weighted_mean(probabilities.max(1), chunks)),
        chunks=[
            ChunkPrediction(chunk.start, chunk.end, chunk.tokens, by_label(row))
            for chunk, row in zip(chunks, probabilities, strict=True)
        ],
    )
