"""What each annotation platform's columns mean. The next platform is one more entry of PLATFORMS.

Columns are regular expressions, matched against a whole name in lower case, without the spaces, hyphens and
underscores between its words. An underscore at its start stays: it sets a platform's column apart from a user's.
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
    id: str = ""  # the document's, where several columns have an id's usual name
    no_votes: tuple[NoVote, ...] = ()
    lists_are_ticks: bool = False  # a list of labels is one person's choices, not several people's votes
    any_cell_is_a_mark: bool = False  # a chosen label's column holds its name or its key on the keyboard, not a count
    nested: str = ""  # columns of objects, each of whose fields is a column too
    is_our_sheet: bool = False


TRUE = r"true|t|yes|1(\.0)?"
PRODIGY = Platform(
    "Prodigy",
    annotator="_?sessionid",
    no_votes=(NoVote("answer", "ignore", "ignored", even_as_the_vote=True), NoVote("answer", "reject", "rejected")),
    lists_are_ticks=True,
)
PRODIGY_CHOICE = replace(PRODIGY, votes="accept")
# In a yes-or-no task, `label` is what was asked, and accepting or rejecting it is the vote.
PRODIGY_YES_OR_NO = replace(PRODIGY, votes="answer", query="label")
PLATFORMS = (
    Platform("stance", marks=("row", "drawnby"), is_our_sheet=True),
    replace(PRODIGY_CHOICE, marks=("_inputhash|_taskhash|_viewid", "answer", "accept")),
    replace(PRODIGY_YES_OR_NO, marks=("_inputhash|_taskhash|_viewid", "answer")),
    # Names that have lost their first underscore could be anyone's, so it takes more of them.
    replace(PRODIGY_CHOICE, marks=("inputhash", "taskhash", "answer", "accept")),
    replace(PRODIGY_YES_OR_NO, marks=("inputhash", "taskhash", "viewid", "answer")),
    Platform(
        "Toloka",
        marks=("input:.+", "output:.+|assignment:.+"),
        inputs="input:",
        answers="output:.+",
        annotator="assignment:workerid",
        id="assignment:taskid",
        no_votes=(
            NoVote("golden:.+", ".+", CONTROL_QUESTION),
            NoVote("assignment:status", "rejected", "rejected"),
            NoVote("assignment:status", "active|skipped|expired", "cancelled"),
        ),
    ),
    Platform(
        "Appen",
        marks=("_unitid", "_workerid|_golden|_tainted|_unitstate"),
        id="_unitid",
        no_votes=(NoVote("_golden", TRUE, CONTROL_QUESTION), NoVote("_tainted", TRUE, "tainted")),
    ),
    Platform(  # without the first underscore, or with the X that R puts before it
        "Appen",
        marks=("x?unitid", "x?(tainted|unitstate)", "x?(trust|trustedjudgments)"),
        annotator="xworkerid",
        id="x?unitid",
        no_votes=(NoVote("x?golden", TRUE, CONTROL_QUESTION), NoVote("x?tainted", TRUE, "tainted")),
    ),
    Platform(  # its JSON, as label_studio.py lays that out
        "Label Studio",
        marks=("taskid", "wascancelled"),
        inputs="input.",
        answers=r"other\..+",
        id="taskid",
        no_votes=(NoVote("wascancelled", TRUE, "rejected"),),
    ),
    Platform("Label Studio", marks=("annotationid", "annotator", "leadtime"), id="id"),
    Platform("doccano", marks=("annotationapprover", "user"), annotator="user"),
    Platform("doccano", marks=("id", "text", "label", "comments"), lists_are_ticks=True),
    Platform(
        "Potato",
        marks=("displayedtext", ".+:::.+|labelannotations"),
        text="displayedtext",
        annotator="user|userid",
        any_cell_is_a_mark=True,
    ),
    Platform("Potato", marks=("instanceid", "userid", r".+\..+|spans"), annotator="userid", any_cell_is_a_mark=True),
    Platform("Argilla", marks=(r".+\.responses\.users",), answers=r".+\.responses"),
    Platform(
        "Argilla",
        marks=("fields", "responses", "suggestions"),
        nested="fields|responses",
        inputs="fields.",
        answers=r"responses\..+",
    ),
    Platform("FNC-1", marks=("headline", "bodyid", "articlebody"), text="articlebody", query="headline"),
    Platform(
        "MTurk",
        marks=(r"input\..*|assignmentstatus|hitid",),
        inputs="input.",
        id="hitid",
        no_votes=(NoVote("assignmentstatus", "rejected", "rejected"),),
    ),
)


def matching(table: Table, pattern: str) -> list[int]:
    names = (re.sub(r"(?<=.)[\s_-]", "", name.strip("\ufeff ").lower()) for name in table.header)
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
