"""What the flags do to a table and to its votes, and the warnings that name a flag which is probably missing."""

import glob
import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from stance.console import InputError, listed, warn
from stance.paper.documents import Document, Vote, digest, squeeze
from stance.settings import MAX_CHARACTERS, Dataset, Reading, dashed
from stance.tables import NO_MATCH, SKIPPED, Line, Roles, Row, Table, as_shown, id_order, plain
from stance.tables.columns import (
    NUMBERED,
    SETTINGS,
    called,
    check_not_rounded,
    known_names,
    named,
    names_of,
    usual_role,
    with_fields,
)
from stance.tables.formats import table_of
from stance.tables.votes import SEVERAL_CHOICES, TICK, answer_of, as_key, shared_vote, spell, ticked
from stance.tables.writing import from_cell

if TYPE_CHECKING:
    from stance.tables.corpus import Corpus

MAX_GROUPS = 200
LOOKS_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?"}
SURE_JOINER = r"-?[#|](?:-(?=\D))?"  # what exports put between one person's choices
DOCUMENTS_ID = re.compile(r"(?i)(?!.*(annotat|assign|judge?ment|vote|rating|response|session|submi|hit|task)).*ids?")


def split_pattern(rule: str) -> tuple[str, str]:
    column, _, pattern = rule.partition("=")
    return column.strip(), pattern.strip()


def fits(cell: object, pattern: str) -> bool:
    """As a shell would match it, or to the letter. Spreadsheets respell true and false, so their case is free."""
    text = as_shown(cell)
    if text.lower() in ("true", "false"):
        text, pattern = text.lower(), pattern.lower()
    return fnmatchcase(text, pattern) or as_key(text) == as_key(pattern)


def skipping(table: Table, rules: Sequence[str], required: bool) -> tuple[Table, list[int]]:
    """--skip: the lines that a rule matches get that as their reason. With the columns that the rules name."""
    tests = [
        (i, pattern) for name, pattern in map(split_pattern, rules) for i in named(table, [name], "skip", required)
    ]

    def marked(line: Line) -> Line:
        if line.reason in ("", NO_MATCH) and any(fits(line.cells[column], pattern) for column, pattern in tests):
            return line._replace(reason=SKIPPED, problem="")
        return line

    return replace(table, rows=lambda: map(marked, table.rows())), [column for column, _ in tests]


def warn_of_idle_rules(tables: list[Table], rules: Sequence[str]) -> None:
    for rule in rules:
        lines = (line for table in tables for line in skipping(table, [rule], required=False)[0].rows())
        if not any(line.reason == SKIPPED for line in lines):
            warn(f"--skip {rule!r} matches no row. A pattern must match the whole cell, in the same case")


def without_machines(table: Table, settings: Reading) -> tuple[Table, Reading]:
    """--machines: the columns that it names get no other role."""
    table = with_fields(table, settings.machines or [])
    columns = named(table, settings.machines or [], "ignored", required=False)
    if columns and settings.vote_columns:
        people = [i for i in named(table, settings.vote_columns, "votes", required=False) if i not in columns]
        settings = replace(settings, vote_columns=names_of(table, people) or None)
    return table.hiding(columns), settings


def set_machines_apart(rows: list[Row], machines: Sequence[str]) -> list[Row]:
    """The votes that are signed with a machine's name become `answers`."""
    name_of = {as_key(name).casefold(): name for name in machines}
    voters = {vote.voter for row in rows for vote in row.votes}
    machine_of = {voter: name_of.get(as_key(voter).casefold()) for voter in voters}

    def apart(row: Row) -> Row:
        answers = [answer_of(name, v.label.replace(TICK, "#")) for v in row.votes if (name := machine_of[v.voter])]
        return row._replace(votes=tuple(v for v in row.votes if not machine_of[v.voter]), answers=tuple(answers))

    return list(map(apart, rows))


