"""The text of a CSV or TSV file -> a Table, as people and spreadsheets really save them."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Literal

from stance.data.formats.cells import plain
from stance.data.formats.columns import count_known
from stance.data.formats.rows import Line, Table
from stance.errors import InputError

HEADER_WITHIN = 50  # lines
Records = list[tuple[int, list[str]]]  # the line on which each starts, and its cells


def read_delimited(text: str, name: str, known: set[str]) -> Table:
    with long_cells():
        delimiter, skipped = find_header(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN], known)
        body = text.split("\n", skipped)[-1]
        return table_under_header(read_lines(body, delimiter, name, skipped), name, delimiter)


def table_under_header(records: Records, name: str, delimiter: str = ",") -> Table:
    (_, header), *records = records
    names = list(map(plain, header))
    rows = []
    for line, cells in records:
        if any(cells[len(header) :]):
            raise InputError(
                f"{name} line {line} has {len(cells)} cells and the header has {len(header)}. "
                f"Put quotes around a text that holds {delimiter!r}"
            )
        # Files that were joined end to end repeat their header.
        if plain(cells[0][:200]) != names[0] or list(map(plain, cells)) != names:
            rows.append(Line(line, f"{name} line {line}", cells[: len(header)]))
    return Table(name, header, rows)


@contextmanager
def long_cells() -> Iterator[None]:
    """csv's limit on a cell, which is the whole process's, refuses a long article. sys.maxsize overflows on Windows."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def find_header(lines: list[str], known: set[str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header: the line with the most column names that we know."""

    def score(candidate: tuple[str, int]) -> tuple[int, bool, int, int]:
        delimiter, number = candidate
        cells = next(csv.reader([lines[number][:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        names = [cell for cell in cells if cell.strip()]
        return count_known(names, known), bool(names), -number, len(names)

    return max(((delimiter, number) for delimiter in ",\t;|" for number in range(len(lines))), key=score)


def read_lines(text: str, delimiter: str, name: str, skipped: int) -> Records:
    """In a TSV file that quotes nothing, a text that opens with a quote must not swallow the rows after it."""
    unquoted = list(parse(text, delimiter, csv.QUOTE_NONE, name, skipped)) if delimiter == "\t" else []
    if len({len(cells) for _, cells in unquoted}) == 1 and len(unquoted[0][1]) > 1:  # every line is a whole row
        with suppress(InputError):
            quoted = list(parse(text, delimiter, csv.QUOTE_MINIMAL, name, skipped))
            if len(quoted) == len(unquoted):
                return quoted
        return unquoted
    records = list(parse(text, delimiter, csv.QUOTE_MINIMAL, name, skipped))
    if not records:
        raise InputError(f"{name} holds no rows")
    if delimiter == "\t":
        for line, cells in islice(records, 1, None):
            if swallows_rows(cells, len(records[0][1])):
                raise InputError(f"{name} line {line}: a quote opens here and takes in later rows. Close or double it")
    return records


def swallows_rows(cells: list[str], width: int) -> bool:
    """Whether a cell of a TSV file holds what were meant as later rows."""
    return any("\n" in cell and cell.count("\t") >= max(2, width) for cell in cells)


def parse(
    text: str, delimiter: str, quoting: Literal[0, 3], name: str, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """The records that are not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name} line {line}: a quoted cell does not end where it should ({error}). "
            'Is the file cut off? Inside a quoted cell, write a quote as ""'
        ) from error
