"""A second coder may add votes to a copy of the first one's sheet. The votes that were copied must count once."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from stance.console import note
from stance.data.formats.own_sheet import KEY, as_drawn, cells_of, labels_under, vote_columns
from stance.data.formats.platforms import platform_of
from stance.data.formats.rows import Table
from stance.settings import Reading

NEARLY_ALL = 0.97  # the first coder may have corrected a few votes since the copy was made


class Coder(NamedTuple):
    """A column of one copy of a sheet. Copies may lie one under another in one table."""

    table: int
    copy: int
    column: int


def each_vote_once(tables: list[Table], settings: Reading) -> list[Table]:
    """With the copied cells emptied."""
    votes, lines = votes_by_coder(tables, settings)
    coders_of = Counter(coder[:2] for coder in votes)

    def is_copy(coder: Coder, original: Coder) -> bool:
        """Two people's own sheets may agree on many rows. A sheet with several coders' votes was put together."""
        if coder[:2] == original[:2] or coders_of[coder[:2]] + coders_of[original[:2]] == 2:
            return coder[:2] != original[:2] and votes[coder] == votes[original]
        has_its_name = tables[coder.table].header[coder.column] == tables[original.table].header[original.column]
        same = len(votes[coder].items() & votes[original].items())
        return same >= (NEARLY_ALL if has_its_name else 1) * len(votes[coder])

    tables, kept = list(tables), list[Coder]()
    for coder in sorted(votes, key=lambda coder: (-len(votes[coder]), coders_of[coder[:2]])):
        original = next((other for other in kept if is_copy(coder, other)), None)
        if original is None:
            kept.append(coder)
            continue
        table = tables[coder.table]
        emptied = [line._replace(cells=list(line.cells)) for line in table.lines]
        for key in votes[coder].keys() & votes[original].keys():
            emptied[lines[coder][key]].cells[coder.column] = ""
        tables[coder.table] = replace(table, lines=emptied)
        name = table.header[coder.column]
        note(f"{table.name}: {name!r} repeats votes of {tables[original.table].name}, which count once")
    return tables


def votes_by_coder(
    tables: list[Table], settings: Reading
) -> tuple[dict[Coder, dict[str, str]], dict[Coder, dict[str, int]]]:
    """By a row's key: each coder's label, and the place of its line."""
    votes: dict[Coder, dict[str, str]] = {}
    lines: dict[Coder, dict[str, int]] = {}
    for place, table in enumerate(tables):
        if not platform_of(table).is_our_sheet:
            continue
        sheet = as_drawn(table)
        for column in vote_columns(sheet, settings):
            copies = Counter[str]()
            for line, (key, label) in enumerate(zip(cells_of(sheet, KEY), labels_under(sheet, column), strict=True)):
                copies[key] += 1
                if label:
                    coder = Coder(place, copies[key], column)
                    votes.setdefault(coder, {})[key], lines.setdefault(coder, {})[key] = label, line
    return votes, lines
