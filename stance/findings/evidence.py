"""What an estimate may rest on: rows that are known to be a random sample, and what is known to be people's votes."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from stance.commands.flags import Checking, Estimating
from stance.console import InputError, listed
from stance.findings import Column, Remarks, Term
from stance.findings.cells import check_date_format, read_numbers
from stance.findings.corpus import Corpus, unless_missing
from stance.findings.design import Design, stated_design
from stance.findings.equation import Sample, rows_in
from stance.findings.predictions import FOLDS, Predictions, looks_picked
from stance.findings.sheets import Sheets
from stance.findings.votes import Votes, columns_of_votes, describe_coders, vote_shares, votes_in_corpus
from stance.settings import Names, Options, Reading, overridden
from stance.tables.columns import called, check_not_rounded, named, names_of, refuse, with_fields
from stance.tables.options import label_map, split_pattern
from stance.tables.sheets import CODER, offered_labels, row_key

Asked = dict[str, list[tuple[Term, ...]]]  # a flag -> each thing that follows it: one term, or a product's factors
DAYS_IN_A_YEAR = 365.25
MOST_NAMED = 30  # rows that were passed over
WIDENED = "They may be the hard ones, so the intervals are widened to hold any votes that they could have had"


def open_inputs(
    flags: Checking, given: Options, texts_of: dict[str, Names], queries: Sequence[str] = ()
) -> tuple[Sheets, Asked]:
    """The sheets, placed on their corpus; and what each flag of `texts_of` asks for."""
    settings = overridden(Reading(), {**given, "query": queries[0] if queries else None})
    sheets, is_draw = Sheets(flags.sheets, settings), not isinstance(flags, Estimating)
    queries = queries or list(dict.fromkeys(chain(*(frame.queries for frame in sheets.frames))))
    corpus = Corpus(
        given["data"], settings, is_draw or bool(sheets.tables), queries, sheets.cells("query"), sheets.first.text
    )
    asked: Asked = {}
    for flag, texts in texts_of.items():
        asked[flag] = [factors_for(corpus, flag, text, flags.date_format) for text in dict.fromkeys(texts or [])]
    models = [term.source for term in terms_in(asked.get("--predicted", []))]
    check_named_columns(corpus, sheets, models)

    # All that is wanted is read in one pass.
    skipped_by = [split_pattern(rule)[0] for rule in settings.skip or []]
    named(corpus.table, skipped_by, "skip")
    names = [term.source for term in terms_in(*asked.values())] + skipped_by
    names += filter(None, chain(*(sheets.sources(frame, corpus) for frame in sheets.frames)))
    corpus.read(names + ([] if is_draw or sheets.tables else columns_of_votes(corpus, models)))
    for term in terms_in(asked.get("--by", []), asked.get("--cluster", [])):
        check_not_rounded(() if term.period else corpus.column(term.source).values, term.source)

    seed = given.get("seed", sheets.first.seed)
    if sheets.frames and seed != sheets.first.seed:
        raise InputError(
            f"the sheets of --checked were drawn with --seed {sheets.first.seed}. Give that, or leave it out"
        )
    sheets.corpus = corpus
    if is_draw or sheets.tables:
        sheets.place(seed, models + list(settings.machines or []))
    return sheets, asked


def terms_in(*products: list[tuple[Term, ...]]) -> list[Term]:
    return list(dict.fromkeys(chain(*chain(*products))))


def factors_for(corpus: Corpus, flag: str, text: str, date_format: str | None) -> tuple[Term, ...]:
    """A*B. A column that really has such a name wins."""
    is_product = flag in ("--on", "--controls") and not called(corpus.table, text)
    return tuple(
        term_for(corpus, flag, own.strip(), date_format) for own in (text.split("*") if is_product else [text])
    )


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


@dataclass(frozen=True)
class Evidence:
    """N rows of a corpus."""

    labels: list[str]
    query: Column
    columns: dict[Term, Column]  # those that were asked for
    numbers: dict[Term, np.ndarray]  # those of them that are read as numbers
    weights: np.ndarray  # (N,)
    texts: np.ndarray  # (N,) equal for the copies of a text
    probabilities: np.ndarray  # (N, K) all that the predictions say; zeros where they may not be used
    predicted: np.ndarray  # (N,) a label's number, or -1 for none
    is_covered: np.ndarray  # (N,) it could have been checked
    sample: Sample
    sheets: Sheets
    given: Options
    asked: Asked
    remarks: Remarks

    def parts(self, groups: np.ndarray) -> Iterator["Evidence"]:
        """Each group's rows."""
        for rows, sample in self.sample.parts(groups):
            own: dict[str, Any] = {"sample": sample}
            for name in ("query", "weights", "texts", "probabilities", "predicted", "is_covered"):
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

    def term_of(self, flag: str) -> Term | None:
        """For a flag that takes one column."""
        return self.asked[flag][0][0] if self.asked[flag] else None

    def slope_of(self, term: Term) -> np.ndarray | None:
        """(N,), or None where the term makes categories."""
        column = self.columns[term].sorted()
        if term.period == "trend":
            days = column.each(int)
            return (days - days.min()) / DAYS_IN_A_YEAR
        if term.period or term.reference is not None:
            return None
        way_out = f"; or, for categories, give the reference, as in {shlex.quote(f'{term.name}={column.values[0]}')}"
        return read_numbers(column, term, self.given.get("decimal"), way_out)

    def numbers_of(self, term: Term, flag: str) -> np.ndarray:
        """(N,) for a flag that takes nothing else."""
        numbers = read_numbers(self.columns[term].sorted(), term, self.given.get("decimal"))
        if numbers is None:
            raise InputError(
                f"{flag} takes a column of numbers, and {term.name!r} has {listed(self.columns[term].values)}"
            )
        return numbers

    def weighted(self, term: Term) -> "Evidence":
        evidence = self.without_empty([term])
        weights = evidence.numbers_of(term, "--weights")
        if weights.min() < 0 or not weights.any():
            raise InputError(
                f"--weights {term.name} has {weights.min():g}. None may be below 0, and some must be above"
            )
        self.remarks.method.append(f"Each row counts in proportion to its {term.name}.")
        return replace(evidence, weights=weights / weights.max())

    def clusters(self, term: Term | None = None) -> np.ndarray:
        """(N,) Where none are named, the copies of a text are one: a retweet tells no more than its first posting."""
        clusters = np.unique(self.columns[term].codes if term else self.texts, return_inverse=True)[1]
        if term and not clusters.any():
            raise InputError(f"--cluster {term.name} has just one value. Leave it out")
        return clusters if clusters.any() else np.arange(len(clusters))  # one text is what an emptied column gives


