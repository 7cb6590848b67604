"""Attention: each token takes a weighted mean of the values of its own sequence.

Shapes: T tokens in B sequences, of which one has L; H heads of width D.
"""

import math

import torch
from torch import Tensor

from stance.model.kernels import attend_on_cpu, dropout, fused_attention
from stance.model.packed import Packed


def attend(q: Tensor, k: Tensor, v: Tensor, rate: float) -> Tensor:
    """softmax(q k^T / sqrt(D)) v in one sequence, with dropout on the weights. q, k and v are (H, L, D)."""
    D = q.shape[-1]
    scores = q @ k.mT / math.sqrt(D)  # (H, L, L)
    return dropout(scores.softmax(-1), rate) @ v  # (H, L, D)


def attention(q: Tensor, k: Tensor, v: Tensor, batch: Packed, rate: float) -> Tensor:
    """`attend` in each sequence. k and v are (T, H, D). q is too, or (B, H, D) in the last layer."""
    # Two faster ways to the same result, in kernels.py: one call for all sequences, and fewer passes over memory.
    if q.is_cuda:
        return fused_attention(q, k, v, batch, rate)
    attend_in_one = attend_on_cpu if q.is_cpu else attend

    first_only = len(q) < len(k)  # the head reads each sequence's first token alone, so no other needs a result
    query_lengths = [1] * len(q) if first_only else batch.lengths
    results = []
    for sequence in zip(q.split(query_lengths), k.split(batch.lengths), v.split(batch.lengths), strict=True):
        queries, keys, values = (x.transpose(0, 1) for x in sequence)  # (L, H, D) -> (H, L, D)
        results.append(attend_in_one(queries, keys, values, rate).transpose(0, 1))
    return torch.cat(results)
