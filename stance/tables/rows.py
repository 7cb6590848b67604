"""A Table whose columns have their roles -> Rows. In a plain JSON Lines file, the keys are the roles' own names."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from stance.console import InputError, listed
from stance.paper.documents import Vote, squeeze
from stance.settings import Dataset, Reading, names_in
from stance.tables import (
    ROUNDED,
    SKIPPED,
    SPLIT_NAMES,
    Columns,
    Line,
    Roles,
    Row,
    Table,
    as_shown,
    as_text,
    is_json_lines,
    json_lines,
    plain,
    record_table,
    text_lines,
)
from stance.tables.named_sets import NAMED_SETS
from stance.tables.platforms import text_of_pieces, whole_tweet

DELETED = {"[deleted]", "[removed]", "[Removed]", "[deleted by user]", "[ Removed by Reddit ]"}
PLAIN_KEYS = {"id", "query", "title", "text", "votes", "split"}
PLAIN_LABEL = re.compile("(?!(na|nan|null|none)$)[a-z][a-z-]{0,99}")  # as `as_label` spells it, and not a missing one
Notes = dict[tuple[str, int | None], tuple[str, str]]  # from the coding page: file, line -> coder, note


class Source(NamedTuple):
    rows: list[Row]
    columns: Columns
    notes: Notes
    is_sheet: bool = False  # that `draw` made, or a folder of them


def is_named_set(data: object) -> bool:
    """A user's own file or folder wins over a name that release 1.0.0 did not have."""
    if not isinstance(data, str) or data not in NAMED_SETS:
        return False
    return data in ("gwsd", "hs-brexit", "narrative-frames") or not Path(data).exists()


def plain_source(settings: Dataset) -> Source | None:
    """Of lines such as {"query": "...", "text": "...", "votes": ["pro", "against"]}, with no flag on how to read them.

    None for any other data, and wherever something is in doubt: `reading.read_source` knows what to do with that.
    """
    path = Path(settings.source or "")
    lines = partial(text_lines, path, settings.encoding)
    has_flags = any(getattr(settings, name) != getattr(Reading, name) for name in names_in(Reading))
    if has_flags or path.suffix != ".jsonl" or not path.is_file() or not is_json_lines(lines()):
        return None
    table = record_table(str(path), json_lines(str(path), lines))
    roles = {name: [column] for column, name in enumerate(table.header)}
    if not {"text", "votes"} <= roles.keys() <= PLAIN_KEYS:
        return None

    table, [column], vote_for = table.with_lines(table.rows()), roles["votes"], cache(Vote)
    for labels in table.column(column):
        if not isinstance(labels, list) or not all(
            isinstance(own, str) and PLAIN_LABEL.fullmatch(own) for own in labels
        ):
            return None
    rows = RowReader(table, roles, settings).rows(lambda line: (tuple(map(vote_for, line.cells[column])), ""))
    if len({bool(row.query) for row in rows}) > 1 or any(ROUNDED.fullmatch(row.id) for row in rows):
        return None
    return Source(rows, {table.name: {name: [name] for name in table.header}}, {})


@dataclass
class RowReader:
    table: Table
    roles: Roles
    settings: Reading
    whole_tweets: list[int] = field(default_factory=list)  # columns that may hold more of a text that is cut

    def __post_init__(self) -> None:
        self.only_query = squeeze(as_text(self.settings.query))
        # In the paper's own file, an empty docCont is a page that could not be fetched, and its authors drop it.
        self.title_may_stand_alone = plain(self.table.header[self.roles["text"][0]]) != "doccont"

    def rows(self, votes_of: Callable[[Line], tuple[tuple[Vote, ...], str]]) -> list[Row]:
        """One for each line that holds anything. `votes_of` gives its votes, or why it has none that count."""
        rows = []
        for line in self.table.rows():
            if line.problem:
                raise InputError(line.problem)
            if line.reason == SKIPPED:  # its cells may be anything: that is often why it is skipped
                id = "".join(as_shown(line.cells[column]) for column in self.roles.get("id", []))
                rows.append(Row(id, "", "", (), None, line.where, SKIPPED, line.number))
            elif not line.reason:
                try:
                    rows.append(self.row(line, *votes_of(line)))
                except InputError as error:
                    raise InputError(f"{line.where}: {error}") from error
        return rows

    def row(self, line: Line, votes: tuple[Vote, ...], no_vote: str) -> Row:
        id, split = self.text(line.cells, "id").strip(), self.text(line.cells, "split").strip().lower()
        if split and split not in SPLIT_NAMES:
            raise InputError(
                f"the split {listed([split])} is none of train, val and test. Leave those rows out with "
                "--skip COLUMN=VALUE, or draw new splits with --ignore-columns COLUMN"
            )
        query, text = self.query_and_text(line.cells)
        has_title_alone = "title" in self.roles and not self.text(line.cells, "text").strip()
        return Row(
            id, query, text, votes, SPLIT_NAMES.get(split), line.where, no_vote, line.number, "", has_title_alone
        )

    def query_and_text(self, cells: list[Any]) -> tuple[str, str]:
        """A title goes before its text."""
        query = squeeze(self.text(cells, "query")) if "query" in self.roles else self.only_query
        title, text = self.text(cells, "title").strip(), self.text(cells, "text")
        if self.whole_tweets:
            text = whole_tweet(text, (cells[column] for column in self.whole_tweets))
        if title and text.strip():
            return query, f"{title}\n\n{text}"
        return query, title if title and self.title_may_stand_alone else text

    def text(self, cells: list[Any], role: str) -> str:
        """A text in several columns has a blank line between them."""
        if role not in self.roles:
            return ""
        parts = []
        for column in self.roles[role]:
            cell = cells[column]
            if isinstance(cell, (list, dict)):
                cell = text_of_pieces(cell, self.table.header[column], role, self.settings)
            parts.append("" if cell in DELETED and role in ("text", "title") else as_text(cell))
        return parts[0] if len(parts) == 1 else "\n\n".join(filter(str.strip, parts))
