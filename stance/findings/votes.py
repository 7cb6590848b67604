"""People's votes, in a sheet or in the labelled file itself."""

import shlex
from dataclasses import replace
from itertools import compress

import numpy as np

from stance.console import InputError, listed, note
from stance.findings.columns import Column, crossed
from stance.findings.corpus import CorpusRows, Layout, has_added_query
from stance.findings.sheets import Sheet
from stance.settings import Reading
from stance.tables import Line, Table, as_label, plain, spell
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
)
from stance.tables.options import relabel, set_machines_apart
from stance.tables.platforms import platform_of
from stance.tables.reading import read_rows
from stance.tables.rows import Source
from stance.tables.sheets import CHOICES, MISSING, as_plain_table, cells_of, vote_columns
from stance.tables.votes import TICK
from stance.tables.writing import from_cell

Votes = dict[int, list[list[str]]]  # a line's place, or a row's -> its votes in order, each with the labels it ticks


def votes_in(table: Table, labels: list[str] | None, settings: Reading) -> Votes:
    """They are found as in any file; no other column has a role. With no `labels`, any is taken.

    A line whose votes are all mapped to nothing has an empty list.
    """
    idle = {i for i, name in enumerate(table.header) if usual_role(name) not in (None, "annotator")}
    lines = [line._replace(number=place) for place, line in enumerate(table.lines)]
    table = widened(table.with_lines(lines).hiding(idle), ["\0place"], lambda line: [f"row {line.number}"])
    own = replace(
        settings,
        text_column="\0place",
        text_columns=None,
        query_column=None,
        query="",
        skip=None,
        ignore_columns=None,
        join=None,
    )
    source = read_rows(table, own) if lines else Source([], {}, {})
    voted = {row.line for row in set_machines_apart(source.rows, own.machines or []) if row.votes}
    known, found = set(map(as_label, labels or [])), {}
    for row in relabel(source.rows, own)[0]:
        given = [[spell(from_cell(label)) for label in vote.label.split(TICK)] for vote in row.votes]
        if labels and (unknown := sorted(set().union(*given) - known)):
            raise InputError(
                f"{row.where}: the vote {listed(unknown)} is none of the model's labels, {listed(labels)}. Correct it, "
                "or give --map-labels OLD=NEW. If that column holds no votes, name it in --ignore-columns"
            )
        if row.line in voted and row.line is not None:
            found[row.line] = given
    return found


def sheet_votes(sheet: Sheet, labels: list[str], settings: Reading, predicted: str | None) -> dict[str, Votes]:
    """For each of its columns of votes. Of those that the flags name, each sheet may have its own."""
    table = sheet.table
    not_people = [*(settings.ignore_columns or []), *(settings.machines or []), *filter(None, [predicted])]
    table = replace(table, hidden=frozenset(named(table, not_people, "ignored", required=False)))
    if settings.vote_columns and not vote_columns(table, settings):
        refuse(table, f"there is no column {listed(settings.vote_columns)}", "votes", ", for each sheet")
    if labels and not set(cells_of(table, CHOICES)) - {"", *MISSING}:  # by which a column is known to hold labels
        header = ["" if i in called(table, CHOICES) else name for i, name in enumerate(table.header)]
        table = widened(replace(table, header=header), [CHOICES], lambda _: [" / ".join(labels)])
    table, settings = as_plain_table(table, settings)
    counts = named(table, settings.count_columns or [], "counts")
    columns = counts or [column for column in vote_columns(table, settings) if column not in table.hidden]
    note(f"{table.name}: votes = {listed(names_of(table, columns))}")

    signers = [i for i, name in enumerate(table.header) if settings.machines and usual_role(name) == "annotator"]
    found = {}
    for own in [counts] if counts else [[column] for column in columns]:
        names, cells = names_of(table, own + signers), zip(*map(table.column, own + signers), strict=True)
        lines = [line._replace(cells=list(row)) for line, row in zip(table.lines, cells, strict=True)]
        reading = replace(settings, vote_columns=None if counts else names[:1], columns_are_annotators=False)
        found[names[0]] = votes_in(
            Table(table.name, names, lines.__iter__), labels, replace(reading, annotator_column=None)
        )
    return found


