"""The rows that people check: drawing them into a file for a spreadsheet, and reading their votes back."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stance.config import Reading
from stance.console import note
from stance.data.documents import digest
from stance.data.formats.cells import as_label, as_shown, plain, spell
from stance.data.formats.columns import called, known_names, usual_role
from stance.data.formats.reading import read_rows
from stance.data.formats.rows import Table
from stance.data.formats.tables import read_table
from stance.data.labels import relabel
from stance.data.writing import from_cell, output_file, write_rows
from stance.errors import InputError, listed, warn
from stance.findings.labelled_corpus import DRAWN_BY, LabelledCorpus
from stance.options import SharesOptions
from stance.scoring.prevalence import LEAST_CHECKED
from stance.scoring.ratings import in_reading_order

KEY = "row"
CELL_CHARACTERS = 32_000  # Excel holds 32,767, and spills the rest into later rows


class Checked(NamedTuple):
    votes: dict[int, np.ndarray]  # a row's number among the N -> its (K,) counts
    drawn_by: list[str]  # the columns within whose groups the rows were drawn


def file_to_draw_into(options: SharesOptions, source: str | None) -> Path | None:
    draw = options.get("draw")
    if (draw is None) != (options.get("out") is None):
        raise InputError("give --draw N and --out FILE.csv together")
    if draw is not None and draw < LEAST_CHECKED:
        raise InputError(f"--draw must be at least {LEAST_CHECKED}, the fewest rows that give an honest interval")
    out = output_file("--out", options.get("out"), (".csv",), [source])
    if out and out.exists():
        raise InputError(f"--out {out} exists, and may hold votes. Give another name")
    return out


def draw_rows(corpus: LabelledCorpus, strata: Iterable[list[int]], count: int, seed: int) -> list[int]:
    """`count` of each stratum, shuffled together. A larger count has a smaller one's rows."""

    def lot(row: int) -> str:
        return digest(seed, corpus.keys[row])

    drawn = [row for rows in strata for row in sorted(rows, key=lot)[:count]]
    return sorted(drawn, key=lambda row: digest(lot(row)))


def write_rows_to_check(path: Path, corpus: LabelledCorpus, drawn: list[int], drawn_by: list[str]) -> None:
    """With neither the prediction nor the group, which would sway whoever checks."""
    wanted = {corpus.table.lines[row].number for row in drawn}
    texts = {
        line.number: "\n\n".join(filter(None, (from_cell(as_shown(line.cells[c])) for c in corpus.text_columns)))
        for line, *_ in corpus.stream.rows()
        if line.number in wanted
    }
    if cut := sum(len(text) > CELL_CHARACTERS for text in texts.values()):
        warn(f"{cut:,} texts are cut to {CELL_CHARACTERS:,} characters in {path}, to fit a spreadsheet's cell")
    queries, choices = corpus.values(corpus.query_column), " / ".join(in_reading_order(corpus.labels))
    rows = (
        {
            KEY: corpus.keys[row],
            "query": queries[row],
            "text": texts[corpus.table.lines[row].number][:CELL_CHARACTERS],
            "choose_from": choices,
            DRAWN_BY: drawn_by,
        }
        for row in drawn
    )
    write_rows(path, [KEY, "query", "text", "vote1", "vote2", "vote3", "choose_from", DRAWN_BY], rows)


def votes_in(table: Table, labels: list[str], settings: Reading) -> dict[int, np.ndarray]:
    """By the line's place in the table. The votes are found as in any file; no other column has a role."""
    idle = {i for i, name in enumerate(table.header) if usual_role(name) not in (None, "annotator")}
    lines = [line._replace(number=place) for place, line in enumerate(table.lines)]
    table = replace(table, lines=lines, hidden=table.hidden | idle)
    table = table.widened(["\0place"], ([f"row {place}"] for place in range(len(lines))))
    own = replace(settings, text_column="\0place", query_column=None, query="", skip=None, ignore_columns=None)
    source = read_rows(table, own)
    [roles] = source.columns.values()
    if columns := roles.get("votes") or roles.get("counts"):
        note(f"{table.name}: votes = {listed(columns)}")

    number_of, found = {as_label(label): number for number, label in enumerate(labels)}, {}
    for row in relabel(source.rows, own)[0]:
        given = [spell(from_cell(label)) for vote in row.votes for label in vote.labels]
        if unknown := sorted(set(given) - number_of.keys()):
            raise InputError(
                f"{row.where}: the vote {listed(unknown)} is none of the model's labels, {listed(labels)}. Correct it, "
                "or give --map-labels OLD=NEW. If that column holds no votes, name it in --ignore-columns"
            )
        if given and row.line is not None:
            found[row.line] = np.bincount([number_of[label] for label in given], minlength=len(labels))
    return found


def read_checked(paths: Sequence[Path], corpus: LabelledCorpus, settings: Reading) -> Checked:
    """A row that is in several files, as when each person has a copy, gets the votes of all."""
    row_of, votes, drawings = {key: row for row, key in enumerate(corpus.keys)}, dict[int, np.ndarray](), set()
    for path in paths:
        table = read_table(path, settings.encoding, known_names(settings) | {KEY, plain(DRAWN_BY)})
        if not (called(table, KEY) and called(table, DRAWN_BY)):
            raise InputError(f"{path} lacks the column {KEY!r} or {DRAWN_BY!r}. Give a file that --draw wrote")
        keys = list(map(as_shown, table.column(called(table, KEY)[0])))
        drawings |= {as_shown(cell) for cell in table.column(called(table, DRAWN_BY)[0])} - {""}
        own = [
            i for name in (KEY, DRAWN_BY, "choose_from", *(settings.ignore_columns or [])) for i in called(table, name)
        ]
        found = votes_in(replace(table, hidden=frozenset(own)), corpus.labels, settings)
        for place, counts in found.items():
            if keys[place] not in row_of:
                raise InputError(
                    f"{table.lines[place].where}: {corpus.table.name} has no row {listed([keys[place]])}. Give the "
                    "labelled file that these rows were drawn from, with the same --query-column and --text-column"
                )
            votes[row_of[keys[place]]] = votes.get(row_of[keys[place]], 0) + counts
        if len(found) < len(keys):
            warn(
                f"{len(keys) - len(found):,} of the {len(keys):,} rows in {path} have no vote. That is sound if you "
                "stopped part of the way down, but not if you passed over the hard ones"
            )
    try:
        [drawn_by] = {tuple(map(str, json.loads(drawing))) for drawing in drawings} or {()}
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{DRAWN_BY!r} is {listed(sorted(drawings))} in --checked. Give rows that were drawn with one --by"
        ) from error
    return Checked(votes, list(drawn_by))
