"""What an estimate may rest on: rows that are known to be a random sample, and what is known to be people's votes."""

import math
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import numpy as np

from stance.commands.flags import Checking, Estimating
from stance.console import InputError, listed, note
from stance.findings import Column, Remarks, Term, crossed
from stance.findings.cells import check_date_format
from stance.findings.corpus import Corpus, unless_missing
from stance.findings.design import Design, stated_design
from stance.findings.equation import Sample, rows_in
from stance.findings.intervals import LEAST_CHECKED
from stance.findings.predictions import FOLDS, Predictions, looks_picked
from stance.findings.sheets import Sheets, Votes, votes_in
from stance.settings import Names, Options, Reading, options_for, overridden, spelled
from stance.tables import Line, Table, as_label, check_not_rounded, plain, spell
from stance.tables.columns import (
    NUMBERED,
    ONE_VOTE,
    VOTE_LISTS,
    called,
    flagged_names,
    named,
    names_of,
    refuse,
    usual_role,
    usually,
    with_fields,
)
from stance.tables.options import label_map, split_pattern
from stance.tables.platforms import platform_of
from stance.tables.sheets import CHOICES, row_key

MOST_NAMED = 30  # rows that were passed over
WIDENED = "They may be the hard ones, so the intervals are widened to hold any votes that they could have had"


def open_inputs(
    flags: Checking, given: Options, asked: dict[str, Names], queries: Sequence[str] = ()
) -> tuple[Sheets, dict[str, list[Term]]]:
    """The sheets, placed on their corpus; and the terms that each flag has `asked` for."""
    settings = overridden(Reading(), {**given, "query": queries[0] if queries else None})
    sheets, is_draw = Sheets(flags.sheets, settings), not isinstance(flags, Estimating)
    queries = queries or list(dict.fromkeys(chain(*(frame.queries for frame in sheets.frames))))
    corpus = Corpus(
        given["data"], settings, is_draw or bool(sheets.tables), queries, sheets.cells("query"), sheets.first.text
    )
    terms = {
        flag: [term_for(corpus, flag, text, flags.date_format) for text in dict.fromkeys(asked[flag] or [])]
        for flag in asked
    }
    models = [term.source for term in terms.get("--predicted", [])]
    check_named_columns(corpus, sheets, models)

    # All that is wanted is read in one pass.
    skipped_by = [split_pattern(rule)[0] for rule in settings.skip or []]
    named(corpus.table, skipped_by, "skip")
    names = [term.source for term in chain(*terms.values())] + skipped_by
    names += filter(None, chain(*(sheets.sources(frame, corpus) for frame in sheets.frames)))
    corpus.read(names + ([] if is_draw or sheets.tables else columns_of_votes(corpus, models)))
    for term in chain(terms.get("--by", []), terms.get("--cluster", [])):
        check_not_rounded(() if term.period else corpus.column(term.source).values, term.source)

    seed = given.get("seed", sheets.first.seed)
    if sheets.frames and seed != sheets.first.seed:
        raise InputError(
            f"the sheets of --checked were drawn with --seed {sheets.first.seed}. Give that, or leave it out"
        )
    sheets.corpus = corpus
    if is_draw or sheets.tables:
        sheets.place(seed, models + list(settings.machines or []))
    return sheets, terms


def term_for(corpus: Corpus, flag: str, text: str, date_format: str | None) -> Term:
    is_regressor = flag in ("--on", "--controls")
    if not (term := corpus.term(text, takes_reference=is_regressor)):
        header = listed(names_of(corpus.source), width=400)
        raise InputError(f"{corpus.table.name} has no column {text!r} for {flag}. It has {header}")
    if term.period == "trend" and not (is_regressor and term.reference is None):
        raise InputError(f"{flag} {text}: a trend is a slope, and makes no groups. Give :year, :quarter or :month")
    check_date_format(date_format, term.period)
    return term


