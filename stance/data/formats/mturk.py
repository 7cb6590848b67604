"""MTurk's two other ways to hold an answer -> one column for each question."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stance.console import InputError
from stance.data.formats.cells import as_shown, decoded
from stance.data.formats.platforms import matching
from stance.data.formats.rows import Table

ALL_ANSWERS = "answer.taskanswers"


def unpack_answers(table: Table) -> Table:
    """The columns that were unpacked are hidden, and stay there for a flag to name."""
    for column in matching(table, re.escape(ALL_ANSWERS)):
        if column not in table.hidden:
            table = spread_json(table, column)
    return gather_buttons(table)


def spread_json(table: Table, column: int) -> Table:
    """[{"side": {"label": "pro"}}] -> the column Answer.side.label, as MTurk's other layout names it."""
    answers = []
    for line, cell in zip(table.lines, table.column(column), strict=True):
        value = decoded(cell) or []
        forms = value if isinstance(value, list) else [value]
        if len(forms) > 1 or not all(isinstance(form, dict) for form in forms):
            raise InputError(
                f"{line.where}: {table.header[column]} is not one JSON object in a list. Mend it, or leave the row "
                "out with --skip AssignmentId=ID"
            )
        answers.append(dict(flattened("Answer", forms[0])) if forms else {})
    names = list(dict.fromkeys(name for answer in answers for name in answer))
    table = replace(table, hidden=table.hidden | {column})
    return table.widened(names, ([answer.get(name) for name in names] for answer in answers))


def flattened(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flattened(f"{name}.{key}", inner)
    else:
        yield name, {"choices": value} if isinstance(value, list) else value


def gather_buttons(table: Table) -> Table:
    """True-or-false columns such as Answer.side.pro and Answer.side.against, or Answer.pro.on, are one question."""
    questions: dict[str, dict[str, int]] = {}  # question -> choice -> column
    for column in matching(table, r"answer\..+\..+"):
        cells = {as_shown(cell).lower() for cell in table.column(column)}
        if column in table.hidden or not cells <= {"true", "false", "", "{}"} or cells <= {"", "{}"}:
            continue
        question, _, choice = table.header[column].rpartition(".")
        if choice.lower() == "on":
            question, choice = "Answer.choice", question.partition(".")[2]
        questions.setdefault(question, {})[choice] = column

    for question, choices in questions.items():
        if len(choices) > 1:
            lines = zip(*map(table.column, choices.values()), strict=True)
            pressed = [[c for c, cell in zip(choices, cells, strict=True) if is_true(cell)] for cells in lines]
            table = replace(table, hidden=table.hidden | set(choices.values()))
            table = table.widened([question], ([{"choices": labels}] for labels in pressed))
    return table


def is_true(cell: object) -> bool:
    return as_shown(cell).lower() == "true"
