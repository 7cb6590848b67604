"""Which column holds what. A table that could be read two ways is refused, with the flag that settles it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from operator import eq
from typing import Any, NoReturn

from stance.console import InputError, listed
from stance.settings import Reading, dashed
from stance.tables import ROUNDED, Line, Roles, Table, as_shown, plain
from stance.tables.votes import decoded, same_votes

# For each role, its usual names, in ranks. The first rank with a match decides; two matches in it are ambiguous.
NAMES = {
    "text": ["text doccont document content body sentence article", "tweet comment passage post", "fulltext selftext"],
    "query": ["query", "question claim target", "topic"],
    "title": ["title doctitle"],
    "id": ["id", "docid documentid itemid textid", "guid", "hitid taskid"],
    "split": ["split"],
    "annotator": ["annotators", "annotator annotatorid worker workerid rater raterid coder coderid"],
}
TEXT_ROLES = ("text", "query", "title")
NUMBERED = re.compile(r"(vote|label|answer|annotator|rater|worker)[.#]?\d+")
VOTE_LISTS = {"votes", "labels", "annotations", "answers"}
ONE_VOTE = {"vote", "label", "answer", "annotation", "stance"}
SETTINGS = {  # role -> the setting that names its columns
    "text": "text_column",
    "query": "query_column",
    "votes": "vote_columns",
    "counts": "count_columns",
    "id": "id_column",
    "annotator": "annotator_column",
}
OR_COUNTS = ", or give --count-columns if each of several columns counts or marks one label"
Names = dict[int, str]  # the plain names of the columns that no flag has taken
Readings = list[list[int]]  # the ways to fill a role, each with one or more columns


def find_columns(
    table: Table, flagged: Roles, wanted: Iterable[str], readings_of: Callable[[Table, str, Names, Roles], Readings]
) -> Roles:
    """The flagged columns, and those that `readings_of` finds for each other role that is wanted."""
    roles, taken = dict(flagged), table.hidden.union(*flagged.values())
    names = {i: plain(name) for i, name in enumerate(table.header) if i not in taken and not is_copy(table, i)}
    for role in wanted:
        if role in roles or (role == "votes" and "counts" in roles):
            continue
        readings = readings_of(table, role, names, roles)
        if len(readings) > 1:
            options = " or in ".join(listed(names_of(table, reading), 3) for reading in readings[:5])
            refuse(table, f"the {role} could be in {options}", role, OR_COUNTS if role == "votes" else "")
        if readings:
            roles[role] = readings[0]
        elif role == "text":
            more = (
                ", which takes a field as COLUMN.FIELD, or several with --text-columns. For a list of records within "
                "each, give --records FIELD; for texts in another table, --join FILE; if there is no header, add one"
            )
            refuse(table, "found no column for the text", role, more)
    return roles


def usual_readings(table: Table, role: str, names: Names, roles: Roles) -> Readings:
    """Votes stand in numbered columns, in a list, or one to a row."""
    if role != "votes":
        return [[column] for column in usually(role, names)]
    families: dict[str, list[int]] = {}
    for column, name in names.items():
        if match := NUMBERED.fullmatch(name):
            families.setdefault(match[1], []).append(column)
    readings = [*families.values(), *([column] for column, name in names.items() if name in VOTE_LISTS)]
    # Beside several votes, a lone 'label' is their summary, unless each row is one annotator's.
    if not readings or (families and "annotator" in roles):
        readings += [[column] for column, name in names.items() if name in ONE_VOTE or re.match(r"answer\.\D", name)]
    if len(families) == 1 and all(same_votes(table, readings[0], other) for other in readings[1:]):
        return readings[:1]
    return readings


def usually(role: str, names: Names) -> list[int]:
    """The columns of the first rank that has any."""
    for rank in NAMES[role]:
        if columns := [column for column, name in names.items() if name in rank.split()]:
            return columns
    return []


def usual_role(name: str) -> str | None:
    """What a column of this name would be taken for."""
    return next((role for role in NAMES if usually(role, {0: plain(name)})), None)


def is_copy(table: Table, column: int) -> bool:
    """Exports repeat columns. A second one with the same name and the same cells says nothing new."""
    first = table.header.index(table.header[column])
    return first != column and first not in table.hidden and all(map(eq, table.column(first), table.column(column)))


def check_not_rounded(ids: Iterable[object], column: str, way_out: str = "") -> None:
    if rounded := next(filter(ROUNDED.fullmatch, map(as_shown, ids)), None):
        raise InputError(
            f"{column!r} has ids that a spreadsheet has rounded, such as {rounded}, so different ones look alike. "
            f"Give the file from before it was saved there, or open it with that column as text{way_out}"
        )


def names_of(table: Table, columns: Iterable[int] | None = None) -> list[str]:
    """As a flag takes them. A second column called 'text' is 'text.1', as in pandas."""
    names = []
    for column in range(len(table.header)) if columns is None else columns:
        name = table.header[column]
        earlier = table.header[:column].count(name)
        names.append(f"{name}.{earlier}" if earlier and name else name)
    return names


def matching(table: Table, pattern: str) -> list[int]:
    """The columns whose whole name matches, in lower case and without what stands between its words.

    An underscore at its start stays: it sets a platform's column apart from a user's.
    """
    names = (re.sub(r"(?<=.)[\s_-]", "", name.strip("\ufeff ").lower()) for name in table.header)
    return [column for column, name in enumerate(names) if pattern and re.fullmatch(pattern, name)]


def refuse(table: Table, problem: str, role: str, more: str = "") -> NoReturn:
    way_out = "Leave out the wrong one with --ignore-columns"
    if role in SETTINGS:
        way_out = f"Name the right one with {dashed(SETTINGS[role])}"
    way_out = {"ignored": "Check --ignore-columns", "skip": "Check --skip"}.get(role, way_out)
    raise InputError(f"{table.name}: {problem}. Its columns are {listed(names_of(table), width=400)}. {way_out}{more}")


def named(table: Table, names: Sequence[str], role: str, required: bool = True) -> list[int]:
    """The columns that a flag names, as 'a b' or as 'a,b'."""
    takes_several = role in ("votes", "counts", "ignored")
    columns = []
    for name in names:
        same = called(table, name)
        if not same and takes_several and "," in name:
            same = named(table, list(filter(None, name.split(","))), role, required)
        if not same and required:
            refuse(table, f"there is no column {name!r}", role)
        if role != "ignored":
            same = [column for column in same if column not in table.hidden] or same
        if not takes_several:
            same = [column for column in same if not is_copy(table, column)] or same
            if len(same) > 1:
                refuse(table, f"{name!r} could be any of the columns {listed(names_of(table, same))}", "")
        columns += same
    return columns


def called(table: Table, name: str) -> list[int]:
    """By its exact name; else in any case and spacing, and with or without a platform's prefix."""
    for header in (table.header, names_of(table)):
        if exact := [column for column, other in enumerate(header) if other == name.strip()]:
            return exact
    for form in (r"(answer\.)?{0}", r"answer\.{0}\.labels?|(other\.|output:|input:){0}"):
        pattern = form.format(re.escape(plain(name)))
        if alike := [column for column, other in enumerate(table.header) if re.fullmatch(pattern, plain(other))]:
            return alike
    return []