def check_named_columns(corpus: Corpus, sheets: Sheets, models: list[str]) -> None:
    """A column to ignore may be the corpus's or a sheet's. With sheets, one of votes is a sheet's, and no model's."""
    settings, voted = corpus.settings, sheets.tables or [corpus.source]
    for role, names, tables in [
        ("ignored", settings.ignore_columns, [*voted, corpus.source]),
        ("votes", settings.vote_columns, voted),
    ]:
        for name in names or []:
            if not any(named(with_fields(table, [name]), [name], role, required=False) for table in tables):
                refuse(tables[0], f"there is no column {name!r}", role)
    for table in voted:
        columns = named(table, [*models, *names_of(corpus.source, corpus.ours.values())], "ignored", required=False)
        if own := set(columns).intersection(named(table, settings.vote_columns or [], "votes", required=False)):
            raise InputError(
                f"{table.name}: {listed(names_of(table, own))} is a model's. Leave it out of --vote-columns"
            )


def columns_of_votes(corpus: Corpus, others: list[str]) -> list[str]:
    """The corpus's own that may have to do with votes. The `others` have not, unless a flag says so."""
    flagged = [name for role in ("votes", "counts", "annotator") for name in flagged_names(corpus.settings, role)]
    corpus.table = table = with_fields(corpus.table, flagged)
    columns, is_export = set(named(table, flagged, "votes")), platform_of(table).name
    hidden = table.hidden.union(named(table, others, "ignored"))
    for column, name in enumerate(map(plain, corpus.source.header)):
        is_usual = NUMBERED.fullmatch(name) or name in VOTE_LISTS | ONE_VOTE or name.startswith("answer.")
        if column not in hidden and (
            is_usual or usual_role(name) == "annotator" or (is_export and not usual_role(name))
        ):
            columns.add(column)
    return names_of(table, sorted(columns))


def votes_in_corpus(corpus: Corpus, others: list[str], cautions: list[str]) -> Votes:
    """Rows with the same cells are read once."""
    settings, names, kept = corpus.settings, columns_of_votes(corpus, others), np.flatnonzero(corpus.is_kept)
    labels = list(map(as_label, corpus.labels))
    columns = [corpus.column(name)[kept] for name in names]
    columns = [
        column.renamed(lambda cell: cell if spell(cell) in labels else unless_missing(cell)) for column in columns
    ]
    kinds, lines = crossed(columns, len(kept)), []
    for first in np.unique(kinds, return_index=True)[1]:
        cells = [column.values[column.codes[first]] for column in columns]
        lines.append(Line(0, f"{corpus.table.name} row {kept[first] + 1}", cells))
    by_kind = votes_in(
        Table(corpus.table.name, names, lines.__iter__), list(range(len(names))), corpus.labels, settings
    )
    if not by_kind:
        return {}
    note(f"{corpus.table.name}: votes are read from {listed(names)}")

    is_voted = np.isin(kinds, list(by_kind))
    if list(map(plain, names)) in (["label"], ["stance"]) and not settings.vote_columns and is_voted.mean() > 0.9:
        cautions.append(
            f"The column {names[0]!r} is filled in throughout, as an earlier model's would be, so it is not taken for "
            f"people's votes. If it is theirs, give --vote-columns {shlex.quote(names[0])}"
        )
        return {}
    fits_query, way_out = answers_its_query(corpus, kept, kinds)
    if (is_voted & ~fits_query).any():
        cautions.append(
            f"The votes on {(is_voted & ~fits_query).sum():,} rows are not counted, as they may answer another query "
            f"than the row was labelled against. {way_out}"
        )
    return {int(kept[place]): by_kind[kinds[place]] for place in np.flatnonzero(is_voted & fits_query)}


def answers_its_query(corpus: Corpus, kept: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, str]:
    """`label --query` keeps the input's votes, which may be on a query of its own; with several, each gets them all."""
    table, query = corpus.table.hiding(called(corpus.table, corpus.query_name)), corpus.query[kept].sorted()
    own = usually("query", {i: plain(name) for i, name in enumerate(table.header) if i not in table.hidden})
    for name in names_of(table, own) if corpus.has_added_query else ():
        fits = corpus.column(name)[kept].each(lambda cell: query.values.index(cell) if cell in query.values else -1)
        return fits == query.codes, f"If {name!r} is not what they answer, name it in --ignore-columns"
    are_alike = len({np.sort(kinds[rows]).tobytes() for rows in rows_in(query.codes)}) == 1 < len(query.values)
    return np.full(len(kept), not (corpus.has_added_query and are_alike)), "Leave the other queries out with --skip"