def vote_sources(layout: Layout, settings: Reading) -> list[str]:
    """The labelled file's columns that may have to do with votes."""
    table = layout.table
    flagged = [
        name
        for role in ("votes", "counts", "annotator")
        for given in flagged_names(settings, role)
        for name in (given, *given.split(","))
    ]
    wanted = {column for name in flagged for part in (name, name.partition(".")[0]) for column in called(table, part)}
    is_export = bool(platform_of(table).name)
    for column, name in enumerate(map(plain, table.header)):
        is_usual = NUMBERED.fullmatch(name) or name in VOTE_LISTS | ONE_VOTE or name.startswith("answer.")
        if column not in table.hidden and (
            is_usual or usual_role(name) == "annotator" or (is_export and not usual_role(name))
        ):
            wanted.add(column)
    return names_of(table, sorted(wanted))


def own_query_source(layout: Layout) -> list[str]:
    """The input's own column of queries, where the rows were labelled against another."""
    table, column = layout.table, layout.query_column
    if column is None or not has_added_query(table, layout.ours, column):
        return []
    names = {i: plain(name) for i, name in enumerate(table.header) if i not in table.hidden and i != column}
    return names_of(table, usually("query", names)[:1])


def votes_in_the_file(
    rows: CorpusRows, kept: np.ndarray, groups: list[str], settings: Reading
) -> tuple[Votes, list[str]]:
    """With what a reader must know of those that were passed over. The columns of `groups` hold none."""
    layout, are_named = rows.layout, bool(settings.vote_columns or settings.count_columns)
    names = [name for name in vote_sources(layout, settings) if are_named or name not in groups]
    missing = {cell for cell in MISSING if spell(cell) not in map(as_label, rows.labels)}
    columns = [rows.columns[name].renamed(lambda cell: "" if cell in missing else cell).at(kept) for name in names]
    kinds = crossed(columns, len(kept))  # rows with the same cells are read once
    first = np.unique(kinds, return_index=True)[1].tolist()
    lines = [Line(0, f"{layout.table.name} row {kept[i] + 1}", [c.values[c.codes[i]] for c in columns]) for i in first]
    by_kind = votes_in(Table(layout.table.name, names, lines.__iter__), rows.labels, settings)
    is_voted = np.isin(kinds, list(by_kind))
    if not by_kind:
        return {}, []
    note(f"{layout.table.name}: votes are read from {listed(names)}")

    is_lone = [plain(name) for name in names] in (["label"], ["stance"])
    if is_lone and not are_named and is_voted.mean() > 0.9:
        return {}, [
            f"The column {names[0]!r} is filled in throughout, as an earlier model's would be, so it is not taken for "
            f"people's votes. If it is theirs, give --vote-columns {shlex.quote(names[0])}"
        ]
    query, counts, cautions = rows.query.at(kept), is_voted.copy(), []
    for name in own_query_source(layout):
        own = rows.columns[name].at(kept)
        number_of = {value: number for number, value in enumerate(query.values)}
        counts &= np.array([number_of.get(value, -1) for value in own.values])[own.codes] == query.codes
        way_out = f"If {name!r} is not what they answer, name it in --ignore-columns"
    if not own_query_source(layout) and is_repeated_for_queries(rows, kept, query, kinds):
        counts[:] = False
        way_out = "Leave the other queries out with --skip"
    if passed_over := int((is_voted & ~counts).sum()):
        cautions.append(
            f"The votes on {passed_over:,} rows are not counted, as they may answer another query than the row "
            f"was labelled against. {way_out}"
        )
    return {int(kept[place]): by_kind[kinds[place]] for place in np.flatnonzero(counts)}, cautions


def is_repeated_for_queries(rows: CorpusRows, kept: np.ndarray, query: Column, kinds: np.ndarray) -> bool:
    """Whether every query has the very same votes, as when `label` gave each row several."""
    counts = np.bincount(query.codes)
    if len(counts) < 2 or counts.min() < counts.max():
        return False
    by_query = kinds[np.lexsort((kinds, query.codes))].reshape(len(counts), -1)
    is_added = has_added_query(rows.layout.table, rows.layout.ours, rows.layout.query_column)
    return is_added and bool((by_query == by_query[0]).all()) and shares_texts(rows, kept, len(counts))


def shares_texts(rows: CorpusRows, kept: np.ndarray, queries: int) -> bool:
    if not rows.layout.text_names:
        return True
    is_kept = np.zeros(len(rows), dtype=bool)
    is_kept[kept] = True
    return len(set(map(hash, compress(rows.layout.texts(), is_kept.tolist())))) * queries <= len(kept)
