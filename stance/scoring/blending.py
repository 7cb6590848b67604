"""The encoder's prediction and the bag of words', joined. With u the training set's shares of votes, the logits are

    ln u + a (ln p_encoder - ln u) + b (ln p_words - ln u)

so each adds what it knows beyond u. Shapes: N documents, K labels.
"""

from typing import TypedDict

import numpy as np

from stance.numerics import softmax

USUAL_WEIGHT, MOST_WEIGHT = 0.6, 3.0


class Blend(TypedDict):
    encoder: float
    words: float


def blended(encoder: np.ndarray, words: np.ndarray, shares: np.ndarray, blend: Blend) -> np.ndarray:
    base = np.log(shares)
    encoder, words = (np.log(p.clip(min=1e-12)) - base for p in (encoder, words))
    return softmax(base + blend["encoder"] * encoder + blend["words"] * words)


def fit_blend(encoder: np.ndarray, words: np.ndarray, shares: np.ndarray, votes: np.ndarray) -> Blend:
    """On held-out votes, with a pull towards the usual weight that a few dozen documents outweigh."""
    targets = votes / votes.sum(1).mean()

    def cost(weights: tuple[float, float]) -> float:
        p = blended(encoder, words, shares, Blend(encoder=weights[0], words=weights[1]))
        return float(-(targets * np.log(p.clip(min=1e-12))).sum() + sum((w - USUAL_WEIGHT) ** 2 for w in weights))

    best = (USUAL_WEIGHT, USUAL_WEIGHT)
    for step in (0.3, 0.1, 0.03, 0.01):  # the cost is convex, so walking downhill finds its least
        while True:
            near = [
                (round(best[0] + i * step, 2), round(best[1] + j * step, 2)) for i in (0, -1, 1) for j in (0, -1, 1)
            ]
            lowest = min((w for w in near if 0 <= min(w) <= max(w) <= MOST_WEIGHT), key=cost)
            if lowest == best:
                break
            best = lowest
    return Blend(encoder=best[0], words=best[1])
