"""What each annotation platform's columns mean, and how social media hold a text.

The next platform is one more entry of PLATFORMS. Its columns are patterns, as `columns.matching` takes them.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from stance.console import InputError
from stance.settings import Reading, dashed
from stance.tables import CONTROL_QUESTION, Line, Roles, Table, as_shown, as_text, plain, record_table
from stance.tables.columns import (
    SETTINGS,
    TEXT_ROLES,
    Names,
    Readings,
    as_object,
    flagged_names,
    known_names,
    matching,
    usual_readings,
    usual_role,
    widened,
)
from stance.tables.sheets import SHEET_MARKS, unpack_sheet
from stance.tables.votes import as_list, decoded, labels_in


@dataclass(frozen=True)
class Platform:
    name: str = ""
    marks: str = ""  # a table that has all of these columns is its export
    inputs: str = ""  # the prefix of the task's own fields, among which the text and the query are
    roles: dict[str, str] = field(default_factory=dict)  # a role's columns, where none has a usual name
    votes: str = ""  # the column of votes, before any of the usual names
    id: str = ""  # the document's, where several columns have an id's usual name, or only that of `other_id`
    other_id: str = ""
    no_votes: tuple[tuple[str, str, str], ...] = ()  # a column, the cells in it that make a row no vote, and the reason
    lists_are_ticks: bool = False  # a list of labels is one person's choices, not several people's votes
    any_cell_is_a_mark: bool = False  # a chosen label's column holds its name or its key on the keyboard, not a count
    nested: str = ""  # columns of objects, each of whose fields is a column too
    unpack: Callable[[Table, Reading], tuple[Table, Reading]] | None = None  # gives each question one column

    def readings(self, table: Table, role: str, names: Names, roles: Roles) -> Readings:
        """The ways to fill a role: the usual ones, as this platform amends them."""

        def own(pattern: str) -> Readings:
            return [[column] for column in matching(table, pattern) if column in names]

        inputs = matching(table, re.escape(self.inputs) + ".*") if self.inputs else []
        fields = {column: name.removeprefix(self.inputs) for column, name in names.items()}
        if role == "votes":
            fields = {i: name for i, name in fields.items() if i not in inputs + roles.get("query", [])}
        elif inputs and role in TEXT_ROLES:  # in an MTurk batch, 'Title' is the task's title
            fields = {i: name for i, name in fields.items() if i in inputs}
        readings = usual_readings(table, role, fields, roles)

        if role == "votes":
            readings = own(self.votes) or readings
        elif role == "id" and (len(readings) > 1 or readings == own(self.other_id) != []):
            readings = [[i] for [i] in own(self.id) if table.header[i] == self.id] or own(self.id) or readings
        elif role == "text" and inputs and len(fields) == 1:
            readings = readings or [[i] for i, name in fields.items() if not usual_role(name)]
        elif role == "query" and self.votes and roles.keys() & {"votes", "counts"}:  # it is not the usual question
            return readings
        return readings or own(self.roles.get(role, ""))

    def no_vote_tests(self, table: Table, votes: list[int]) -> list[tuple[int, re.Pattern[str], str]]:
        """`no_votes`, for this table. A rejection in the very column of the votes is a vote."""
        return [
            (column, re.compile(cells, re.IGNORECASE | re.DOTALL), reason)
            for pattern, cells, reason in self.no_votes
            for column in matching(table, pattern)
            if column not in table.hidden and (column not in votes or reason == "ignored")
        ]


def unpack_mturk(table: Table, settings: Reading) -> tuple[Table, Reading]:
    """The columns that were unpacked are hidden, and stay there for a flag to name."""
    for column in set(matching(table, r"answer\.taskanswers")) - table.hidden:
        table = with_task_answers(table, column)
        if list(map(plain, settings.vote_columns or [])) in (["answer.taskanswers"], ["taskanswers"]):
            settings = replace(settings, vote_columns=None)

    # True-or-false columns such as Answer.side.pro and Answer.side.against, or Answer.pro.on, are one question.
    questions: dict[str, dict[str, int]] = {}  # question -> choice -> column
    for column in matching(table, r"answer\..+\..+"):
        cells = {as_shown(cell).lower() for cell in table.column(column)} - {"", "{}"}
        if cells and cells <= {"true", "false"} and column not in table.hidden:
            question, _, choice = table.header[column].rpartition(".")
            if choice.lower() == "on":
                question, choice = "Answer.choice", question.partition(".")[2]
            questions.setdefault(question, {})[choice] = column
    questions = {question: choices for question, choices in questions.items() if len(choices) > 1}

    def pressed(line: Line) -> Iterator[dict[str, list[str]]]:
        for choices in questions.values():
            yield {"choices": [choice for choice, i in choices.items() if as_shown(line.cells[i]).lower() == "true"]}

    buttons = (column for choices in questions.values() for column in choices.values())
    return widened(table.hiding(buttons), list(questions), pressed) if questions else table, settings


def with_task_answers(table: Table, column: int) -> Table:
    """[{"side": {"label": "pro"}}] -> the column Answer.side.label, as MTurk's other layout names it."""

    def answers(line: Line) -> dict[str, Any]:
        match None if line.reason else decoded(line.cells[column]):
            case [dict() as form] | (dict() as form):
                return dict(flattened("Answer", form))
            case None | "" | "[]" | []:
                return {}
        raise InputError(
            f"{line.where}: {table.header[column]} is not one JSON object in a list. Mend it, or leave the row "
            "out with --skip AssignmentId=ID"
        )

    names = list({name: None for line in table.rows() for name in answers(line)})
    return widened(table.hiding([column]), names, lambda line: map(answers(line).get, names))