def with_machine_votes(corpus: "Corpus", rows: list[Row], settings: Dataset, required: bool) -> "Corpus":
    """Machines' answers -> votes for the labels that people use, on documents of their own. `rows` are its entries'."""
    answers: dict[str, tuple[Vote, ...]] = {}  # by a document's id
    for row, entry in zip(rows, corpus.entries, strict=True):
        answers[entry.document.id] = answers.get(entry.document.id, ()) + row.answers
    others = dict.fromkeys(settings.machines or [], 0)
    if required and (lacking := sorted(others.keys() - {own.voter for row in rows for own in row.answers})):
        names = [name for roles in corpus.columns.values() for name in roles.get("votes", []) + roles["unused"]]
        names += sorted({vote.voter for row in rows for vote in row.votes} - {""})
        raise InputError(f"--machines: no answer is by {listed(lacking)}. Give one of {listed(names, width=400)}")

    unvoted = {e.document.id: e.document for e in corpus.entries if e.reason == "no-votes"}
    further = [unvoted[id] for id in sorted(unvoted, key=id_order) if fits_training(unvoted[id], settings)]
    renames, taught, examples = label_map(settings.map_labels or []), [], set()
    for document in corpus.documents + further:
        votes, said = [], answers[document.id]
        if len({answer.voter for answer in said}) < len(said):  # a machine counts once. A hash chooses, as for a person
            said = tuple(sorted(said, key=lambda own: digest(document.key, own.voter, own.label, 1.0), reverse=True))
        for machine, answer in {own.voter: own.label for own in said}.items():
            label = renames.get(answer, answer)
            if label in corpus.labels:
                votes.append(shared_vote(label, machine))
            elif label:
                others[machine] += 1
                examples.add(label)
        if votes:
            taught.append(replace(document, votes=tuple(votes)))
    if examples:
        corpus.ignored_votes["machine-answer-is-no-label"] = sum(others.values())
        warn(
            f"{sum(others.values()):,} answers of machines are no label that people use, and are no votes: "
            f"{listed(sorted(examples), 3)}. --map-labels OLD=NEW can make them one"
        )
    return replace(corpus, taught=taught, other_answers=others)


def fits_training(document: Document, settings: Dataset) -> bool:
    return len(document.text) <= MAX_CHARACTERS and len(document.text.split()) <= settings.max_doc_words


def label_map(rules: Sequence[str]) -> dict[str, str]:
    """All rules apply at once, so two labels can change places."""
    renames: dict[str, str] = {}
    for rule in rules:
        old, _, new = map(spell, rule.rpartition("="))
        if renames.setdefault(old, new) != new:
            raise InputError(f"--map-labels gives {old!r} two new names, {renames[old]!r} and {new!r}. Keep one")
    return renames


def relabel(rows: list[Row], settings: Reading, optional: Collection[str] = ()) -> tuple[list[Row], Counter[str]]:
    """--machines, --several-choices and --map-labels: the final rows, and the votes that no longer count."""
    if settings.machines:
        rows = set_machines_apart(rows, settings.machines)
    labels = {tick for label in {vote.label for row in rows for vote in row.votes} for tick in label.split(TICK)}
    renames, ignored = label_map(settings.map_labels or []), Counter[str]()
    joined = {label: parts for label in labels - renames.keys() if (parts := parts_of(label, labels))}
    if joined and not settings.several_choices:
        warn(
            f"{listed(sorted(joined), 3)} look like other labels joined, and are kept as labels of their own. "
            f"If one person ticked several, give {SEVERAL_CHOICES}"
        )
        joined = {}
    unmatched = renames.keys() - labels.union(*joined.values(), (vote.label for row in rows for vote in row.answers))
    if unmatched and labels and "map_labels" not in optional:
        warn(f"--map-labels: no vote is for {listed(sorted(unmatched))}. The labels are {listed(sorted(labels))}")
    warn_of_odd_labels({renames.get(label, label) for label in labels - joined.keys()} - {""})

    def final(vote: Vote) -> Vote | None:
        parts = (part for label in vote.label.split(TICK) for part in joined.get(label, [label]))
        vote = ticked((renames.get(part, part) for part in parts), vote.voter)
        if vote.label and not (TICK in vote.label and settings.several_choices == "skip"):
            return vote
        ignored["several-choices" if vote.label else "mapped-away"] += 1
        return None

    if renames or settings.several_choices:
        rows = [row._replace(votes=tuple(filter(None, map(final, row.votes)))) for row in rows]
    return rows, ignored