def design_in_corpus(corpus: Corpus, votes: Votes, features: np.ndarray | None, cautions: list[str]) -> Design:
    """A query's votes count if all its rows have them; or, given `features`, if they look like a random sample."""
    queries, is_voted = corpus.query.codes * (not corpus.pools_queries), np.zeros(len(corpus.texts), dtype=bool)
    is_voted[list(votes)] = True
    partial = [rows[corpus.is_kept[rows]] for rows in rows_in(queries)]
    refused = partial = [rows for rows in partial if is_voted[rows].any() and not is_voted[rows].all()]
    cause = "are not known to be a random sample. If they were chosen at random, give --random-sample; if not, use"
    if features is not None:
        refused = [rows for rows in partial if looks_picked(features[rows], is_voted[rows], len(partial))]
        cause = "do not look like a random sample, as their predictions differ from the rest's. Use"
    if refused:
        rows = np.concatenate(refused)
        cautions.append(
            f"There is no estimate from the {is_voted[rows].sum():,} of {len(rows):,} rows that have votes: they "
            f"{cause} the draw command"
        )
        is_voted[rows] = False
    if gaps := [row + 1 for row in votes if is_voted[row] and not votes[row]]:
        cautions.append(
            f"The votes on {len(gaps):,} rows are mapped to nothing. {WIDENED}: rows {listed(gaps, width=400)}"
        )
    return stated_design(queries, corpus.is_kept, is_voted)


def design_in_sheets(sheets: Sheets, date_format: str | None, cautions: list[str]) -> Design:
    corpus, design = sheets.corpus, sheets.design(date_format)
    for frame in sheets.frames:
        if None in (sources := sheets.sources(frame, corpus)):
            gone = [*frame.by, *frame.skip][sources.index(None)]
            cautions.append(f"A sheet was drawn by the column {gone!r}, which is gone. Put it back")
    if extra := np.count_nonzero(design.odds[list(sheets.votes.keys() - design.rows.tolist())]):
        cautions.append(f"The votes on {extra:,} rows do not count: they are no part of a sample of this corpus")
    if gaps := [row for row in design.rows.tolist() if corpus.is_kept[row] and row not in sheets.votes]:
        where = {entry.row: entry.where for entry in reversed(sheets.entries)}
        names = [f"{row_key(corpus.texts[row], sheets.copies[row])} ({where.get(row, 'in no sheet')})" for row in gaps]
        restore = " To get back those in no sheet, give every sheet, or draw again as before with --checked."
        cautions.append(
            f"{len(gaps):,} rows above the last vote have none. {WIDENED}.{restore * bool(gaps - where.keys())} For "
            f"narrower ones, vote on {', '.join(names[:MOST_NAMED])}{' and more' * (len(gaps) > MOST_NAMED)}"
        )
    return design


def vote_shares(given: list[list[list[str]]], labels: list[str], takes_all: bool, remarks: Remarks) -> np.ndarray:
    """(n, K). People add a vote where they disagree, or where the first said yes, so each row counts equally many."""
    fewest = None if takes_all else min(filter(None, map(len, given)), default=0)
    if further := sum(len(own) - len(own[:fewest]) for own in given):
        rule = f"counts with its first {'vote' if fewest == 1 else f'{fewest} votes'}, as some have no more"
        note(f"each row {rule}. {further:,} further votes are passed over: which rows got them may depend on the first")
        remarks.method.append(f"Each row {rule}.")
    place_of, shares = (
        {as_label(label): k for k, label in enumerate(labels)},
        np.full((len(given), len(labels)), np.nan),
    )
    for row, own in enumerate(given):
        if ticks := [place_of[label] for label in chain(*own[:fewest])]:
            shares[row] = np.bincount(ticks, minlength=len(labels)) / len(ticks)
    return shares


