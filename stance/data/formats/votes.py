"""A cell -> the votes that it holds: as labels, as objects, or as counts."""

import os
import re
from collections.abc import Iterable
from typing import Any

from stance.console import InputError, listed
from stance.data.formats.cells import SEPARATOR, as_label, as_list, as_shown, as_text, decoded, plain, spell
from stance.data.formats.corrections import is_corrected
from stance.data.formats.label_studio import VOTE_KINDS, labels_in
from stance.data.formats.rows import Vote, ticked

LABEL_KEYS = ("label", "labels", "vote", "answer", "annotation", "stance", "choice", "value")
PERSON_KEYS = ("annotator", "annotatorid", "worker", "workerid", "rater", "raterid", "coder", "user", "userid")
UNSUBMITTED = ("draft", "discarded")
SEVERAL_CHOICES = "--several-choices each, for a vote for each, or --several-choices skip, for no vote"
MAX_COUNTED_VOTES = 10_000_000  # in one file
PUNCTUATION = r"(?:[^\w\s]|_)"


def cell_votes(cell: object, separated: bool) -> list[Vote]:
    """An empty place is a vote with an empty label, so that a list of annotators still lines up."""
    if isinstance(cell, str) and cell.isalnum():  # nearly every cell of a large table
        return [Vote(as_label(cell))]
    cell = decoded(cell)
    if isinstance(cell, dict):
        return object_votes(cell)
    items = as_list(list(cell) if isinstance(cell, set | tuple) else cell, separated)
    if not any(isinstance(item, dict | list) for item in items):
        return [Vote(as_label(item)) for item in items]

    if any(map(is_span, items)):
        raise InputError(
            "the votes mark spans of the text, and are no labels for all of it. Name others with --vote-columns"
        )

    # In doccano's list of objects, one person's several choices are an object each.
    anonymous, by_person = [], dict[str, list[str]]()
    for item in items:
        for vote in object_votes(item) if isinstance(item, dict) else [one_vote(item)]:
            if vote.annotator:
                by_person.setdefault(vote.annotator, []).extend(vote.labels)
            else:
                anonymous.append(vote)
    return anonymous + [ticked(labels, person) for person, labels in by_person.items()]


def is_span(item: object) -> bool:
    """doccano's [start, end, label], or an object with a start and an end."""
    if isinstance(item, list):
        return list(map(type, item)) == [int, int, str]
    return isinstance(item, dict) and ({"start", "end"} <= item.keys() or {"start_offset", "end_offset"} <= item.keys())


def labels_repeat_in_cells(cells: Iterable[object]) -> bool:
    """Nobody ticks a label twice, so 'a,a,b' is several people's votes. '3,3' may be a decimal."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    repeats = 0
    for text in filter(SEPARATOR.search, texts):
        parts = [part.strip() for part in SEPARATOR.split(text) if part.strip()]
        if len(set(parts)) < len(parts) and not re.fullmatch(r"\d+,\d+", text):
            repeats += 1
    return repeats > len(texts) / 4


def object_votes(cell: dict[Any, Any]) -> list[Vote]:
    """Label Studio's {"choices": [...]}; {"label": ..., "user": ...}; or {person: label, ...}."""
    if not cell or any(kind in cell for kind in VOTE_KINDS):
        return [ticked(map(as_label, labels_in(cell)))]
    named = {plain(str(key)): value for key, value in cell.items()}
    label_key = next((key for key in LABEL_KEYS if key in named), None)
    if label_key is None:
        return [one_vote(label, person) for person, label in cell.items()]
    label, person = named[label_key], next((named[key] for key in PERSON_KEYS if key in named), None)
    status = named.get("status") if is_corrected() else None
    if status in UNSUBMITTED:
        return [Vote("")]
    if isinstance(person, list) and isinstance(label, list) and len(person) == len(label):
        if isinstance(status, list) and len(status) == len(label):
            label = [None if state in UNSUBMITTED else own for own, state in zip(label, status, strict=True)]
        return list(map(one_vote, label, person))  # a list of objects, as a Hugging Face Dataset turns it
    return [one_vote(label, person)]


def one_vote(value: object, person: object = None) -> Vote:
    if isinstance(value, dict):
        votes = object_votes(value)
        if len(votes) > 1 or votes[0].annotator not in ("", as_shown(person)):
            raise InputError(
                f"cannot tell which of {listed(value)} is the vote. Name other columns with --vote-columns or, "
                "if these are the labels that were ticked, their field with --count-columns COLUMN.FIELD"
            )
        return votes[0]._replace(annotator=as_shown(person))
    if isinstance(value, list):
        return ticked(map(as_label, value), as_shown(person))
    return Vote(as_label(value), as_shown(person))


def as_mark(cell: object, label: str) -> object:
    """True for whatever is filled in, in a cell or in each field of its object. 0 marks the label 0 alone."""
    cell = decoded(cell)
    if isinstance(cell, dict):
        return {key: as_mark(value, as_label(key)) for key, value in cell.items()}
    mark = spell(as_shown(cell))
    return mark == label or mark not in ("", "0", "false")


def cell_counts(cell: object, label: str) -> list[tuple[str, int]]:
    """How many voted for the column's label. An object counts for each of its keys, and a list for 0, 1, 2, ..."""
    cell = decoded(cell)
    if isinstance(cell, dict):
        return [(as_label(key), as_count(count, str(key))) for key, count in cell.items()]
    if isinstance(cell, list) or as_text(cell).lstrip().startswith("["):
        return [(str(place), as_count(count, label)) for place, count in enumerate(as_list(cell, separated=False))]
    return [(label, as_count(cell, label))]


def as_count(cell: object, label: str) -> int:
    if isinstance(cell, dict):
        raise InputError(f"the field {label!r} holds an object, not a count. Give --count-columns COLUMN.{label}")
    text = as_shown(cell).lower()
    if re.fullmatch(r"\d+(\.\d+)?e[-+]?\d\d?", text):
        text = as_text(float(text))
    if text in ("true", "false", ""):
        return int(text == "true")
    whole = re.fullmatch(r"(\d{1,12})(\.0{1,2}|,00?)?", text)
    if not whole:
        raise InputError(
            f"{listed([text])} is no count of votes for {label!r}: --count-columns takes whole numbers, true and "
            "false. Multiply shares by the number of votes, or give --vote-columns if the cells are labels"
        )
    return int(whole[1])


def labels_of_columns(names: list[str]) -> list[str]:
    """['side:::pro', 'side:::against'] -> ['pro', 'against']: without what all share, up to punctuation."""
    if len(names) > 1 and not all(re.fullmatch(r"[-+]?[\d.]+", name) for name in names):
        shared = re.match(rf".*{PUNCTUATION}", os.path.commonprefix(names))
        prefix = shared[0] if shared else ""
        if re.search(rf"({PUNCTUATION}|\s)-$", prefix) and all(name[len(prefix) :][:1].isdecimal() for name in names):
            prefix = prefix[:-1]  # a minus sign
        rests = [name.removeprefix(prefix) for name in names]
        shared = re.search(rf"{PUNCTUATION}.*", os.path.commonprefix([rest[::-1] for rest in rests])[::-1])
        rests = [rest.removesuffix(shared[0] if shared else "") for rest in rests]
        if all(rest.strip() for rest in rests):
            names = rests
    return [as_label(name) for name in names]
