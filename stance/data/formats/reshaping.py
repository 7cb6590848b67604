"""What --skip, --join and the names of nested fields do to a table, before its columns get their roles."""

import glob
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

from stance.console import InputError, listed
from stance.data.formats.cells import as_shown, decoded, plain
from stance.data.formats.columns import called, named, names_of
from stance.data.formats.guards import check_not_rounded, from_cell
from stance.data.formats.platforms import matching
from stance.data.formats.rows import Line, Table


def split_pattern(rule: str) -> tuple[str, str]:
    column, _, pattern = rule.partition("=")
    return column.strip(), pattern.strip()


def fits(cell: object, pattern: str) -> bool:
    """As a shell would match it, or to the letter. Spreadsheets respell true and false, so their case is free."""
    text = as_shown(cell)
    if text.lower() in ("true", "false"):
        text, pattern = text.lower(), pattern.lower()
    return fnmatchcase(text, pattern) or as_key(text) == as_key(pattern)


def as_key(cell: object) -> str:
    """7 and 7.0 are one key: pandas turns a column with a gap into floats."""
    text = as_shown(cell)
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def skip_lines(table: Table, rules: Sequence[str]) -> tuple[Table, list[Line], set[str]]:
    """The table without the lines that a rule matches; those lines; and the rules that matched."""
    matched: set[str] = set()
    left_out: set[int] = set()
    for rule in rules:
        name, pattern = split_pattern(rule)
        for column in named(table, [name], "skip", required=False):
            if found := {place for place, cell in enumerate(table.column(column)) if fits(cell, pattern)}:
                matched.add(rule)
                left_out |= found
    kept = [line for place, line in enumerate(table.lines) if place not in left_out]
    return replace(table, lines=kept), [table.lines[place] for place in sorted(left_out)], matched


def fields_of(table: Table, pattern: str) -> list[str]:
    """COLUMN.FIELD, for each field that any object in such a column has."""
    names: dict[str, None] = {}
    for column in matching(table, pattern):
        for cell in map(decoded, table.column(column)):
            names |= {f"{table.header[column]}.{field}": None for field in (cell if isinstance(cell, dict) else {})}
    return list(names)


def with_nested_fields(table: Table, names: Sequence[str], even_if_empty: bool = False) -> Table:
    """A column for each name such as 'example.premise': that field of the objects in the column 'example'."""
    for name in names:
        outer, _, field = name.rpartition(".")
        if not outer or called(table, name):
            continue
        table = with_nested_fields(table, [outer], even_if_empty)
        for column in called(table, outer)[:1]:
            objects = [cell if isinstance(cell, dict) else {} for cell in map(decoded, table.column(column))]
            if even_if_empty or any(field in fields for fields in objects):
                table = table.widened([name], ([fields.get(field)] for fields in objects))
    return table


@dataclass(frozen=True)
class Join:
    key: int  # the column of the first table that matches them
    header: list[str]  # of the columns that are added
    by_key: dict[str, list[Any]]  # their cells


def join_key(cell: object) -> str:
    """Either table may be a file of ours, whose cells are guarded."""
    return from_cell(as_key(cell)).lstrip("'")


def join_tables(table: Table, other: Table, ignored: Sequence[str]) -> tuple[Table, int]:
    """The other table's columns beside each line, and the number of the column that matched them."""
    join = plan_join(table, other, ignored)
    name, added = table.header[join.key], []
    for line, cell in zip(table.lines, table.column(join.key), strict=True):
        if join_key(cell) not in join.by_key:
            raise InputError(
                f"{line.where}: the {name} {join_key(cell)!r} is missing from {other.name}. Add it there, or leave its "
                f"rows out with --skip {shlex.quote(f'{name}={glob.escape(as_key(cell))}')}"
            )
        added.append(join.by_key[join_key(cell)])
    return table.widened(join.header, added), join.key


def plan_join(table: Table, other: Table, ignored: Sequence[str]) -> Join:
    names = [*ignored, *(name.removesuffix(".1") for name in ignored)]  # 'text.1' will be the other table's 'text'
    passed_over = set(named(table, names, "ignored", required=False)) | table.hidden
    theirs = {plain(name): column for column, name in enumerate(other.header) if plain(name)}
    shared = [i for i, name in enumerate(table.header) if plain(name) in theirs and i not in passed_over]
    if not shared:
        raise InputError(
            f"--join: {table.name} has the columns {listed(table.header)}, and {other.name} has none of them: "
            f"{listed(other.header)}. Give the key the same name in both"
        )
    if len(shared) > 1:
        raise InputError(
            f"--join: both tables have {listed(names_of(table, shared))}. Name all but the key in --ignore-columns: "
            "NAME leaves a column out of both, and NAME.1 out of the joined table alone"
        )
    [key] = shared
    name, their_key = table.header[key], theirs[plain(table.header[key])]
    wanted = [column for column in range(len(other.header)) if column != their_key]

    check_not_rounded(map(as_shown, chain(table.column(key), other.column(their_key))), name)
    by_key: dict[str, Line] = {}
    for line, cell in zip(other.lines, other.column(their_key), strict=True):
        first = by_key.setdefault(join_key(cell), line)
        if first is not line and join_key(cell):
            raise InputError(
                f"--join: the {name} {join_key(cell)!r} is repeated, at {first.where} and {line.where}. Remove one"
            )
    by_key.pop("", None)
    cells = {
        value: [line.cells[column] if column < len(line.cells) else None for column in wanted]
        for value, line in by_key.items()
    }
    return Join(key, [other.header[column] for column in wanted], cells)
