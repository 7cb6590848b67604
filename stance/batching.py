"""Examples -> batches -> micro-batches -> tensors, with no padding anywhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stance.passages import Passage


@dataclass(frozen=True)
class Packed:
    """B sequences laid end to end, T tokens in all."""

    ids: Tensor  # (T,)
    positions: Tensor  # (T,) counted from 0 in each sequence
    segments: Tensor  # (T,) 0 in the query, 1 in the text
    bounds: Tensor  # (B + 1,) sequence b is tokens bounds[b]:bounds[b + 1]
    lengths: list[int]  # (B,) kept on the host, so that reading them never waits for a GPU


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


def epoch_batches(votes: np.ndarray, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """Shuffle the examples, and start a batch after every `batch_size` votes. `votes` has each example's number."""
    order = np.random.default_rng([seed, epoch]).permutation(len(votes))
    batch_of = (np.cumsum(votes[order]) - votes[order]) // batch_size
    return np.split(order, np.flatnonzero(np.diff(batch_of)) + 1)


def micro_batches(passages: Sequence[Passage], budget: int) -> Iterator[slice]:
    """Runs of passages with at most `budget` tokens, or of one passage. The budget bounds the memory."""
    start = used = 0
    for i, passage in enumerate(passages):
        if used + len(passage.ids) > budget and i > start:
            yield slice(start, i)
            start, used = i, 0
        used += len(passage.ids)
    if passages:
        yield slice(start, len(passages))
