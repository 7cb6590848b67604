"""The one stream of rows, for training, labelling and findings: data -> a Table -> each line's query, text and votes.

The other modules of this folder are called only where a file or a flag needs them.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from stance.console import InputError, listed
from stance.paper.documents import Vote, squeeze
from stance.settings import MAX_CHARACTERS, Reading
from stance.tables import (
    SKIPPED,
    SPLIT_NAMES,
    Columns,
    Roles,
    Table,
    as_shown,
    as_text,
    check_not_rounded,
    combining,
    formats,
    is_json_lines,
    json_lines,
    named_sets,
    options,
    platforms,
    record_table,
    text_lines,
)
from stance.tables.columns import NAMES, TEXT_ROLES, find_columns, matching, names_of, usual_readings
from stance.tables.votes import Row

PLAIN_ROLES = {"id", "query", "title", "text", "split", "votes", "unused"}
PLAIN_LABEL = re.compile("'(?!(na|nan|null|none)')[a-z][a-z-]{0,99}'")  # as `as_label` spells it, and not a missing one
vote_for = lru_cache(maxsize=4096)(Vote)  # so that equal votes are one object


def is_named_set(data: object) -> bool:
    """A user's own file or folder wins over a name that release 1.0.0 did not have."""
    if not isinstance(data, str) or data not in named_sets.NAMED_SETS:
        return False
    return data in ("gwsd", "hs-brexit", "narrative-frames") or not Path(data).exists()


def open_table(data: Any, settings: Reading, more_known: Collection[str] = (), whole: bool = False) -> Table:
    """With --records and --join applied. It is read as it is needed or, if `whole`, into memory.

    `more_known` has plain names by which to tell a header from the title lines above it.
    """
    path = Path(data if isinstance(data, str | Path) and data else "\0")  # which no file is called
    lines = partial(text_lines, path, settings.encoding)
    if is_named_set(data) or (data is None and whole):
        table = named_sets.named_table(data, with_votes=whole)
    elif path.suffix == ".jsonl" and path.is_file() and not settings.records and is_json_lines(lines()):
        table = record_table(str(path), json_lines(str(path), lines))
    else:
        table = combining.file_or_folder(data, settings, more_known, whole)
    if "data" in table.header:
        table = platforms.label_studio_table(table, settings)
    if settings.join is not None:
        table = combining.joined(table, settings)
    return table.with_lines(table.rows()) if whole else formats.streamed(table)


def platform_of(table: Table) -> platforms.Platform:
    exports = (own for own in platforms.PLATFORMS if all(matching(table, mark) for mark in own.marks.split()))
    return next(exports, platforms.NONE)


class Pair(NamedTuple):
    where: str
    cells: list[Any]  # the input's own
    query: str
    text: str
    reason: str  # why it cannot be used


class Pairs:
    """Every row's query and text, in order, each time that it is iterated.

    The settings in `optional` apply only where they fit. Only `with_votes` do other columns than those get roles.
    """

    def __init__(self, data: Any, settings: Reading, optional: Collection[str] = (), with_votes: bool = False) -> None:
        table = data if isinstance(data, Table) else open_table(data, settings)
        if all(line.reason for line in table.rows()):
            raise InputError(
                next((line.problem for line in table.rows() if line.problem), f"{table.name} holds no rows")
            )
        self.header, self.platform, self.why_not_text = table.header, platform_of(table), ""
        flagged: Roles = {}
        self.has_options = self.platform.name or any(getattr(settings, name) for name in options.FOR_COLUMNS)
        if self.has_options:
            table, settings, flagged = self.platform.prepared(table, settings, optional, with_votes)

        wanted = [*NAMES, "votes"] if with_votes else [*TEXT_ROLES]
        if settings.query is not None and "query" not in optional:
            wanted.remove("query")
        self.roles = find_columns(
            table, flagged, wanted, self.platform.readings if self.platform.name else usual_readings
        )
        self.table, self.settings, self.only_query = table, settings, squeeze(as_text(settings.query))
        self.whole_tweets = sorted(set(matching(table, platforms.WHOLE_TWEETS)) - table.hidden)
        # In the paper's own file, an empty docCont is a page that could not be fetched, and its authors drop it.
        self.title_may_stand_alone = self.roles["text"] != matching(table, "doccont")

    @property
    def columns(self) -> Columns:
        return {self.table.name: {role: names_of(self.table, columns) for role, columns in self.roles.items()}}

    def __iter__(self) -> Iterator[Pair]:
        for line in self.table.rows():
            query, text, reason = self.only_query, "", line.reason
            try:
                if not reason:
                    query, text = self.query_and_text(line.cells)
                    reason = "too-long" if len(text) > MAX_CHARACTERS else "" if text.strip() else "no-text"
            except InputError as error:
                reason, self.why_not_text = "not-text", self.why_not_text or f"{line.where}: {error}"
            yield Pair(line.where, line.cells[: len(self.header)], query, text, reason)

    def query_and_text(self, cells: list[Any]) -> tuple[str, str]:
        """A title goes before its text."""
        query = squeeze(self.text(cells, "query")) if "query" in self.roles else self.only_query
        title, text = self.text(cells, "title").strip(), self.text(cells, "text")
        if self.whole_tweets:
            text = platforms.whole_tweet(text, (cells[column] for column in self.whole_tweets))
        if title and text.strip():
            return query, f"{title}\n\n{text}"
        return query, title if title and self.title_may_stand_alone else text

    def text(self, cells: list[Any], role: str) -> str:
        parts = []
        for column in self.roles.get(role, ()):
            cell = cells[column]
            if isinstance(cell, list | dict):
                cell = platforms.text_of_pieces(cell, self.table.header[column], role, self.settings)
            if cell not in platforms.DELETED:
                parts.append(as_text(cell))
        return parts[0] if len(parts) == 1 else "\n\n".join(filter(str.strip, parts))


