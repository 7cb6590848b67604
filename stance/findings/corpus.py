"""A corpus, labelled or not, and perhaps by way of a spreadsheet -> arrays with a place for each row.

Its texts stay on disk. A row is a line of the input against one query.
"""

import codecs
import json
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stance.console import InputError, listed, shortened, warn
from stance.files import read_json
from stance.findings import Column, Term
from stance.findings.cells import periods_of
from stance.paper.documents import digest, squeeze
from stance.settings import Reading
from stance.tables import BLANK, NO_MATCH, Line, Table, as_shown, as_text, plain, spelling
from stance.tables.columns import called, flagged_names, named, names_of, refuse, usual_role, usually, with_fields
from stance.tables.formats import REPEATED_HEADER
from stance.tables.options import fits, split_pattern
from stance.tables.platforms import joined_pieces
from stance.tables.reading import Pairs, open_table
from stance.tables.sheets import MISSING, is_sheet
from stance.tables.votes import as_key, as_label, spell
from stance.tables.writing import from_cell, receipt_of

PREFIX = "stance_"  # of the columns that `label` wrote, where the input has such names
SEEN = "seen"
QUERY, REASON = "\0query", "\0reason"  # two further columns, which say the same of every kind of corpus
UNREAD = ("wrong-encoding", "broken-quote", "too-many-cells", "broken-json", "unreadable")  # such a row has a text
SHORT_CELL = 2_000


def our_columns(header: list[str]) -> dict[str, int]:
    """Those of the latest labelling, by their names without its prefix. None, where `label` did not write the file."""
    places = {name.lower(): place for place, name in enumerate(header)}

    def latest(name: str) -> str:
        return max(filter(re.compile(f"({PREFIX})*{name}").fullmatch, places), key=len, default="")

    prefix = latest("predicted").removesuffix("predicted")
    is_ours = re.compile(f"{prefix}(predicted|confidence|reason|p_.+)").fullmatch
    ours = {name.removeprefix(prefix): places[name] for name in filter(is_ours, places)}
    # The input may have had a 'p_value' of its own. Ours follow 'predicted', unless the columns were moved.
    after = {name: place for name, place in ours.items() if name[:2] != "p_" or place > ours.get("predicted", 0)}
    for choice in (after, ours):
        if "predicted" in choice and sum(name[:2] == "p_" for name in choice) > 1:
            return choice | ({SEEN: places[latest(SEEN)]} if latest(SEEN) else {})
    return {}


def query_column_in(table: Table, prefix: str) -> list[int]:
    """Where nothing names it: ours, or else the usual one."""
    names = {i: plain(name) for i, name in enumerate(table.header) if i not in table.hidden}
    ours = [i for i in names if re.fullmatch(f"{prefix or PREFIX}({PREFIX})*query", table.header[i].lower())]
    return ours[-1:] or usually("query", names)


def receipt_beside(data: object) -> dict[str, Any]:
    """What the hidden file beside a labelled file says of the columns read, the `model`, and the texts `learnt`."""
    with suppress(InputError, KeyError, TypeError, ValueError):
        stored = read_json(receipt_of(Path(data)))  # type: ignore[arg-type]
        return {**stored["job"]["options"], "learnt": stored.get("learnt"), "model": stored.get("model")}
    return {}


def reading_of(data: object, settings: Reading) -> Reading:
    """--encoding is for what a spreadsheet saved anew. A file as we wrote it is UTF-8, with a record in each row."""
    if isinstance(data, str | os.PathLike) and os.path.isfile(data):
        with open(data, "rb") as file:
            opening, receipt = file.read(3), receipt_beside(data)
        if opening == codecs.BOM_UTF8 or (receipt and opening.startswith(b"{")):
            settings = replace(settings, encoding=Reading.encoding)
        return replace(settings, records=None) if receipt else settings
    return settings


def text_pairs(table: Table, settings: Reading, names: Sequence[str]) -> Pairs:
    """`names`, of any title and the text, count where no flag names the text, and the corpus has them."""
    fields, ignored = with_fields(table, names), settings.ignore_columns or []
    if names and not flagged_names(settings, "text") and all(called(fields, name) for name in names):
        ignored = [*ignored, *(name for name in table.header if usual_role(name) == "title" and name not in names)]
        settings = replace(settings, text_columns=names[len(names) > 1 and usual_role(names[0]) == "title" :])
    # The flags for votes, and --ignore-columns, may be meant for a sheet.
    settings = replace(settings, ignore_columns=ignored, skip=None, vote_columns=None, count_columns=None)
    return Pairs(table, settings, optional=["ignore_columns", "annotator_column"])


