"""A sheet that `draw` wrote and people filled in -> a plain table of texts and votes, for every command alike."""

import math
import re
import shlex
from collections import Counter
from dataclasses import replace
from itertools import chain, groupby, repeat
from typing import NamedTuple

from stance.console import InputError, listed, note
from stance.paper.documents import digest
from stance.settings import Reading
from stance.tables import Line, Table, as_shown, plain, spelling, text_mark
from stance.tables.columns import NUMBERED, ONE_VOTE, VOTE_LISTS, called, matching, named, names_of, usual_role
from stance.tables.options import label_map
from stance.tables.votes import MAX_LABEL_CHARACTERS, spell
from stance.tables.writing import from_cell

KEY, CHOICES, DRAWN_BY, FRAME = "row", "choose_from", "drawn_by", "frame"
CODER, NOTE, VOTED_AT = "coder", "note", "voted_at"  # which the coding page adds to a sheet that it saves
SHEET_MARKS = "row drawnby"
KEY_FORM = re.compile(r"row-([0-9a-f]{16})-(\d{1,9})(?:-([0-9a-f]{6}))?")  # release 1.2.0's lack the last part
TIME = re.compile(r"[\d-]{10}T[\d:.]{12}Z")  # as the page writes it, so that times sort as text
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"})  # as R and others write nothing
NEARLY_ALL = 0.97  # the first coder may have corrected a few votes since a copy was made


class Key(NamedTuple):
    text: int  # the hash of the corpus's text and query
    copy: int
    check: str  # the start of the mark of the text as the sheet shows it


def key_in(cell: str) -> Key | None:
    parts = KEY_FORM.fullmatch(cell)
    return Key(int(parts[1], 16), int(parts[2]), parts[3] or "") if parts else None


def row_key(text: int, copy: int) -> str:
    return f"row-{text:016x}-{copy}"


def turn_of(lot: int) -> str:
    """A sheet's rows stand in this order, which is random too, and has nothing to do with their lots' own."""
    return digest(f"{lot:016x}")


def is_sheet(table: Table) -> bool:
    return all(matching(table, mark) for mark in SHEET_MARKS.split())


def is_saved(table: Table) -> bool:
    """By the coding page."""
    return bool(called(table, VOTED_AT) and called(table, CODER)) and is_sheet(table)


def cells_of(table: Table, name: str) -> list[str]:
    """Empty ones, where the column is gone."""
    columns = called(table, name)
    return list(map(as_shown, table.column(columns[0]))) if columns else [""] * len(table.lines)


def labels_under(table: Table, column: int) -> list[str]:
    """One for each line, which is empty where it has none."""
    return [spell(as_shown(cell)[:MAX_LABEL_CHARACTERS]) for cell in table.column(column)]


def offered_labels(table: Table) -> set[str]:
    return {spell(label) for cell in set(cells_of(table, CHOICES)) - MISSING for label in cell.split(" / ")}