def gather_evidence(flags: Estimating, given: Options, texts_of: dict[str, Names]) -> Evidence:
    """`texts_of` has what follows each flag that names columns."""
    shared = {"--predicted": flags.predicted, "--weights": flags.weights and [flags.weights]}
    sheets, asked = open_inputs(flags, given, texts_of | shared)
    corpus, models = sheets.corpus, [term for (term,) in asked.pop("--predicted")]
    terms = terms_in(*asked.values())
    remarks = Remarks([term.name for term in terms if term.period not in ("", "trend")])
    others = [term.source for term in models + terms]
    votes = sheets.votes if sheets.tables else votes_in_corpus(corpus, others, remarks.cautions)

    predictions = Predictions(corpus, corpus.labels or labels_of(sheets, votes, remarks), models, remarks)
    if sheets.tables:
        design = design_in_sheets(sheets, flags.date_format, remarks.cautions)
    else:
        design = design_in_corpus(
            corpus, votes, predictions.unseen() if flags.random_sample else None, remarks.cautions
        )

    # Counts do not say which vote came first.
    takes_all = bool(flags.count_columns) or corpus.is_kept[list(votes)].sum() == corpus.is_kept.sum()
    counted = [votes.get(row, []) if corpus.is_kept[row] else [] for row in design.rows.tolist()]
    sample = design.sample(vote_shares(counted, predictions.labels, takes_all, remarks))
    rows, sample = next(sample.parts(~corpus.is_kept))
    remarks.method[:0] = [describe_sample(sheets, sample, len(rows)), describe_coders(sheets.cells(CODER), counted)]

    query = corpus.query[rows].renamed(lambda name: name * (not corpus.pools_queries)).sorted()
    texts = corpus.texts[rows] if corpus.text_names else rows
    evidence = Evidence(
        labels=predictions.labels,
        query=query,
        columns={term: groups_of(corpus, term, flags.date_format, remarks.cautions) for term in terms},
        numbers={},
        weights=np.broadcast_to(1.0, len(rows)),
        texts=texts,
        probabilities=predictions.combined(rows, query.codes, texts % FOLDS, sample, bool(sheets.frames)),
        predicted=predictions.predicted[rows],
        is_covered=design.odds[rows] > 0,
        sample=sample,
        sheets=sheets,
        given=given,
        asked=asked,
        remarks=remarks,
    )
    weights = evidence.term_of("--weights")
    return evidence.weighted(weights) if weights else evidence


def labels_of(sheets: Sheets, votes: Votes, remarks: Remarks) -> list[str]:
    """Where no model says which there are: those that the sheets offer, and any others that people gave."""
    renames, given = label_map(sheets.settings.map_labels or []), set(chain.from_iterable(chain(*votes.values())))
    offered = {renames.get(label, label) for table in sheets.tables for label in offered_labels(table)} - {""}
    if offered and (others := given.difference(offered, renames.values())):
        remarks.cautions.append(
            f"The sheet does not offer {listed(sorted(others))}, which count as labels of their own. If that is a "
            "slip, correct it, or give --map-labels OLD=NEW"
        )
    return sorted(offered | given)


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


def describe_sample(sheets: Sheets, sample: Sample, size: int) -> str:
    by = " and ".join(dict.fromkeys(chain(*(frame.by for frame in sheets.frames))))
    how = f"drawn at random{by and f' within each {by}'}, with known chances" if sheets.frames else "said to be random"
    sentence = f"People voted on a sample of {sample.checked:,} of the {size:,} rows, which was {how}."
    if gaps := len(sample.rows) - sample.checked:
        sentence += f" Another {gaps:,} rows of it got no vote. {WIDENED}."
    return sentence if sample.checked < size else f"People voted on all {size:,} rows."
