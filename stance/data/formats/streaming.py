"""A corpus of any size -> its rows, one at a time. Each keeps its place, and one that is bad says why."""

import json
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stance.config import MAX_CHARACTERS
from stance.data.formats.cells import LONE_SURROGATE, plain
from stance.data.formats.delimited import HEADER_WITHIN, find_header
from stance.data.formats.memory import as_json, check_is_rows, table_from_memory
from stance.data.formats.records import NOT_BLANK, Keys, without_repeats
from stance.data.formats.recovery import Parsed, parse_each, parse_leniently, quotes_nothing, split_unquoted
from stance.data.formats.rows import Line, Table
from stance.data.formats.tables import PANDAS_SUFFIXES, UNREAD_SUFFIXES, is_json, kind_of, read_table
from stance.errors import InputError, listed, warn
from stance.files import not_in, open_text

BLANK, UNDECODABLE, REPEATED_HEADER = "blank", "wrong-encoding", "repeated-header"
ARTICLE_SUFFIXES = (".txt", ".md")


class Streamed(NamedTuple):
    line: Line  # with a cell for every column
    reason: str = ""  # why it cannot be used


@dataclass(frozen=True)
class Stream:
    name: str
    header: list[str]
    rows: Callable[[], Iterator[Streamed]]  # from the start, each time that it is called

    def table(self, lines: Iterable[Line] = ()) -> Table:
        return Table(self.name, self.header, list(lines))


def open_stream(data: object, encoding: str, known: set[str]) -> Stream:
    """`known` has the column names by which to tell a header from the title lines above it."""
    if not isinstance(data, str | os.PathLike):
        return memory_stream(data)
    path = Path(data)
    if os.fspath(data) and path.is_dir():
        return folder_stream(path, encoding)
    if not path.is_file():
        raise InputError(f"{os.fspath(data)!r} is no file or folder. A pipe will not do, as the rows are read twice")
    if path.suffix.lower() in PANDAS_SUFFIXES or kind_of(path) in UNREAD_SUFFIXES:
        return table_stream(read_table(path, encoding, known), has_gaps=True)

    with closing(text_lines(path, encoding)) as lines:
        opening = list(islice(lines, HEADER_WITHIN))
    if not "".join(opening).strip():
        raise InputError(f"{path} is empty")
    if not is_json(path, "".join(opening)):
        return delimited_stream(path, encoding, *find_header(opening, known))
    filled = [line.strip() for line in opening if line.strip()]
    is_one_value = filled[0].startswith("[") or filled[0] == "{" or (kind_of(path) == ".json" and len(filled) == 1)
    if is_one_value:
        return table_stream(read_table(path, encoding, known), has_gaps=False)
    return record_stream(str(path), lambda: without_last_blanks(json_lines(path, encoding)))


def text_lines(path: Path, encoding: str) -> Generator[str, None, None]:
    """A byte that the encoding lacks becomes a lone surrogate, so that it costs one row and not the file."""
    with open_text(path, encoding, errors="surrogateescape") as file:
        yield from file


def without_last_blanks(rows: Iterator[Streamed]) -> Iterator[Streamed]:
    """Empty lines at the end of a file hold no row's place."""
    blanks = []
    for row in rows:
        if row.reason == BLANK:
            blanks.append(row)
        else:
            yield from blanks
            blanks.clear()
            yield row


def delimited_stream(path: Path, encoding: str, delimiter: str, skipped: int) -> Stream:
    def lines() -> Iterator[str]:
        return islice(text_lines(path, encoding), skipped, None)

    header = [name.strip() for name in next(parse_each(lines(), delimiter, 0, 1)).cells]
    if LONE_SURROGATE.search("".join(header)) or "\0" in "".join(header):
        raise InputError(f"{path} {not_in(encoding)}")
    width, names = len(header), list(map(plain, header))
    is_unquoted = delimiter == "\t" and quotes_nothing(parse_each(lines(), delimiter, width, 1), width)

    def records() -> Iterator[Parsed]:
        if not is_unquoted:
            return parse_leniently(lines(), delimiter, width, skipped + 1)
        return (Parsed(n, 1, split_unquoted(line, delimiter), False) for n, line in enumerate(lines(), skipped + 1))

    def as_row(record: Parsed) -> Streamed:
        cells, reason = [cell.strip() for cell in record.cells], ""
        if not any(cells):
            reason = BLANK
        elif record.is_broken:
            reason = "broken-quote"
        elif any(cells[width:]):
            reason = "too-many-cells"
        elif any(not cell.isascii() and LONE_SURROGATE.search(cell) for cell in cells):
            reason = UNDECODABLE
        elif [plain(cell[:200]) for cell in cells] == names:  # files that were joined end to end
            reason = REPEATED_HEADER
        if any(cells[width:]):  # the last column takes the rest, so that nothing is lost
            cells = [*cells[: width - 1], delimiter.join(record.cells[width - 1 :])]
        padded = [*cells[:width], *[None] * (width - len(cells))]
        return Streamed(Line(record.number, f"{path} line {record.number}", padded), reason)

    return Stream(str(path), header, lambda: without_last_blanks(map(as_row, islice(records(), 1, None))))


