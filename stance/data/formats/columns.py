"""Which column holds what. A table that could be read two ways is refused, with the flag that settles it."""

import re
import unicodedata
from typing import Any, NoReturn

from stance.config import Settings
from stance.data.formats.cells import as_label, as_list
from stance.data.formats.rows import Table
from stance.errors import InputError, listed

# For each role, its usual names, in ranks. The first rank with a match decides; two matches in it are ambiguous.
NAMES = {
    "text": ["text doccont document content body sentence article", "tweet comment passage post"],
    "query": ["query", "question claim target", "topic"],
    "title": ["title doctitle"],
    "id": ["id", "docid documentid itemid textid", "guid", "hitid taskid"],
    "split": ["split"],
    "annotator": ["annotators", "annotator annotatorid worker workerid rater raterid coder coderid"],
    "status": ["assignmentstatus"],
}
FLAGS = {"text": "--text-column", "query": "--query-column", "votes": "--vote-columns"}
NUMBERED = re.compile(r"(vote|label|answer|annotator|rater|worker)[.#]?\d+")
VOTE_LISTS = {"votes", "labels", "annotations", "answers"}
ONE_VOTE = {"vote", "label", "answer", "annotation", "stance"}


def plain(name: str) -> str:
    """A column's name without case, spacing, or MTurk's prefix for the task's own fields."""
    return re.sub(r"[\s_\ufeff\u200b-]", "", unicodedata.normalize("NFKC", name).lower()).removeprefix("input.")


def usual_role(name: str) -> str | None:
    """What a column of this name would be taken for."""
    return next((role for role, ranks in NAMES.items() if plain(name) in " ".join(ranks).split()), None)


def known_names(settings: Settings) -> set[str]:
    given = [settings.text_column, settings.query_column, *(settings.vote_columns or [])]
    usual = {name for ranks in NAMES.values() for rank in ranks for name in rank.split()}
    return usual | VOTE_LISTS | ONE_VOTE | {plain(part) for name in given if name for part in name.split(",")}


def refuse(table: Table, problem: str, role: str) -> NoReturn:
    way_out = f"Name the right one with {FLAGS[role]}" if role in FLAGS else "Rename or remove one"
    raise InputError(f"{table.name}: {problem}. Its columns are {listed(table.header)}. {way_out}")


def find_columns(table: Table, settings: Settings, strict: bool) -> dict[str, list[int]]:
    """Role -> column numbers. Unless `strict`, a flag that names a column which is not there is passed over."""
    flagged = {"text": settings.text_column, "query": settings.query_column}
    found = {role: named(table, [name], role, strict) for role, name in flagged.items() if name is not None}
    found["votes"] = named(table, settings.vote_columns or [], "votes", strict)
    taken = [column for columns in found.values() for column in columns]
    if len(taken) > len(set(taken)):
        raise InputError(f"{table.name}: the column flags name one column twice")
    free = {i: plain(name) for i, name in enumerate(table.header) if i not in taken and not is_copy(table, i)}

    # In an MTurk batch, the document is in the Input.* columns; 'Title' is the task's title.
    inputs = {i: name for i, name in free.items() if table.header[i].lower().startswith("input.")}
    batch = any(name.lower().startswith("input.") for name in table.header)
    for role, ranks in NAMES.items():
        if found.get(role) or (role == "query" and settings.query is not None and strict):
            continue
        among = inputs if batch and role in ("text", "query", "title") else free
        matches = ([i for i, name in among.items() if name in rank.split()] for rank in ranks)
        found[role] = next(filter(None, matches), [])
        if len(found[role]) > 1:
            refuse(table, f"the {role} could be any of {listed(table.header[i] for i in found[role])}", role)
    if not found["text"]:
        refuse(table, "found no column for the text", "text")
    if not found["votes"]:
        answers = {i: name for i, name in free.items() if i not in inputs}
        found["votes"] = vote_columns(table, answers, has_annotator=bool(found["annotator"]))
    return {role: columns for role, columns in found.items() if columns}


def named(table: Table, names: list[str], role: str, strict: bool) -> list[int]:
    """The columns that a flag names, as 'a b' or as 'a,b'."""
    columns = []
    for name in names:
        same = [i for i, column in enumerate(table.header) if column == name.strip()]
        same = same or [i for i, c in enumerate(table.header) if plain(c) in (plain(name), f"answer.{plain(name)}")]
        if not same and role == "votes" and "," in name:
            same = named(table, [part for part in name.split(",") if part], role, strict)
        if not same and strict:
            refuse(table, f"there is no column {name!r}", role)
        if role != "votes" and len(same := [i for i in same if not is_copy(table, i)]) > 1:
            refuse(table, f"two different columns are called {name!r}", "")
        columns += same
    return columns


def is_copy(table: Table, column: int) -> bool:
    """Exports repeat columns. A second one with the same name and the same cells says nothing new."""
    first = table.header.index(table.header[column])
    return first < column and all(row[first : first + 1] == row[column : column + 1] for _, row in table.rows)


def vote_columns(table: Table, names: dict[int, str], has_annotator: bool) -> list[int]:
    """The votes are in numbered columns, in a list, or one to a row."""
    families: dict[str, list[int]] = {}
    for i, name in names.items():
        if match := NUMBERED.fullmatch(name):
            families.setdefault(match[1], []).append(i)
    readings = [*families.values(), *([i] for i, name in names.items() if name in VOTE_LISTS)]
    # Beside several votes, a lone 'label' is their summary, unless each row is one annotator's.
    if not readings or (families and has_annotator):
        taken = sum(readings, [])
        lone = (i for i, name in names.items() if name in ONE_VOTE or name.startswith("answer."))
        readings += [[i] for i in lone if i not in taken]
    if len(readings) > 1 and not (len(families) == 1 and all(agree(table, readings[0], r) for r in readings[1:])):
        options = " or in ".join(listed(table.header[i] for i in reading) for reading in readings)
        refuse(table, f"the votes could be in {options}", "votes")
    return readings[0] if readings else []


def agree(table: Table, first: list[int], second: list[int]) -> bool:
    """Whether two sets of columns hold the same votes throughout, as answer1..3 and labels in the paper's file."""

    def labels(row: list[Any], columns: list[int]) -> list[str]:
        items = (item for i in columns if i < len(row) for item in as_list(row[i], separated=True))
        return sorted(filter(None, map(as_label, items)))

    try:
        return all(labels(row, first) == labels(row, second) for _, row in table.rows)
    except InputError:
        return False
