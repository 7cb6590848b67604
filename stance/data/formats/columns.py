"""Which column holds what. A table that could be read two ways is refused, with the flag that settles it."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NoReturn

from stance.console import InputError, listed
from stance.data.formats.cells import as_label, as_list, plain
from stance.data.formats.corrections import is_corrected
from stance.data.formats.mturk import ALL_ANSWERS
from stance.data.formats.platforms import Platform, matching
from stance.data.formats.rows import Table
from stance.settings import Reading, dashed

# For each role, its usual names, in ranks. The first rank with a match decides; two matches in it are ambiguous.
NAMES = {
    "text": ["text doccont document content body sentence article", "tweet comment passage post", "fulltext selftext"],
    "query": ["query", "question claim target", "topic"],
    "title": ["title doctitle"],
    "id": ["id", "docid documentid itemid textid", "guid", "hitid taskid"],
    "split": ["split"],
    "annotator": ["annotators", "annotator annotatorid worker workerid rater raterid coder coderid"],
}
SETTINGS = {  # role -> the setting that names its columns
    "text": "text_column",
    "query": "query_column",
    "votes": "vote_columns",
    "counts": "count_columns",
    "id": "id_column",
    "annotator": "annotator_column",
}
TEXT_ROLES = ("text", "query", "title")
NUMBERED = re.compile(r"(vote|label|answer|annotator|rater|worker)[.#]?\d+")
PLATFORM_NAME = re.compile(r"(input|output|golden|assignment):\w+")
OR_COUNTS = ", or give --count-columns if each of several columns counts or marks one label"
Roles = dict[str, list[int]]  # role -> the numbers of its columns
VOTE_LISTS = {"votes", "labels", "annotations", "answers"}
ONE_VOTE = {"vote", "label", "answer", "annotation", "stance"}


def usual_role(name: str) -> str | None:
    """What a column of this name would be taken for."""
    return next((role for role, ranks in NAMES.items() if plain(name) in " ".join(ranks).split()), None)


def flagged_names(settings: Reading, role: str) -> Any:
    value = settings.text_columns if role == "text" and settings.text_columns else getattr(settings, SETTINGS[role])
    return [value] if isinstance(value, str) else value or []


def known_names(settings: Reading) -> set[str]:
    given = [name for role in SETTINGS for name in flagged_names(settings, role)]
    usual = {name for ranks in NAMES.values() for rank in ranks for name in rank.split()}
    return usual | VOTE_LISTS | ONE_VOTE | {plain(part) for name in given for part in name.split(",")}


def count_known(cells: list[str], known: set[str]) -> int:
    """How much a line looks like a header."""
    names = [plain(cell[:200]) for cell in cells]
    return sum(name in known or bool(NUMBERED.fullmatch(name) or PLATFORM_NAME.fullmatch(name)) for name in names)


def refuse(table: Table, problem: str, role: str, more: str = "") -> NoReturn:
    way_out = "Leave out the wrong one with --ignore-columns"
    if role in SETTINGS:
        way_out = f"Name the right one with {dashed(SETTINGS[role])}"
    elif role == "ignored":
        way_out = "Check --ignore-columns"
    elif role == "skip":
        way_out = "Check --skip"
    raise InputError(f"{table.name}: {problem}. Its columns are {listed(names_of(table), width=400)}. {way_out}{more}")


def names_of(table: Table, columns: Iterable[int] | None = None) -> list[str]:
    """As a flag takes them. A second column called 'text' is 'text.1', as in pandas."""
    names, earlier = [], Counter[str]()
    for name in table.header:
        names.append(f"{name}.{earlier[name]}" if earlier[name] and name else name)
        earlier[name] += 1
    return names if columns is None else [names[column] for column in columns]


def find_columns(
    table: Table, platform: Platform, settings: Reading, optional: Collection[str], only_texts: bool = False
) -> Roles:
    """The settings in `optional` are passed over where they name a column that is not there."""
    found = {
        role: named(table, flagged_names(settings, role), role, required=setting not in optional)
        for role, setting in SETTINGS.items()
    }
    if len(found["text"]) < len(flagged_names(settings, "text")):  # a part of a text is not that text
        found["text"] = []
    if [plain(table.header[column]) for column in found["votes"]] == [ALL_ANSWERS]:
        found["votes"] = []  # it has been unpacked into the columns that are looked for below
    taken = [column for columns in found.values() for column in columns]
    if len(taken) > len(set(taken)):
        raise InputError(f"{table.name}: the column flags name one column twice")
    free = [i for i in range(len(table.header)) if i not in taken and i not in table.hidden and not is_copy(table, i)]

    def of_platform(pattern: str) -> list[int]:
        return [column for column in matching(table, pattern) if column in free]

    # In an MTurk batch, the document is in the Input.* columns; 'Title' is the task's title.
    inputs = matching(table, re.escape(platform.inputs) + ".*") if platform.inputs else []
    names = {i: plain(table.header[i]).removeprefix(platform.inputs) for i in free}
    own_fields = {i: name for i, name in names.items() if i in inputs or not inputs}
    votes_are_flagged = bool(found["votes"] or found["counts"])
    stand_ins = {"text": of_platform(platform.text), "annotator": of_platform(platform.annotator)}
    if not (votes_are_flagged and platform.votes):
        stand_ins["query"] = of_platform(platform.query)
    if inputs and len(own_fields) == 1:
        stand_ins["text"] = [i for i, name in own_fields.items() if not usual_role(name)]

    has_one_query = settings.query is not None and "query" not in optional
    for role in TEXT_ROLES if only_texts else NAMES:
        if found.get(role) or (role == "query" and has_one_query):
            continue
        found[role] = usually(role, own_fields if role in TEXT_ROLES else names)
        found[role] = found[role] or stand_ins.get(role, [])
        if role == "id" and is_corrected() and len(found[role]) == 1:  # beside Appen's _unit_id, _id is the judgment's
            beside = re.sub("(?i)id$", "unitid", table.header[found[role][0]])
            found[role] = [
                i
                for i in matching(table, re.escape(beside.lower().replace("x_", "x")))
                if i in of_platform(platform.id)
            ] or found[role]
        if role == "id" and len(found[role]) > 1:
            own_ids = of_platform(platform.id)
            found[role] = [i for i in own_ids if table.header[i] == platform.id] or own_ids or found[role]
        if len(found[role]) > 1:
            refuse(table, f"the {role} could be any of {listed(names_of(table, found[role]))}", role)
    if not found["text"]:
        more = "; if the texts are in another table, give --join FILE; if the file has no header, add one"
        refuse(table, "found no column for the text", "text", within_cells(table) + more)
    if only_texts:
        return {role: found[role] for role in TEXT_ROLES if found.get(role)}

    if not votes_are_flagged:
        answers = {i: name for i, name in names.items() if i not in inputs and i not in found.get("query", [])}
        readings = [of_platform(platform.votes)] if of_platform(platform.votes) else []
        readings = readings or usual_votes(table, answers, has_annotator=bool(found["annotator"]))
        readings = readings or [[column] for column in of_platform(platform.answers)]
        if len(readings) > 1:
            options = " or in ".join(listed(names_of(table, reading), 3) for reading in readings[:5])
            refuse(table, f"the votes could be in {options}", "votes", OR_COUNTS)
        found["votes"] = readings[0] if readings else []
    return {role: columns for role, columns in found.items() if columns}


def within_cells(table: Table) -> str:
    """The flag for a text that lies in a list of records, or in an object."""
    for line in table.lines[:20]:
        for name, cell in zip(table.header, line.cells, strict=False):
            first = cell[0] if isinstance(cell, list) and cell else cell
            if isinstance(first, dict) and (fields := [key for key in first if usual_role(key) == "text"]):
                flag = (
                    f"--text-column {shlex.quote(f'{name}.{fields[0]}')}"
                    if first is cell
                    else f"--records {shlex.quote(name)}"
                )
                return f"; for the texts within {name!r}, give {flag}"
    return "; for a text in several columns, give --text-columns"


def usually(role: str, names: dict[int, str]) -> list[int]:
    """The columns of the first rank that has any."""
    for rank in NAMES[role]:
        if columns := [column for column, name in names.items() if name in rank.split()]:
            return columns
    return []


def named(table: Table, names: Sequence[str], role: str, required: bool = True) -> list[int]:
    """The columns that a flag names, as 'a b' or as 'a,b'."""
    takes_several = role in ("votes", "counts", "ignored")
    columns = []
    for name in names:
        same = called(table, name)
        if not same and takes_several and "," in name:
            same = named(table, [part for part in name.split(",") if part], role, required)
        if not same and required:
            refuse(table, f"there is no column {name!r}", role)
        if role != "ignored":
            same = [column for column in same if column not in table.hidden] or same
        if not takes_several:
            same = [column for column in same if not is_copy(table, column)] or same
            if len(same) > 1:
                problem = f"{name!r} could be any of the columns {listed(names_of(table, same))}"
                refuse(table, problem, "", f", as in --ignore-columns {names_of(table, same)[-1]!r}")
        columns += same
    return columns


def called(table: Table, name: str) -> list[int]:
    """By its exact name; else in any case and spacing, and with or without a platform's prefix."""
    for header in (table.header, names_of(table)):
        if exact := [column for column, other in enumerate(header) if other == name.strip()]:
            return exact
    plain_names = list(map(plain, table.header))
    for forms in (("{}", "answer.{}"), ("answer.{}.label", "answer.{}.labels", "other.{}", "output:{}", "input:{}")):
        wanted = [form.format(plain(name)) for form in forms]
        if alike := [column for column, other in enumerate(plain_names) if other in wanted]:
            return alike
    return []


def is_copy(table: Table, column: int) -> bool:
    """Exports repeat columns. A second one with the same name and the same cells says nothing new."""
    first = table.header.index(table.header[column])
    if first == column or first in table.hidden:
        return False
    return all(a == b for a, b in zip(table.column(first), table.column(column), strict=True))


def usual_votes(table: Table, names: dict[int, str], has_annotator: bool) -> list[list[int]]:
    """The ways to read the votes: in numbered columns, in a list, or one to a row."""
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
    if len(families) == 1 and all(agree(table, readings[0], other) for other in readings[1:]):
        return readings[:1]
    return readings


def agree(table: Table, first: list[int], second: list[int]) -> bool:
    """Whether two sets of columns hold the same votes throughout, as answer1..3 and labels in the paper's file."""

    def labels(row: list[Any], columns: list[int]) -> list[str]:
        items = (item for i in columns if i < len(row) for item in as_list(row[i], separated=True))
        return sorted(filter(None, map(as_label, items)))

    try:
        return all(labels(row, first) == labels(row, second) for _, _, row in table.lines)
    except InputError:
        return False
