"""A streamed corpus -> each row's query and text, by the rules that training reads with."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stance.console import InputError
from stance.data.formats.cells import plain
from stance.data.formats.columns import find_columns, flagged_names, known_names, named, names_of
from stance.data.formats.platforms import platform_of
from stance.data.formats.reading import RowReader
from stance.data.formats.reshaping import fields_of, join_key, plan_join, skip_lines, split_pattern, with_nested_fields
from stance.data.formats.rows import BLANK, SKIPPED, Columns, Line, Stream, Streamed
from stance.data.formats.tables import open_stream, read_table
from stance.data.named import is_named_set, read_named
from stance.settings import MAX_CHARACTERS, Reading

NO_MATCH = "not-in-joined-table"
SAMPLE = 200  # rows that are enough to tell what a column holds


class Pair(NamedTuple):
    where: str
    cells: list[Any]  # the input's own
    query: str
    text: str
    reason: str  # why it cannot be used


class Pairs:
    """Every row, in order, each time that it is iterated. The settings in `optional` apply only where they fit."""

    def __init__(self, data: object, settings: Reading, optional: Collection[str] = ()) -> None:
        self.stream = data if isinstance(data, Stream) else corpus_stream(data, settings)
        if isinstance(data, str) and is_named_set(data):
            settings = replace(settings, **{name: getattr(Reading, name) for name in optional})
        self.header = self.stream.header

        sample = self.stream.table(islice((row.line for row in self.stream.rows() if not row.reason), SAMPLE))
        if not sample.lines:
            first = next((row for row in self.stream.rows() if row.reason != BLANK), None)
            detail = f" that can be read: {first.line.where} has the fault {first.reason!r}" if first else ""
            raise InputError(f"{self.stream.name} holds no rows{detail}")
        self.skip, self.why_not_text = settings.skip or [], ""
        named(sample, [split_pattern(rule)[0] for rule in self.skip], "skip")
        ignored = named(sample, settings.ignore_columns or [], "ignored", "ignore_columns" not in optional)
        platform, flagged = platform_of(sample), flagged_names(settings, "text") + flagged_names(settings, "query")
        sample = with_nested_fields(sample, fields_of(sample, platform.nested) + flagged)
        self.sample = replace(sample, hidden=frozenset(ignored))
        self.roles = find_columns(self.sample, platform, settings, optional, only_texts=True)
        self.reader = RowReader(self.sample, self.roles, platform, settings, "")

    @property
    def columns(self) -> Columns:
        return {self.stream.name: {role: names_of(self.sample, columns) for role, columns in self.roles.items()}}

    @property
    def text_names(self) -> list[str]:
        return names_of(self.sample, self.roles.get("title", []) + self.roles["text"])

    def __iter__(self) -> Iterator[Pair]:
        nested = self.sample.header[len(self.header) :]
        for line, reason, _ in self.stream.rows():
            if nested or self.skip:
                table = with_nested_fields(self.stream.table([line]), nested, even_if_empty=True)
            query, text = self.reader.only_query, ""
            if self.skip and reason in ("", NO_MATCH) and not skip_lines(table, self.skip)[0].lines:
                reason = SKIPPED
            if not reason:
                try:
                    query, text = self.reader.query_and_text(table.lines[0].cells if nested else line.cells)
                except InputError as error:
                    reason, self.why_not_text = "not-text", self.why_not_text or f"{line.where}: {error}"
            if not reason and not text.strip():
                reason = "no-text"
            if len(text) > MAX_CHARACTERS:
                reason = "too-long"
            yield Pair(line.where, line.cells, query, text, reason)


def corpus_stream(data: object, settings: Reading, more_known: Collection[str] = ()) -> Stream:
    known = known_names(settings).union(more_known)
    is_named = isinstance(data, str) and is_named_set(data)
    stream = named_stream(str(data)) if is_named else open_stream(data, settings.encoding, known, settings.records)
    return stream if settings.join is None else joined(stream, settings, known)


def named_stream(name: str) -> Stream:
    rows = read_named(name, []).rows
    lines = [Line(number, row.where, [row.id, row.query, row.text, row.split]) for number, row in enumerate(rows, 1)]
    return Stream(name, ["id", "query", "text", "split"], lambda: map(Streamed, lines))


def joined(stream: Stream, settings: Reading, known: set[str]) -> Stream:
    """The other table is held in memory."""
    other = read_table(Path(str(settings.join)), settings.encoding, (known | set(map(plain, stream.header))) - {""})
    join = plan_join(stream.table(), other, settings.ignore_columns or [])

    def rows() -> Iterator[Streamed]:
        for line, reason, problem in stream.rows():
            more = join.by_key.get(join_key(line.cells[join.key]))
            if more is None:
                more, reason = [None] * len(join.header), reason or NO_MATCH
            yield Streamed(line._replace(cells=line.cells + more), reason, problem)

    return Stream(stream.name, stream.header + join.header, rows)