def parts_of(label: str, labels: set[str]) -> list[str]:
    """The labels that it joins, if any. 'c#' and 'yes,-but' join none. A space or a line break is a hyphen by now."""
    for joiner in (SURE_JOINER, r"-?[,;+/&](?:-(?=\D))?", "-"):
        parts = re.split(joiner, label)
        if len(parts) > 1 and all(parts) and (joiner == SURE_JOINER or set(parts) <= labels):
            return parts
    return []


def warn_of_odd_labels(labels: set[str]) -> None:
    """Labels are whatever the votes say, but these look like slips."""
    words = {label for label in labels if not re.fullmatch(r"[-+]?[\d.]+", label)} - LOOKS_MISSING
    if odd := sorted(labels & LOOKS_MISSING | (words if words == {"none"} and len(labels) > 2 else set())):
        rules = shlex.join(f"{label}=" for label in odd)
        warn(f"{listed(odd)} is taken as a label. If it stands for a missing vote, give --map-labels {rules}")
    uses = Counter(re.sub(r"\W", "", label) for label in words)
    if alike := sorted(label for label in words if label[0].isalpha() and uses[re.sub(r"\W", "", label)] > 1):
        warn(f"the labels {listed(alike)} differ only in punctuation. They stay apart unless --map-labels merges them")


def warn_of_doubts(table: Table, roles: Roles, rows: list[Row], lists_are_ticks: bool) -> None:
    """Readings that are possible, but probably not meant. `rows` has one for each usable line."""
    votes, doubts = roles.get("votes", []), []
    if look_like_counts(table, roles, rows):
        doubts.append(
            f"{listed(names_of(table, votes), 3)} look like counts or marks for each label, yet are read as labels "
            "themselves. If they are counts or marks, give them as --count-columns"
        )
    for role in ("text", "query"):
        if 2 * sum(getattr(row, role).startswith(('["', "['", "[[")) for row in rows) > len(rows):
            doubts.append(
                f"the {role} is a list, such as of tokens, which is read with its brackets and quotes. "
                f"If another column has the plain {role}, give {dashed(SETTINGS[role])}"
            )
    empty = [row.where for row in rows if not row.query and row.text.strip()]
    if empty and any(row.query for row in rows):
        doubts.append(
            f"{len(empty):,} rows have no query, though others have; the first is {empty[0]}. If a merged cell "
            "stood for them all, fill it down; or give one --query"
        )
    if lists_are_ticks and (count := sum(len(set(row.votes)) > 1 for row in rows)):
        doubts.append(
            f"{count:,} rows list several labels, each of which is counted as a vote. In this export they are one "
            f"person's choices: say what to do with {SEVERAL_CHOICES}"
        )
    labels = Counter(vote.label for row in rows[:1000] for vote in row.votes)
    if len(labels) > max(20, labels.total() / 2):
        doubts.append("nearly every vote differs, so they look like scores or ids. If so, give --vote-columns")
    names = [plain(table.header[column]) for column in votes]
    for column in roles["unused"]:
        name = table.header[column]
        if names[:1] == [plain(name) + "2"] and NUMBERED.fullmatch(names[0]):
            doubts.append(f"{name!r} may hold votes too, but goes unused. If so, give --vote-columns")
        elif merged := merged_though_different(name, list(map(as_shown, table.column(column))), rows):
            doubts.append(
                f"{merged:,} documents are each merged from rows that have one text but differ in {name!r}. If that "
                "is the query, give --query-column; if it is the key to texts in another table, --join FILE; if it "
                f"says who voted, --annotator-column. If the rows are one document, --ignore-columns {name!r} says so"
            )
            break
    for doubt in doubts:
        warn(f"{table.name}: {doubt}")


