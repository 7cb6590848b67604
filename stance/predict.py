"""A document's chunks -> its prediction and the model's confidence in it (paper, section 3.2).

Shapes: a document has M chunks; there are K labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stance.batching import micro_batches, pack
from stance.console import progress_bar
from stance.hardware import Hardware
from stance.model import Encoder
from stance.passages import Passage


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


@torch.no_grad()
def chunk_probabilities(model: Encoder, documents: Sequence[list[Passage]], hardware: Hardware) -> list[np.ndarray]:
    """(M, K) for each document. Batches are cut by tokens, not by documents, so a long one needs no more memory."""
    if not documents:
        return []
    model.eval()
    passages = [passage for document in documents for passage in document]
    logits = torch.empty(len(passages), model.classifier.out_features, device=hardware.device)
    with hardware.autocast(), progress_bar("predicting", len(passages), "chunk") as bar:
        for part in micro_batches(passages, hardware.token_budget(model.shape)):
            logits[part] = model(pack(passages[part], hardware.device))
            bar.update(part.stop - part.start)
    probabilities = logits.cpu().double().softmax(1).numpy()
    return np.split(probabilities, np.cumsum([len(document) for document in documents])[:-1])


def weighted_mean(values: np.ndarray, passages: list[Passage]) -> np.ndarray:
    """sum_m n_m x_m / sum_m n_m, where chunk m has n_m tokens of text."""
    return np.average(values, axis=0, weights=[max(passage.tokens, 1) for passage in passages])


def pool_chunks(chunks: np.ndarray, passages: list[Passage], labels: list[str], pool: str = "mean") -> Prediction:
    """The label has the highest mean probability. With pool='vote' it wins most chunks; the mean breaks ties."""
    mean = weighted_mean(chunks, passages)  # (K,)
    wins = np.bincount(chunks.argmax(1), minlength=len(labels)) * (pool == "vote")  # (K,)

    def named(probabilities: np.ndarray) -> dict[str, float]:
        return dict(zip(labels, probabilities.tolist(), strict=True))

    return Prediction(
        label=labels[np.where(wins == wins.max(), mean, -1).argmax()],
        probabilities=named(mean),
        confidence=float(weighted_mean(chunks.max(1), passages)),
        chunks=[ChunkPrediction(p.start, p.end, p.tokens, named(row)) for p, row in zip(passages, chunks, strict=True)],
    )
