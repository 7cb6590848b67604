"""A corpus, labelled or not -> arrays with a place for each row. Its texts stay on disk."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from stance.console import InputError, listed, warn
from stance.findings.columns import Collector, Column, Term, as_written, getter, periods_of
from stance.findings.labelled import encoding_of, labelling_options, our_columns, probabilities_in, query_column_in
from stance.paper.documents import digest
from stance.settings import Reading
from stance.tables import BLANK, NO_MATCH, Table, as_label, as_shown, spell, spelling
from stance.tables.columns import called, flagged_names, named, names_of, refuse, usual_role
from stance.tables.formats import REPEATED_HEADER
from stance.tables.options import fits, split_pattern
from stance.tables.platforms import joined_pieces
from stance.tables.reading import Pairs, open_table
from stance.tables.sheets import MISSING, is_sheet
from stance.tables.writing import from_cell

FAULTS_OF_FORM = (BLANK, REPEATED_HEADER)


class Item(NamedTuple):
    """A row of the input, against one query."""

    where: str
    cells: list[Any]
    query: object
    reason: str  # why it has no prediction, or would get none


@dataclass(frozen=True)
class Layout:
    """What a corpus's header and first rows say."""

    table: Table  # with no rows. Our own columns, and those that are ignored, are hidden
    items: Callable[[], Iterator[Item]]  # from the start, each time that it is called
    texts: Callable[[], Iterator[str]]  # the same rows' texts
    text_names: list[str]  # of the title, if there is one, and the text; none where they are not known
    ours: dict[str, int]  # the columns that `label` wrote
    query_column: int | None = None
    pools_queries: bool = False
    texts_labelled: list[str] | None = None  # the columns that `label` read, where its hidden file is at hand
    queries: tuple[str, ...] = ()  # that every row was given
    predicted: str | None = None  # the column of --predicted

    @property
    def labels(self) -> list[str]:
        return [name.removeprefix("p_") for name in self.ours if name.startswith("p_")]


def reading_of(data: object, settings: Reading) -> Reading:
    """What `label` wrote is UTF-8, with a record in each row, whatever its input was."""
    records = None if labelling_options(data) else settings.records
    return replace(settings, encoding=encoding_of(data, settings.encoding), records=records)


def open_corpus(data: object, settings: Reading, queries: Sequence[str] = (), text_names: Sequence[str] = ()) -> Layout:
    """With `queries`, even a labelled file is only texts. `text_names` are those that a sheet was drawn with."""
    data = list(data) if isinstance(data, Iterator) else data
    settings = reading_of(data, settings)
    stream = open_table(data, replace(settings, skip=None), {"predicted", "confidence", "reason"})
    if is_sheet(stream) and not our_columns(stream)[1]:
        raise InputError(f"{stream.name} holds the rows to check. Give the corpus first, and this as --checked")
    if all(row.reason == BLANK for row in stream.rows()):
        raise InputError(f"{stream.name} holds no rows")
    prefix, ours = our_columns(stream)
    if ours and not queries:
        return labelled_layout(stream, prefix, ours, settings, labelling_options(data), text_names)
    return unlabelled_layout(stream, settings, queries, text_names)


def text_pairs(stream: Table, settings: Reading, names: Sequence[str]) -> Pairs:
    """`names` count where no flag names the text, and the corpus has them."""
    if names and not flagged_names(settings, "text") and all(getter(stream, name) for name in names):
        titles = [name for name in stream.header if usual_role(name) == "title" and name not in names]
        texts = list(names[1:] if len(names) > 1 and usual_role(names[0]) == "title" else names)
        settings = replace(settings, text_columns=texts, ignore_columns=[*(settings.ignore_columns or []), *titles])
    # The flags for votes, and --ignore-columns, may be meant for a sheet.
    settings = replace(settings, skip=None, vote_columns=None, count_columns=None, annotator_column=None)
    return Pairs(stream, settings, optional=["ignore_columns"])


def text_names_of(pairs: Pairs) -> list[str]:
    return names_of(pairs.table, pairs.roles.get("title", []) + pairs.roles["text"])


def unlabelled_layout(stream: Table, settings: Reading, queries: Sequence[str], text_names: Sequence[str]) -> Layout:
    pairs = text_pairs(stream, replace(settings, query=queries[0]) if queries else settings, text_names)

    def items() -> Iterator[Item]:
        return (Item(p.where, p.cells, query, p.reason) for p in pairs for query in queries or [p.query])

    def texts() -> Iterator[str]:
        return (pair.text for pair in pairs for _ in queries or [""])

    table = replace(stream, hidden=pairs.table.hidden)
    query_column = pairs.roles["query"][0] if "query" in pairs.roles else None
    return Layout(table, items, texts, text_names_of(pairs), {}, query_column, queries=tuple(queries))


def as_first_read(text: str) -> str:
    """Our CSV guards a text with apostrophes, and holds one that came in pieces as JSON, after any title."""
    title, gap, body = from_cell(text).rpartition("\n\n")
    if body.startswith(('["', "[[", "[{")):
        with suppress(ValueError, RecursionError):
            body = joined_pieces(json.loads(body)) or body
    return title + gap + body


def own_cell(cell: object) -> str:
    """In a column that `label` wrote. R saves an empty one as NA."""
    text = as_shown(cell) if cell != "" else ""
    return "" if text in MISSING else text


def has_added_query(table: Table, ours: Mapping[str, int], query_column: int | None) -> bool:
    """`label` puts the query of --query just before its prediction, under the same prefix."""
    predicted = ours.get("predicted", -1)
    return query_column == predicted - 1 and table.header[predicted - 1] == table.header[predicted].replace(
        "predicted", "query"
    )