def as_drawn(table: Table) -> Table:
    """Without our apostrophes, and with nothing where R wrote NA, unless that is a label."""
    offered, texts = offered_labels(table), called(table, "text")
    coders = called(table, CODER) if is_saved(table) else []

    def restored(column: int, cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        if column in coders:  # as a list of one, so that no name is taken for a list, or for nothing
            return [from_cell(cell)]
        return "" if cell in MISSING and spell(cell) not in offered and column not in texts else from_cell(cell)

    return table.with_lines(line._replace(cells=[restored(*c) for c in enumerate(line.cells)]) for line in table.rows())


def vote_columns(table: Table, settings: Reading) -> list[int]:
    if settings.vote_columns:
        return named(table, settings.vote_columns, "votes", required=False)
    return [column for column in matching(table, r"vote\d+") if column not in table.hidden]


def unpack_sheet(table: Table, settings: Reading) -> tuple[Table, Reading]:
    return as_plain_table(each_vote_once([table], settings)[0], settings)


def as_plain_table(table: Table, settings: Reading) -> tuple[Table, Reading]:
    """The settings then name the columns of votes."""
    models = matching(table, "(stance)*(predicted|confidence|reason|seen)")
    table = as_drawn(table).hiding(models + matching(table, "row|choosefrom|drawnby|frame"))
    if is_saved(table):
        table = table.hiding(matching(table, "note|votedat"))
    check_texts(table)
    if settings.count_columns:
        return table, settings
    votes = vote_columns(table, settings)
    if own := set(models).intersection(votes):
        raise InputError(f"{table.name}: {listed(names_of(table, own))} is a model's. Leave it out of --vote-columns")
    check_not_sorted_alone(table, votes)
    if settings.vote_columns:
        return table, settings
    if others := names_of(table, other_columns_of_labels(table, votes, settings)):
        raise InputError(
            f"{table.name} has labels under {listed(others)}, which may or may not be people's votes on the query. If "
            f"they are not, give --ignore-columns {shlex.join([*(settings.ignore_columns or []), *others])}; if they "
            f"are, --vote-columns {shlex.join([*names_of(table, votes), *others])}"
        )
    filled = [i for i in votes if settings.columns_are_annotators or any(labels_under(table, i))] or votes
    return table.hiding(set(votes) - set(filled)), replace(settings, vote_columns=names_of(table, filled) or None)


def other_columns_of_labels(table: Table, votes: list[int], settings: Reading) -> list[int]:
    """Such as a further person's, an LLM's, or the answers to another question."""
    labels = offered_labels(table).union(label_map(settings.map_labels or []), *(labels_under(table, i) for i in votes))
    others = []
    for column, name in enumerate(map(plain, table.header)):
        cells = list(filter(None, labels_under(table, column)))
        is_named_for_votes = NUMBERED.fullmatch(name) or name in VOTE_LISTS | ONE_VOTE
        is_free = not (column in table.hidden or column in votes or usual_role(name))
        if cells and is_free and (is_named_for_votes or 2 * sum(cell in labels for cell in cells) > len(cells)):
            others.append(column)
    return others


def check_texts(table: Table) -> None:
    """A text may have been touched up. One that is another row's shows that a column was sorted alone."""
    keys = list(map(key_in, cells_of(table, KEY)))
    known = {key.check or f"{key.text:016x}" for key in keys if key}
    for line, key, text, query in zip(
        table.lines, keys, cells_of(table, "text"), cells_of(table, "query"), strict=True
    ):
        if key and text:
            shown = text_mark(text)[:6] if key.check else digest(spelling(text), spelling(query))
            if shown in known and shown not in (key.check, f"{key.text:016x}"):
                raise InputError(
                    f"{line.where}: its text belongs to another row's key, so the votes may too. Was one column "
                    "sorted alone? Undo that, and sort whole rows"
                )


def check_not_sorted_alone(table: Table, votes: list[int]) -> None:
    """If the rows still stand in their random order, votes that are sorted were sorted without them."""
    seed = re.search(r"seed\W+?(-?\d+)", "".join(cells_of(table, FRAME)))
    keys = filter(None, map(key_in, cells_of(table, KEY)))
    turns = [turn_of(int(digest(seed[1] if seed else 0, row_key(key.text, key.copy)), 16)) for key in keys]
    for column in votes if turns and turns == sorted(turns) else []:
        cells = list(filter(None, labels_under(table, column)))
        counts = Counter(cells)
        log_orders = math.lgamma(len(cells) + 1) - sum(math.lgamma(n + 1) for n in counts.values())
        log_chance = math.lgamma(len(counts) + 1) - log_orders  # that each label's votes stand together by luck
        if len(counts) == len(list(groupby(cells))) and log_chance < math.log(1e-5):
            raise InputError(
                f"{table.name}: the column {table.header[column]!r} is sorted and the rows are not, so its votes stand "
                "beside other texts than they were given for. Undo that, and sort whole rows"
            )


class Answer(NamedTuple):
    """One line of a sheet that the coding page saved."""

    coder: str
    key: str
    vote1: str
    note: str
    voted_at: str
    table: Table
    line: Line


def answers_in(table: Table) -> list[Answer]:
    if not is_saved(table):
        return []
    sheet, signed = as_drawn(table), map(from_cell, cells_of(table, CODER))
    columns = (cells_of(sheet, name) for name in (KEY, "vote1", NOTE, VOTED_AT))
    return list(map(Answer, signed, *columns, repeat(table), table.lines))


def merge_saves(tables: list[Table]) -> None:
    """A coder's latest answer on a row moves to their first line for it, and their other lines for it are emptied."""
    saves: dict[tuple[str, str], list[Answer]] = {}
    names: dict[str, str] = {}  # 'Ann' and 'ann' are one coder, under the first of them
    for answer in chain(*map(answers_in, tables)):
        if answer.vote1 and not answer.coder:
            raise InputError(f"{answer.line.where}: the {CODER} is missing. Fill in who voted")
        saves.setdefault((names.setdefault(spell(answer.coder), answer.coder), answer.key), []).append(answer)

    repeated = set()
    for (coder, _), answers in saves.items():
        *earlier, latest = sorted(answers, key=lambda answer: (answer.vote1 != "", answer.voted_at))
        for other in (answer for answer in earlier if answer.vote1):
            repeated.add(coder)
            times = {other.voted_at, latest.voted_at}
            if spell(other.vote1) != spell(latest.vote1) and sum(bool(TIME.fullmatch(time)) for time in times) < 2:
                raise InputError(
                    f"{other.line.where} and {latest.line.where} have different votes of {coder!r}, and nothing shows "
                    f"which is the later. Give one of the files or, if it is another person's, change its {CODER}"
                )
        for answer in answers:
            kept = (latest.vote1, latest.note, latest.voted_at) if answer is answers[0] else ("", "", "")
            for name, cell in zip((CODER, "vote1", NOTE, VOTED_AT), (coder, *kept), strict=True):
                for column in called(answer.table, name):
                    answer.line.cells[column] = cell
    if repeated:
        note(f"there are several saves by {listed(sorted(repeated))}. A row counts once, with the latest vote")


def each_vote_once(tables: list[Table], settings: Reading) -> list[Table]:
    """A second coder may add votes to a copy of the first one's sheet. The cells that were copied are emptied."""
    tables = [
        table.with_lines(line._replace(cells=list(line.cells)) for line in table.rows()) if is_sheet(table) else table
        for table in tables
    ]
    merge_saves(tables)
    # A coder is a column of one copy of a sheet: (table, copy, column). Copies may lie one under another in a table.
    votes: dict[tuple[int, int, int], dict[str, str]] = {}  # coder -> a row's key -> label
    cells = {}  # (table, copy, a row's key) -> its line's cells
    for place, table in enumerate(tables):
        if is_sheet(table):
            sheet, copies = as_drawn(table), Counter[str]()
            labels = {column: labels_under(sheet, column) for column in vote_columns(sheet, settings)}
            for row, key in enumerate(cells_of(sheet, KEY)):
                copies[key] += 1
                cells[place, copies[key], key] = table.lines[row].cells
                for column in labels:
                    if labels[column][row]:
                        votes.setdefault((place, copies[key], column), {})[key] = labels[column][row]
    coders_of = Counter(coder[:2] for coder in votes)
    names = {coder: tables[coder[0]].header[coder[2]] for coder in votes}

    # The coding page has said whose votes these are.
    signed = {coder for coder in votes if names[coder] == "vote1" and is_saved(tables[coder[0]])}

    def is_copy(coder: tuple[int, int, int], original: tuple[int, int, int]) -> bool:
        """Two people's own sheets may agree on many rows. A sheet with several coders' votes was put together."""
        if {coder, original} <= signed:
            return False
        if coder[:2] == original[:2] or coders_of[coder[:2]] + coders_of[original[:2]] == 2:
            return coder[:2] != original[:2] and votes[coder] == votes[original]
        same = len(votes[coder].items() & votes[original].items())
        return same >= (NEARLY_ALL if names[coder] == names[original] else 1) * len(votes[coder])

    kept: list[tuple[int, int, int]] = []
    for coder in sorted(votes, key=lambda coder: (-len(votes[coder]), coders_of[coder[:2]], coder[0], coder[2])):
        original = next((other for other in kept if is_copy(coder, other)), None)
        if original is None:
            kept.append(coder)
            continue
        place, copy, column = coder
        for key in votes[coder].keys() & votes[original].keys():
            cells[place, copy, key][column] = ""
        note(f"{tables[place].name}: {names[coder]!r} repeats votes of {tables[original[0]].name}, which count once")
    return tables
