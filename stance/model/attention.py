"""Attention: each token takes a weighted mean of the values of its own sequence.

Shapes: T tokens in B sequences, of which one has L; H heads of width D.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stance.model.kernels import fused_attention, keep_mask, torchs_kernel_pays
from stance.model.packed import Packed


def attend(q: Tensor, k: Tensor, v: Tensor, rate: float, allowed: Tensor | None = None) -> Tensor:
    """softmax(q k^T / sqrt(D)) v in one sequence, with dropout on the weights. q, k and v are (H, L, D).

    Both scalings go to q and to the result, which are far smaller than the weights.
    """
    D = q.shape[-1]
    scores = (q * D**-0.5) @ k.mT  # (H, L, L)
    if allowed is not None:  # only ModernBERT's windows have a mask
        scores = scores.add_(scores.new_zeros(allowed.shape).masked_fill_(~allowed, -math.inf))
    weights = scores.softmax(-1)
    if rate == 0:
        return weights @ v  # (H, L, D)
    kept = weights * keep_mask(weights, rate)
    return (kept @ v) / (1 - rate)


def attend_in_one(q: Tensor, k: Tensor, v: Tensor, rate: float) -> Tensor:
    """Training runs `attend`. Without dropout, torch's own kernel gives the same, and is mostly faster."""
    if rate == 0 and torchs_kernel_pays(q):
        return F.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    if rate > 0 or q.shape[1] <= 512:
        return attend(q, k, v, rate)
    pairs_of_heads = zip(q.split(2), k.split(2), v.split(2), strict=True)  # whose weights fit the cache
    return torch.cat([attend(*pair, rate) for pair in pairs_of_heads])


def attention(q: Tensor, k: Tensor, v: Tensor, batch: Packed, rate: float) -> Tensor:
    """`attend` in each sequence. k and v are (T, H, D). q is too, or (B, H, D) in the last layer."""
    if q.is_cuda:  # a GPU has one call for all the sequences
        return fused_attention(q, k, v, batch, rate)

    first_only = len(q) < len(k)  # the head reads each sequence's first token alone, so no other needs a result
    query_lengths = [1] * len(q) if first_only else batch.lengths
    results = []
    for sequence in zip(q.split(query_lengths), k.split(batch.lengths), v.split(batch.lengths), strict=True):
        queries, keys, values = (x.transpose(0, 1) for x in sequence)  # (L, H, D) -> (H, L, D)
        results.append(attend_in_one(queries, keys, values, rate).transpose(0, 1))
    return torch.cat(results)
