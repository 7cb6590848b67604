"""A Table -> Rows."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stance.console import InputError, listed
from stance.data.formats.argilla import gather_responses
from stance.data.formats.cells import as_list, as_shown, as_split, as_text, decoded, is_words, plain
from stance.data.formats.columns import (
    SETTINGS,
    VOTE_LISTS,
    Roles,
    find_columns,
    flagged_names,
    known_names,
    named,
    names_of,
)
from stance.data.formats.copied_votes import each_vote_once
from stance.data.formats.corrections import is_corrected
from stance.data.formats.guards import check_not_rounded
from stance.data.formats.machines import machine_columns, machine_vote, set_machines_apart, votes_in_columns
from stance.data.formats.mturk import unpack_answers
from stance.data.formats.own_sheet import as_plain_table
from stance.data.formats.platforms import Platform, matching, no_vote_tests, platform_of
from stance.data.formats.reshaping import as_key, fields_of, join_tables, skip_lines, split_pattern, with_nested_fields
from stance.data.formats.rows import SKIPPED, Line, Row, Source, Table, Vote, ticked
from stance.data.formats.suspicion import voice_suspicions
from stance.data.formats.tables import read_table
from stance.data.formats.texts import DELETED, ELSEWHERE, joined_pieces, whole_text
from stance.data.formats.votes import (
    MAX_COUNTED_VOTES,
    SEVERAL_CHOICES,
    as_mark,
    cell_counts,
    cell_votes,
    labels_of_columns,
    labels_repeat_in_cells,
    one_vote,
)
from stance.paper.documents import squeeze
from stance.settings import Reading, dashed


@dataclass
class RowReader:
    """What is known of one table once its columns have their roles."""

    table: Table
    roles: Roles
    platform: Platform
    settings: Reading
    file_annotator: str  # who voted, where each file of a folder is one person's
    machine_columns: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        header, votes = self.table.header, self.roles.get("votes", [])
        self.no_votes = no_vote_tests(self.table, self.platform, votes)
        self.is_list = len(votes) == 1 and holds_vote_lists(self.table, votes[0])
        self.count_labels = labels_of_columns([header[column] for column in self.roles.get("counts", [])])
        self.counted = 0
        self.elsewhere = [i for i in matching(self.table, ELSEWHERE) if i not in self.table.hidden and is_corrected()]
        # In the paper's own file, an empty docCont is a page that could not be fetched, and its authors drop it.
        self.title_may_stand_alone = is_corrected() and plain(header[self.roles["text"][0]]) != "doccont"
        self.machines = {as_key(name).casefold() for name in self.settings.machines or []}
        self.column_people = dict(zip(votes, names_of(self.table, votes), strict=True))
        self.only_query = squeeze(as_text(self.settings.query))
        self.needed = max(min(self.roles[role]) for role in ("text", "query", "votes") if role in self.roles)

    def row(self, line: Line) -> Row:
        header = self.table.header
        # A row may stop before its last votes. One that stops sooner is cut off, or broken over two lines.
        if self.needed >= len(line.cells):
            raise InputError(
                f"the row ends before the column {header[self.needed]!r}. "
                "Complete or remove it, and put quotes around a text that holds a line break"
            )
        cells = line.cells + [None] * (len(header) - len(line.cells))
        no_vote = ""
        for column, pattern, reason in self.no_votes:
            if not no_vote and pattern.fullmatch(as_shown(cells[column])):
                no_vote = reason

        query, text = self.query_and_text(cells)
        return Row(
            id=self.text(cells, "id").strip(),
            query=query,
            text=text,
            votes=() if no_vote else tuple(self.counts(cells) if "counts" in self.roles else self.votes(cells)),
            split=as_split(self.text(cells, "split")) if "split" in self.roles else None,
            where=line.where,
            no_vote=no_vote,
            line=line.number,
            has_title_alone="title" in self.roles and not self.text(cells, "text").strip(),
            machine_votes=votes_in_columns(cells, self.machine_columns) if self.machine_columns and not no_vote else (),
        )

    def query_and_text(self, cells: list[Any]) -> tuple[str, str]:
        title, text = self.text(cells, "title").strip(), self.text(cells, "text")
        query = squeeze(self.text(cells, "query")) if "query" in self.roles else self.only_query
        if title and text.strip():
            return query, f"{title}\n\n{text}"
        return query, title if title and self.title_may_stand_alone else text

    def skipped_row(self, line: Line) -> Row:
        """Its cells may be anything: that is often why it is skipped."""
        ids = [as_shown(line.cells[column]) for column in self.roles.get("id", []) if column < len(line.cells)]
        return Row("".join(ids), "", "", (), where=line.where, no_vote=SKIPPED, line=line.number)

    def text(self, cells: list[Any], role: str) -> str:
        if role not in self.roles:
            return ""
        if len(self.roles[role]) > 1:
            return "\n\n".join(filter(str.strip, (self.cell_text(cells, column, role) for column in self.roles[role])))
        text = self.cell_text(cells, self.roles[role][0], role)
        return whole_text(text, (cells[i] for i in self.elsewhere)) if self.elsewhere and role == "text" else text

    def cell_text(self, cells: list[Any], column: int, role: str) -> str:
        cell = cells[column]
        if not isinstance(cell, list | dict):
            return "" if cell in DELETED and role in ("text", "title") and is_corrected() else as_text(cell)
        if (
            role == "text"
            and isinstance(cell, list)
            and not (cell and is_words(cell))
            and (pieces := joined_pieces(cell)) is not None
        ):
            return as_text(pieces)
        name = self.table.header[column]
        advice = f"Choose with {dashed(SETTINGS[role]) if role in SETTINGS else '--ignore-columns'}"
        if role in ("text", "query") and is_words(cell):
            if flagged_names(self.settings, role):
                return as_text(" ".join(cell))
            advice += f": another column, or {name!r} to join its words with spaces"
        elif role in SETTINGS and isinstance(cell, dict) and cell:
            advice += f", which also takes a field: {listed(f'{name}.{field}' for field in cell)}"
        raise InputError(f"the {role} column {name!r} holds a list or an object, not a single value. {advice}")

    def people(self, cells: list[Any], separated: bool) -> list[str]:
        if "annotator" not in self.roles:
            return [self.file_annotator] if self.file_annotator else []
        cell = cells[self.roles["annotator"][0]]
        items = [cell] if isinstance(cell, dict) else as_list(cell, separated)
        people = [as_shown(item.get("id", item) if isinstance(item, dict) else item) for item in items]
        return people if any(people) else []

    def votes(self, cells: list[Any]) -> list[Vote]:
        columns, choices = self.roles.get("votes", []), self.settings.several_choices
        if self.machines and len(columns) == 1 and not self.is_list:
            person, answer = self.signed_by(cells), cells[columns[0]]
            if isinstance(answer, str) and answer.strip() and person.casefold() in self.machines:
                return [Vote(machine_vote(person, answer).label, person)]
        votes = [vote for column in columns for vote in cell_votes(cells[column], separated=self.is_list)]
        people = self.people(cells, separated=len(votes) > 1)
        if self.settings.columns_are_annotators:
            people, votes = [], [one_vote(self.one_persons(cells[c]), name) for c, name in self.column_people.items()]
        is_unsigned = any(vote.label and not vote.annotator for vote in votes)

        is_one_persons = len(people) == 1 or (not people and self.platform.lists_are_ticks)
        if is_unsigned and len(votes) > 1 and is_one_persons and choices:
            votes = [ticked(label for vote in votes for label in vote.labels)]
        if is_unsigned and people:
            if len(people) != len(votes):
                raise self.unmatched(len(votes), len(people))
            votes = [Vote(vote.label, person, vote.also) for vote, person in zip(votes, people, strict=True)]
        for vote in votes:
            if vote.also and not choices:
                raise InputError(f"one vote ticks several labels ({listed(vote.labels)}). Give {SEVERAL_CHOICES}")
        return [vote for vote in votes if vote.label]

    def signed_by(self, cells: list[Any]) -> str:
        return as_key(cells[self.roles["annotator"][0]]) if "annotator" in self.roles else self.file_annotator

    def one_persons(self, cell: object) -> object:
        cell = decoded(cell)
        return cell if isinstance(cell, dict) else as_list(cell, separated=False)

    def unmatched(self, votes: int, people: int) -> InputError:
        ways = []
        if people == 1:
            ways.append(f"If one person ticked several labels, give {SEVERAL_CHOICES}")
        if people == 1 and len(self.roles["votes"]) > 1:
            ways.append("If each column counts or marks one label, give them as --count-columns")
        if "annotator" in self.roles:
            name = self.table.header[self.roles["annotator"][0]]
            ways.append(f"To count the votes without names, give --ignore-columns {name!r}")
        return InputError(f"it has {votes} votes and {people} annotators. {'. '.join(ways)}")

    def counts(self, cells: list[Any]) -> list[Vote]:
        given = [cells[column] for column in self.roles["counts"]]
        if self.platform.any_cell_is_a_mark and "annotator" in self.roles:
            given = list(map(as_mark, given, self.count_labels))
        pairs = zip(given, self.count_labels, strict=True)
        counts = [(label, n) for cell, own in pairs for label, n in cell_counts(cell, own) if label and n]
        self.counted += sum(count for _, count in counts)
        if self.counted > MAX_COUNTED_VOTES:
            raise InputError(f"the counts so far pass the limit of {MAX_COUNTED_VOTES:,} votes. Check --count-columns")
        people = self.people(cells, separated=True)
        is_one_persons = len(people) == 1 or (not people and self.holds_only_marks)
        if counts and is_one_persons and all(count == 1 for _, count in counts):
            return [ticked((label for label, _ in counts), "".join(people))]
        return [vote for label, count in counts for vote in [Vote(label)] * count]

    @cached_property
    def holds_only_marks(self) -> bool:
        cells = (cell for column in self.roles["counts"] for cell in self.table.column(column))
        return all(as_key(cell).lower() in ("", "0", "1", "true", "false") for cell in cells)


def table_in(path: Path, settings: Reading) -> Table:
    return read_table(path, settings.encoding, known_names(settings), settings.records)


def read_file(path: Path, settings: Reading, optional: Collection[str] = ()) -> Source:
    return read_rows(table_in(path, settings), settings, optional)


def read_rows(table: Table, settings: Reading, optional: Collection[str] = (), *, person: str = "") -> Source:
    """The settings in `optional` apply only where they fit. `person` voted, unless the table says who did."""
    if not table.lines:
        raise InputError(f"{table.name} has a header and no rows")
    rules = settings.skip or []
    table, skipped, matched = skip_lines(table, rules)  # before the join too, so that a missing key can be skipped
    other_roles: Roles = {}
    if settings.join is not None:
        known = known_names(settings) | set(map(plain, table.header))
        other = read_table(Path(settings.join), settings.encoding, known - {""})
        table, key = join_tables(table, other, settings.ignore_columns or [])
        table, more_skipped, more_matched = skip_lines(table, rules)
        skipped, matched, other_roles["joined by"] = skipped + more_skipped, matched | more_matched, [key]
    other_roles["skipped by"] = named(table, [split_pattern(rule)[0] for rule in rules], "skip", "skip" not in optional)

    def ignoring(table: Table, required: bool) -> Table:
        other_roles["ignored"] = named(table, settings.ignore_columns or [], "ignored", required)
        return replace(table, hidden=table.hidden | set(other_roles["ignored"]))

    table = ignoring(
        gather_responses(unpack_answers(ignoring(table, required=False))), required="ignore_columns" not in optional
    )
    platform = platform_of(table)
    table, settings, machines = machine_columns(with_nested_fields(table, settings.machines or []), settings)
    other_roles["machines"] = list(machines)
    if platform.is_our_sheet and is_corrected():
        table, settings = as_plain_table(each_vote_once([table], settings)[0], settings)
    flagged = [name for role in SETTINGS for name in flagged_names(settings, role)]
    table = with_nested_fields(table, fields_of(table, platform.nested) + flagged)
    roles = find_columns(table, platform, settings, optional)
    for column in roles.get("id", []) + roles.get("annotator", []) if is_corrected() else []:
        name = table.header[column]
        check_not_rounded(map(as_shown, table.column(column)), name, f"; or do without: --ignore-columns {name!r}")
    if settings.columns_are_annotators and (len(roles.get("votes", [])) + len(machines) < 2 or "annotator" in roles):
        if "columns_are_annotators" not in optional:
            raise InputError(
                f"{table.name}: --columns-are-annotators needs two or more --vote-columns, and no column of names"
            )
        settings = replace(settings, columns_are_annotators=False)

    reader = RowReader(table, roles, platform, settings, person if could_be_one_persons(table, roles) else "", machines)
    rows = []
    for line in table.lines:
        try:
            rows.append(reader.row(line))
        except InputError as error:
            raise InputError(f"{line.where}: {error}") from error

    if settings.machines:
        rows = set_machines_apart(rows, settings.machines)
    other_roles["status"] = sorted({column for column, _, _ in reader.no_votes})
    shown = {role: columns for role, columns in (roles | other_roles).items() if columns}
    unused = sorted(set(range(len(table.header))).difference(*shown.values()) - table.hidden)
    voice_suspicions(table, roles, unused, rows, platform, settings)
    if skipped:
        rows = sorted(rows + list(map(reader.skipped_row, skipped)), key=lambda row: row.line or 0)
    names = {role: names_of(table, columns) for role, columns in (shown | {"unused": unused}).items()}
    return Source(rows, {table.name: names}, platform.name, frozenset(matched))


def holds_vote_lists(table: Table, column: int) -> bool:
    return plain(table.header[column]) in VOTE_LISTS or labels_repeat_in_cells(table.column(column))


def could_be_one_persons(table: Table, roles: Roles) -> bool:
    """A file with several votes to a row is a part of the data, not one person's work."""
    columns = roles.get("votes", [])
    if len(columns) != 1:
        return False
    if not holds_vote_lists(table, columns[0]):
        return True
    with suppress(InputError):
        return all(len(cell_votes(cell, separated=True)) <= 1 for cell in table.column(columns[0]))
    return False
