"""The sheets that people fill in: reading them back onto their corpus's rows, and drawing a further one."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from stance.annotators import in_reading_order
from stance.commands.flags import Draw as DrawFlags
from stance.console import InputError, listed, note, warn
from stance.findings import Term, crossed
from stance.findings.corpus import Corpus, as_written, reading_of, unless_missing
from stance.findings.design import (
    Design,
    Draw,
    Frame,
    copy_numbers,
    design_of,
    lot_of,
    ordering_columns,
    ranks_within,
    stated_design,
    strata_again,
    strata_of,
)
from stance.findings.votes import Votes, votes_by_column
from stance.paper.documents import digest
from stance.settings import Reading
from stance.tables import CELL_CHARACTERS, Table, plain, spelling, text_mark
from stance.tables.columns import called
from stance.tables.formats import is_data_file
from stance.tables.options import split_pattern
from stance.tables.reading import files_under, open_table
from stance.tables.sheets import (
    CHOICES,
    DRAWN_BY,
    FRAME,
    KEY,
    Key,
    cells_of,
    each_vote_once,
    is_sheet,
    key_in,
    row_key,
    turn_of,
)
from stance.tables.votes import as_list
from stance.tables.writing import from_cell

COLUMNS = (KEY, "query", "text", "vote1", "vote2", "vote3", CHOICES, DRAWN_BY, FRAME)


@dataclass
class Entry:
    """A line of a sheet."""

    where: str
    key: Key
    frame: Frame | None
    row: int = -1  # of the corpus, if it has one
    has_vote: bool = False


def sheets_in(given: object) -> list[Any]:
    """A folder stands for the tables in it."""
    if not (isinstance(given, str | os.PathLike) and os.path.isdir(given)):
        return [given]
    if files := [path for path in files_under(Path(given)) if is_data_file(path) and path.parent == Path(given)]:
        return files
    raise InputError(f"the folder {given} holds no sheets. Put the coders' files in it")


class Sheets:
    """Making one reads the sheets, each a file or rows in memory. `place` then finds their rows in the corpus."""

    corpus: Corpus

    def __init__(self, checked: Iterable[object], settings: Reading) -> None:
        self.settings, reading = settings, replace(settings, join=None, records=None)
        checked = chain.from_iterable(map(sheets_in, checked))
        tables = [open_table(own, reading_of(own, reading), list(map(plain, COLUMNS)), whole=True) for own in checked]
        self.tables = each_vote_once(tables, settings)
        self.votes: Votes = {}
        self.frames: dict[Frame, set[str]] = {}  # with their strata's checksums
        self.by_table = list(map(self.entries_of, self.tables))
        self.entries = list(chain(*self.by_table))
        if len(seeds := {frame.seed for frame in self.frames}) > 1:
            raise InputError(f"the sheets were drawn with the seeds {listed(sorted(seeds))}. Give those of one seed")
        self.first = next(iter(self.frames), Frame(0, 0))

        frame_of = {entry.key: entry.frame for entry in self.entries if entry.frame}
        for entry in self.entries:
            entry.frame = entry.frame or frame_of.get(entry.key)  # that of its copy in another sheet
            if entry.key.check and not entry.frame:
                raise InputError(
                    f"{entry.where}: the sheet has lost its column {FRAME!r}, so nothing shows which rows it is a "
                    "sample of. Draw again as before, into a new file, and give that blank sheet after --checked too"
                )

    def entries_of(self, table: Table) -> list[Entry]:
        if not is_sheet(table):
            raise InputError(f"{table.name} lacks the column {KEY!r} or {DRAWN_BY!r}. Give a sheet as it was drawn")
        if not table.lines:
            raise InputError(f"{table.name} holds no rows. Leave it out of --checked")
        entries = []
        for line, cell, frame in zip(table.lines, cells_of(table, KEY), cells_of(table, FRAME), strict=True):
            if not (key := key_in(cell)):
                raise InputError(f"{line.where}: {listed([cell])} is no drawn row's key. Restore it, or remove the row")
            entries.append(Entry(line.where, key, self.frame_in(frame, line.where) if unless_missing(frame) else None))
        frames = {entry.frame for entry in entries} - {None}
        return [replace(entry, frame=next(iter(frames))) for entry in entries] if len(frames) == 1 else entries

    def frame_in(self, cell: str, where: str) -> Frame:
        try:
            said = json.loads(from_cell(cell))
            checksum = said.pop("stratum")
            frame = Frame(**{name: conformed_cell(name, value) for name, value in said.items()})
            self.frames.setdefault(frame, set()).add(checksum)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{where}: its 'frame' is not as it was drawn. Empty that cell, or copy it from the first sheet"
            ) from error
        return frame

    def cells(self, name: str) -> list[str]:
        """The different ones that a column has, in all the sheets."""
        cells = (from_cell(unless_missing(cell)) for table in self.tables for cell in cells_of(table, name))
        return list(filter(None, dict.fromkeys(cells)))

    def sources(self, frame: Frame, corpus: Corpus) -> list[str | None]:
        """The columns that it was drawn by, with None for one that is gone."""
        terms = map(corpus.term, [*frame.by, *(split_pattern(rule)[0] for rule in frame.skip)])
        return [term.source if term else None for term in terms]

    def place(self, seed: int, models: list[str]) -> None:
        """Gives each row its `lots`, each entry its row, and `votes`."""
        corpus = self.corpus
        # The first draw's columns tell the copies of a text apart, whatever has been added since.
        self.ordered_by = next((frame.copies for frame in self.frames if frame.copies), ()) or ordering_columns(corpus)
        self.seed, self.copies = seed, copy_numbers(corpus, self.ordered_by)
        lots = map(partial(lot_of, seed), map(int, corpus.texts), map(int, self.copies))
        self.lots = np.fromiter(lots, np.uint64, len(self.copies))
        find_rows(self.entries, corpus.texts, self.copies)

        ballots = []  # a column's name, and its votes by entry
        for table, entries in zip(self.tables, self.by_table, strict=True):
            for name, votes in votes_by_column(table, corpus.labels, self.settings, models).items():
                ballots.append((name, [(entries[place], given) for place, given in votes.items() if given]))
                for entry, _ in ballots[-1][1]:
                    entry.has_vote = True
        self.stated = upgraded(self) if not all(entry.key.check for entry in self.entries) else None
        for table, entries in zip(self.tables, self.by_table, strict=True):
            lost = [entry for entry in entries if entry.row < 0]
            if lost and (lost == entries or not lost[0].frame):
                if any(corpus.query.values) and not any(map(unless_missing, cells_of(table, "query"))):
                    raise InputError(
                        f"{table.name} was drawn with no query, and the rows of {corpus.table.name} have one. Label "
                        "them with none; or draw with that query, and vote on that sheet"
                    )
                raise InputError(
                    f"{lost[0].where}: {corpus.table.name} has no such row. Give the file that these rows were drawn "
                    "from, with the same query, --query-column and --text-column"
                )
        self.votes = self.in_order(ballots)

    def in_order(self, ballots: list[tuple[str, list[tuple[Entry, list[list[str]]]]]]) -> Votes:
        """A row's votes from all its sheets: those under vote1 first, then vote2, and so on.

        Among columns of one number, or of names, a checker's is known by the rows that it passes over, and comes later.
        """
        turns = {e.row: (repr(e.frame), turn_of(int(self.lots[e.row]))) for e in self.entries if e.has_vote}
        place_of = {row: place for place, row in enumerate(sorted(turns, key=turns.__getitem__))}

        def rank(name: str, given: list[tuple[Entry, Any]]) -> tuple[int, float, int]:
            number, places = re.fullmatch(r"vote(\d+)", plain(name)), {place_of[entry.row] for entry, _ in given}
            return int(number[1]) if number else 1, -len(places) / (max(places) - min(places) + 1), -len(places)

        votes: Votes = {}
        for _, given in sorted((own for own in ballots if own[1]), key=lambda own: rank(*own)):
            for entry, own in given:
                votes.setdefault(entry.row, []).extend(own)
        votes.pop(-1, None)
        return votes

    def draw_again(self, frame: Frame, date_format: str | None) -> Draw:
        strata = np.full(len(self.lots), -1)
        if None not in self.sources(frame, self.corpus):
            strata = strata_again(frame, self.frames[frame], self.corpus, date_format)
        own = [entry for entry in self.entries if entry.frame == frame and entry.row >= 0]
        return Draw(strata, self.lots, frame.size, [e.row for e in own], {e.row for e in own if e.has_vote})

    def design(self, date_format: str | None) -> Design:
        draws = [self.draw_again(frame, date_format) for frame in sorted(self.frames, key=repr)]
        return self.stated if self.stated and not draws else design_of(draws, self.lots, self.votes)


def conformed_cell(name: str, value: Any) -> Any:
    """A value of a stored frame, as its field's type."""
    if name in ("seed", "size"):
        return int(value)
    return str(value) if name == "date_format" else bool(value) if name == "pools_queries" else tuple(map(str, value))


