"""Attention for many sequences in few calls, of few shapes. A student can skip this file.

Sequences of like length form a group, which is padded for attention alone. Shapes: T tokens in all; a group has B
sequences padded to L; H heads of width D.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

SHORT = 96  # tokens, up to which padding costs less than another call
CPU_SCORES = 400**2  # B L^2: more than this leaves a CPU's cache
Attend = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]  # q, k, v, each (B, H, L, D), and the real keys


@dataclass(frozen=True)
class Groups:
    shapes: list[tuple[int, int]]  # each group's B and L
    masks: list[Tensor | None]  # (B, 1, 1, L), true for a real token; None where all are
    tokens: Tensor | None  # the token in each padded place. None where the groups lie just as the tokens do
    places: Tensor | None  # (T,) the way back
    sequences: Tensor | None  # the same two for one row for each sequence
    sequence_places: Tensor | None

    @property
    def longest(self) -> int:
        return max(length for _, length in self.shapes)

    def attend(self, attend: Attend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """k and v are (T, H, D). q is too, or has each sequence's first token alone."""
        first_only = len(q) < len(k)
        query_shapes = [(count, 1) for count, _ in self.shapes] if first_only else self.shapes
        queries = padded(q, self.sequences if first_only else self.tokens, query_shapes)
        keys, values = padded(k, self.tokens, self.shapes), padded(v, self.tokens, self.shapes)
        results = [
            attend(*group).transpose(1, 2).flatten(0, 1)
            for group in zip(queries, keys, values, self.masks, strict=True)
        ]
        joined, places = (
            torch.cat(results) if len(results) > 1 else results[0],
            self.sequence_places if first_only else self.places,
        )
        return joined if places is None else joined.index_select(0, places)


def padded(x: Tensor, rows: Tensor | None, shapes: list[tuple[int, int]]) -> list[Tensor]:
    """(T, H, D) -> (B, H, L, D) for each group."""
    x = x if rows is None else x.index_select(0, rows)
    parts = x.split([count * length for count, length in shapes]) if len(shapes) > 1 else [x]
    return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)]


def rounded_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def members_of_groups(lengths: list[int], on_cpu: bool, short: int) -> list[list[int]]:
    """From the longest down, a group ends where the length has halved, or where a CPU has enough to do."""
    groups: list[list[int]] = []
    for sequence in sorted(range(len(lengths)), key=lambda sequence: -lengths[sequence]):
        longest = lengths[groups[-1][0]] if groups else 0
        is_alike = longest <= short or lengths[sequence] > longest * (0.75 if on_cpu else 0.5)
        has_room = not on_cpu or longest <= SHORT or (groups and (len(groups[-1]) + 1) * longest**2 <= CPU_SCORES)
        if groups and is_alike and has_room:
            groups[-1].append(sequence)
        else:
            groups.append([sequence])
    return sorted(map(sorted, groups))


def make_groups(lengths: list[int], size: int, device: torch.device, has_few_shapes: bool, by_sequence: bool) -> Groups:
    """`size` is T, which may take in filler after the last sequence."""
    starts, shapes, masks, tokens, sequences = np.cumsum([0, *lengths]), [], [], [], list[int]()
    places, sequence_places, used = np.zeros(size, dtype=np.int64), np.zeros(len(lengths), dtype=np.int64), 0
    short = SHORT if has_few_shapes or device.type != "cpu" else SHORT // 4  # a plain CPU pays for each padded score
    alone = [[sequence] for sequence in range(len(lengths))]
    for members in (
        alone if by_sequence and device.type == "cpu" else members_of_groups(lengths, device.type == "cpu", short)
    ):
        rows, length = members, max(lengths[sequence] for sequence in members)
        if has_few_shapes and (length <= 2 * SHORT or device.type != "cpu"):  # a long one outweighs its compiling
            length = rounded_up(length, 8 if length <= SHORT else 32)
            rows = members + members[:1] * (-len(members) % 4 if len(members) > 2 else 0)
        is_real = np.arange(length) < np.array(lengths)[rows, None]
        shapes.append(is_real.shape)
        masks.append(None if is_real.all() else to_device(is_real[:, None, None], device))
        tokens.append((starts[rows, None] + np.arange(length) * is_real).ravel())
        real = np.flatnonzero(is_real[: len(members)])
        places[tokens[-1][real]], sequence_places[members] = used + real, len(sequences) + np.arange(len(members))
        sequences += rows
        used += is_real.size

    def unless_in_order(rows: np.ndarray, count: int) -> Tensor | None:
        return None if np.array_equal(rows, np.arange(count)) else to_device(rows, device)

    return Groups(
        shapes,
        masks,
        unless_in_order(np.concatenate(tokens), size),
        unless_in_order(places, used),
        unless_in_order(np.array(sequences), len(lengths)),
        unless_in_order(sequence_places, len(sequences)),
    )


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
