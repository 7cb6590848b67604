"""A corpus, and people's votes on a random sample of it -> sheets, shares and regressions. No model is loaded.

`corpus` reads the rows, and `cells` their dates and numbers. `design` says which rows a draw takes. `sheets` writes
them out and reads them back, and `coding` makes a page of them. `evidence` gathers what may count, from `votes` and
`predictions`. `equation` is the estimator, and `intervals` its doubt. `groups` and `regression` put the questions, the
latter with a `formula`, and `advice` says what to check next. This module has what they all hold a column in.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stance.tables import id_order


@dataclass(frozen=True)
class Column:
    """A number for each of N rows, so that a million cells with few values take little room."""

    codes: np.ndarray  # (N,) places in `values`
    values: list[str]

    def __getitem__(self, rows: np.ndarray) -> "Column":
        return Column(self.codes[rows], self.values)

    @property
    def first(self) -> str:
        return self.values[self.codes[0]]

    def each(self, value_of: Callable[[str], object]) -> np.ndarray:
        """(N,) what the function gives for each row's value."""
        return np.array(list(map(value_of, self.values)))[self.codes]

    def renamed(self, rename: Callable[[str], str]) -> "Column":
        """Values that get one name become one value."""
        number_of: dict[str, int] = {}
        codes = self.each(lambda value: number_of.setdefault(rename(value), len(number_of)))
        return Column(codes.astype(np.int32), list(number_of))

    def sorted(self, order: Callable[[str], Any] = id_order) -> "Column":
        """With only the values that its rows have."""
        used = sorted(np.unique(self.codes).tolist(), key=lambda code: order(self.values[code]))
        numbers = np.zeros(len(self.values), dtype=np.int32)
        numbers[used] = range(len(used))
        return Column(numbers[self.codes], [self.values[code] for code in used])


def crossed(columns: Iterable[Column], size: int) -> np.ndarray:
    """(N,) a number for each combination of values, from 0 and in their order."""
    numbers = np.zeros(size, dtype=int)
    for column in columns:
        numbers = np.unique(numbers * len(column.values) + column.codes, return_inverse=True)[1]
    return numbers


class Term(NamedTuple):
    """A column, as a flag names it."""

    name: str  # as it is shown: less any =VALUE
    source: str  # a column, or COLUMN.FIELD
    period: str = ""  # year, quarter, month or trend
    reference: str | None = None


@dataclass
class Remarks:
    """What goes with the figures. Each step adds its own part, so it says what was done with this very data."""

    periods: list[str]  # the terms that are periods of dates
    cautions: list[str] = field(default_factory=list)
    method: list[str] = field(default_factory=list)  # sentences for a paper
    caption: str = ""  # those of them that go under a table
    clusters: dict[str, int] = field(default_factory=dict)  # how many each query's regression has
    advice: str = ""  # on checking more rows
    command: str = ""  # that draws them