def flagged_names(settings: Reading, role: str) -> Any:
    value = settings.text_columns if role == "text" and settings.text_columns else getattr(settings, SETTINGS[role])
    return [value] if isinstance(value, str) else value or []


def known_names(settings: Reading) -> set[str]:
    """Those that the flags say a header has."""
    return {plain(part) for role in SETTINGS for name in flagged_names(settings, role) for part in name.split(",")}


def flagged_roles(table: Table, settings: Reading, optional: Collection[str]) -> tuple[Table, Roles]:
    """The table, with any fields that the flags name as further columns; and the columns that they name."""
    roles = {}
    for role, setting in SETTINGS.items():
        names = flagged_names(settings, role)
        table = with_fields(table, names)
        columns = named(table, names, role, required=setting not in optional)
        if columns and (role != "text" or len(columns) == len(names)):  # a part of a text is not that text
            roles[role] = columns
    taken = sum(roles.values(), [])
    if len(taken) > len(set(taken)):
        raise InputError(f"{table.name}: the column flags name one column twice")
    return table, roles


def widened(table: Table, header: list[str], more: Callable[[Line], Iterable[Any]]) -> Table:
    """With further columns on its right, whose cells `more` makes of each line."""

    def wider(line: Line) -> Line:
        return line._replace(cells=[*line.cells, *more(line)], length=0)

    return replace(table, header=table.header + header, rows=lambda: map(wider, table.rows()))


def with_fields(table: Table, names: Iterable[str]) -> Table:
    """A column for each name such as 'example.premise': that field of the objects in the column 'example'."""
    for name in names:
        outer, _, field = name.rpartition(".")
        if outer and not called(table, name):
            table = with_fields(table, [outer])
            for column in called(table, outer)[:1]:
                table = with_field(table, column, field, name)
    return table


def with_field(table: Table, column: int, field: str, name: str) -> Table:
    if not any(field in as_object(cell) for cell in table.column(column)):
        return table
    return widened(table, [name], lambda line: [as_object(line.cells[column]).get(field)])


def as_object(cell: object) -> dict[str, Any]:
    cell = decoded(cell)
    return cell if isinstance(cell, dict) else {}
