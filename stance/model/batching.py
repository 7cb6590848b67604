"""Passages -> micro-batches that fit in memory -> packed tensors."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from stance.model.packed import Packed
from stance.text.passages import Passage


def pack(passages: Sequence[Passage], device: torch.device) -> Packed:
    lengths = [len(passage.ids) for passage in passages]
    ids = np.concatenate([passage.ids for passage in passages])
    positions = np.concatenate([np.arange(length) for length in lengths])
    segments = positions >= np.repeat([passage.first_segment for passage in passages], lengths)
    tokens = to_device(np.stack([ids, positions, segments], dtype=np.int64), device)
    bounds = to_device(np.cumsum([0, *lengths], dtype=np.int32), device)
    return Packed(tokens[0], tokens[1], tokens[2], bounds, lengths)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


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
