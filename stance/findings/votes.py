"""People's votes, in a sheet or in the corpus itself, and which of them count."""

import shlex
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np

from stance.annotators.ballots import krippendorff_alpha
from stance.console import InputError, listed, note
from stance.findings import Remarks, crossed
from stance.findings.corpus import Corpus, unless_missing
from stance.findings.equation import rows_in
from stance.settings import Reading
from stance.tables import Line, Table, plain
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
    widened,
    with_fields,
)
from stance.tables.options import relabel, set_machines_apart
from stance.tables.platforms import platform_of
from stance.tables.reading import read_rows
from stance.tables.sheets import CHOICES, as_plain_table, offered_labels, vote_columns
from stance.tables.votes import TICK, as_label, spell
from stance.tables.writing import from_cell

Votes = dict[int, list[list[str]]]  # a line's place, or a row -> its votes in order, each with the labels that it ticks


def votes_in(table: Table, columns: list[int], labels: list[str], settings: Reading) -> Votes:
    """Among these columns, they are found as in any file. A line whose votes are all mapped to nothing has []."""
    lines = [
        Line(place, line.where, [f"line {place}", *(line.cells[column] for column in columns)])
        for place, line in enumerate(table.lines)
    ]
    table = Table(table.name, ["text", *names_of(table, columns)], lines.__iter__)
    no_text = dict.fromkeys(["text_column", "text_columns", "query_column", "id_column", "skip", "ignore_columns"])
    rows = read_rows(table, replace(settings, query="", **no_text)).rows if lines else []  # type: ignore[arg-type]
    rows, votes = set_machines_apart(rows, settings.machines or []), {}
    for place, row in enumerate(relabel(rows, settings, ["map_labels"])[0]):
        if rows[place].votes:
            votes[place] = [[spell(from_cell(tick)) for tick in vote.label.split(TICK)] for vote in row.votes]
            if labels and (unknown := set(chain(*votes[place])).difference(map(as_label, labels))):
                raise InputError(
                    f"{row.where}: the vote {listed(sorted(unknown))} is none of the model's labels, {listed(labels)}. "
                    "Correct it, or give --map-labels OLD=NEW. If its column has no votes, name it in --ignore-columns"
                )
    return votes


def votes_by_column(table: Table, labels: list[str], settings: Reading, models: list[str]) -> dict[str, Votes]:
    """Of the columns that the flags name, each sheet may have its own. Those of `models` hold no votes."""
    table = table.hiding(named(table, [*(settings.ignore_columns or []), *models], "ignored", required=False))
    if settings.vote_columns and not vote_columns(table, settings):
        refuse(table, f"there is no column {listed(settings.vote_columns)}", "votes", ", for each sheet")
    if not offered_labels(table):  # by which a column is known to hold labels
        table = replace(table, header=[name * (name != CHOICES) for name in table.header])
        table = widened(table, [CHOICES], lambda _: [" / ".join(labels)])
    table, settings = as_plain_table(table, settings)
    counts = named(table, settings.count_columns or [], "counts")
    columns = counts or [column for column in vote_columns(table, settings) if column not in table.hidden]
    note(f"{table.name}: votes = {listed(names_of(table, columns))}")

    signers = [i for i, name in enumerate(table.header) if settings.machines and usual_role(name) == "annotator"]
    settings, votes = replace(settings, annotator_column=None, columns_are_annotators=False), {}
    for column, name in zip(columns[:1] if counts else columns, names_of(table, columns), strict=False):
        own = settings if counts else replace(settings, vote_columns=[name])
        votes[name] = votes_in(table, (counts or [column]) + signers, labels, own)
    return votes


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


def describe_coders(names: list[str], given: list[list[list[str]]]) -> str:
    """By all their votes on the sample, and not only by those that count."""
    several = [Counter(map(tuple, own)) for own in given if len(own) > 1]
    kinds = list(set(chain(*several)))
    counts = np.array([[own[kind] for kind in kinds] for own in several]).reshape(len(several), len(kinds))
    agreement = "No row has two votes, so their agreement is not known."
    if several:
        alpha = krippendorff_alpha(counts)
        figure = "they all agree" if alpha is None else f"Krippendorff's alpha is {alpha:.2f}"
        agreement = f"On the {len(several):,} rows that have several votes, {figure}."
    most = max(map(len, given), default=0)
    coders = f"The coders were {', '.join(names)}." if names else f"A row got up to {most} votes."
    return f"{coders * (most > 1 or bool(names))} {agreement} The estimates are of these coders' reading.".strip()
