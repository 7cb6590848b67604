"""A row's cells -> the votes that they hold: as labels, as lists, as objects, or as counts."""

import ast
import json
import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from stance.console import InputError, listed
from stance.paper.documents import Vote, squeeze
from stance.settings import Reading
from stance.tables import Roles, Table, as_shown, as_text, plain

TICK = "\0"  # joins the labels that one person ticked, until documents are made of the votes that count
SEVERAL_CHOICES = "--several-choices each, for a vote for each, or --several-choices skip, for no vote"
MAX_LABEL_CHARACTERS = 200
MAX_COUNTED_VOTES = 10_000_000  # in one file
SEPARATOR = re.compile("[,;|\n]")
LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,;][^,;]*""")
VOTE_KINDS = ("choices", "rating", "taxonomy", "number")  # the keys that hold a label in Label Studio
LABEL_KEYS = ("label", "labels", "vote", "answer", "annotation", "stance", "choice", "value")
PERSON_KEYS = ("annotator", "annotatorid", "worker", "workerid", "rater", "raterid", "coder", "user", "userid")
UNSUBMITTED = ("draft", "discarded")
shared_vote = lru_cache(maxsize=4096)(Vote)  # a million votes are then a few objects


def as_key(cell: object) -> str:
    """7 and 7.0 are one key."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", as_shown(cell))


def as_label(cell: object) -> str:
    """'Not About', 'not_about' and 'not-about' are one label, as are 1, '1' and 1.0. No vote gives ''."""
    text = as_text(cell)
    if len(text) > MAX_LABEL_CHARACTERS:
        raise InputError(f"the vote {listed([text])} is too long for a label. Name the votes with --vote-columns")
    return spell(text)


@lru_cache(maxsize=4096)
def spell(label: str) -> str:
    label = unicodedata.normalize("NFKC", re.sub("[\u200b\ufeff]", "", label))
    label = re.sub(r"[ _]+", "-", squeeze(label).lower())
    whole = re.fullmatch(r"\+?(-?\d+)(\.0+|,00?)?", label)
    return whole[1] if whole else label


def decoded(cell: object) -> object:
    """An object, or a nested list, that a CSV file holds as text: as JSON, or as pandas prints it."""
    if isinstance(cell, str) and re.match(r"(?s)\s*(\{|\[.*[\[{])", cell):
        for decode in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return decode(cell.strip())
    return cell


def as_list(cell: object, separated: bool) -> list[Any]:
    """The items in a cell: a JSON list, a list as pandas prints it or, if `separated`, 'a,b,c'."""
    if isinstance(cell, list | set | tuple):
        return list(cell)
    text = as_text(cell).strip()
    if text[:1] + text[-1:] in ("[]", "()"):
        return printed_list(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text[1:-1]))
    if text.startswith("[") and "]" not in text:
        raise InputError(f"the list {listed([text])} is not closed")
    return SEPARATOR.split(text) if separated else [text]


