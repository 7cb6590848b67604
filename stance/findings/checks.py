"""Filled sheets -> the votes on each row, and the strata of which those rows are a random sample."""

import math
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stance.config import Reading
from stance.data.documents import digest
from stance.data.formats.cells import as_shown
from stance.errors import InputError, listed
from stance.findings.columns import crossed, parse_term
from stance.findings.corpus import CorpusRows
from stance.findings.frames import Frame, design_of, lacking_columns, lots_of, row_key
from stance.findings.sheets import DRAWN_BY, FRAME, KEY, Sheet
from stance.findings.votes import Votes, sheet_votes


class Checks(NamedTuple):
    votes: Votes  # by row
    strata: np.ndarray  # (N,) -1 where a row could not have been drawn
    frames: list[Frame]
    cautions: list[str]
    are_as_drawn: bool = False  # the very rows that the frames take


def checks_in_sheets(
    rows: CorpusRows,
    sheets: list[Sheet],
    places: list[list[int | None]],
    copies: np.ndarray,
    settings: Reading,
    date_format: str | None,
) -> Checks:
    """A row that is in several sheets, as when each person has a copy, gets the votes of all."""
    votes: Votes = {}
    frames: dict[Frame, set[str]] = {}
    cautions = []
    for sheet, own in zip(sheets, places, strict=True):
        found = sheet_votes(sheet, rows.labels, settings)
        cautions += sorting_cautions(sheet)
        for place, counts in found.items():
            if (row := own[place]) is not None:
                votes[row] = votes.get(row, Counter()) + counts
        for frame, checksums in sheet.frames.items():
            # A spreadsheet may have spelt the dates anew since the draw.
            frames.setdefault(frame._replace(date_format=date_format or frame.date_format), set()).update(checksums)
            if lacking := lacking_columns(frame, rows):
                cautions.append(
                    f"{sheet.table.name} was drawn by the column {listed(lacking)}, which is gone. Put it back"
                )
    if not frames:
        if not all(sheet.has_old_keys for sheet in sheets if sheet.keys):
            cautions.append(
                f"The sheet has lost its column {FRAME!r}, so nothing shows if rows were skipped in the draw or "
                "added since. Draw again as before, into a new file, and give that blank sheet after --checked too"
            )
        blank = {row for own in places for row in own} - votes.keys()
        cautions += missing_cautions(len(blank), len(blank) + len(votes))
        return Checks(votes, assumed_strata(rows, sheets, date_format), [], cautions + repeat_cautions(rows, votes))

    strata, is_drawn = design_of(frames, rows, lots_of(rows, copies, next(iter(frames)).seed))
    by_text = {int(rows.texts[row]): counts for row, counts in sorted(votes.items(), key=lambda pair: copies[pair[0]])}
    drawn = np.flatnonzero(is_drawn).tolist()
    counted = {row: given for row in drawn if (given := votes.get(row) or by_text.get(int(rows.texts[row])))}
    cautions += missing_cautions(len(drawn) - len(counted), len(drawn))
    if extra := sum(strata[row] >= 0 for row in votes.keys() - counted.keys()):
        cautions.append(f"The votes on {extra:,} rows do not count, as no sheet that fits this corpus drew those rows")
    return Checks(counted, strata, list(frames), cautions, are_as_drawn=len(counted) == len(drawn))


def assumed_strata(rows: CorpusRows, sheets: list[Sheet], date_format: str | None) -> np.ndarray:
    drawings = {by for sheet in sheets for by in sheet.drawn_by} or {()}
    if len(drawings) > 1:
        raise InputError(
            f"{DRAWN_BY!r} is {listed(sorted(map(list, drawings)))} in --checked. Give sheets that agree in it"
        )
    [by] = drawings
    terms = [parse_term(rows.layout.table, name) for name in by]
    if lacking := [name for name, term in zip(by, terms, strict=True) if not term and name != "query"]:
        raise InputError(f"the sheet was drawn by {listed(lacking)}, and {rows.layout.table.name} has no such column")
    every = np.arange(len(rows))
    return crossed([rows.values_of(term, every, date_format) if term else rows.query for term in terms], len(rows))


def missing_cautions(missing: int, drawn: int) -> list[str]:
    if not missing:
        return []
    return [
        f"{missing:,} of the {drawn:,} rows that were drawn have no vote, or are gone from the sheet. That is sound if "
        "you stopped part of the way down, but not if you passed over the hard ones"
    ]


def repeat_cautions(rows: CorpusRows, votes: Votes) -> list[str]:
    """A sheet with no frame knows the copies of one text apart only by their order."""
    is_repeat = np.isin(rows.texts, rows.texts[list(votes)])
    if is_repeat.sum() == len(votes):
        return []
    return [
        "Some checked texts stand in several rows, which this sheet tells apart only by their order. If the labelled "
        "file has been sorted since the draw, their votes may count for the wrong group"
    ]


def sorting_cautions(sheet: Sheet) -> list[str]:
    """The rows are drawn in a random order. If they still stand in it, votes that are sorted were sorted alone."""
    seed = next((frame.seed for frame in sheet.frames), 0)
    order = [digest(digest(seed, row_key(key.text, key.copy))) for key in sheet.keys]
    if order != sorted(order):
        return []
    for column, name in enumerate(sheet.table.header):
        cells = [cell for cell in map(as_shown, sheet.table.column(column)) if cell]
        counts = Counter(cells)
        if name in (KEY, "query", "text", FRAME) or len(counts) != len(list(groupby(cells))):
            continue
        ways = math.lgamma(len(cells) + 1) - sum(math.lgamma(n + 1) for n in counts.values())
        if math.lgamma(len(counts) + 1) - ways < math.log(1e-5):
            return [
                f"In {sheet.table.name}, the column {name!r} is sorted and the rows are not, so the votes may stand "
                "beside other texts than they were given for. If that column was sorted alone, undo it"
            ]
    return []