def find_rows(entries: list[Entry], texts: np.ndarray, copies: np.ndarray) -> None:
    wanted = np.flatnonzero(np.isin(texts, np.array([entry.key.text for entry in entries], dtype=np.uint64)))
    row_of = {(int(texts[row]), int(copies[row])): row for row in wanted.tolist()}
    for entry in entries:
        entry.row = row_of.get(entry.key[:2], -1)


def upgraded(sheets: Sheets) -> Design:
    """Release 1.2.0's sheets have no frame: they were drawn at random within each `drawn_by`, in their lines' order.

    Their keys number the copies of a text by their order, and leave out a query that no column was taken for.
    """
    corpus, texts = sheets.corpus, sheets.corpus.texts
    if corpus.ours and (corpus.pools_queries or not corpus.query_name):
        columns = [called(corpus.table, name)[0] for name in corpus.text_names]
        hashes = (digest(*(spelling(as_written(line.cells[i])) for i in columns)) for line in corpus.table.rows())
        texts = np.array([int(own, 16) for own in hashes], dtype=np.uint64)
    old = [entry for entry in sheets.entries if not entry.key.check]
    find_rows(old, texts, ranks_within(texts, ~corpus.is_usable))

    drawings = {tuple(as_list(cell, separated=False)) for cell in sheets.cells(DRAWN_BY)} or {()}
    terms = {name: corpus.term(name) for name in min(drawings)}
    if not sheets.frames and (len(drawings) > 1 or any(not terms[name] for name in terms if name != "query")):
        raise InputError(
            f"{DRAWN_BY!r} is {listed(sorted(map(list, drawings)))} in --checked. Give sheets that agree in it, and a "
            "corpus with those columns"
        )
    groups = [corpus.column(term.source) if term else corpus.query for term in terms.values()]
    if len(groups) > 1 and np.isin(texts, texts[[entry.row for entry in old]]).sum() > len({e.row for e in old}):
        note("this sheet tells the copies of a text apart by their order, so the corpus must be in the order it had")
    is_taken = np.zeros(len(texts), dtype=bool)
    for entries in sheets.by_table:
        end = max((place for place, entry in enumerate(entries, 1) if entry.has_vote), default=0)
        is_taken[[entry.row for entry in entries[:end]]] = True
    return stated_design(crossed(groups, len(texts)), corpus.is_kept, is_taken)


