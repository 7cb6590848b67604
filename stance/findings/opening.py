"""A corpus, the terms that were asked for and the sheets, read and checked against each other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stance.console import InputError, listed, shortened, warn
from stance.findings.columns import Column, Term, getter, parse_term
from stance.findings.corpus import FAULTS_OF_FORM, CorpusRows, Layout, open_corpus, read_corpus
from stance.findings.dates import check_date_format
from stance.findings.frames import copy_numbers, ordering_columns, sources_of
from stance.findings.hard_labels import open_predicted
from stance.findings.labelled import SEEN
from stance.findings.sheets import Sheet, read_sheets
from stance.findings.votes import Votes, own_query_source, sheet_votes, vote_sources
from stance.settings import Reading
from stance.tables import check_not_rounded
from stance.tables.columns import called, named, names_of, refuse
from stance.tables.options import split_pattern
from stance.tables.sheets import MISSING

UNDECODABLE = "wrong-encoding"
UNREAD = (UNDECODABLE, "broken-quote", "too-many-cells", "broken-json", "unreadable")  # such a row has a text


class Ballots(NamedTuple):
    """One column of one sheet."""

    sheet: int
    column: str
    votes: Votes  # by row


@dataclass(frozen=True)
class Opened:
    rows: CorpusRows
    sheets: list[Sheet]
    terms: list[Term]
    kept: np.ndarray  # the numbers of the rows that count
    settings: Reading

    @cached_property
    def copies(self) -> np.ndarray:
        return copy_numbers(self.rows, self.ordered_by)

    @cached_property
    def ordered_by(self) -> tuple[str, ...]:
        """The columns that tell the copies of a text apart: those of the first draw, whatever has been added since."""
        return next((f.copies for sheet in self.sheets for f in sheet.frames if f.copies), ()) or ordering_columns(
            self.rows
        )

    @cached_property
    def places(self) -> list[list[int | None]]:
        """For each line of each sheet, its row. None where the corpus has no such row."""
        rows, found = self.rows, []
        for sheet in self.sheets:
            copies = copy_numbers(rows, None) if sheet.has_old_keys else self.copies
            wanted = np.flatnonzero(np.isin(rows.texts, np.array([key.text for key in sheet.keys], dtype=np.uint64)))
            row_of = dict(
                zip(
                    zip(rows.texts[wanted].tolist(), copies[wanted].tolist(), strict=True), wanted.tolist(), strict=True
                )
            )
            own = [row_of.get((key.text, key.copy)) for key in sheet.keys]
            if own.count(None) == len(own) > 0 and any(rows.query.values) and not sheet.has_queries:
                raise InputError(
                    f"{sheet.table.name} was drawn with no query, and the rows of {rows.layout.table.name} have one. "
                    "Label them with none; or draw with that query, and vote on that sheet"
                )
            if own and (own.count(None) == len(own) or (None in own and not sheet.frames)):
                raise InputError(
                    f"{sheet.table.lines[own.index(None)].where}: {rows.layout.table.name} has no such row. Give the "
                    "file that these rows were drawn from, with the same query, --query-column and --text-column"
                )
            found.append(own)
        return found

    @cached_property
    def ballots(self) -> list[Ballots]:
        found = []
        for number, (sheet, places) in enumerate(zip(self.sheets, self.places, strict=True)):
            for name, by_line in sheet_votes(
                sheet, self.rows.labels, self.settings, self.rows.layout.predicted
            ).items():
                by_row: Votes = {}
                for line, given in by_line.items():
                    if given and (row := places[line]) is not None:
                        by_row.setdefault(row, []).extend(given)
                found.append(Ballots(number, name, by_row))
        return found

    def voted_in(self, sheet: int) -> set[int]:
        return {row for ballots in self.ballots if ballots.sheet == sheet for row in ballots.votes}

    def values_of(self, term: Term, date_format: str | None) -> Column:
        """In the rows that count."""
        if term.period:
            check_date_format(date_format, term.period)
        column = self.rows.values_of(term, self.kept, date_format)
        return column.renamed(lambda cell: "" if cell in MISSING else cell).at(np.arange(len(self.kept)))


def open_with_sheets(
    data: object,
    settings: Reading,
    checked: Sequence[object],
    terms: Sequence[tuple[str, str]],
    queries: Sequence[str] = (),
    predicted: str | None = None,
) -> Opened:
    """`terms` are each a flag and what follows it."""
    sheets = read_sheets(checked, settings)
    frames = [frame for sheet in sheets for frame in sheet.frames]
    text_names = frames[0].text if frames else ()
    if predicted:
        layout = open_predicted(
            data, settings, predicted, sorted({query for f in frames for query in f.queries}), text_names
        )
    else:
        layout = open_corpus(data, settings, queries, text_names)
    table, parsed = layout.table, []
    for flag, text in terms:
        term = parse_term(table, text, takes_reference=flag == "--on")
        if term is None:
            raise InputError(
                f"{table.name} has no column {text!r} for {flag}. It has {listed(names_of(table), width=400)}"
            )
        if term.period == "trend" and flag != "--on":
            raise InputError(f"{flag} {text}: a trend is a slope, and makes no groups. Give :year, :quarter or :month")
        parsed.append(term)
    skipped_by = [split_pattern(rule)[0] for rule in settings.skip or []]
    named(table, skipped_by, "skip")
    check_named_columns(layout, sheets, settings)
    if sheets and not layout.text_names:
        refuse(table, "found no one column for the text", "text")

    sources = [term.source for term in parsed] + skipped_by + [name for f in frames for name in sources_of(f, table)]
    sources += [
        own.source for sheet in sheets for by in sheet.drawn_by for name in by if (own := parse_term(table, name))
    ]
    sources += names_of(table, [layout.ours[SEEN]]) if SEEN in layout.ours else []
    sources += (
        vote_sources(layout, settings) + own_query_source(layout) if (layout.ours or predicted) and not sheets else []
    )
    sources += [predicted] if predicted else []
    had_no_query = layout.ours and (layout.query_column is None or layout.pools_queries)
    rows = read_corpus(layout, sources, with_query=not (had_no_query and any(s.has_old_keys for s in sheets)))

    kept = rows_that_count(rows, settings.skip or [])
    for (flag, _), term in zip(terms, parsed, strict=True):
        column = rows.columns[term.source]
        if not called(table, term.source) and not any(column.values):
            raise InputError(f"{table.name} has no column {term.source!r}, and no row has such a field")
        if not term.period and flag != "--on":
            check_not_rounded(column.values, term.source)
    return Opened(rows, sheets, parsed, kept, settings)


def check_named_columns(layout: Layout, sheets: list[Sheet], settings: Reading) -> None:
    """A column to ignore may be the corpus's or a sheet's. With sheets, one of votes is a sheet's."""
    tables = [sheet.table for sheet in sheets]
    for role, names, among in [
        ("ignored", settings.ignore_columns, [*tables, layout.table]),
        ("votes", settings.vote_columns, tables or [layout.table]),
    ]:
        for name in names or []:
            for part in [name] if any(called(table, name) for table in among) else filter(None, name.split(",")):
                if not any(getter(table, part) for table in among):
                    refuse(among[0], f"there is no column {part!r}", role)
    for table in tables or [layout.table]:
        models = called(table, layout.predicted or "\0") + ([] if tables else list(layout.ours.values()))
        if own := set(models).intersection(named(table, settings.vote_columns or [], "votes", required=False)):
            raise InputError(
                f"{table.name}: {listed(names_of(table, own))} is a model's. Leave it out of --vote-columns"
            )


