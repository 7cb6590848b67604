"""The sheet that people fill in: writing it for a spreadsheet, and reading it back."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stance.config import Reading
from stance.data.documents import CELL_CHARACTERS, digest, spelling, text_mark
from stance.data.formats.cells import as_list, as_shown, as_text, plain
from stance.data.formats.columns import called, known_names
from stance.data.formats.memory import table_from_memory
from stance.data.formats.own_sheet import from_cell
from stance.data.formats.rows import Table
from stance.data.formats.tables import read_table
from stance.errors import InputError, listed
from stance.findings.columns import as_written
from stance.findings.frames import Frame, read_frame
from stance.findings.labelled import encoding_of
from stance.scoring.ratings import in_reading_order

KEY, CHOICES, DRAWN_BY, FRAME = "row", "choose_from", "drawn_by", "frame"
COLUMNS = [KEY, "query", "text", "vote1", "vote2", "vote3", CHOICES, DRAWN_BY, FRAME]
KEY_FORM = re.compile(r"row-([0-9a-f]{16})-(\d{1,9})(?:-([0-9a-f]{6}))?")  # release 1.2.0's lack the last part


class Key(NamedTuple):
    text: int  # the hash of the corpus's text and query
    copy: int
    check: str  # the start of the mark of the text as the sheet shows it


@dataclass(frozen=True)
class Sheet:
    table: Table
    keys: list[Key]  # for each line
    frames: dict[Frame, set[str]]  # with their strata's checksums
    drawn_by: set[tuple[str, ...]]

    @property
    def has_queries(self) -> bool:
        return any(as_shown(cell) for column in called(self.table, "query") for cell in self.table.column(column))

    @property
    def has_old_keys(self) -> bool:
        return not all(key.check for key in self.keys)


def sheet_row(key: str, query: str, text: str, labels: list[str], drawn_by: list[str], frame: str) -> dict[str, Any]:
    """With neither the prediction nor the group, which would sway whoever checks."""
    text = text.lstrip()[:CELL_CHARACTERS]
    cells = [f"{key}-{text_mark(text)[:6]}", query, text, "", "", "", " / ".join(in_reading_order(labels))]
    return dict(zip(COLUMNS, [*cells, drawn_by, frame], strict=True))


def read_sheets(checked: Sequence[object], settings: Reading) -> list[Sheet]:
    """Each is a file, or rows in memory."""
    paths = [os.path.realpath(given) for given in checked if isinstance(given, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise InputError("--checked has one file twice, whose votes would count double. Give it once")
    sheets = [read_sheet(given, settings) for given in checked]
    if len(seeds := {frame.seed for sheet in sheets for frame in sheet.frames}) > 1:
        raise InputError(f"the sheets were drawn with the seeds {listed(sorted(seeds))}. Give those of one seed")
    return sheets


def read_sheet(given: object, settings: Reading) -> Sheet:
    if isinstance(given, str | os.PathLike):
        table = read_table(
            Path(given), encoding_of(given, settings.encoding), known_names(settings) | set(map(plain, COLUMNS))
        )
    else:
        table = table_from_memory(given)
    if not (called(table, KEY) and called(table, DRAWN_BY)):
        raise InputError(f"{table.name} lacks the column {KEY!r} or {DRAWN_BY!r}. Give a sheet as it was drawn")

    def cells(name: str) -> list[object]:
        columns = called(table, name)
        return list(table.column(columns[0])) if columns else [""] * len(table.lines)

    keys, frames, drawn_by = [], dict[Frame, set[str]](), set()
    for line, key, frame, by in zip(table.lines, cells(KEY), cells(FRAME), cells(DRAWN_BY), strict=True):
        parts = KEY_FORM.fullmatch(as_shown(key))
        if not parts:
            raise InputError(
                f"{line.where}: {listed([as_shown(key)])} is no drawn row's key. Restore it, or remove the row"
            )
        keys.append(Key(int(parts[1], 16), int(parts[2]), parts[3] or ""))
        if as_shown(frame):
            drawn_as, checksum = read_frame(as_written(frame), line.where)
            frames.setdefault(drawn_as, set()).add(checksum)
        if as_shown(by):
            drawn_by.add(tuple(map(as_text, as_list(by, separated=False))))
    if called(table, "text"):
        check_texts(table, keys, list(map(as_written, cells("text"))), list(map(as_written, cells("query"))))
    return Sheet(table, keys, frames, drawn_by)


def check_texts(table: Table, keys: list[Key], texts: list[str], queries: list[str]) -> None:
    """A text may have been touched up. One that is another row's shows that a column was sorted alone."""
    expected = [key.check or f"{key.text:016x}" for key in keys]
    known = set(expected)
    for line, key, own, text, query in zip(table.lines, keys, expected, texts, queries, strict=True):
        shown = text_mark(from_cell(text))[:6] if key.check else digest(spelling(text), spelling(query))
        if shown != own and shown in known:
            raise InputError(
                f"{line.where}: its text belongs to another row's key, so the votes may too. Was one column sorted "
                "alone? Undo that, and sort whole rows"
            )