@dataclass(frozen=True)
class Evidence:
    """N rows of a corpus."""

    labels: list[str]
    query: Column
    columns: dict[Term, Column]  # those that were asked for
    numbers: dict[Term, np.ndarray]  # those of them that are read as numbers
    texts: np.ndarray  # (N,) equal for the copies of a text
    probabilities: np.ndarray  # (N, K) all that the predictions say; zeros where they may not be used
    predicted: np.ndarray  # (N,) a label's number, or -1 for none
    is_covered: np.ndarray  # (N,) it could have been checked
    sample: Sample
    sheets: Sheets
    given: Options
    remarks: Remarks

    def parts(self, groups: np.ndarray) -> Iterator["Evidence"]:
        """Each group's rows."""
        for rows, sample in self.sample.parts(groups):
            own: dict[str, Any] = {"sample": sample}
            for name in ("query", "texts", "probabilities", "predicted", "is_covered"):
                own[name] = getattr(self, name)[rows]
            for name in ("columns", "numbers"):
                own[name] = {term: column[rows] for term, column in getattr(self, name).items()}
            yield replace(self, **own) if groups.any() else self

    def without_empty(self, terms: Iterable[Term]) -> "Evidence":
        """Less the rows that have an empty cell in any of these."""
        empty = {term.name: self.columns[term].each(len) == 0 for term in terms if "" in self.columns[term].values}
        is_empty = sum(empty.values(), np.zeros(len(self.texts))) > 0
        if is_empty.all():
            raise InputError(f"every row has an empty cell in {listed(empty)}. Leave such a column out")
        if empty:
            self.remarks.cautions.append(
                f"{is_empty.sum():,} rows are left out, as they have an empty cell in {listed(empty)}"
            )
        return next(self.parts(is_empty))

    def how_to_draw(self, by: Sequence[str], size: int) -> str:
        """A command for the same corpus, read in the same way."""
        flags = options_for(Checking, self.given)
        sheets = [os.fspath(own) if isinstance(own, str | os.PathLike) else "SHEET" for own in Checking(**flags).sheets]
        out = next(name for n in count(1) if not os.path.exists(name := f"check{n if n > 1 else ''}.csv"))
        ignored = [
            *flags.get("ignore_columns", []),
            *self.given.get("predicted", []) * bool(sheets),
        ]  # they may have it
        flags = {"size": size, "by": list(by)} | flags | {"checked": sheets, "ignore_columns": ignored, "out": out}
        source = self.given["data"] if isinstance(self.given["data"], str) else "FILE"
        command = f"python -m stance draw {shlex.quote(source)} {spelled({k: v for k, v in flags.items() if v})}"
        return f"Put votes on the rows that this draws, and add its sheet to --checked: {command}"

    def ask_for_rows(self, problem: str, by: Sequence[str]) -> None:
        """Some figures lack checked rows, which a draw `by` these columns would give."""
        sheets, frames = self.sheets, self.sheets.frames
        size = max([100, *(math.ceil(1.5 * frame.size) for frame in frames)])  # so that some row is new
        if frames and not self.is_covered.all():
            skip = shlex.join(dict.fromkeys(chain(*(frame.skip for frame in frames))))
            problem = (
                f"{(~self.is_covered).sum():,} rows could not have been checked, so nothing is estimated that includes "
                f"them: {skip and f'the draw had --skip {skip}, or '}their query or group has no voted row in the "
                "sheet, or its texts have changed since the draw."
            )
        elif by and frames and all(frame.by != tuple(by) for frame in frames):
            size = LEAST_CHECKED
        if any(entry.row not in sheets.votes for entry in sheets.entries if entry.row >= 0):
            problem += " Fill in the rest of the sheet, and see if that is enough."
        if len(self.query.values) > 20:
            problem += " To count all queries as one, name their column in --ignore-columns."
        self.remarks.cautions.append(f"{problem} {self.how_to_draw(by, size)}")

    def say_what_halves(self, more_rows: list[float]) -> None:
        """`more_rows` would halve each part's intervals, and are infinite where no number would."""
        more, unchecked = max(sum(more_rows), 1), len(self.texts) - self.sample.checked
        if not unchecked:
            self.remarks.advice = "Every row is checked."
        elif more > unchecked:
            self.remarks.advice = "Checking every row would not halve the intervals: the corpus is too small."
        elif more_rows:
            more = min(float(f"{more:.2g}"), unchecked)
            self.remarks.advice = f"About {more:,.0f} more checked rows would halve the intervals."


