"""A sheet that `draw` wrote and people filled in -> a plain table of texts and votes, for every command alike."""

import math
import re
import shlex
from collections import Counter
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from stance.console import InputError, listed
from stance.data.formats.cells import MAX_LABEL_CHARACTERS, as_shown, plain, spell
from stance.data.formats.columns import NUMBERED, ONE_VOTE, VOTE_LISTS, called, named, names_of, usual_role
from stance.data.formats.guards import MISSING, from_cell
from stance.data.formats.marks import spelling, text_mark
from stance.data.formats.platforms import matching
from stance.data.formats.rows import Table
from stance.paper.documents import digest
from stance.settings import Reading

KEY, CHOICES, DRAWN_BY, FRAME = "row", "choose_from", "drawn_by", "frame"
KEY_FORM = re.compile(r"row-([0-9a-f]{16})-(\d{1,9})(?:-([0-9a-f]{6}))?")  # release 1.2.0's lack the last part
NO_DATA, VOTES = "row|choosefrom|drawnby|frame", r"vote\d+"
WRITTEN_BY_LABEL = "(stance)*(predicted|confidence|reason|seen)"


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


def cells_of(table: Table, name: str) -> list[str]:
    """Empty ones, where the column is gone."""
    columns = called(table, name)
    return list(map(as_shown, table.column(columns[0]))) if columns else [""] * len(table.lines)


def as_drawn(table: Table) -> Table:
    """Without our apostrophes, and with nothing where R wrote NA, unless that is a label."""
    offered = {spell(label) for cell in set(cells_of(table, CHOICES)) - MISSING for label in cell.split(" / ")}
    texts = called(table, "text")

    def restored(column: int, cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "" if cell in MISSING and spell(cell) not in offered and column not in texts else from_cell(cell)

    lines = [line._replace(cells=[restored(*cell) for cell in enumerate(line.cells)]) for line in table.lines]
    return replace(table, lines=lines)


def as_plain_table(table: Table, settings: Reading) -> tuple[Table, Reading]:
    """The settings then name the columns of votes."""
    not_people = set(matching(table, WRITTEN_BY_LABEL))
    table = replace(as_drawn(table), hidden=table.hidden | not_people | set(matching(table, NO_DATA)))
    check_texts(table)
    if settings.count_columns:
        return table, settings
    votes = vote_columns(table, settings)
    if own := not_people.intersection(votes):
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
    filled = [column for column in votes if any(labels_under(table, column))]
    idle = set(votes) - set(filled) if filled and not settings.columns_are_annotators else set()
    votes = [column for column in votes if column not in idle]
    return replace(table, hidden=table.hidden | idle), replace(settings, vote_columns=names_of(table, votes) or None)


def vote_columns(table: Table, settings: Reading) -> list[int]:
    if settings.vote_columns:
        return named(table, settings.vote_columns, "votes", required=False)
    return [column for column in matching(table, VOTES) if column not in table.hidden]


def labels_under(table: Table, column: int) -> list[str]:
    """One for each line, which is empty where it has none."""
    return [spell(as_shown(cell)[:MAX_LABEL_CHARACTERS]) for cell in table.column(column)]


def other_columns_of_labels(table: Table, votes: list[int], settings: Reading) -> list[int]:
    """Such as a further person's, an LLM's, or the answers to another question."""
    labels = {spell(label) for choices in set(cells_of(table, CHOICES)) for label in choices.split(" / ")}
    labels.update(*(labels_under(table, column) for column in votes))
    labels.update(spell(rule.rpartition("=")[0]) for rule in settings.map_labels or [])
    others = []
    for column, name in enumerate(table.header):
        if column in table.hidden or column in votes or usual_role(name):
            continue
        cells = list(filter(None, labels_under(table, column)))
        is_named_for_votes = NUMBERED.fullmatch(plain(name)) or plain(name) in VOTE_LISTS | ONE_VOTE
        if cells and (is_named_for_votes or 2 * sum(cell in labels for cell in cells) > len(cells)):
            others.append(column)
    return others


def check_texts(table: Table) -> None:
    """A text may have been touched up. One that is another row's shows that a column was sorted alone."""
    keys = list(map(key_in, cells_of(table, KEY)))
    expected = [key and (key.check or f"{key.text:016x}") for key in keys]
    known = set(expected)
    for line, key, own, text, query in zip(
        table.lines, keys, expected, cells_of(table, "text"), cells_of(table, "query"), strict=True
    ):
        if not key or not text:
            continue
        shown = text_mark(text)[:6] if key.check else digest(spelling(text), spelling(query))
        if shown != own and shown in known:
            raise InputError(
                f"{line.where}: its text belongs to another row's key, so the votes may too. Was one column sorted "
                "alone? Undo that, and sort whole rows"
            )


def check_not_sorted_alone(table: Table, votes: list[int]) -> None:
    """If the rows still stand in their random order, votes that are sorted were sorted without them."""
    seed = re.search(r"seed\W+?(-?\d+)", "".join(cells_of(table, FRAME)))
    keys = filter(None, map(key_in, cells_of(table, KEY)))
    turns = [turn_of(int(digest(seed[1] if seed else 0, row_key(key.text, key.copy)), 16)) for key in keys]
    if not turns or turns != sorted(turns):
        return
    for column in votes:
        cells = list(filter(None, labels_under(table, column)))
        counts = Counter(cells)
        log_orders = math.lgamma(len(cells) + 1) - sum(math.lgamma(n + 1) for n in counts.values())
        log_chance = math.lgamma(len(counts) + 1) - log_orders  # that each label's votes stand together by luck
        if len(counts) == len(list(groupby(cells))) and log_chance < math.log(1e-5):
            raise InputError(
                f"{table.name}: the column {table.header[column]!r} is sorted and the rows are not, so its votes stand "
                "beside other texts than they were given for. Undo that, and sort whole rows"
            )