def as_written(cell: object) -> str:
    """As a CSV file of ours has it."""
    if type(cell) is str and cell.isascii():
        return cell
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else as_text(cell)


def as_name(text: str) -> str:
    """Of a query or a group, whichever kind of file it came through. 7.0 is 7, but 7.000 may be 7,000."""
    if "." in text and re.fullmatch(r"-?[1-9]\d{0,2}\.000", text):
        return text
    return squeeze(from_cell(as_key(text)) if "'" in text or "." in text else text)


def unless_missing(cell: object) -> str:
    """R saves an empty cell as NA."""
    text = as_shown(cell) if cell != "" else ""
    return "" if text in MISSING else text


def probabilities_in(cells: list[Any]) -> list[float]:
    """With a decimal point or a decimal comma, or in per cent."""
    try:
        values = list(map(float, cells))
    except (TypeError, ValueError):
        values = []
        with suppress(ValueError):
            values = [float(as_shown(cell).replace(",", ".").replace("%", "e-2")) for cell in cells]
    if values and 0 <= min(values) <= max(values) <= 1 and abs(sum(values) - 1) <= 0.01 + 0.005 * len(values):
        return values
    raise InputError(
        f"{listed(map(as_shown, cells))} are no probabilities that add up to 1. Remove a row that is a total or a "
        "note. Otherwise a spreadsheet may have taken the decimal point for a thousands mark, or a column is gone. "
        "Give the file as it was labelled, and keep the votes in a sheet of their own"
    )


