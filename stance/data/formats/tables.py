"""Data of any kind -> a Stream, which is read as it is needed; or a Table, which is all of it."""

import os
import re
from collections import deque
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

from stance.console import InputError, warn
from stance.data.formats.articles import check_is_one_article, folder_stream
from stance.data.formats.delimited import HEADER_WITHIN, Lines, delimited_stream, without_further_headers
from stance.data.formats.memory import memory_stream
from stance.data.formats.records import json_stream
from stance.data.formats.rows import UNDECODABLE, Stream, Streamed, Table
from stance.data.formats.suffixes import ARTICLE_SUFFIXES, JSON_SUFFIXES, PANDAS_SUFFIXES, UNREAD_SUFFIXES, kind_of
from stance.data.formats.workbooks import pandas_stream
from stance.files import read_text, text_lines


def is_json(path: Path, opening: str) -> bool:
    return kind_of(path) in JSON_SUFFIXES or bool(re.match(r"[\[\s]*\{", opening[:1000]))


def read_table(path: Path, encoding: str, known: set[str], records: str | None = None) -> Table:
    """`known` has the column names by which to tell a header from the title lines above it."""
    text = cache(lambda: read_text(path, encoding))  # once, so that a pipe will do
    return file_stream(path, lambda: lines_of(text()), encoding, known, records).whole()


def open_stream(data: object, encoding: str, known: set[str], records: str | None = None) -> Stream:
    """Its header is whole, and each of its rows has a cell for every column."""
    if not isinstance(data, str | os.PathLike):
        stream = memory_stream(data, known, records)
    elif os.fspath(data) and Path(data).is_dir():
        stream = folder_stream(Path(data), encoding, known, records)
    elif Path(data).is_file():
        stream = file_stream(Path(data), partial(text_lines, Path(data), encoding), encoding, known, records)
    else:
        raise InputError(f"{os.fspath(data)!r} is no file or folder. A pipe will not do, as the rows are read twice")
    if stream.has_growing_header:
        deque(stream.rows(), maxlen=0)
    width = len(stream.header)
    looks_for_breaks = width > 1 and not stream.has_growing_header

    def rows() -> Iterator[Streamed]:
        nonlocal looks_for_breaks
        before = None
        for row in stream.rows():
            if row.reason == UNDECODABLE:  # such rows are those with accents or curly quotes, and no random few
                raise InputError(row.problem)
            if looks_for_breaks and before and not row.reason and len(before.cells) + len(row.line.cells) == width + 1:
                warn(
                    f"{before.where} and the next line look like one row, broken by a line break or a bare carriage "
                    "return. They are read as two, as any others are. Put quotes around such a text"
                )
                looks_for_breaks = False
            before = None if row.reason else row.line
            yield row if len(row.line.cells) == width else row._replace(line=stream.padded(row.line))

    return Stream(stream.name, stream.header, rows)


def file_stream(path: Path, lines: Lines, encoding: str, known: set[str], records: str | None) -> Stream:
    if path.suffix.lower() in PANDAS_SUFFIXES:
        return without_further_headers(pandas_stream(path, known))
    if kind_of(path) in UNREAD_SUFFIXES:
        raise InputError(f"{path} is of a kind that is not read. Unpack it, or save the data as CSV (UTF-8)")
    opening = "".join(line[:1000] for line in islice(filter(str.strip, lines()), HEADER_WITHIN))
    if not opening:
        raise InputError(f"{path} is empty")
    if is_json(path, opening):
        return json_stream(str(path), lines, encoding, known, records)
    if records:
        raise InputError(f"--records is for JSON, and {path} is a table. Leave it out")
    if kind_of(path) in ARTICLE_SUFFIXES:
        check_is_one_article(path, "".join(islice(lines(), 2000)))
    return without_further_headers(delimited_stream(str(path), lines, encoding, known))


def lines_of(text: str) -> Iterator[str]:
    """`splitlines` would break at U+2028 too."""
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end
