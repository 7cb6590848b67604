"""A sheet that `draw` wrote and people filled in -> a plain table of texts and votes."""

import re
from dataclasses import replace

from stance.config import Reading
from stance.data.formats.cells import MAX_LABEL_CHARACTERS, as_shown, plain, spell
from stance.data.formats.columns import NUMBERED, names_of, usual_role
from stance.data.formats.platforms import matching
from stance.data.formats.rows import Table
from stance.errors import listed, warn

NO_DATA = "row|choosefrom|drawnby|frame"
# Where the list separator is a semicolon or a tab, a new cell begins after each one, and after a line break.
CELL_START, FORMULA = r"(?:^|(?<=[;\t\r\n]))", r"""(?=[ "]*[=+\-@])"""


def from_cell(text: str) -> str:
    """Without the apostrophes that kept a spreadsheet from running it."""
    return re.sub(f"{CELL_START}'{FORMULA}", "", text) if "'" in text else text


def as_plain_table(table: Table, settings: Reading) -> tuple[Table, Reading]:
    """A further column whose cells are labels is a further person's, whatever its name."""
    lines = [
        line._replace(cells=[from_cell(c) if isinstance(c, str) else c for c in line.cells]) for line in table.lines
    ]
    table = replace(table, lines=lines, hidden=table.hidden | set(matching(table, NO_DATA)))
    if settings.vote_columns or settings.count_columns:
        return table, settings

    def cells(column: int) -> list[str]:
        return [spell(text[:MAX_LABEL_CHARACTERS]) for text in map(as_shown, table.column(column)) if text]

    free = [i for i, name in enumerate(table.header) if i not in table.hidden and not usual_role(name)]
    usual = [i for i in free if NUMBERED.fullmatch(plain(table.header[i]))]
    offered = {as_shown(cell) for column in matching(table, "choosefrom") for cell in table.column(column)}
    labels = {spell(label) for choices in offered for label in choices.split(" / ")}.union(*map(cells, usual))
    labels |= {spell(rule.rpartition("=")[0]) for rule in settings.map_labels or []}
    named = [i for i in free if i not in usual and 2 * sum(cell in labels for cell in cells(i)) > len(cells(i))]
    if not named:
        return table, settings
    warn(
        f"{table.name}: {listed(names_of(table, named))} holds labels, and counts as people's votes. "
        "If it is a summary or a model's, name it in --ignore-columns"
    )
    return table, replace(settings, vote_columns=names_of(table, usual + named))