def json_lines(path: Path, encoding: str) -> Iterator[Streamed]:
    """Each line's one cell is its record."""
    for number, text in enumerate(text_lines(path, encoding), 1):
        record, reason = None, ""
        if not NOT_BLANK.search(text):
            reason = BLANK
        else:
            try:
                record = json.loads(text.lstrip("\ufeff"), object_pairs_hook=without_repeats)
            except (ValueError, RecursionError):
                reason = "broken-json"
        if not text.isascii() and LONE_SURROGATE.search(text):
            reason = UNDECODABLE
        yield Streamed(Line(number, f"{path} line {number}", [record]), reason)


def record_stream(name: str, records: Callable[[], Iterator[Streamed]]) -> Stream:
    keys = Keys()

    def rows() -> Iterator[Streamed]:
        for line, reason in records():
            [record] = line.cells
            if not isinstance(record, dict):
                record, reason = {}, reason or "not-an-object"
            yield Streamed(line._replace(cells=keys.cells(record, line.where)), reason)

    deque(rows(), maxlen=0)  # the last record may bring a new key
    return Stream(name, keys.header, rows)


def memory_stream(data: Any) -> Stream:
    if hasattr(data, "itertuples"):
        return table_stream(table_from_memory(data), has_gaps=True, length=len(data))
    check_is_rows(data)
    records = list(data) if isinstance(data, Iterator) else data  # a generator can be read only once
    return record_stream(
        "rows", lambda: (Streamed(Line(n + 1, f"rows[{n}]", [as_json(record)])) for n, record in enumerate(records))
    )


def table_stream(table: Table, has_gaps: bool, length: int | None = None) -> Stream:
    """With `has_gaps`, a number that no line has was a blank row. `length` is the count of a DataFrame's rows."""
    width = len(table.header)

    def rows() -> Iterator[Streamed]:
        lines = {line.number: line for line in table.lines}
        numbers = range(1, length + 1) if length else range(min(lines, default=1), max(lines, default=0) + 1)
        in_order = [lines.get(number, Line(number, table.name, [])) for number in numbers] if has_gaps else table.lines
        for line in in_order:
            padded = line.cells + [None] * (width - len(line.cells))
            yield Streamed(line._replace(cells=padded), "" if line.cells else BLANK)

    return Stream(table.name, table.header, rows)


def folder_stream(folder: Path, encoding: str) -> Stream:
    """A row for each article, in this folder or below it."""
    places = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    places = [place for place in places if not any(part.startswith(".") for part in place.parts)]
    articles = [place for place in places if kind_of(place) in ARTICLE_SUFFIXES]
    if not articles:
        raise InputError(f"{folder} has no articles ({', '.join(ARTICLE_SUFFIXES)}). For a table, give its file")
    if others := [place for place in places if kind_of(place) not in ARTICLE_SUFFIXES]:
        warn(f"{folder}: {listed(others, 3)} not read. An article's name ends in {' or '.join(ARTICLE_SUFFIXES)}")

    def rows() -> Iterator[Streamed]:
        for number, place in enumerate(articles, 1):
            try:
                with open_text(folder / place, encoding) as file:
                    text, reason = file.read(MAX_CHARACTERS + 1), ""
            except InputError as error:
                text, reason = "", UNDECODABLE if isinstance(error.__cause__, UnicodeError) else "unreadable"
            cells = [place.as_posix(), "/".join(place.parts[:-1]), text]
            yield Streamed(Line(number, str(folder / place), cells), reason)

    return Stream(str(folder), ["file", "folder", "text"], rows)
