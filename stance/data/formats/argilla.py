"""Argilla's three lists for a question, of answers, users and statuses -> one list of objects."""

from dataclasses import replace

from stance.console import InputError
from stance.data.formats.cells import as_list, as_shown, decoded
from stance.data.formats.columns import called
from stance.data.formats.corrections import is_corrected
from stance.data.formats.platforms import matching
from stance.data.formats.rows import Table


def gather_responses(table: Table) -> Table:
    for column in matching(table, r".+\.responses") if is_corrected() else []:
        users, statuses = (called(table, f"{table.header[column]}.{part}") for part in ("users", "status"))
        if not users or not statuses:
            continue
        lines = []
        for line, *cells in zip(table.lines, *map(table.column, (column, users[0], statuses[0])), strict=True):
            lists = [as_list(decoded(cell), separated=False) if as_shown(cell) else [] for cell in cells]
            if len(set(map(len, lists))) > 1:
                raise InputError(
                    f"{line.where}: {table.header[column]} has not one user and one status for each answer. "
                    f"Export it again"
                )
            objects = [dict(zip(("value", "user_id", "status"), own, strict=True)) for own in zip(*lists, strict=True)]
            lines.append(line._replace(cells=[*line.cells[:column], objects, *line.cells[column + 1 :]]))
        table = replace(table, lines=lines, hidden=table.hidden | {users[0], statuses[0]})
    return table
