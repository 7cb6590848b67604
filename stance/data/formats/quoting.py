"""The lines of a CSV or TSV file -> their cells, going on after a stray quote."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stance.data.formats.corrections import is_corrected
from stance.settings import MAX_CHARACTERS

MOST_CHARACTERS = 10 * MAX_CHARACTERS  # in a record: how far a quote that never closes is followed


class Parsed(NamedTuple):
    number: int  # of its first line
    lines: list[str]  # that it takes up
    cells: list[str]
    fault: str = ""  # where a stray quote broke it, and its cells are cut at every delimiter


def parse_records(lines: Iterator[str], delimiter: str, width: int, first: int) -> Iterator[Parsed]:
    """A broken record ends before the next one that has `width` cells, so its own later lines pass for no rows."""
    broken = None
    for record in parse_each(lines, delimiter, width, first):
        if broken and len(record.cells) != width:
            rest = f"{broken.cells[-1]}\n{delimiter.join(record.cells)}"[:MAX_CHARACTERS]
            broken = broken._replace(cells=[*broken.cells[:-1], rest])
            continue
        if broken:
            yield mended(broken, delimiter, width)
        broken = record if record.fault else None
        if not broken:
            yield record
    if broken:
        yield mended(broken, delimiter, width)


def parse_each(lines: Iterator[str], delimiter: str, width: int, number: int) -> Iterator[Parsed]:
    """Of the lines that a stray quote took in, all but the first are read again."""
    again: deque[str] = deque()
    taken: list[str] = []
    size = 0

    def feed() -> Iterator[str]:
        nonlocal size
        while size < MOST_CHARACTERS and (line := again.popleft() if again else next(lines, "")):
            taken.append(line)
            size += len(line)
            yield line

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)

    reader = new_reader()
    while True:
        taken, size, fault = [], 0, ""
        limit = csv.field_size_limit(2**31 - 1)  # the whole process's, and too low. sys.maxsize overflows on Windows
        try:
            cells = next(reader, [])
            if delimiter == "\t" and swallows_rows(taken, cells, width):
                fault = "a quote opens here and takes in later rows. Close or double it"
        except csv.Error as error:
            fault = (
                f"a quoted cell does not end where it should ({error}). "
                'Is the file cut off? Inside a quoted cell, write a quote as ""'
            )
        finally:
            csv.field_size_limit(limit)
        if not taken:
            return
        if fault:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, reader = split_unquoted(taken[0], delimiter), new_reader()
        yield Parsed(number, taken, cells, fault)
        number += len(taken)


def split_unquoted(line: str, delimiter: str) -> list[str]:
    return line.removesuffix("\n").split(delimiter)


def swallows_rows(lines: list[str], cells: list[str], width: int) -> bool:
    """Whether a cell of a TSV file holds what were meant as later rows."""
    if width < 2 or len(lines) < 2:
        return False
    if all(line.count("\t") == width - 1 for line in lines if line.strip()):
        return True
    return any("\n" in cell and cell.count("\t") >= max(2, width) for cell in cells)


def mended(broken: Parsed, delimiter: str, width: int) -> Parsed:
    """A line of a TSV file that has all its cells needs no quotes to tell them apart."""
    cells = split_unquoted(broken.lines[0], delimiter)
    goes_on = broken.cells[-1].strip() != cells[-1].strip()
    is_cut_off = not broken.lines[0].endswith(("\n", '"')) and cells[-1].startswith('"')
    if delimiter != "\t" or len(cells) != width or goes_on or is_cut_off:
        return broken
    return broken._replace(cells=list(map(without_quotes, cells)), fault="")


def without_quotes(cell: str) -> str:
    """As pandas reads a quoted cell in which a quote is not doubled."""
    quoted = re.fullmatch(r'"((?:[^"]|"")*+)"(.*")?', cell.strip())
    return quoted[1].replace('""', '"') + (quoted[2] or "") if quoted else cell


def quotes_nothing(records: Iterable[Parsed], width: int) -> bool:
    """Whether a TSV file's quotes are only text: some make no sense as quoting, and none is needed as that."""
    has_stray_quote = False
    for record in records:
        if record.fault:
            has_stray_quote |= len(record.cells) == width
        elif len(record.lines) > 1 or (is_corrected() and has_doubled_quote(record)):
            return False
    return has_stray_quote


def has_doubled_quote(record: Parsed) -> bool:
    line = record.lines[0]
    return '""' in line and any('"' in cell and '"' + cell.replace('"', '""') + '"' in line for cell in record.cells)
