"""The sheet that people fill in: writing it for a spreadsheet, and reading it back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stance.annotators import in_reading_order
from stance.console import InputError, listed
from stance.findings.frames import Frame, read_frame
from stance.findings.labelled import encoding_of
from stance.settings import Reading
from stance.tables import CELL_CHARACTERS, Table, as_text, plain, text_mark
from stance.tables.columns import called, known_names
from stance.tables.formats import memory_table, table_of
from stance.tables.sheets import CHOICES, DRAWN_BY, FRAME, KEY, MISSING, Key, cells_of, each_vote_once, key_in
from stance.tables.votes import as_list

COLUMNS = [KEY, "query", "text", "vote1", "vote2", "vote3", CHOICES, DRAWN_BY, FRAME]


@dataclass(frozen=True)
class Sheet:
    table: Table
    keys: list[Key]  # for each line
    line_frames: list[Frame | None]
    frames: dict[Frame, set[str]]  # with their strata's checksums
    drawn_by: set[tuple[str, ...]]

    @property
    def has_queries(self) -> bool:
        return bool(set(cells_of(self.table, "query")) - {"", *MISSING})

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
    tables = each_vote_once([sheet_table(given, settings) for given in checked], settings)
    sheets = list(map(as_sheet, tables))
    if len(seeds := {frame.seed for sheet in sheets for frame in sheet.frames}) > 1:
        raise InputError(f"the sheets were drawn with the seeds {listed(sorted(seeds))}. Give those of one seed")
    frame_of = {key: frame for s in sheets for key, frame in zip(s.keys, s.line_frames, strict=True) if frame}
    return [with_every_frame(sheet, frame_of) for sheet in sheets]


def with_every_frame(sheet: Sheet, frame_of: dict[Key, Frame]) -> Sheet:
    """A line that has lost its frame takes that of its copy in another sheet. Release 1.2.0's never had one."""
    line_frames = [frame or frame_of.get(key) for key, frame in zip(sheet.keys, sheet.line_frames, strict=True)]
    if any(key.check and not frame for key, frame in zip(sheet.keys, line_frames, strict=True)):
        raise InputError(
            f"{sheet.table.name} has lost its column {FRAME!r}, so nothing shows which rows it is a sample of. Draw "
            "again as before, into a new file, and give that blank sheet after --checked too"
        )
    return replace(sheet, line_frames=line_frames)


def sheet_table(given: object, settings: Reading) -> Table:
    if isinstance(given, str | os.PathLike):
        known = known_names(settings) | set(map(plain, COLUMNS))
        table = table_of(Path(given), encoding_of(given, settings.encoding), known)
    else:
        table = memory_table(given)
    if not (called(table, KEY) and called(table, DRAWN_BY)):
        raise InputError(f"{table.name} lacks the column {KEY!r} or {DRAWN_BY!r}. Give a sheet as it was drawn")
    return table.with_lines(table.lines)


def as_sheet(table: Table) -> Sheet:
    keys, line_frames, frames = [], list[Frame | None](), dict[Frame, set[str]]()
    for line, cell, frame_cell in zip(table.lines, cells_of(table, KEY), cells_of(table, FRAME), strict=True):
        key = key_in(cell)
        if not key:
            raise InputError(f"{line.where}: {listed([cell])} is no drawn row's key. Restore it, or remove the row")
        keys.append(key)
        frame = None
        if frame_cell and frame_cell not in MISSING:
            frame, checksum = read_frame(frame_cell, line.where)
            frames.setdefault(frame, set()).add(checksum)
        line_frames.append(frame)
    if len(frames) == 1:
        line_frames = [*frames] * len(keys)
    drawings = set(cells_of(table, DRAWN_BY)) - {"", *MISSING}
    return Sheet(
        table, keys, line_frames, frames, {tuple(map(as_text, as_list(by, separated=False))) for by in drawings}
    )
