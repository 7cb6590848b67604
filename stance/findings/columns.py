"""A corpus's columns, each as a number for every row: a name, a field of its objects, or periods of its dates."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stance.console import listed
from stance.findings.dates import read_dates
from stance.paper.documents import squeeze
from stance.tables import Table, as_key, as_text, id_order
from stance.tables.columns import called, names_of
from stance.tables.sheets import MISSING
from stance.tables.votes import decoded
from stance.tables.writing import from_cell

PERIODS = ("year", "quarter", "month", "trend")
SHORT_CELL = 2_000
Getter = Callable[[list[Any]], object]  # from a row's cells


@dataclass(frozen=True)
class Column:
    codes: np.ndarray  # (N,) places in `values`
    values: list[str]

    def renamed(self, rename: Callable[[str], str]) -> "Column":
        """Values that get one name become one value."""
        number_of: dict[str, int] = {}
        numbers = [number_of.setdefault(rename(value), len(number_of)) for value in self.values]
        return Column(np.array(numbers, dtype=np.int32)[self.codes], list(number_of))

    def at(self, rows: np.ndarray, order: Callable[[str], Any] = id_order) -> "Column":
        """With only these rows' values, sorted."""
        used = sorted(np.unique(self.codes[rows]).tolist(), key=lambda code: order(self.values[code]))
        numbers = np.zeros(len(self.values), dtype=np.int32)
        numbers[used] = np.arange(len(used))
        return Column(numbers[self.codes[rows]], [self.values[code] for code in used])

    def where(self, holds: Callable[[str], object]) -> np.ndarray:
        return np.array([bool(holds(value)) for value in self.values], dtype=bool)[self.codes]


class Collector:
    """Makes a Column as the rows go by."""

    def __init__(self) -> None:
        self.codes, self.number_of = array("i"), dict[str, int]()

    def add(self, cell: object) -> None:
        number = self.number_of.get(cell) if type(cell) is str else None
        if number is None:
            number = self.number_of.setdefault(as_written(cell)[:SHORT_CELL], len(self.number_of))
        self.codes.append(number)

    def column(self) -> Column:
        return Column(np.array(self.codes, dtype=np.int32), list(self.number_of)).renamed(as_name)


def as_written(cell: object) -> str:
    """As a CSV file of ours has it."""
    if type(cell) is str and cell.isascii():
        return cell
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else as_text(cell)


def as_name(text: str) -> str:
    """Of a query or a group, whichever kind of file it came through. 7.0 is 7, but 7.000 may be 7,000."""
    if "." in text and re.fullmatch(r"-?[1-9]\d{0,2}\.000", text):
        return text
    return squeeze(from_cell(as_key(text)) if "'" in text or "." in text else text)


def getter(table: Table, name: str) -> Getter | None:
    """For a column, or for COLUMN.FIELD."""
    if columns := called(table, name):
        return itemgetter(columns[0])
    outer, _, field = name.rpartition(".")
    get_outer = getter(table, outer) if outer else None
    if get_outer is None:
        return None

    def get(cells: list[Any]) -> object:
        fields = decoded(get_outer(cells))
        return fields.get(field) if isinstance(fields, dict) else None

    return get


class Term(NamedTuple):
    name: str  # as it is shown: less any =VALUE
    source: str  # a column, or COLUMN.FIELD
    period: str = ""
    reference: str | None = None


def parse_term(table: Table, text: str, takes_reference: bool = False) -> Term | None:
    """COLUMN[:PERIOD][=VALUE]. A column that really has such a name wins. None where there is no such column."""
    if columns := called(table, text):
        return Term(names_of(table, columns)[0], text)
    source, _, period = text.rpartition(":")
    if period.lower() in PERIODS and getter(table, source):
        return Term(text, source, period.lower())
    for sign in re.finditer("=" if takes_reference else "$^", text):
        if term := parse_term(table, text[: sign.start()]):
            return term._replace(reference=as_name(text[sign.end() :]))
    return Term(text, text) if getter(table, text) else None


def periods_of(column: Column, term: Term, date_format: str | None) -> Column:
    """A trend's values are days. An empty cell stays empty."""
    if not term.period:
        return column
    days = read_dates(
        [cell for cell in column.values if cell and cell not in MISSING], term.source, term.period, date_format
    )

    def period(cell: str) -> str:
        if cell not in days:
            return ""
        day = days[cell]
        if term.period == "trend":
            return str(day.toordinal())
        part = {"year": "", "quarter": f"-Q{(day.month + 2) // 3}", "month": f"-{day.month:02}"}[term.period]
        return f"{day.year}{part}"

    return column.renamed(period)


def crossed(columns: list[Column], size: int) -> np.ndarray:
    """(N,) a number for each combination of values, from 0 and in their order."""
    numbers = np.zeros(size, dtype=np.int64)
    for column in columns:
        numbers = np.unique(numbers * len(column.values) + column.codes, return_inverse=True)[1]
    return numbers


def case_cautions(name: str, column: Column) -> list[str]:
    uses = Counter(value.casefold() for value in column.values)
    alike = sorted((value for value in column.values if uses[value.casefold()] > 1), key=str.casefold)
    if not alike:
        return []
    return [f"In {name!r}, {listed(alike)} differ only in case, and are kept apart. If they are one, spell them alike"]
