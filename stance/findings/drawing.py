"""`draw`: random rows of a corpus, as a sheet for people to fill in."""

import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from stance.console import InputError, note, warn
from stance.findings.columns import case_cautions
from stance.findings.frames import Frame, draw_of, frame_cell, lots_of
from stance.findings.hard_labels import own_labels
from stance.findings.opening import Opened
from stance.findings.sheets import sheet_row
from stance.settings import AnyPath
from stance.tables import CELL_CHARACTERS
from stance.tables.columns import names_of, refuse
from stance.tables.sheets import CHOICES, MISSING, cells_of, row_key, turn_of
from stance.tables.writing import output_file, write_rows


def file_to_draw_into(out: AnyPath | None, sources: Sequence[object]) -> Path | None:
    path = output_file("--out", out, (".csv",), [s for s in sources if isinstance(s, str | os.PathLike)])
    if path and path.exists():
        raise InputError(f"--out {path} exists, and may hold votes. Give another name")
    return path


def draw_sheet(
    opened: Opened, by: Sequence[str], size: int, seed: int | None, labels: Sequence[str], date_format: str | None
) -> list[dict[str, Any]]:
    """Its rows are shuffled, so that whoever stops part of the way down has still checked a random sample."""
    rows, layout = opened.rows, opened.rows.layout
    if not layout.text_names:
        refuse(layout.table, "found no one column for the text", "text")
    earlier = next((frame.seed for sheet in opened.sheets for frame in sheet.frames), None)
    if None not in (seed, earlier) and seed != earlier:
        raise InputError(f"the sheets of --checked were drawn with --seed {earlier}. Give that, or leave it out")
    seed = (earlier or 0) if seed is None else seed
    frame = Frame(
        seed,
        size,
        tuple(by),
        tuple(opened.settings.skip or []),
        tuple(layout.text_names),
        date_format,
        layout.pools_queries,
        layout.queries,
        opened.ordered_by,
    )
    lots = lots_of(rows, opened.copies, seed)
    draw = draw_of(frame, rows, lots, rows.is_usable)
    is_drawn = (draw.stratum >= 0) & (lots <= draw.cutoff)
    is_new = is_drawn.copy()
    for number, places in enumerate(opened.places):
        opened.voted_in(number)  # which refuses a spoilt sheet
        is_new[[row for row in places if row is not None]] = False
    if not is_new.any():
        whole = is_drawn.sum() == len(opened.kept)
        raise InputError(
            "no row is left to draw: --checked has "
            + ("every row of the corpus" if whole else f"the first {size:,} of each query and group. Ask for more")
        )

    if not any(rows.query.values):
        note("the rows have no query. If they are to be labelled against one, give it here too")
    for term in opened.terms:
        for line in case_cautions(term.name, opened.values_of(term, date_format)):
            warn(line)
    if len(draw.checksums) > 20 and not by and not layout.pools_queries and len(rows.query.values) > 20:
        warn(f"there are {len(rows.query.values):,} queries, and up to {size:,} rows are drawn for each")
    texts = dict(zip(np.flatnonzero(is_new).tolist(), compress(layout.texts(), is_new.tolist()), strict=True))
    if cut := sum(len(text) > CELL_CHARACTERS for text in texts.values()):
        warn(f"{cut:,} texts are cut to {CELL_CHARACTERS:,} characters in the sheet, to fit a spreadsheet's cell")
    query_name = ["query"] if layout.query_column is None else names_of(layout.table, [layout.query_column])
    drawn_by = ([] if layout.pools_queries else query_name) + [term.name for term in opened.terms]
    offered = [cell for sheet in opened.sheets for cell in cells_of(sheet.table, CHOICES) if cell not in ("", *MISSING)]
    choices = (
        list(labels) or rows.labels or (offered[0].split(" / ") if offered else own_labels(rows, opened.settings)[:30])
    )
    return [
        sheet_row(
            row_key(int(rows.texts[row]), int(opened.copies[row])),
            rows.query.values[rows.query.codes[row]],
            texts[row],
            choices,
            drawn_by,
            frame_cell(frame, draw.checksums[draw.stratum[row]]),
        )
        for row in sorted(texts, key=lambda row: turn_of(int(lots[row])))
    ]


def write_sheet(path: Path, sheet: list[dict[str, Any]]) -> None:
    write_rows(path, list(sheet[0]), sheet)
    note(f"wrote {len(sheet):,} random rows to {path}. From the top down, put a label under vote1 in each")
