"""A table with a row for each annotator -> each annotator's group."""

from pathlib import Path

from stance.data.formats.cells import plain
from stance.data.formats.columns import called, names_of, usual_role
from stance.data.formats.reshaping import as_key
from stance.data.formats.rows import squeeze
from stance.data.formats.tables import read_table
from stance.errors import InputError, listed, warn

MAX_GROUPS = 200


def read_groups(path: Path, column: str, annotators: list[str], encoding: str) -> dict[str, str]:
    """Annotator -> the value in `column`. Those who have none are left out, and named in a warning."""
    table = read_table(path, encoding, {plain(column)})
    found = called(table, column)
    if len(found) != 1:
        problem = "several columns are called" if found else "there is no column"
        raise InputError(f"{path}: {problem} {column!r}. Give --group-by one of {listed(names_of(table), width=400)}")
    known = set(annotators)
    matches = [len(known & set(map(as_key, table.column(number)))) for number in range(len(table.header))]
    if not max(matches):
        raise InputError(f"{path}: no column has the annotators' ids, which are such as {listed(annotators, 3)}")
    best = [number for number, count in enumerate(matches) if count == max(matches)]
    ids = [list(map(as_key, table.column(number))) for number in best]
    if any(other != ids[0] for other in ids):  # as a row's number beside ids that are numbers too
        named_so = [n for n, number in enumerate(best) if usual_role(table.header[number]) in ("annotator", "id")]
        if len(named_so) != 1:
            raise InputError(
                f"{path}: the ids could be in any of {listed(names_of(table, best))}. Call theirs 'annotator'"
            )
        ids = [ids[named_so[0]]]

    group_of: dict[str, str] = {}
    spellings: dict[str, str] = {}  # 'Democrat' and 'democrat' are one group, under the first of them
    for line, id, cell in zip(table.lines, ids[0], table.column(found[0]), strict=True):
        value = squeeze(as_key(cell))
        value = spellings.setdefault(value.casefold(), value)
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
