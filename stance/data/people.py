"""A table with a row for each annotator -> each annotator's group."""

from pathlib import Path

from stance.console import InputError, listed, warn
from stance.data.formats.cells import plain, spell
from stance.data.formats.columns import called, names_of, usual_role
from stance.data.formats.reshaping import as_key
from stance.data.formats.rows import Table
from stance.data.formats.tables import read_table
from stance.paper.documents import squeeze

MAX_GROUPS = 200


def read_groups(path: Path, column: str, annotators: list[str], encoding: str) -> dict[str, str]:
    """Annotator -> the value in `column`. Those who have none are left out, and named in a warning."""
    table = read_table(path, encoding, {plain(column)})
    found = called(table, column)
    if len(found) != 1:
        problem = "several columns are called" if found else "there is no column"
        raise InputError(f"{path}: {problem} {column!r}. Give --group-by one of {listed(names_of(table), width=400)}")
    known = set(annotators)
    ids = list(map(as_key, table.column(id_column(table, annotators))))

    group_of: dict[str, str] = {}
    spellings: dict[str, str] = {}  # 'Democrat' and 'democrat' are one group, under the first of them
    for line, id, cell in zip(table.lines, ids, table.column(found[0]), strict=True):
        value = squeeze(as_key(cell))
        value = spellings.setdefault(spell(value), value)
        if id in known and group_of.setdefault(id, value) != value:
            raise InputError(
                f"{line.where}: the annotator {id!r} is repeated, with the {column} {group_of[id]!r} and then "
                f"{value!r}. Keep one row"
            )
    group_of = {id: value for id, value in group_of.items() if value}
    if missing := [id for id in annotators if id not in group_of]:
        warn(f"{len(missing):,} annotators have no {column} in {path}, and are in no group: {listed(missing)}")
    if len(set(group_of.values())) > MAX_GROUPS:
        raise InputError(f"{path}: {column!r} has over the limit of {MAX_GROUPS} values. Give a coarser --group-by")
    return group_of


def id_column(table: Table, annotators: list[str]) -> int:
    """The one that matches the most annotators. Where ids are numbers, a row's number may match as well."""
    known, values = set(annotators), [list(map(as_key, table.column(number))) for number in range(len(table.header))]
    matches = [len(known.intersection(column)) for column in values]
    if not max(matches):
        raise InputError(f"{table.name}: no column has the annotators' ids, which are such as {listed(annotators, 3)}")
    roles = list(map(usual_role, table.header))
    best = [number for number, count in enumerate(matches) if count == max(matches)]
    for role in ("annotator", "id"):
        best = [number for number in best if roles[number] == role] or best
    if any(values[number] != values[best[0]] for number in best):
        raise InputError(f"{table.name}: the ids could be in any of {listed(names_of(table, best))}. Keep one of them")
    for number in range(len(roles)):
        if roles[number] == "annotator" and matches[number] and number not in best:
            warn(
                f"{table.name}: the ids are taken from {table.header[best[0]]!r}, which matches more annotators than "
                f"{table.header[number]!r} does. If that is wrong, remove that column"
            )
    return best[0]