def printed_list(inside: str) -> list[str]:
    """Not `ast.literal_eval`, which would read NumPy's ['a' 'b'] as the one label 'ab'."""
    are_numbers = re.fullmatch(r"(?:[-+\d.\s]|nan)*", inside)
    items = []
    for item in inside.split() if are_numbers else map(str.strip, LIST_ITEM.findall(inside)):
        if re.fullmatch(r"""(?s)(['"]).*\1""", item):
            items.append(item[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace"))
        elif re.search(r"^(nan|None)\s+\S|[\[\]{}]", item):
            raise InputError(f"cannot tell the votes in {listed([inside])} apart. Write them as ['a', 'b']")
        else:
            items.append(re.sub(r"^(None|nan|NaN|null|<NA>)$|\.$", "", item))
    return items


def ticked(labels: Iterable[object], voter: object = None) -> Vote:
    """One person's vote for any number of labels. With none, its label is empty."""
    ticks = {tick for label in labels for tick in as_label(label).split(TICK)}
    return shared_vote(TICK.join(sorted(ticks - {""})), as_shown(voter))


def answer_of(machine: str, cell: object) -> Vote:
    """A machine's answer may be anything, as a refusal is."""
    return shared_vote(spell(as_shown(cell)[:MAX_LABEL_CHARACTERS]), machine)


def cell_votes(cell: object, separated: bool) -> list[Vote]:
    """An empty place is a vote with an empty label, so that a list of annotators still lines up."""
    if isinstance(cell, str) and cell.isalnum():  # nearly every cell of a large table
        return [shared_vote(as_label(cell))]
    cell = decoded(cell)
    if isinstance(cell, dict):
        return object_votes(cell)
    anonymous, by_person = [], dict[str, list[str]]()
    for item in as_list(cell, separated):
        for vote in object_votes(item) if isinstance(item, dict) else [one_vote(item)]:
            if vote.voter:  # in doccano's list of objects, one person's several choices are an object each
                by_person.setdefault(vote.voter, []).append(vote.label)
            else:
                anonymous.append(vote)
    return anonymous + [ticked(labels, person) for person, labels in by_person.items()]


SPANS = "the votes mark spans of the text, and are no labels for all of it. Name others with --vote-columns"


def object_votes(cell: dict[Any, Any]) -> list[Vote]:
    """Label Studio's {"choices": [...]}; {"label": ..., "user": ...}; or {person: label, ...}."""
    fields = {plain(str(key)): value for key, value in cell.items()}
    if {"start", "end"} <= fields.keys() or "startoffset" in fields:
        raise InputError(SPANS)
    if not cell or cell.keys() & VOTE_KINDS:
        return [ticked(labels_in(cell))]
    if not fields.keys() & LABEL_KEYS:
        return [one_vote(label, person) for person, label in cell.items()]
    label, person = (next((fields[key] for key in keys if key in fields), None) for keys in (LABEL_KEYS, PERSON_KEYS))
    answers = [(label, person, fields.get("status"))]
    if isinstance(label, list) and isinstance(person, list):  # a list for each field, as Argilla and Hugging Face have
        states = fields.get("status") or [""] * len(label)
        if not len(label) == len(person) == len(states):
            raise InputError("it has not one annotator, and any status, for each answer. Export it again")
        answers = list(zip(label, person, states, strict=True))
    return [one_vote(None if state in UNSUBMITTED else label, person) for label, person, state in answers]


def one_vote(value: object, person: object = None) -> Vote:
    if isinstance(value, list):
        if list(map(type, value)) == [int, int, str]:  # doccano's [start, end, label]
            raise InputError(SPANS)
        return ticked(value, person)
    if isinstance(value, dict):
        votes = object_votes(value)
        if len(votes) != 1 or votes[0].voter not in ("", as_shown(person)):
            raise InputError(
                f"cannot tell which of {listed(value)} is the vote. Name other columns with --vote-columns or, "
                "if these are the labels that were ticked, their field with --count-columns COLUMN.FIELD"
            )
        value = votes[0].label
    return shared_vote(as_label(value), as_shown(person))


def vote_in_column(cell: object, person: str) -> Vote:
    if isinstance(cell, str) and cell.isalnum():  # nearly every cell of a large table
        return shared_vote(as_label(cell), person)
    cell = decoded(cell)
    return one_vote(cell if isinstance(cell, dict) else as_list(cell, False), person)


def labels_in(value: dict[str, Any]) -> list[object]:
    """A nested choice's or a taxonomy's label is its whole path, since two branches may end in the same word."""
    found: object = next((value[kind] for kind in VOTE_KINDS if kind in value), [])
    items = found if isinstance(found, list) else [found]
    return [">".join(map(as_text, item)) if isinstance(item, list) else item for item in items]


def same_votes(table: Table, first: list[int], second: list[int]) -> bool:
    """Whether two sets of columns hold the same votes throughout, as answer1..3 and labels in the paper's file."""

    def labels(cells: list[Any], columns: list[int]) -> list[str]:
        return sorted(vote.label for column in columns for vote in cell_votes(cells[column], True) if vote.label)

    with suppress(InputError):
        return all(labels(line.cells, first) == labels(line.cells, second) for line in table.rows() if not line.reason)
    return False


def repeats_labels(table: Table, column: int) -> bool:
    """Nobody ticks a label twice, so 'a,a,b' is several people's votes. '3,3' may be a decimal."""
    texts = [cell for cell in table.column(column) if isinstance(cell, str) and cell]
    repeats = 0
    for text in filter(SEPARATOR.search, texts):
        parts = list(filter(None, map(str.strip, SEPARATOR.split(text))))
        repeats += len(set(parts)) < len(parts) and not re.fullmatch(r"\d+,\d+", text)
    return repeats > len(texts) / 4


@dataclass
class VoteReader:
    """For one table, once its columns have their roles."""

    table: Table
    roles: Roles
    settings: Reading
    names: list[str]  # of the columns of votes
    is_list: bool  # its one column of votes has several to a cell
    file_voter: str  # who voted, where each file of a folder is one person's
    lists_are_ticks: bool  # these two as a Platform's
    any_cell_is_a_mark: bool
    counted: int = 0

    def __post_init__(self) -> None:
        self.columns = self.roles.get("votes", [])
        self.machines = {as_key(name).casefold() for name in self.settings.machines or []}
        self.count_labels = labels_of_columns([self.table.header[column] for column in self.roles.get("counts", [])])
        if self.file_voter and not self.has_a_vote_to_a_row():  # it is a part of the data, not one person's work
            self.file_voter = ""

    def has_a_vote_to_a_row(self) -> bool:
        with suppress(ValueError):
            [column] = self.columns
            return not self.is_list or all(len(cell_votes(cell, True)) <= 1 for cell in self.table.column(column))
        return False

    def people(self, cells: list[Any], separated: bool) -> list[str]:
        people = [self.file_voter]
        for column in self.roles.get("annotator", []):
            items = [cells[column]] if isinstance(cells[column], dict) else as_list(cells[column], separated)
            people = [as_shown(item.get("id", item) if isinstance(item, dict) else item) for item in items]
        return people if any(people) else []

    def votes(self, cells: list[Any]) -> list[Vote]:
        """With an empty label for an empty place."""
        if self.count_labels:
            return self.counts(cells)
        given, choices = [cells[column] for column in self.columns], self.settings.several_choices
        if self.machines and len(given) == 1 and not self.is_list and isinstance(given[0], str):
            signer = ",".join(self.people(cells, separated=False))
            if as_key(signer).casefold() in self.machines:
                return [answer_of(signer, given[0])]
        if self.settings.columns_are_annotators:
            votes = list(map(vote_in_column, given, self.names))
        else:
            votes = [vote for cell in given for vote in cell_votes(cell, self.is_list)]

        people = self.people(cells, separated=len(votes) > 1)
        if (people or self.lists_are_ticks) and any(vote.label and not vote.voter for vote in votes):
            if choices and len(people) <= 1:
                votes = [ticked(vote.label for vote in votes)]
            if people:
                if len(people) != len(votes):
                    raise InputError(
                        f"it has {len(votes)} votes and {len(people)} annotators. If one person ticked several labels, "
                        f"give {SEVERAL_CHOICES}. If each column counts or marks one label, give them as "
                        "--count-columns. To count the votes without names, give their column to --ignore-columns"
                    )
                votes = list(map(shared_vote, (vote.label for vote in votes), people))
        for vote in votes:
            if TICK in vote.label and not choices:
                raise InputError(f"one vote ticks {listed(vote.label.split(TICK))}. Give {SEVERAL_CHOICES}")
        return votes

    def counts(self, cells: list[Any]) -> list[Vote]:
        are_marks = self.any_cell_is_a_mark and "annotator" in self.roles
        counts = []
        for column, own in zip(self.roles["counts"], self.count_labels, strict=True):
            for label, cell in by_label(cells[column], own):
                count = is_marked(cell, label) if are_marks else as_count(cell, label)
                counts += [(label, count)] if label and count else []
        self.counted += sum(count for _, count in counts)
        if self.counted > MAX_COUNTED_VOTES:
            raise InputError(f"the counts so far pass the limit of {MAX_COUNTED_VOTES:,} votes. Check --count-columns")
        people = self.people(cells, separated=True)
        if all(count == 1 for _, count in counts) and (len(people) == 1 or (not people and self.holds_only_marks)):
            return [ticked((label for label, _ in counts), "".join(people))]
        return [vote for label, count in counts for vote in [Vote(label)] * count]

    @cached_property
    def holds_only_marks(self) -> bool:
        cells = (cell for column in self.roles["counts"] for cell in self.table.column(column))
        return all(as_key(cell).lower() in ("", "0", "1", "true", "false") for cell in cells)


def by_label(cell: object, label: str) -> list[tuple[str, object]]:
    """A cell counts for its column's label; an object for each of its keys; and a list for 0, 1, 2, ..."""
    cell = decoded(cell)
    if as_shown(cell).startswith("["):
        cell = dict(enumerate(as_list(cell, separated=False)))
    if not isinstance(cell, dict):
        return [(label, cell)]
    for key, count in cell.items():
        if isinstance(count, dict):
            raise InputError(f"the field {key!r} holds an object, not a count. Give --count-columns COLUMN.{key}")
    return [(as_label(key), count) for key, count in cell.items()]


def is_marked(cell: object, label: str) -> bool:
    """Whatever is filled in is a mark, but 0 marks the label 0 alone."""
    mark = spell(as_shown(cell))
    return mark == label or mark not in ("", "0", "false")


def as_count(cell: object, label: str) -> int:
    text = as_shown(cell).lower()
    if text in ("true", "false", ""):
        return int(text == "true")
    if not re.fullmatch(r"\d{1,12}([.,]00?)?|\d\.?0*e\+?00", text):  # 1.000 may be a thousand
        raise InputError(
            f"{listed([text])} is no count of votes for {label!r}: --count-columns takes whole numbers, true and "
            "false. Multiply shares by the number of votes, or give --vote-columns if the cells are labels"
        )
    return int(re.split(r"\D", text)[0])


def labels_of_columns(names: list[str]) -> list[str]:
    """['side:::pro', 'side:::against'] -> ['pro', 'against']: without what all share, up to punctuation."""
    if len(names) > 1 and not all(re.fullmatch(r"[-+]?[\d.]+", name) for name in names):
        prefix = re.sub(r"(?:[^\W_]|\s)*$", "", os.path.commonprefix(names))
        if re.search(r"[\W_]-$", prefix) and all(name[len(prefix) :][:1].isdecimal() for name in names):
            prefix = prefix[:-1]  # a minus sign
        rests = [name.removeprefix(prefix) for name in names]
        suffix = re.sub(r"^(?:[^\W_]|\s)*", "", os.path.commonprefix([rest[::-1] for rest in rests])[::-1])
        rests = [rest.removesuffix(suffix) for rest in rests]
        if all(map(str.strip, rests)):
            names = rests
    return list(map(as_label, names))