def gather_evidence(
    flags: Estimating, given: Options, asked: dict[str, Names]
) -> tuple[Evidence, dict[str, list[Term]]]:
    sheets, terms = open_inputs(flags, given, asked | {"--predicted": flags.predicted})
    corpus, models = sheets.corpus, terms.pop("--predicted")
    remarks = Remarks([], [], [term.name for term in chain(*terms.values()) if term.period not in ("", "trend")])
    others = [term.source for term in chain(models, *terms.values())]
    votes = sheets.votes if sheets.tables else votes_in_corpus(corpus, others, remarks.cautions)

    renames = label_map(flags.map_labels or [])
    offered = (renames.get(spell(label), spell(label)) for cell in sheets.cells(CHOICES) for label in cell.split(" / "))
    labels = corpus.labels or sorted({*offered, *chain.from_iterable(chain(*votes.values()))} - {""})
    predictions = Predictions(corpus, labels, models, remarks)
    if sheets.tables:
        design = design_in_sheets(sheets, flags.date_format, remarks.cautions)
    else:
        design = design_in_corpus(
            corpus, votes, predictions.unseen() if flags.random_sample else None, remarks.cautions
        )

    # Counts do not say which vote came first.
    takes_all = bool(flags.count_columns) or corpus.is_kept[list(votes)].sum() == corpus.is_kept.sum()
    counted = [votes.get(row, []) if corpus.is_kept[row] else [] for row in design.rows.tolist()]
    rows, sample = next(
        design.sample(vote_shares(counted, predictions.labels, takes_all, remarks)).parts(~corpus.is_kept)
    )
    describe_sample(sheets, sample, len(rows), remarks.method)

    query = corpus.query[rows].renamed(lambda name: name * (not corpus.pools_queries)).sorted()
    texts = corpus.texts[rows] if corpus.text_names else rows
    evidence = Evidence(
        labels=predictions.labels,
        query=query,
        columns={term: groups_of(corpus, term, flags.date_format, remarks.cautions) for term in chain(*terms.values())},
        numbers={},
        texts=texts,
        probabilities=predictions.combined(rows, query.codes, texts % FOLDS, sample, bool(sheets.frames)),
        predicted=predictions.predicted[rows],
        is_covered=design.odds[rows] > 0,
        sample=sample,
        sheets=sheets,
        given=given,
        remarks=remarks,
    )
    return evidence, terms


def groups_of(corpus: Corpus, term: Term, date_format: str | None, cautions: list[str]) -> Column:
    """In the kept rows."""
    column = corpus.values_of(term, corpus.is_kept, date_format).renamed(unless_missing).sorted()
    folded = Column(np.arange(len(column.values)), column.values).renamed(str.casefold).codes
    if alike := [column.values[place] for place in np.flatnonzero(np.bincount(folded)[folded] > 1)]:
        names = listed(sorted(alike, key=str.casefold))
        cautions.append(
            f"In {term.name!r}, {names} differ only in case, and are kept apart. If they are one, spell them alike"
        )
    return column


def describe_sample(sheets: Sheets, sample: Sample, size: int, method: list[str]) -> None:
    by = " and ".join(dict.fromkeys(chain(*(frame.by for frame in sheets.frames))))
    how = f"were drawn at random{by and f' within each {by}'}, with known chances"
    method.insert(0, f"People voted on {sample.checked:,} of the {size:,} rows.")
    if sample.checked < size:
        method.insert(1, f"Those {how if sheets.frames else 'are assumed to be a random sample'}.")
    if gaps := len(sample.rows) - sample.checked:
        method.append(f"Another {gaps:,} rows of the sample got no vote. {WIDENED}.")