class Corpus:
    """Making one reads its header, and `read` reads its N rows.

    With `settings.query`, even a labelled file is only texts. An unlabelled one is judged on `queries`, or else on its
    own, or else on `usual_queries`. `text_names` are those that a sheet was drawn with.
    """

    def __init__(
        self,
        data: object,
        settings: Reading,
        needs_text: bool = True,
        queries: Sequence[str] = (),
        usual_queries: Sequence[str] = (),
        text_names: Sequence[str] = (),
    ) -> None:
        self.settings = settings = reading_of(data, settings)
        self.source = table = open_table(data, settings, {"predicted", "confidence", "reason"})
        self.ours, self.receipt = {} if settings.query else our_columns(table.header), receipt_beside(data)
        if is_sheet(table) and not self.ours:
            raise InputError(f"{table.name} holds the rows to check. Give the corpus first, and this as --checked")
        self.labels = [name.removeprefix("p_") for name in self.ours if name.startswith("p_")]

        self.queries, self.text_names, self.pairs = () if self.ours else tuple(queries), [], None
        if self.ours or self.queries:
            settings = replace(settings, query_column=None, query="")
        try:
            self.pairs = text_pairs(table, settings, text_names or self.receipt.get("--text-column") or [])
            self.text_names = names_of(self.pairs.table, self.pairs.roles.get("title", []) + self.pairs.roles["text"])
        except InputError:  # votes in the file itself need no text
            if needs_text:
                raise

        ignored = named(table, settings.ignore_columns or [], "ignored", required=False)
        if self.pairs and not self.ours:
            self.query_name = "".join(names_of(self.pairs.table, self.pairs.roles.get("query", [])))
            self.queries = self.queries or (() if self.query_name else tuple(usual_queries))
            self.pools_queries = False
        else:
            self.query_name = self.labelled_query(ignored)
            self.pools_queries = bool(self.query_name) and called(table, self.query_name)[0] in ignored
        lines = self.plain_lines if self.pairs and not self.ours else self.labelled_lines
        hidden = frozenset([*ignored, *self.ours.values()])
        self.table = with_fields(Table(table.name, [*table.header, QUERY, REASON], lines, hidden), self.text_names)
        self.columns: dict[str, Column] = {}

    def labelled_query(self, ignored: list[int]) -> str:
        """Its column's name. One that --ignore-columns names still tells the rows apart, though not their estimates."""
        table, given = self.source, self.settings.query_column
        prefix = table.header[self.ours["predicted"]].lower().removesuffix("predicted") if self.ours else ""
        columns = named(table, [given] if given else self.receipt.get("--query-column") or [], "query", bool(given))
        columns = columns or query_column_in(table, prefix)
        columns = [column for column in columns if column not in ignored] or columns
        if len(columns) > 1:
            refuse(table, f"the query could be any of {listed(names_of(table, columns))}", "query")
        if self.ours and not columns:
            warn("no column is known to hold the query, so all rows count as one query's. Name it with --query-column")
        return "".join(names_of(table, columns))

    @cached_property
    def has_added_query(self) -> bool:
        """`label` puts the query of --query just before its prediction, under the same prefix."""
        header, place = self.source.header, self.ours.get("predicted", 0)
        return place > 0 and self.query_name == header[place - 1] == header[place].replace("predicted", "query")

    def plain_lines(self) -> Iterator[Line]:
        for pair in self.pairs or ():
            for query in self.queries or [pair.query]:
                yield Line(0, pair.where, [*pair.cells, query, pair.reason], pair.reason)

    def labelled_lines(self) -> Iterator[Line]:
        ours, query_columns = self.ours, called(self.source, self.query_name) if self.query_name else []
        for _, where, cells, reason, problem, *_ in self.source.rows():
            if problem and reason != NO_MATCH:
                raise InputError(problem)
            reason = reason or (unless_missing(cells[ours["reason"]]) if "reason" in ours else "")
            if not (reason or any(map(unless_missing, reversed(cells)))):
                reason = BLANK
            query = cells[query_columns[0]] if query_columns else ""
            yield Line(0, where, [*cells, unless_missing(query) if self.has_added_query else query, reason], reason)

    def each_text(self) -> Iterator[str]:
        """As the model read it. Our CSV guards a text, and holds one that came in pieces as JSON, after any title."""
        for pair in self.pairs or ():
            title, gap, body = (from_cell(pair.text) if self.ours else pair.text).rpartition("\n\n")
            if self.ours and body.startswith(('["', "[[", "[{")):
                with suppress(ValueError, RecursionError):
                    body = joined_pieces(json.loads(body)) or body
            yield from [title + gap + body] * (len(self.queries) or 1)

    def term(self, text: str, takes_reference: bool = False) -> Term | None:
        """COLUMN[.FIELD][:PERIOD][=VALUE]. A column that really has such a name wins. None where there is no column."""
        if columns := called(self.table, text):
            name = names_of(self.table, columns)[0]
            return Term(name, name)
        source, _, period = text.rpartition(":")
        if period.lower() in ("year", "quarter", "month", "trend") and (term := self.term(source)):
            return Term(text, term.source, period.lower())
        for sign in re.finditer("=", text) if takes_reference else ():
            if term := self.term(text[: sign.start()]):
                return term._replace(reference=as_name(text[sign.end() :]))
        self.table = with_fields(self.table, [text])
        return Term(text, text) if called(self.table, text) else None

    def with_columns(self, names: Iterable[str]) -> Iterator[Line]:
        """A pass over the rows, at whose end `columns` has these too."""
        gathered = {name: (called(self.table, name)[0], array("i"), dict[str, int]()) for name in names}
        for line in self.table.rows():
            for place, codes, number_of in gathered.values():
                codes.append(number_of.setdefault(as_written(line.cells[place])[:SHORT_CELL], len(number_of)))
            yield line
        for name, (_, codes, number_of) in gathered.items():
            self.columns[name] = Column(np.array(codes), list(number_of)).renamed(as_name)

    def column(self, name: str) -> Column:
        """One that `read` was not asked for costs a pass of its own."""
        if name not in self.columns:
            for _ in self.with_columns([name]):
                pass
        return self.columns[name]

    def read(self, names: Iterable[str] = ()) -> None:
        """One pass gives each row's hash, its prediction, and these columns."""
        text_columns = [called(self.table, name)[0] for name in self.text_names]
        label_columns = [self.ours[f"p_{label}"] for label in self.labels]
        query_column, spelled = len(self.source.header), lru_cache(maxsize=4096)(spelling)
        number_of = {as_label(label): number for number, label in enumerate(self.labels)}
        texts, probabilities, predicted, self.first_with = array("Q"), array("d"), array("h"), dict[str, str]()
        for _, where, cells, reason, *_ in self.with_columns([QUERY, REASON, *self.seen_name, *names]):
            parts = [spelling(as_written(cells[column])) for column in text_columns]
            texts.append(int(digest(*parts, spelled(as_written(cells[query_column]))), 16))
            if reason or not self.ours:
                self.first_with.setdefault(reason, where)
                probabilities.extend([0] * len(self.labels))
                predicted.append(-1)
                continue
            label = spell(from_cell(as_shown(cells[self.ours["predicted"]])))
            try:
                probabilities.extend(probabilities_in([cells[column] for column in label_columns]))
                if label not in number_of:
                    raise InputError(
                        f"the prediction {listed([label])} is none of {listed(self.labels)}. A spreadsheet may have "
                        "changed it; open the file with that column as text"
                    )
            except InputError as error:
                raise InputError(f"{where}: {error}") from error
            predicted.append(number_of[label])

        self.texts = np.asarray(texts, dtype=np.uint64)  # (N,) a hash of each one's text and query
        self.predicted = np.asarray(predicted)  # (N,) a label's number, or -1
        self.probabilities = np.asarray(probabilities).reshape(len(texts), len(self.labels))
        self.query, self.reason = self.columns[QUERY], self.columns[REASON]
        self.is_usable = self.reason.each(len) == 0
        if not self.is_usable.any():
            raise InputError(f"{self.table.name} has no row with a {'prediction' if self.ours else 'usable text'}")

    @property
    def seen_name(self) -> list[str]:
        return names_of(self.table, [self.ours[SEEN]]) if SEEN in self.ours else []

    @cached_property
    def is_seen(self) -> np.ndarray | None:
        """(N,) the model has learnt from it. None where nothing says."""
        return (
            self.column(*self.seen_name).each(lambda cell: cell.lower() in ("yes", "true")) if self.seen_name else None
        )

    def matching(self, rules: Iterable[str]) -> np.ndarray:
        """(N,) the rows that --skip leaves out."""
        matches = np.zeros(len(self.texts), dtype=bool)
        for name, pattern in map(split_pattern, rules):
            matches |= self.column(name).each(partial(fits, pattern=pattern))
        return matches

    def values_of(self, term: Term, rows: np.ndarray, date_format: str | None) -> Column:
        column = self.column(term.source)[rows]
        return (
            periods_of(column.renamed(unless_missing).sorted(), term, date_format) if term.period else column.sorted()
        )

    @cached_property
    def is_kept(self) -> np.ndarray:
        """(N,) Rows with no text are no part of the corpus. Rows that could not be read are, and are no random few."""
        skip = self.settings.skip or []
        is_skipped = self.matching(skip)
        if skip and not is_skipped.any():
            warn(f"--skip {listed(skip)} matches no row. A pattern must match the whole cell")
        reasons = Counter(self.reason.values[code] for code in self.reason.codes[~is_skipped & ~self.is_usable])
        del reasons[BLANK], reasons[REPEATED_HEADER]
        if reason := next(filter(reasons.get, UNREAD), None):
            way_out = "Mend or remove them"
            if "reason" in self.ours:
                way_out = (
                    f"Label the corpus again, {'with --encoding' if reason == UNREAD[0] else 'once it is mended'}; or, "
                    f"to estimate for the others alone, give --skip {self.table.header[self.ours['reason']]}={reason}"
                )
            raise InputError(
                f"{reasons[reason]:,} rows could not be read ({reason}, first at {self.first_with[reason]}), and may "
                f"differ from the others. {way_out}"
            )
        if reasons:
            each = ", ".join(f"{count:,} {shortened(reason)}" for reason, count in reasons.most_common(10))
            what = "prediction" if self.ours else "usable text"
            warn(f"{reasons.total():,} rows have no {what}, and are no part of any draw or estimate: {each}")
        if is_skipped[self.is_usable].all():
            raise InputError("--skip leaves no row")
        return self.is_usable & ~is_skipped


class Labelled(NamedTuple):
    number: int  # from 1
    query: str
    text: str
    probabilities: dict[str, float]  # by label
    seen: bool


def labelled_rows(path: object, encoding: str) -> Iterator[Labelled]:
    """The usable rows of a file that `label` wrote, and none of any other file. See also `receipt_beside`."""
    corpus = Corpus(path, Reading(encoding=encoding))
    corpus.read()
    is_seen, query = corpus.is_seen, corpus.query
    for row, text in enumerate(corpus.each_text()):
        if corpus.ours and corpus.is_usable[row]:
            by_label = dict(zip(corpus.labels, corpus.probabilities[row].tolist(), strict=True))
            yield Labelled(
                row + 1, query.values[query.codes[row]], text, by_label, is_seen is not None and is_seen[row]
            )