def rows_that_count(rows: CorpusRows, skip: Sequence[str]) -> np.ndarray:
    """Rows with no text are no part of the corpus. Rows that could not be read are, and are seldom a random few."""
    layout, is_skipped = rows.layout, rows.matching(skip)
    if skip and not is_skipped.any():
        warn(f"--skip {listed(skip)} matches no row. A pattern must match the whole cell")
    counts = np.bincount(rows.reason.codes[~is_skipped], minlength=len(rows.reason.values)).tolist()
    reasons = Counter(dict(zip(rows.reason.values, counts, strict=True)))
    for reason in UNREAD:
        if reasons[reason]:
            way_out = "Mend or remove them"
            if "reason" in layout.ours:
                when = "with --encoding" if reason == UNDECODABLE else "once it is mended"
                rule = f"{layout.table.header[layout.ours['reason']]}={reason}"
                way_out = f"Label the corpus again, {when}; or, to estimate for the others alone, give --skip {rule}"
            raise InputError(
                f"{reasons[reason]:,} rows could not be read ({reason}, first at {rows.first_with[reason]}), and may "
                f"differ from the others. {way_out}"
            )
    what = "prediction" if layout.ours else "usable text"
    if not rows.is_usable.any():
        raise InputError(f"{layout.table.name} has no row with a {what}")
    if reasons := +Counter({reason: n for reason, n in reasons.items() if reason and reason not in FAULTS_OF_FORM}):
        each = ", ".join(f"{count:,} {shortened(reason)}" for reason, count in reasons.most_common(10))
        warn(f"{reasons.total():,} rows have no {what}, and are no part of any draw or estimate: {each}")
    kept = np.flatnonzero(rows.is_usable & ~is_skipped)
    if not len(kept):
        raise InputError("--skip leaves no row")
    return kept
