"""Which rows a draw takes, and which it could have taken.

Under one seed each row has one lot, made from its text and query. A draw takes the lowest lots of each stratum. So a
sheet need only say how it was drawn, with a checksum of each stratum's texts, and the draw can be made again.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from stance.data.documents import digest
from stance.data.formats.columns import called, names_of
from stance.data.formats.own_sheet import from_cell
from stance.data.formats.reshaping import split_pattern
from stance.data.formats.rows import SKIPPED, Table
from stance.errors import InputError
from stance.findings.columns import as_name, as_written, crossed, parse_term
from stance.findings.corpus import CorpusRows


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
        said = json.loads(from_cell(cell))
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


def row_key(text: int, copy: int) -> str:
    return f"row-{text:016x}-{copy}"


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


def design_of(frames: Mapping[Frame, set[str]], rows: CorpusRows, lots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (N,): a row's stratum, or -1 where no sheet could have had it; and whether it was drawn.

    `frames` have their strata's checksums. Where several cover a row, the one that reaches the highest lot counts.
    """
    stratum, cutoff = np.full(len(rows), -1), np.zeros(len(rows), dtype=np.uint64)
    has_text = rows.reason.where(lambda reason: reason in ("", SKIPPED, "query-too-long"))  # to a draw before `label`
    for frame in sorted(frames, key=repr):
        if lacking_columns(frame, rows):
            continue
        for is_open in [rows.is_usable] + ([has_text] if (has_text != rows.is_usable).any() else []):
            draw = draw_of(frame, rows, lots, is_open)
            is_unchanged = np.array([checksum in frames[frame] for checksum in draw.checksums] + [False])
            counts = is_unchanged[draw.stratum] & (draw.cutoff > cutoff)
            stratum[counts], cutoff[counts] = draw.stratum[counts] + stratum.max() + 1, draw.cutoff[counts]
    is_drawn = (stratum >= 0) & (lots <= cutoff)

    # Sheets that were grouped in different ways can leave a sliver with no drawn row. It joins the likest stratum.
    is_sampled = np.bincount(stratum[is_drawn], minlength=stratum.max() + 2) > 0
    names, first = np.unique(stratum[is_drawn], return_index=True)
    cutoffs, queries = cutoff[is_drawn][first].astype(float), rows.query.codes[is_drawn][first]
    for sliver in np.unique(stratum[(stratum >= 0) & ~is_sampled[stratum]]):
        row = np.argmax(stratum == sliver)
        distance = np.abs(np.log(cutoffs / float(cutoff[row]))) + 100 * (queries != rows.query.codes[row])
        stratum[stratum == sliver] = names[distance.argmin()]
    return stratum, is_drawn
