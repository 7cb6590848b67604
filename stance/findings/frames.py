"""Which rows a draw takes, and which it could have taken.

Under one seed each row has one lot, made from its text and query. A draw takes the lowest lots of each stratum. So a
sheet need only say how it was drawn, with a checksum of each stratum's texts, and the draw can be made again.
"""

import json
from collections.abc import Sequence
from itertools import compress, product
from typing import Any, NamedTuple, cast

import numpy as np

from stance.console import InputError
from stance.findings.columns import as_name, as_written, crossed, parse_term
from stance.findings.corpus import CorpusRows
from stance.paper.documents import digest
from stance.tables import SKIPPED, Table
from stance.tables.columns import called, names_of
from stance.tables.options import split_pattern
from stance.tables.sheets import row_key
from stance.tables.votes import decoded
from stance.tables.writing import from_cell


class Frame(NamedTuple):
    seed: int
    size: int  # for each stratum
    by: tuple[str, ...]
    skip: tuple[str, ...]
    text: tuple[str, ...]  # the columns
    date_format: str | None
    pools_queries: bool
    queries: tuple[str, ...]  # of --query
    copies: tuple[str, ...]  # the columns that order the rows of one text


def frame_cell(frame: Frame, checksum: str) -> str:
    said = {name: value for name, value in frame._asdict().items() if value or name == "seed"}
    return json.dumps(said | {"stratum": checksum}, ensure_ascii=False, separators=(",", ":"))


def read_frame(cell: str, where: str) -> tuple[Frame, str]:
    """With the checksum of the row's stratum."""
    try:
        said = cast(dict[str, Any], decoded(from_cell(cell)))
        by, skip, text, queries, copies = (
            tuple(map(str, said.get(name, ()))) for name in ("by", "skip", "text", "queries", "copies")
        )
        date_format = str(said.get("date_format", "")) or None
        seed, size = int(said["seed"]), int(said["size"])
        frame = Frame(seed, size, by, skip, text, date_format, "pools_queries" in said, queries, copies)
        if frame.size > 0:
            return frame, str(said["stratum"])
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        pass
    raise InputError(f"{where}: its 'frame' is not as it was drawn. Empty that cell, or copy it from the first sheet")


def sources_of(frame: Frame, table: Table) -> list[str]:
    terms = filter(None, (parse_term(table, name) for name in frame.by))
    return [term.source for term in terms] + [split_pattern(rule)[0] for rule in frame.skip]


def ordering_columns(rows: CorpusRows) -> tuple[str, ...]:
    """Empty where no text repeats."""
    layout = rows.layout
    passed_over = {*layout.ours.values(), *(i for name in layout.text_names for i in called(layout.table, name))}
    own = [i for i, name in enumerate(layout.table.header) if i not in passed_over and not is_row_number(name)]
    return tuple(names_of(layout.table, own[:30])) if len(np.unique(rows.texts)) < len(rows) else ()


def copy_numbers(rows: CorpusRows, ordered_by: Sequence[str] | None) -> np.ndarray:
    """(N,) from 1, among the rows of one text and query, as of a wire story. Columns order them, or their places."""
    _, text, copies = np.unique(rows.texts, return_inverse=True, return_counts=True)
    repeated, rank = copies[text] > 1, np.arange(len(rows))
    if ordered_by is None:
        rank[~rows.is_usable] += len(rows)
    elif repeated.any():
        layout = rows.layout
        own = [column for name in ordered_by for column in called(layout.table, name)[:1]]
        cells = [
            "\0".join([as_name(as_written(item.cells[i]))[:100].casefold() for i in own])
            for item in compress(layout.items(), repeated.tolist())
        ]
        rank[np.flatnonzero(repeated)[sorted(range(len(cells)), key=cells.__getitem__)]] = np.arange(len(cells))
    order, numbers = np.lexsort((rank, text)), np.empty(len(rows), dtype=np.int64)
    numbers[order] = np.arange(len(rows)) - (copies.cumsum() - copies)[text[order]] + 1
    return numbers


def is_row_number(name: str) -> bool:
    """As pandas and R write one."""
    return not name or name.startswith("Unnamed: ")


def lots_of(rows: CorpusRows, copies: np.ndarray, seed: int) -> np.ndarray:
    keys = map(row_key, rows.texts.tolist(), copies.tolist())
    return np.fromiter((int(digest(seed, key), 16) for key in keys), np.uint64, len(rows))


class Draw(NamedTuple):
    stratum: np.ndarray  # (N,) from 0; -1 for a row that could not be drawn
    checksums: list[str]  # for each stratum
    cutoff: np.ndarray  # (N,) the highest lot that is drawn there, or the highest of all where every row is


def draw_of(frame: Frame, rows: CorpusRows, lots: np.ndarray, is_open: np.ndarray) -> Draw:
    """`is_open` has the rows that have a text."""
    inside = np.flatnonzero(is_open & ~rows.matching(frame.skip))
    terms = filter(None, (parse_term(rows.layout.table, name) for name in frame.by))
    columns = [rows.values_of(term, inside, frame.date_format) for term in terms]
    own = crossed(columns if frame.pools_queries else [rows.query.at(inside), *columns], len(inside))
    sizes = np.bincount(own)
    sums = np.zeros(len(sizes), dtype=np.uint64)
    np.add.at(sums, own, rows.texts[inside])  # which wraps around, and ignores the rows' order
    in_order = lots[inside][np.lexsort((lots[inside], own))]
    last = in_order[sizes.cumsum() - sizes + np.minimum(sizes, frame.size) - 1]
    last[sizes <= frame.size] = np.iinfo(np.uint64).max

    stratum, cutoff = np.full(len(rows), -1), np.zeros(len(rows), dtype=np.uint64)
    stratum[inside], cutoff[inside] = own, last[own]
    return Draw(stratum, [f"{total:016x}"[:10] for total in sums.tolist()], cutoff)


def lacking_columns(frame: Frame, rows: CorpusRows) -> list[str]:
    skipped_by = [split_pattern(rule)[0] for rule in frame.skip]
    return [name for name in frame.by if not parse_term(rows.layout.table, name)] + [
        name for name in skipped_by if name not in rows.columns
    ]


def draw_again(
    frame: Frame, checksums: set[str], rows: CorpusRows, lots: np.ndarray, date_format: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's stratum and cutoff, as in a Draw, where that stratum still has one of the sheet's checksums.

    Since the draw, `label` may have passed over some rows, and the dates may be spelt or counted otherwise.
    """
    stratum, cutoff = np.full(len(rows), -1), np.zeros(len(rows), dtype=np.uint64)
    if lacking_columns(frame, rows):
        return stratum, cutoff
    had_text = rows.reason.where(lambda reason: reason in ("", SKIPPED, "query-too-long"))
    lacking, failure = set(checksums), None
    for own_format, is_open in product(
        dict.fromkeys([date_format or frame.date_format, frame.date_format, "spreadsheet"]), [rows.is_usable, had_text]
    ):
        try:
            draw = draw_of(frame._replace(date_format=own_format), rows, lots, is_open)
        except InputError as error:
            failure = failure or error
            continue
        is_found = np.array([checksum in lacking for checksum in draw.checksums] + [False])[draw.stratum] & (
            stratum < 0
        )
        stratum[is_found], cutoff[is_found] = draw.stratum[is_found] + stratum.max() + 1, draw.cutoff[is_found]
        lacking -= set(draw.checksums)
        if not lacking:
            break
    if failure and lacking == checksums:
        raise failure
    return stratum, cutoff
