"""A batch with no padding, and attention within it.

Embeddings, linear layers and LayerNorm treat each token alone, so sequences can lie end to end in one row. Only
attention, and the head that reads each sequence's first token, need to know where one stops.
Shapes: T tokens in B sequences, of which one has L; H heads of width D.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stance.paper.hardware import to_device
from stance.paper.kernels import compiles_each_shape, flash_attention, fused_attention_pays, keep_mask, suits_flash
from stance.paper.passages import Passage


class Packed:
    """B sequences laid end to end, T tokens in all."""

    def __init__(self, passages: Sequence[Passage], device: torch.device) -> None:
        self.passages, self.device = passages, device
        self.lengths = [len(passage.ids) for passage in passages]  # on the host, so reading them never waits for a GPU
        ids = np.concatenate([passage.ids for passage in passages])
        positions = np.concatenate([np.arange(length) for length in self.lengths])  # from 0 in each sequence
        segments = positions >= np.repeat([passage.first_segment for passage in passages], self.lengths)
        tokens = np.stack([ids, positions, segments], dtype=np.int64)

        # Where each new shape costs a compilation, T is rounded up with copies of the last token. Nothing reads them.
        if compiles_each_shape(device, in_attention=False):
            tokens = np.pad(tokens, [(0, 0), (0, -len(ids) % (32 if len(ids) <= 512 else 64))], mode="edge")
        self.ids, self.positions, self.segments = to_device(tokens, device)  # each (T,)
        # (B + 1,) sequence b is tokens bounds[b]:bounds[b + 1]
        self.bounds = to_device(np.cumsum([0, *self.lengths], dtype=np.int32), device)

    def first_tokens(self, x: Tensor) -> Tensor:
        """(T, ...) -> (B, ...)"""
        return x.index_select(0, self.bounds[:-1])

    @cached_property
    def groups(self) -> "Groups":
        return Groups(self)


def attend(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None, rate: float) -> Tensor:
    """softmax(q k^T / sqrt(D)) v, with dropout on the weights. q, k and v are (..., H, L, D).

    Both scalings go to q and to the result, which are far smaller than the weights.
    """
    if fused_attention_pays(q, rate):  # torch's own kernel for these same lines
        return F.scaled_dot_product_attention(q, k, v, allowed, rate)
    scores = (q * q.shape[-1] ** -0.5) @ k.mT  # (H, L, L)
    weights = masked(scores, allowed).softmax(-1)
    if rate == 0:
        return weights @ v  # (H, L, D)
    return (weights * keep_mask(weights, rate)) @ v / (1 - rate)


def masked(scores: Tensor, allowed: Tensor | None) -> Tensor:
    """In place, so that no weight goes to padding."""
    return scores if allowed is None else scores.add_(scores.new_zeros(allowed.shape).masked_fill_(~allowed, -math.inf))


def attention(q: Tensor, k: Tensor, v: Tensor, batch: Packed, rate: float) -> Tensor:
    """`attend` in each sequence. k and v are (T, H, D). q is too, or (B, H, D) in the last layer."""
    if suits_flash(q, rate):
        return flash_attention(q, k, v, batch.bounds, max(batch.lengths), rate)
    return batch.groups.attend(partial(attend, rate=rate), q, k, v)


# A student can skip the rest. A call for each sequence would be slow, so those of like length share one, and are
# padded for that step alone.

SHORT = 96  # tokens, up to which padding costs less than another call
CPU_SCORES = 400**2  # B L^2: more than this leaves a CPU's cache
Group = tuple[list[int], int]  # its sequences, and the length that they are padded to


class Groups:
    def __init__(self, batch: Packed) -> None:
        groups, lengths = like_lengths(batch), np.array(batch.lengths)
        self.longest = max(length for _, length in groups)
        self.tokens = Padding(groups, lengths, len(batch.ids), batch.device)
        one_each = [(members, 1) for members, _ in groups]
        self.first_tokens = Padding(one_each, np.ones_like(lengths), len(lengths), batch.device)

    def attend(self, attend: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """`attend` takes a group's q, k and v, and which of its keys are real."""
        queries = self.first_tokens if len(q) < len(k) else self.tokens
        results = map(attend, queries.padded(q), self.tokens.padded(k), self.tokens.padded(v), self.tokens.masks)
        return queries.unpadded(list(results))


class Padding:
    """The way from rows that lie end to end, (T, H, D), to a (B, H, L, D) for each group, and back."""

    def __init__(self, groups: list[Group], lengths: np.ndarray, size: int, device: torch.device) -> None:
        self.shapes = [(len(members), length) for members, length in groups]
        self.masks: list[Tensor | None] = []  # (B, 1, 1, L), true for a real row; None where all are
        starts, rows_of_groups = lengths.cumsum() - lengths, []
        for members, length in groups:
            is_real = np.arange(length) < lengths[members, None]  # (B, L)
            self.masks.append(None if is_real.all() else to_device(is_real[:, None, None], device))
            rows_of_groups.append(starts[members, None] + np.arange(length) * is_real)  # padding repeats the first row
        rows = np.concatenate(rows_of_groups, axis=None)  # the row in each padded place
        places = np.zeros(size, dtype=np.int64)  # each row's first place
        places[: lengths.sum()] = np.unique(rows, return_index=True)[1]
        self.rows, self.places = to_device(rows, device), to_device(places, device)

    def padded(self, x: Tensor) -> list[Tensor]:
        x = x.index_select(0, self.rows)
        parts = x.split([count * length for count, length in self.shapes]) if len(self.shapes) > 1 else [x]
        return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, self.shapes, strict=True)]

    def unpadded(self, results: list[Tensor]) -> Tensor:
        parts = [result.transpose(1, 2).flatten(0, 1) for result in results]
        x = torch.cat(parts) if len(parts) > 1 else parts[0]
        return x.index_select(0, self.places)


def like_lengths(batch: Packed) -> list[Group]:
    """From the longest down, a group ends where the length has fallen far, or where a CPU has enough to do."""
    lengths, on_cpu = batch.lengths, batch.device.type == "cpu"
    compiles = compiles_each_shape(batch.device, in_attention=True)
    short = SHORT // 4 if on_cpu and not compiles else SHORT  # a plain CPU pays for each padded score

    def padded(sequence: int) -> int:
        length = lengths[sequence]
        is_rounded = compiles and (length <= 2 * SHORT or not on_cpu)  # a long one outweighs its compiling
        return length + is_rounded * (-length % (8 if length <= SHORT else 32))

    def joins(sequence: int, members: list[int]) -> bool:
        longest = lengths[members[0]]
        is_alike = longest <= short or lengths[sequence] > longest * (0.75 if on_cpu else 0.5)
        if on_cpu and not torch.is_grad_enabled():  # a prediction's rounding then owes nothing to its neighbours
            is_alike = padded(sequence) == padded(members[0])
        return is_alike and (not on_cpu or longest <= SHORT or (len(members) + 1) * longest**2 <= CPU_SCORES)

    def group_of(members: list[int]) -> Group:
        members, length = sorted(members), padded(members[0])
        if compiles and len(members) > 2 and (length <= 2 * SHORT or not on_cpu):
            members += members[:1] * (-len(members) % 4)
        return members, length

    found: list[list[int]] = []
    for sequence in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if not found or not joins(sequence, found[-1]):
            found.append([])
        found[-1].append(sequence)
    return sorted(map(group_of, found))
