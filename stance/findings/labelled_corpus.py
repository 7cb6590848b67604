"""What `label` wrote, perhaps by way of a spreadsheet -> its predictions and its short cells, without the texts."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stance.config import Reading
from stance.data.documents import digest
from stance.data.formats.cells import as_label, as_shown, plain, spell
from stance.data.formats.columns import (
    SETTINGS,
    flagged_names,
    known_names,
    named,
    names_of,
    refuse,
    usual_role,
    usually,
)
from stance.data.formats.reshaping import as_key
from stance.data.formats.rows import BLANK, REPEATED_HEADER, UNDECODABLE, Stream, Table, squeeze
from stance.data.formats.tables import open_stream
from stance.data.writing import from_cell
from stance.errors import InputError, listed, shortened, warn
from stance.files import not_in

PREFIX = "stance_"  # of our columns, where the input has such names
DRAWN_BY = "drawn_by"  # a column of the rows to check
KEY_CHARACTERS = 20_000  # a spreadsheet cuts a cell at 32,767
SHORT_CELL = 2_000


@dataclass(frozen=True)
class LabelledCorpus:
    stream: Stream
    table: Table  # the N rows that have a prediction. Our own columns are hidden, and long cells are cut
    labels: list[str]
    probabilities: np.ndarray  # (N, K)
    predicted: np.ndarray  # (N,) a label's number
    query_column: int | None
    text_columns: list[int]  # the title, if there is one, and the text
    keys: list[str]  # a name for each row that outlives sorting; none where the text is not known

    def values(self, column: int | None) -> list[str]:
        """As a query's or a group's name."""
        if column is None:
            return [""] * len(self.predicted)
        return [squeeze(from_cell(as_key(cell))) for cell in self.table.column(column)]


def read_labelled_corpus(data: object, settings: Reading) -> LabelledCorpus:
    stream = open_stream(data, settings.encoding, known_names(settings) | {"predicted", "confidence", "reason"})
    prefix, by_name = own_columns(stream)
    labels = [name.removeprefix("p_") for name in by_name if name.startswith("p_")]
    ignored = named(stream.table(), settings.ignore_columns or [], "ignored")
    table = replace(stream.table(), hidden=frozenset([*ignored, *by_name.values()]))
    query_column, text_columns = query_and_text_columns(table, prefix, settings)

    lines, rows, predicted, keys, uses, reasons = [], [], [], [], Counter[str](), Counter[str]()
    number_of = {as_label(label): number for number, label in enumerate(labels)}
    for line, fault, _ in stream.rows():
        if fault in (BLANK, REPEATED_HEADER):
            continue
        if fault:
            way_out = f"has the fault {fault!r}. Mend the row, or save the file again as CSV (UTF-8)"
            raise InputError(f"{line.where} {not_in(settings.encoding) if fault == UNDECODABLE else way_out}")
        reason = as_shown(line.cells[by_name["reason"]]) if "reason" in by_name else ""
        if reason or not any(map(as_shown, line.cells)):
            reasons[reason or BLANK] += 1
            continue
        rows.append(probabilities_in([line.cells[by_name[f"p_{label}"]] for label in labels], line.where))
        label = spell(from_cell(as_shown(line.cells[by_name["predicted"]])))
        if label not in number_of:
            raise InputError(
                f"{line.where}: the prediction {listed([label])} is none of {listed(labels)}. A spreadsheet may have "
                "changed it; open the file with that column as text"
            )
        predicted.append(number_of[label])
        if text_columns:
            key = digest(*(spelling(line.cells[c]) for c in [*text_columns, query_column] if c is not None))
            uses[key] += 1
            keys.append(f"row-{key}-{uses[key]}")
        lines.append(line._replace(cells=[cell[:SHORT_CELL] if isinstance(cell, str) else cell for cell in line.cells]))
    if not lines:
        raise InputError(f"{stream.name} has no row with a prediction")
    del reasons[BLANK], reasons[REPEATED_HEADER]
    if reasons:
        counts = ", ".join(f"{count:,} {shortened(reason)}" for reason, count in reasons.most_common(10))
        warn(f"{reasons.total():,} rows have no prediction, and are no part of any share: {counts}")
    table = replace(table, lines=lines)
    return LabelledCorpus(stream, table, labels, np.array(rows), np.array(predicted), query_column, text_columns, keys)


def spelling(cell: object) -> str:
    """What a spreadsheet leaves as it is."""
    return re.sub(r"[\s']", "", squeeze(as_shown(cell)))[:KEY_CHARACTERS]


def own_columns(stream: Stream) -> tuple[str, dict[str, int]]:
    """The prefix of the latest labelling, and its columns by their names without it."""
    names = [name.lower() for name in stream.header]
    prefixes = [name.removesuffix("predicted") for name in names if re.fullmatch(f"({PREFIX})*(predicted|p_.+)", name)]
    prefix = max((prefix for prefix in prefixes if f"{prefix}predicted" in names), key=len, default="")
    columns = {name.removeprefix(prefix): i for i, name in enumerate(names) if name.startswith(prefix)}
    own = {name: i for name, i in columns.items() if name in ("predicted", "confidence", "reason") or name[:2] == "p_"}
    # The input may have had a 'p_value' of its own. Ours follow 'predicted', unless the columns were moved.
    after = {name: i for name, i in own.items() if name[:2] != "p_" or i > own.get("predicted", 0)}
    for choice in (after, own):
        if "predicted" in choice and sum(name[:2] == "p_" for name in choice) > 1:
            return prefix, choice
    if DRAWN_BY in names:
        raise InputError(f"{stream.name} holds the rows to check. Give the labelled file first, and this as --checked")
    raise InputError(
        f"{stream.name} lacks 'predicted' and a 'p_' column for each label; it has {listed(stream.header, width=400)}. "
        "Give a file that the label command wrote"
    )


def query_and_text_columns(table: Table, prefix: str, settings: Reading) -> tuple[int | None, list[int]]:
    names = {i: plain(name) for i, name in enumerate(table.header) if i not in table.hidden}

    def column(role: str) -> list[int]:
        flagged = flagged_names(settings, role) if role in SETTINGS else []
        ours = [i for i in names if role == "query" and prefix and table.header[i].lower() == f"{prefix}query"]
        return named(table, flagged, role) or ours or usually(role, names)

    queries, texts = column("query"), column("text")
    if len(queries) > 1:
        refuse(table, f"the query could be any of {listed(names_of(table, queries))}", "query")
    if not queries and not any(usual_role(name) == "query" for name in table.header):
        warn("no column is known to hold the query, so all rows count as one query's. Name it with --query-column")
    return next(iter(queries), None), column("title")[:1] + texts if len(texts) == 1 else []


def probabilities_in(cells: list[object], where: str) -> list[float]:
    """With a decimal point or a decimal comma, or in per cent."""
    texts = [as_shown(cell).replace(",", ".") for cell in cells]
    with suppress(ValueError):
        values = [float(text[:-1]) / 100 if text.endswith("%") else float(text) for text in texts]
        if all(0 <= value <= 1 for value in values) and abs(sum(values) - 1) <= 0.01 + 0.005 * len(values):
            return values
    raise InputError(
        f"{where}: {listed(map(as_shown, cells))} are no probabilities that add up to 1. Remove a row that is a "
        "total or a note. Otherwise a spreadsheet may have taken the decimal point for a thousands mark, or a column "
        "is gone. Give the file as it was labelled; --draw then makes another for the votes"
    )