def look_like_counts(table: Table, roles: Roles, rows: list[Row]) -> bool:
    """People's votes on a document tend to be alike. Its counts or marks differ, and add up to one total."""
    labels = [[{"true": "1", "false": "0"}.get(vote.label, vote.label) for vote in row.votes] for row in rows[:1000]]
    if "votes" not in roles or not all(re.fullmatch(r"\d*\.?\d+", label) for own in labels for label in own):
        return False
    columns, numbers = roles["votes"], [list(map(float, own)) for own in labels if own]
    totals = Counter(round(sum(own), 2) for own in numbers if len(set(own)) > 1 or len(own) == 1)
    adds_up = max(totals.values(), default=0) >= max(0.75 * len(numbers), 3)
    is_named_so = len(columns) == 1 and re.search("(?i)count|dist|freq|tally", table.header[columns[0]])
    return max([len(columns), *map(len, numbers)]) > 1 and bool(adds_up or is_named_so)


def merged_though_different(name: str, cells: list[str], rows: list[Row]) -> int:
    """Rows of one query and text become one document. An unused id, or unused words, may say that they are not one."""
    has_voters, kinds = any(vote.voter for row in rows[:1000] for vote in row.votes), len(set(cells))
    is_id = DOCUMENTS_ID.fullmatch(name) and not (has_voters and kinds == len(cells))  # which numbers the votes
    are_words = not has_voters and all(re.match(r"[^\W\d]", cell) for cell in cells[:1000])
    if name.startswith("_") or not (is_id or (are_words and (2 * kinds <= len(cells) or " " in cells[0]))):
        return 0
    first, merged = dict[int, str](), set()
    for row, cell in zip(rows, cells, strict=True):
        key = hash((row.query, squeeze(row.text)))
        if cell and row.votes and row.text.strip() and first.setdefault(key, cell) != cell:
            merged.add(key)
    return len(merged)


def each_tick(document: Document) -> Document:
    """--several-choices each: a vote for each label that a person ticked."""
    votes = (Vote(label, vote.voter) for vote in document.votes for label in vote.label.split(TICK))
    return replace(document, votes=tuple(votes))


def machines_mark(document: Document) -> str:
    """Checkpoints store it, so its spelling must stay."""
    votes = sorted((vote.voter, vote.label, vote.weight) for vote in document.votes)
    return digest(document.key, *("MachineVote(machine={!r}, label={!r}, amount={!r})".format(*vote) for vote in votes))


def check_votes_have_texts(bare: list[Row], rows: list[Row]) -> None:
    """A text that stands only on the first of its rows, as under a merged cell, must not lose the others' votes."""
    whole = (row for row in rows if row.text.strip() and not row.has_title_alone)
    with_text = {(row.id, query) for row in whole for query in (row.query, "")}
    for row in bare:
        if (row.id, row.query) in with_text:
            raise InputError(
                f"{row.where}: a vote on {row.id!r} has no text, though another row has. Fill it in or, if the id is "
                "not the document's, name the one that is with --id-column"
            )


def join_key(cell: object) -> str:
    """Either table may be a file of ours, whose cells are guarded."""
    return from_cell(as_key(cell)).lstrip("'")


