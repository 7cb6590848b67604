"""A batch with no padding.

Embeddings, linear layers and LayerNorm treat each token alone, so sequences can lie end to end in one row. Only
attention, and the head that reads each sequence's first token, need to know where one stops.
"""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from stance.model.groups import Groups, make_groups


@dataclass(frozen=True)
class Packed:
    """B sequences laid end to end, T tokens in all."""

    ids: Tensor  # (T,)
    positions: Tensor  # (T,) counted from 0 in each sequence
    segments: Tensor  # (T,) 0 in the first of the pair, 1 in the second
    bounds: Tensor  # (B + 1,) sequence b is tokens bounds[b]:bounds[b + 1]
    lengths: list[int]  # (B,) kept on the host, so that reading them never waits for a GPU
    keys: list[bytes]  # (B,) equal only for equal sequences
    has_few_shapes: bool = False  # T is then rounded up with filler, which lies after the last sequence and is not read
    by_sequence: bool = False  # each is a group of its own

    @cached_property
    def groups(self) -> Groups:
        return make_groups(self.lengths, len(self.ids), self.ids.device, self.has_few_shapes, self.by_sequence)

    @property
    def sequences(self) -> Tensor:
        """(T,) the number of each token's sequence."""
        return (self.positions == 0).cumsum(0) - 1

    def first_tokens(self, x: Tensor) -> Tensor:
        """(T, ...) -> (B, ...)"""
        return x.index_select(0, self.bounds[:-1])