def draw_sheet(sheets: Sheets, flags: DrawFlags, terms: list[Term], labels: Sequence[str]) -> list[dict[str, Any]]:
    """It has neither the predictions nor the groups, which would sway whoever checks.

    Its rows are shuffled, so that whoever stops part of the way down has still checked a random sample.
    """
    corpus = sheets.corpus
    frame = Frame(
        seed=sheets.seed,
        size=flags.size,
        by=tuple(term.name for term in terms),
        skip=tuple(flags.skip or []),
        text=tuple(corpus.text_names),
        date_format=flags.date_format,
        pools_queries=corpus.pools_queries,
        queries=corpus.queries,
        copies=sheets.ordered_by,
    )
    strata, checksums = strata_of(frame, corpus, corpus.is_usable)
    is_new = Draw(strata, sheets.lots, frame.size).is_drawn
    is_whole = is_new.sum() == corpus.is_kept.sum()
    is_new[[entry.row for entry in sheets.entries if entry.row >= 0]] = False
    if not is_new.any():
        has = (
            "every row of the corpus" if is_whole else f"the first {frame.size:,} of each query and group. Ask for more"
        )
        raise InputError(f"no row is left to draw: --checked has {has}")

    query = corpus.query
    if not any(query.values):
        note("the rows have no query. If they are to be labelled against one, give it here too")
    if len(checksums) > 20 and not frame.by:
        warn(f"there are {len(checksums):,} queries, and up to {frame.size:,} rows are drawn for each")
    texts = dict(zip(np.flatnonzero(is_new).tolist(), compress(corpus.each_text(), is_new), strict=True))
    if cut := sum(len(text) > CELL_CHARACTERS for text in texts.values()):
        warn(f"{cut:,} texts are cut to {CELL_CHARACTERS:,} characters in the sheet, to fit a spreadsheet's cell")

    choices = " / ".join(in_reading_order(labels or corpus.labels)) or "".join(sheets.cells(CHOICES)[:1])
    drawn_by = [corpus.query_name or "query"] * (not corpus.pools_queries) + list(frame.by)
    said = {name: value for name, value in frame._asdict().items() if value or name == "seed"}
    sheet = []
    for row in sorted(texts, key=lambda row: turn_of(int(sheets.lots[row]))):
        text = texts[row].lstrip()[:CELL_CHARACTERS]
        key = f"{row_key(int(corpus.texts[row]), int(sheets.copies[row]))}-{text_mark(text)[:6]}"
        frame_cell = json.dumps(said | {"stratum": checksums[strata[row]]}, ensure_ascii=False, separators=(",", ":"))
        cells = key, query.values[query.codes[row]], text, "", "", "", choices, drawn_by, frame_cell
        sheet.append(dict(zip(COLUMNS, cells, strict=True)))
    return sheet