def labelled_layout(
    stream: Table,
    prefix: str,
    ours: dict[str, int],
    settings: Reading,
    receipt: Mapping[str, Any],
    text_names: Sequence[str],
) -> Layout:
    table = replace(stream, hidden=frozenset(ours.values()))
    ignored = named(table, settings.ignore_columns or [], "ignored", required=False)
    columns = query_column_in(table, prefix)
    for name in filter(None, [*(receipt.get("--query-column") or []), settings.query_column]):
        if getter(table, name):
            columns = called(table, name)[:1] or columns
        elif name == settings.query_column:
            refuse(table, f"there is no column {name!r}", "query")
    columns = [column for column in columns if column not in ignored] or columns
    if len(columns) > 1:
        refuse(table, f"the query could be any of {listed(names_of(table, columns))}", "query")
    if not columns:
        warn("no column is known to hold the query, so all rows count as one query's. Name it with --query-column")
    query_column = columns[0] if columns else None
    is_our_query = has_added_query(table, ours, query_column)

    def items() -> Iterator[Item]:
        for line in stream.rows():
            if line.problem and line.reason != NO_MATCH:
                raise InputError(line.problem)
            cells = line.cells
            reason = line.reason or (own_cell(cells[ours["reason"]]) if "reason" in ours else "")
            if not reason and not (ours and own_cell(cells[ours["predicted"]])):
                reason = "" if any(map(own_cell, cells)) else BLANK
            query = "" if query_column is None else cells[query_column]
            yield Item(line.where, cells, own_cell(query) if is_our_query else query, reason)

    try:
        pairs = text_pairs(
            stream, replace(settings, query_column=None, query=""), text_names or receipt.get("--text-column") or []
        )
    except InputError:  # votes in the file itself need no text
        pairs = None
    return Layout(
        replace(table, hidden=table.hidden | set(ignored)),
        items,
        lambda: (as_first_read(pair.text) for pair in pairs or ()),
        text_names_of(pairs) if pairs else [],
        ours,
        query_column,
        pools_queries=query_column in ignored,
        texts_labelled=receipt.get("--text-column"),
    )


@dataclass(frozen=True)
class CorpusRows:
    """N items of a corpus, in its order."""

    layout: Layout
    query: Column
    reason: Column
    columns: dict[str, Column]  # those that were asked for, by a term's source
    texts: np.ndarray  # (N,) a hash of each one's text and query
    probabilities: np.ndarray  # (N, K)
    predicted: np.ndarray  # (N,) a label's number
    labels: list[str]
    first_with: dict[str, str]  # a reason -> where its first row is

    def __len__(self) -> int:
        return len(self.reason.codes)

    @cached_property
    def is_usable(self) -> np.ndarray:
        return self.reason.where(lambda reason: not reason)

    def matching(self, rules: Sequence[str]) -> np.ndarray:
        """(N,) the rows that --skip leaves out."""
        matches = np.zeros(len(self), dtype=bool)
        for name, pattern in map(split_pattern, rules):
            matches |= self.columns[name].where(partial(fits, pattern=pattern))
        return matches

    def values_of(self, term: Term, rows: np.ndarray, date_format: str | None) -> Column:
        return periods_of(self.columns[term.source].at(rows), term, date_format).at(np.arange(len(rows)))


def read_corpus(layout: Layout, sources: Iterable[str], with_query: bool = True) -> CorpusRows:
    """In one pass. Without `with_query`, a text's hash leaves its query out."""
    getters = {name: get for name in sources if (get := getter(layout.table, name))}
    columns = {name: Collector() for name in getters}
    gathering = [(columns[name].add, get) for name, get in getters.items()]
    text_getters = [get for name in layout.text_names if (get := getter(layout.table, name))]
    labels = [] if layout.predicted else layout.labels
    label_columns, nothing = [layout.ours[f"p_{label}"] for label in labels], [0.0] * len(labels)
    queries, reasons, texts, probabilities, predicted = Collector(), Collector(), array("Q"), array("d"), array("h")
    number_of = lru_cache(maxsize=4096)(partial(label_number, labels))
    spelled_query, first_with = lru_cache(maxsize=4096)(spelling), dict[str, str]()

    for where, cells, query, reason in layout.items():
        queries.add(query)
        reasons.add(reason)
        first_with.setdefault(reason, where)
        for add, get in gathering:
            add(get(cells))
        parts = [spelling(as_written(get(cells))) for get in text_getters]
        texts.append(int(digest(*parts, spelled_query(as_written(query))) if with_query else digest(*parts), 16))
        if labels:
            probabilities.extend(nothing if reason else probabilities_in([cells[i] for i in label_columns], where))
            try:
                predicted.append(0 if reason else number_of(as_written(cells[layout.ours["predicted"]])))
            except InputError as error:
                raise InputError(f"{where}: {error}") from error

    return CorpusRows(
        layout,
        queries.column(),
        reasons.column(),
        {name: collector.column() for name, collector in columns.items()},
        np.array(texts, dtype=np.uint64),
        np.array(probabilities).reshape(len(texts), len(labels)),
        np.array(predicted),
        labels,
        first_with,
    )


def label_number(labels: list[str], cell: str) -> int:
    label, spelled = spell(from_cell(cell.strip())), list(map(as_label, labels))
    if label not in spelled:
        raise InputError(
            f"the prediction {listed([label])} is none of {listed(labels)}. A spreadsheet may have changed it; "
            "open the file with that column as text"
        )
    return spelled.index(label)
