"""A regression's terms as a matrix of N rows and P coefficients, which is made a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

BLOCK = 20_000  # rows at a time: the whole (N, P) table may not fit in memory


@dataclass(frozen=True)
class Terms:
    """An intercept, and then each term: floats for a slope, or categories' numbers, of which 0 is the reference."""

    columns: list[np.ndarray]  # each (N,)

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def widths(self) -> list[int]:
        return [1 if is_slope(column) else int(column.max()) for column in self.columns]

    @cached_property
    def to_units(self) -> np.ndarray:
        """(P, P). Slopes are fitted on standardised numbers, and this turns the coefficients back."""
        back = np.eye(1 + sum(self.widths))
        for place, column in zip(accumulate(self.widths, initial=1), self.columns, strict=False):
            if is_slope(column):
                back[[0, place], place] = np.array([-column.mean(), 1]) / (column.std() or 1)
        return back

    def matrix(self, rows: np.ndarray | slice) -> np.ndarray:
        x = np.zeros((len(self.columns[0][rows]), len(self.to_units)))
        x[:, 0] = 1
        for place, column in zip(accumulate(self.widths, initial=1), self.columns, strict=False):
            values = column[rows]
            if is_slope(column):
                x[:, place] = self.to_units[0, place] + self.to_units[place, place] * values
            else:
                x[values > 0, place - 1 + values[values > 0]] = 1
        return x

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        return (
            (rows, self.matrix(rows)) for start in range(0, len(self), BLOCK) for rows in [slice(start, start + BLOCK)]
        )

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return np.concatenate([x @ coefficients for _, x in self.blocks()])

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return sum(((x.T * weights[rows]) @ x for rows, x in self.blocks()), np.zeros_like(self.to_units))

    def first_redundant(self) -> int | None:
        """The first coefficient that those before it already decide."""
        gram = self.gram(np.ones(len(self)))
        left = gram.copy()
        for place in range(len(gram)):
            if left[place, place] <= 1e-9 * gram[place, place]:
                return place
            left -= np.outer(left[place], left[place]) / left[place, place]
        return None


def is_slope(column: np.ndarray) -> bool:
    return column.dtype.kind == "f"