def flattened(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flattened(f"{name}.{key}", inner)
    else:
        yield name, {"choices": value} if isinstance(value, list) else value


def unpack_argilla(table: Table, settings: Reading) -> tuple[Table, Reading]:
    """A question's three lists, of answers, users and statuses -> one object, in the place of the first."""
    questions = {
        column: [column, *matching(table, re.escape(plain(table.header[column])) + r"\.(users|status)")]
        for column in matching(table, r".+\.responses")
    }
    keys = {"responses": "value", "users": "user", "status": "status"}

    def gathered(line: Line) -> Line:
        cells = list(line.cells)
        for column, parts in questions.items():
            lists = [as_list(decoded(cells[i]), separated=False) for i in parts]
            cells[column] = dict(zip((keys[plain(table.header[i]).split(".")[-1]] for i in parts), lists, strict=True))
        return line._replace(cells=cells)

    lists = (column for parts in questions.values() for column in parts[1:])
    return replace(table.hiding(lists), rows=lambda: map(gathered, table.rows())), settings


TRUE = r"true|t|yes|1(\.0)?"
PRODIGY = Platform(
    "Prodigy",
    roles={"annotator": "_?sessionid"},
    votes="accept",
    no_votes=(("answer", "ignore", "ignored"), ("answer", "reject", "rejected")),
    lists_are_ticks=True,
)
# In a yes-or-no task, `label` is what was asked, and accepting or rejecting it is the vote.
PRODIGY_YES_OR_NO = replace(PRODIGY, votes="answer", roles=PRODIGY.roles | {"query": "label"})
APPEN = Platform(
    "Appen",
    roles={"annotator": "xworkerid"},
    id="[_x]?unitid",
    no_votes=(("[_x]?golden", TRUE, CONTROL_QUESTION), ("[_x]?tainted", TRUE, "tainted")),
)
POTATO = Platform("Potato", roles={"text": "displayedtext", "annotator": "user|userid"}, any_cell_is_a_mark=True)
PLATFORMS = (
    Platform("stance", SHEET_MARKS, unpack=unpack_sheet),
    replace(PRODIGY, marks="_inputhash|_taskhash|_viewid answer accept"),
    replace(PRODIGY_YES_OR_NO, marks="_inputhash|_taskhash|_viewid answer"),
    # Names that have lost their first underscore, or have R's X before it, could be anyone's. It takes more of them.
    replace(PRODIGY, marks="inputhash taskhash answer accept"),
    replace(PRODIGY_YES_OR_NO, marks="inputhash taskhash viewid answer"),
    replace(APPEN, marks="_unitid _workerid|_golden|_tainted|_unitstate", other_id="_id"),
    replace(APPEN, marks="x?unitid x?(tainted|unitstate) x?(trust|trustedjudgments)", other_id="id"),
    Platform(
        "Toloka",
        "input:.+ output:.+|assignment:.+",
        inputs="input:",
        roles={"votes": "output:.+", "annotator": "assignment:workerid"},
        id="assignment:taskid",
        no_votes=(
            ("golden:.+", ".+", CONTROL_QUESTION),
            ("assignment:status", "rejected", "rejected"),
            ("assignment:status", "active|skipped|expired", "cancelled"),
        ),
    ),
    Platform(  # its JSON, as `label_studio_table` lays that out
        "Label Studio",
        "taskid wascancelled",
        inputs="input.",
        roles={"votes": r"other\..+"},
        id="taskid",
        no_votes=(("wascancelled", TRUE, "rejected"),),
    ),
    Platform("Label Studio", "annotationid annotator leadtime", id="id"),
    Platform("doccano", "annotationapprover user", roles={"annotator": "user"}),
    Platform("doccano", "id text label comments", lists_are_ticks=True),
    replace(POTATO, marks="displayedtext .+:::.+|labelannotations"),
    replace(POTATO, marks=r"instanceid userid .+\..+|spans"),
    Platform("Argilla", r".+\.responses\.users", roles={"votes": r".+\.responses"}, unpack=unpack_argilla),
    Platform(
        "Argilla",
        "fields responses suggestions",
        inputs="fields.",
        nested="fields|responses",
        roles={"votes": r"responses\..+"},
    ),
    Platform("FNC-1", "headline bodyid articlebody", roles={"text": "articlebody", "query": "headline"}),
    Platform(
        "MTurk",
        r"input\..*|assignmentstatus|hitid|answer\.(taskanswers|.+\..+)",
        inputs="input.",
        id="hitid",
        no_votes=(("assignmentstatus", "rejected", "rejected"),),
        unpack=unpack_mturk,
    ),
)


def platform_of(table: Table) -> Platform:
    exports = (own for own in PLATFORMS if all(matching(table, mark) for mark in own.marks.split()))
    return next(exports, Platform())


def label_studio_table(table: Table, settings: Reading) -> Table:
    """Its JSON export -> a row for each annotation. A table that has texts of its own beside `data` stays as it is.

    The task's fields are Input.*, and its questions Answer.*, or Other.* for a taxonomy or a number.
    """
    flagged = {name.partition(".")[0] for name in known_names(settings)}
    has_texts = any(usual_role(name) == "text" for name in table.header) or "data" in flagged
    if has_texts or not isinstance(next(table.column(table.header.index("data")), None), dict):
        return table

    def records() -> Iterator[Line]:
        for line in table.rows():
            task = dict(zip(table.header, line.cells, strict=True))
            try:
                document = {"task_id": task.get("id")} | {f"Input.{k}": v for k, v in as_object(task["data"]).items()}
                for annotation in task.get("annotations") or task.get("completions") or [{}]:
                    yield line._replace(cells=[document | annotation_record(annotation)])
            except (AttributeError, TypeError, InputError) as error:
                raise InputError(f"{line.where}: its 'annotations' are not as Label Studio writes them") from error

    return record_table(table.name, records)


def annotation_record(annotation: dict[str, Any]) -> dict[str, Any]:
    person = annotation.get("completed_by")
    record: dict[str, Any] = {
        "annotator": person.get("id", person.get("email")) if isinstance(person, dict) else person,
        "was_cancelled": bool(annotation.get("was_cancelled") or annotation.get("skipped")),
    }
    for result in annotation.get("result") or []:
        value = result.get("value", {})
        if labels := labels_in(value):
            prefix = "Answer" if "choices" in value or "rating" in value else "Other"
            record.setdefault(f"{prefix}.{result.get('from_name')}", {"choices": []})["choices"] += labels
    return record


CUT_END = re.compile(r"(?i)(\[\+\d+ chars\]|\[?(…|\.\.\.)\]?( *(Read|See) more\W*)?)( +https?://\S+)?\s*$")
WHOLE_TWEETS = r"(retweetedstatus|extendedtweet|notetweet|referencedtweets|fulltext)(\..*)?"  # the columns to look in


def text_of_pieces(cell: Any, name: str, role: str, settings: Reading) -> str:
    """The text in a list, or else a refusal. A list of words may be anything, so a flag must name it."""
    are_words = isinstance(cell, list) and set(map(type, cell)) == {str}
    is_text = role in ("text", "query") and flagged_names(settings, role) if are_words else role == "text"
    text = joined_pieces(cell) if is_text and isinstance(cell, list) else None
    if text is None:
        ways = [f"{name}.{key}" for key in as_object(cell)] or [name] * are_words
        raise InputError(
            f"the {role} column {name!r} holds a list or an object, not a single value. Choose with "
            f"{dashed(SETTINGS.get(role, 'ignore_columns'))}: {' or '.join(['another column', *map(repr, ways[:9])])}"
        )
    return text


def joined_pieces(cell: object) -> str | None:
    """Words; paragraphs that are lists of sentences; or pieces that each have a `text`. None for anything else."""
    if isinstance(cell, dict):
        return joined_pieces(cell.get("text"))
    if not isinstance(cell, list):
        return cell if isinstance(cell, str) else None
    pieces = [piece for piece in map(joined_pieces, cell) if piece is not None]
    kinds = list(map(type, cell))
    if len(pieces) < len(cell) - kinds.count(dict) or (cell and not pieces):
        return None
    if set(kinds) == {str}:
        return " ".join(pieces)
    # Where marked spans lie among plain ones, or bring their own spaces, they are parts of one running text.
    runs_on = dict in kinds and (str in kinds or any(piece != piece.strip() for piece in pieces))
    return ("" if runs_on else "\n\n").join(filter(None, pieces))


def whole_tweet(text: str, others: Iterable[object]) -> str:
    """The longest of the record's other texts that begins as this one does."""
    _, retweet, rest = re.split(r"^(RT @\w+: |)", text, maxsplit=1)
    stem = re.sub(r"\s*https?://\S*$", "", CUT_END.sub("", rest))
    stem = stem[: max(len(stem) - 10, 10)]  # its last word may be half a word
    texts = (own for other in others for own in texts_in(decoded(other)) if own.startswith(stem))
    whole = retweet + max(texts, key=len, default="")
    return as_text(whole) if stem and len(whole) > len(CUT_END.sub("", text)) else text


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def looks_cut(text: str) -> bool:
    end = text[-80:]
    return ("…" in end or "..." in end or "chars]" in end) and bool(CUT_END.search(end))


def cut_texts_warning(cut: int, total: int) -> str | None:
    if cut < max(2, total / 5):
        return None
    return (
        f"{cut:,} of {total:,} texts seem to be cut: they end in '…' or as in '[+2400 chars]'. Only what is there is "
        "read. If another column has the whole text, give --text-column"
    )
