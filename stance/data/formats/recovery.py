"""CSV and TSV a record at a time, going on after one that is broken."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stance.config import MAX_CHARACTERS
from stance.data.formats.delimited import long_cells, swallows_rows

MOST_CHARACTERS = 10 * MAX_CHARACTERS  # in a record: how far a quote that never closes is followed


class Parsed(NamedTuple):
    number: int  # of its first line
    lines: int  # how many it takes up
    cells: list[str]
    is_broken: bool  # by a stray quote, so its cells are cut at every delimiter


def parse_leniently(lines: Iterator[str], delimiter: str, width: int, first: int) -> Iterator[Parsed]:
    """A broken record ends before the next one that has `width` cells, so its own later lines pass for no rows."""
    broken = None
    for record in parse_each(lines, delimiter, width, first):
        is_whole = len(record.cells) == width
        if broken and not is_whole:
            rest = f"{broken.cells[-1]}\n{delimiter.join(record.cells)}"[:MAX_CHARACTERS]
            broken = broken._replace(lines=broken.lines + record.lines, cells=[*broken.cells[:-1], rest])
            continue
        if broken:
            yield broken
        broken = record if record.is_broken else None
        if not broken:
            yield record
    if broken:
        yield broken


def parse_each(lines: Iterator[str], delimiter: str, width: int, number: int) -> Iterator[Parsed]:
    """Of the lines that a stray quote took in, all but the first are read again."""
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        size = 0
        while size < MOST_CHARACTERS and (line := again.popleft() if again else next(lines, "")):
            taken.append(line)
            size += len(line)
            yield line

    while True:
        taken.clear()
        try:
            with long_cells():
                cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True), [])
            is_broken = delimiter == "\t" and swallows_rows(cells, width - 1)
        except csv.Error:
            is_broken = True
        if not taken:
            return
        if is_broken:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = split_unquoted(taken[0], delimiter)
        yield Parsed(number, len(taken), cells, is_broken)
        number += len(taken)


def split_unquoted(line: str, delimiter: str) -> list[str]:
    return line.removesuffix("\n").split(delimiter)


def quotes_nothing(records: Iterable[Parsed], width: int) -> bool:
    """Whether a TSV file's quotes are only text: some make no sense as quoting, and none holds a line break."""
    has_stray_quote = False
    for record in records:
        if record.lines > 1 and not record.is_broken:
            return False
        has_stray_quote |= record.is_broken and len(record.cells) == width
    return has_stray_quote
