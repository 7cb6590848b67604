"""What each annotation platform's columns mean. The next platform is one more entry of PLATFORMS.

Columns are regular expressions, matched against a whole name in lower case and with underscores for spaces.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from stance.data.formats.rows import CONTROL_QUESTION, Table


class NoVote(NamedTuple):
    column: str
    cell: str  # a regular expression, matched in any case
    reason: str
    even_as_the_vote: bool = False  # it holds too where this very column is the one with the votes


@dataclass(frozen=True)
class Platform:
    name: str = ""
    marks: tuple[str, ...] = ()  # a table that has all of these is its export
    inputs: str = ""  # the prefix of the task's own fields, among which the text and the query are
    answers: str = ""  # columns that may hold the votes, where none has a usual name
    votes: str = ""  # the column that does, before any of the usual names
    text: str = ""  # these three stand in where no column has a usual name
    query: str = ""
    annotator: str = ""
    id: str = ""  # by its exact name: the document's, where several columns have an id's usual name
    no_votes: tuple[NoVote, ...] = ()
    lists_are_ticks: bool = False  # a list of labels is one person's choices, not several people's votes


TRUE = r"true|t|yes|1(\.0)?"
PRODIGY = Platform(
    "Prodigy",
    annotator="_session_id",
    no_votes=(NoVote("answer", "ignore", "ignored", even_as_the_vote=True), NoVote("answer", "reject", "rejected")),
    lists_are_ticks=True,
)
PLATFORMS = (
    replace(PRODIGY, marks=("_input_hash|_task_hash|_view_id", "answer", "accept"), votes="accept"),
    # In a yes-or-no task, `label` is what was asked, and accepting or rejecting it is the vote.
    replace(PRODIGY, marks=("_input_hash|_task_hash|_view_id", "answer"), votes="answer", query="label"),
    Platform(
        "Toloka",
        marks=("input:.+", "output:.+|assignment:.+"),
        inputs="input:",
        answers="output:.+",
        annotator="assignment:worker_id",
        id="ASSIGNMENT:task_id",
        no_votes=(
            NoVote("golden:.+", ".+", CONTROL_QUESTION),
            NoVote("assignment:status", "rejected", "rejected"),
            NoVote("assignment:status", "active|skipped|expired", "cancelled"),
        ),
    ),
    Platform(
        "Appen",
        marks=("_unit_id", "_worker_id|_golden|_tainted|_unit_state"),
        id="_unit_id",
        no_votes=(NoVote("_golden", TRUE, CONTROL_QUESTION), NoVote("_tainted", TRUE, "tainted")),
    ),
    Platform(  # its JSON, as label_studio.py lays that out
        "Label Studio",
        marks=("task_id", "was_cancelled"),
        inputs="input.",
        answers=r"other\..+",
        id="task_id",
        no_votes=(NoVote("was_cancelled", TRUE, "rejected"),),
    ),
    Platform("Label Studio", marks=("annotation_id", "annotator", "lead_time"), id="id"),
    Platform("doccano", marks=("annotation_approver", "user"), annotator="user"),
    Platform("doccano", marks=("id", "text", "label", "comments"), lists_are_ticks=True),
    Platform("FNC-1", marks=("headline", "body_id", "articlebody"), text="articlebody", query="headline"),
    Platform(
        "MTurk",
        marks=(r"input\..*|assignment[_-]?status|hitid",),
        inputs="input.",
        id="HITId",
        no_votes=(NoVote("assignment[_-]?status", "rejected", "rejected"),),
    ),
)


def matching(table: Table, pattern: str) -> list[int]:
    names = (name.strip("\ufeff ").lower().replace(" ", "_") for name in table.header)
    return [number for number, name in enumerate(names) if pattern and re.fullmatch(pattern, name)]


def platform_of(table: Table) -> Platform:
    for platform in PLATFORMS:
        if all(matching(table, mark) for mark in platform.marks):
            return platform
    return Platform()


def no_vote_tests(table: Table, platform: Platform, votes: list[int]) -> list[tuple[int, re.Pattern[str], str]]:
    """Each a column's number, the cells in it that make a row no vote, and the reason."""
    return [
        (column, re.compile(rule.cell, re.IGNORECASE | re.DOTALL), rule.reason)
        for rule in platform.no_votes
        for column in matching(table, rule.column)
        if column not in table.hidden and (rule.even_as_the_vote or column not in votes)
    ]
