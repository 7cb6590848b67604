"""Passages -> micro-batches that fit in memory -> packed tensors."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from stance.model.groups import to_device
from stance.model.kernels import compiles_each_shape
from stance.model.packed import Packed
from stance.text.passages import Passage


def pack(passages: Sequence[Passage], device: torch.device, by_sequence: bool = False) -> Packed:
    lengths = [len(passage.ids) for passage in passages]
    ids = np.concatenate([passage.ids for passage in passages])
    has_few_shapes = compiles_each_shape(device) and not by_sequence
    filler = -len(ids) % (32 if len(ids) <= 512 else 64) if has_few_shapes else 0
    ids = np.append(ids, ids[:1].repeat(filler))
    positions = np.concatenate([*map(np.arange, lengths), np.arange(filler).clip(max=1)])
    segments = positions >= np.repeat([*(passage.first_segment for passage in passages), 2], [*lengths, filler])
    tokens = to_device(np.stack([ids, positions, segments], dtype=np.int64), device)
    bounds = to_device(np.cumsum([0, *lengths], dtype=np.int32), device)
    return Packed(
        tokens[0], tokens[1], tokens[2], bounds, lengths, list(map(key_of, passages)), has_few_shapes, by_sequence
    )


def key_of(passage: Passage) -> bytes:
    return passage.ids.tobytes() + passage.first_segment.to_bytes(4)


def micro_batches(passages: Sequence[Passage], budget: int) -> Iterator[slice]:
    """Runs of passages with at most `budget` tokens, or of one passage. The budget bounds the memory."""
    return runs_within([len(passage.ids) for passage in passages], budget)


def runs_within(sizes: Sequence[int], budget: int) -> Iterator[slice]:
    start = used = 0
    for i, size in enumerate(sizes):
        if used + size > budget and i > start:
            yield slice(start, i)
            start, used = i, 0
        used += size
    if sizes:
        yield slice(start, len(sizes))
