"""A CSV or TSV file -> a Stream, as people and spreadsheets really save them."""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from stance.console import InputError
from stance.data.formats.cells import LONE_SURROGATE, as_shown, plain
from stance.data.formats.columns import count_known
from stance.data.formats.corrections import is_corrected
from stance.data.formats.quoting import Parsed, parse_each, parse_records, quotes_nothing, split_unquoted
from stance.data.formats.rows import BLANK, REPEATED_HEADER, UNDECODABLE, Line, Stream, Streamed, without_last_blanks
from stance.files import not_in

HEADER_WITHIN = 50  # lines
Lines = Callable[[], Iterator[str]]  # a file's, from the start, each time that it is called


def delimited_stream(name: str, lines: Lines, encoding: str, known: set[str]) -> Stream:
    delimiter, skipped = find_header(list(islice(lines(), HEADER_WITHIN)), known)

    def from_the_header() -> Iterator[str]:
        return islice(lines(), skipped, None)

    first = next(parse_each(from_the_header(), delimiter, 0, 1))
    header, width = [cell.strip() for cell in first.cells], len(first.cells)
    if LONE_SURROGATE.search("".join(header)) or "\0" in "".join(header):
        raise InputError(f"{name} {not_in(encoding)}")
    if not any(header):
        raise InputError(f"{name} holds no rows")
    has_quotes = delimiter == "\t" and any('"' in line for line in from_the_header())
    is_unquoted = has_quotes and quotes_nothing(parse_each(from_the_header(), delimiter, width, 1), width)

    def records() -> Iterator[Parsed]:
        if not is_unquoted:
            return parse_records(from_the_header(), delimiter, width, skipped + 1)
        numbered = enumerate(from_the_header(), skipped + 1)
        return (Parsed(number, [line], split_unquoted(line, delimiter)) for number, line in numbered)

    return Stream(
        name,
        header,
        lambda: without_last_blanks(rows_under(header, islice(records(), 1, None), name, delimiter, encoding)),
    )


def rows_under(
    header: list[str], records: Iterable[Parsed], name: str, delimiter: str = ",", encoding: str = "utf-8"
) -> Iterator[Streamed]:
    width, names = len(header), list(map(plain, header))
    for number, lines, given, fault in records:
        cells, where = [cell.strip() for cell in given], f"{name} line {number}"
        reason = problem = ""
        overflows = len(cells) > width and any(cells[width:])
        if not any(cells):
            reason = BLANK
        elif fault:
            reason, problem = "broken-quote", f"{where}: {fault}"
        elif overflows:
            reason = "too-many-cells"
            problem = (
                f"{where} has {len(cells)} cells and the header has {width}. "
                f"Put quotes around a text that holds {delimiter!r}"
            )
        elif not all(map(str.isascii, lines)) and any(map(LONE_SURROGATE.search, lines)):
            reason, problem = UNDECODABLE, f"{where} {not_in(encoding)}"
        elif len(cells) == width and is_header(cells, names):
            reason = REPEATED_HEADER  # of files that were joined end to end
        if overflows:  # the last column takes the rest, so that nothing is lost
            cells[width - 1] = delimiter.join(given[width - 1 :])
        del cells[width:]
        yield Streamed(Line(number, where, cells), reason, problem)


def is_header(cells: list[str], names: list[str]) -> bool:
    """The first test is quick, and rules out nearly every row."""
    if cells[0][-1:].isalnum() and cells[0][-1].lower() != names[0][-1:] and cells[0].isascii():
        return False
    return all(plain(cell[:200]) == name for cell, name in zip(cells, names, strict=True))


def find_header(lines: list[str], known: set[str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header: the line with the most column names that we know."""

    def score(candidate: tuple[str, int]) -> tuple[int, bool, int, int]:
        delimiter, number = candidate
        cells = next(csv.reader([lines[number][:100_000].rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
        names = [cell for cell in cells if cell.strip()]
        return count_known(names, known), bool(names), -number, len(names)

    return max(((delimiter, number) for delimiter in ",\t;|" for number in range(len(lines))), key=score)


def without_further_headers(stream: Stream) -> Stream:
    """Under its header, Qualtrics has a row of the questions' wording, and in CSV a row of their ids."""
    first = [list(map(as_shown, row.line.cells)) for row in islice(stream.rows(), 2)]
    count = 0
    for number, cells in enumerate(first, 1):
        pairs = [(plain(name), plain(cell[:200])) for name, cell in zip(stream.header, cells, strict=False)]
        if ("responseid", "responseid") in pairs or any(cell.startswith('{"importid"') for _, cell in pairs):
            count = number
    return replace(stream, rows=lambda: islice(stream.rows(), count, None)) if count and is_corrected() else stream
