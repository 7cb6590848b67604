"""Attention: each token takes a weighted mean of the values of its own sequence.

Shapes: T tokens in B sequences, of which one has L; H heads of width D.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from stance.model.kernels import flash_attention, keep_mask, suits_flash, torchs_kernel_pays
from stance.model.packed import Packed


def attend(q: Tensor, k: Tensor, v: Tensor, rate: float, allowed: Tensor | None = None) -> Tensor:
    """softmax(q k^T / sqrt(D)) v, with dropout on the weights. q, k and v are (..., H, L, D).

    Both scalings go to q and to the result, which are far smaller than the weights.
    """
    D = q.shape[-1]
    scores = (q * D**-0.5) @ k.mT  # (H, L, L)
    if allowed is not None:  # no weight goes to padding
        scores = scores.add_(scores.new_zeros(allowed.shape).masked_fill_(~allowed, -math.inf))
    weights = scores.softmax(-1)
    if rate == 0:
        return weights @ v  # (H, L, D)
    kept = weights * keep_mask(weights, rate)
    return (kept @ v) / (1 - rate)


def attend_in_one(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None, rate: float) -> Tensor:
    """MPS, and training on a CPU, run `attend`. Elsewhere torch's own kernel gives the same, and is mostly faster."""
    if torchs_kernel_pays(q, rate):
        return F.scaled_dot_product_attention(q, k, v, allowed, rate)
    if rate > 0 or q.shape[-2] <= 512:
        return attend(q, k, v, rate, allowed)
    pairs_of_heads = zip(q.split(2, -3), k.split(2, -3), v.split(2, -3), strict=True)  # whose weights fit the cache
    return torch.cat([attend(*pair, rate, allowed) for pair in pairs_of_heads], -3)


def attention(q: Tensor, k: Tensor, v: Tensor, batch: Packed, rate: float) -> Tensor:
    """`attend` in each sequence. k and v are (T, H, D). q is too, or (B, H, D) in the last layer."""
    if suits_flash(q, rate):
        return flash_attention(q, k, v, batch, rate)
    return batch.groups.attend(partial(attend_in_one, rate=rate), q, k, v)  # sequences of like length share a call