def joined(table: Table, settings: Reading) -> Table:
    """--join: the other table's columns beside each line, by the one column that both have. That one is in memory."""
    other = table_of(settings.join, settings.encoding, known_names(settings).union(map(plain, table.header)) - {""})
    ignored = settings.ignore_columns or []  # 'text.1' will be the other table's 'text'
    passed_over = named(table, [*ignored, *(name.removesuffix(".1") for name in ignored)], "ignored", required=False)
    theirs = {plain(name): column for column, name in enumerate(other.header) if plain(name)}
    shared = [i for i, name in enumerate(table.header) if plain(name) in theirs and i not in passed_over]
    if not shared:
        raise InputError(
            f"--join: {table.name} has the columns {listed(table.header)}, and {other.name} has none of them: "
            f"{listed(other.header)}. Give the key the same name in both"
        )
    if len(shared) > 1:
        raise InputError(
            f"--join: both tables have {listed(names_of(table, shared))}. Name all but the key in --ignore-columns: "
            "NAME leaves a column out of both, and NAME.1 out of the joined table alone"
        )
    [key] = shared
    name, their_key = table.header[key], theirs[plain(table.header[key])]
    check_not_rounded(chain(table.column(key), other.column(their_key)), name)
    by_key: dict[str, Line] = {}
    for line in other.lines:
        value = join_key(line.cells[their_key])
        if value and by_key.setdefault(value, line) is not line:
            raise InputError(
                f"--join: the {name} {value!r} is repeated, at {by_key[value].where} and {line.where}. Remove one"
            )
    added = [column for column in range(len(other.header)) if column != their_key]

    def wider(line: Line) -> Line:
        cell = line.cells[key]
        match = by_key.get(join_key(cell))
        if not match and not line.reason:
            problem = (
                f"{line.where}: the {name} {join_key(cell)!r} is missing from {other.name}. Add it there, or leave its "
                f"rows out with --skip {shlex.quote(f'{name}={glob.escape(as_key(cell))}')}"
            )
            line = line._replace(reason=NO_MATCH, problem=problem)
        return line._replace(cells=line.cells + [match and match.cells[column] for column in added], length=0)

    header = table.header + [other.header[column] for column in added]
    return replace(table, header=header, rows=lambda: map(wider, table.rows()))


def read_groups(path: Path, column: str, annotators: list[str], encoding: str) -> dict[str, str]:
    """Annotator -> the value in `column`. Those who have none are left out, and named in a warning."""
    table = table_of(path, encoding, {plain(column)})
    found = called(table, column)
    if len(found) != 1:
        problem = "several columns are called" if found else "there is no column"
        raise InputError(f"{path}: {problem} {column!r}. Give --group-by one of {listed(names_of(table), width=400)}")
    known, group_of = set(annotators), dict[str, str]()
    spellings: dict[str, str] = {}  # 'Democrat' and 'democrat' are one group, under the first of them
    for line, id in zip(table.lines, annotator_ids(table, annotators), strict=True):
        value = squeeze(as_key(line.cells[found[0]]))
        value = spellings.setdefault(spell(value), value)
        if id in known and group_of.setdefault(id, value) != value:
            raise InputError(
                f"{line.where}: the annotator {id!r} is repeated, with the {column} {group_of[id]!r} and then "
                f"{value!r}. Keep one row"
            )
    if missing := [id for id in annotators if not group_of.get(id)]:
        warn(f"{len(missing):,} annotators have no {column} in {path}, and are in no group: {listed(missing)}")
    if len(set(group_of.values()) - {""}) > MAX_GROUPS:
        raise InputError(f"{path}: {column!r} has over the limit of {MAX_GROUPS} values. Give a coarser --group-by")
    return {id: value for id, value in group_of.items() if value}


def annotator_ids(table: Table, annotators: Sequence[str]) -> list[str]:
    """From a column that is named for them, else from the one that matches most. A row's number may match too."""
    columns = [list(map(as_key, table.column(column))) for column in range(len(table.header))]
    merits = {}
    for column, name in enumerate(table.header):
        if matches := len(set(annotators).intersection(columns[column])):
            merits[column] = usual_role(name) == "annotator", matches, usual_role(name) == "id"
    if not merits:
        raise InputError(f"{table.name}: no column has the annotators' ids, which are such as {listed(annotators, 3)}")
    best = [column for column in merits if merits[column] == max(merits.values())]
    if any(columns[column] != columns[best[0]] for column in best):
        raise InputError(f"{table.name}: the ids could be in any of {listed(names_of(table, best))}. Keep one of them")
    return columns[best[0]]