class Source(NamedTuple):
    rows: list[Row]
    columns: Columns
    is_plain: bool = False  # no column but the usual ones, and votes that are lists of words: nothing is in doubt


def read_rows(table: Table, settings: Reading, optional: Collection[str] = (), voter: str = "") -> Source:
    """A Row for each line that holds anything. `voter` voted, unless the table says who did."""
    pairs = Pairs(table, settings, optional, with_votes=True)
    table, roles = pairs.table, pairs.roles
    roles["unused"] = sorted(set(range(len(table.header))).difference(table.hidden, *roles.values()))
    is_plain = roles.keys() <= PLAIN_ROLES and not (roles["unused"] or voter or pairs.has_options)
    is_plain = is_plain and lists_labels(table, roles.get("votes", []))
    reader = None if is_plain else pairs.platform.vote_reader(table, roles, pairs.settings, optional, voter)

    rows = []
    for line in table.rows():
        if line.problem:
            raise InputError(line.problem)
        cells = line.cells
        if line.reason == SKIPPED:  # its cells may be anything: that is often why it is skipped
            id = "".join(as_shown(cells[column]) for column in roles.get("id", []))
            rows.append(Row(id, "", "", (), None, line.where, SKIPPED, line.number))
        elif not line.reason:
            try:
                votes, no_vote = reader.read(line) if reader else (tuple(map(vote_for, cells[roles["votes"][0]])), "")
                id, split = pairs.text(cells, "id").strip(), as_split(pairs.text(cells, "split"))
                has_title_alone = "title" in roles and not pairs.text(cells, "text").strip()
                query, text = pairs.query_and_text(cells)
            except InputError as error:
                raise InputError(f"{line.where}: {error}") from error
            rows.append(Row(id, query, text, votes, split, line.where, no_vote, line.number, "", has_title_alone))

    for name, column in ((table.header[i], i) for i in roles.get("id", []) + roles.get("annotator", [])):
        check_not_rounded(table.column(column), name, f"; or do without: --ignore-columns {name!r}")
    if not is_plain or len({bool(row.query) for row in rows}) > 1:
        options.warn_of_doubts(
            table, roles, [row for row in rows if row.no_vote != SKIPPED], pairs.platform.lists_are_ticks
        )
    return Source(rows, pairs.columns, is_plain)


def lists_labels(table: Table, columns: list[int]) -> bool:
    """Whether the votes are one column of lists such as ["pro", "not-about"]."""
    if len(columns) != 1 or not all(isinstance(cell, list) for cell in table.column(columns[0])):
        return False
    return all(map(PLAIN_LABEL.fullmatch, {repr(label) for cell in table.column(columns[0]) for label in cell}))


def as_split(name: str) -> str | None:
    name = name.strip().lower()
    if name and name not in SPLIT_NAMES:
        raise InputError(
            f"the split {listed([name])} is none of train, val and test. Leave those rows out with "
            "--skip COLUMN=VALUE, or draw new splits with --ignore-columns COLUMN"
        )
    return SPLIT_NAMES.get(name)
