"""Readings of a table that are possible, but probably not meant. Each goes on, with a warning that names the flag."""

import re
import shlex
from collections import Counter
from dataclasses import replace

from stance.console import listed, warn
from stance.data.formats.cells import as_list, as_shown, decoded, plain, spell
from stance.data.formats.columns import NUMBERED, SETTINGS, Roles, names_of
from stance.data.formats.platforms import Platform
from stance.data.formats.rows import Row, Table
from stance.data.formats.texts import cut_texts_warning, looks_cut
from stance.data.formats.votes import SEVERAL_CHOICES
from stance.paper.documents import squeeze
from stance.settings import Reading, dashed

SAMPLE = 1000  # lines that are enough to tell what a column holds
ID_NAME = re.compile(r"(?i:(^|[\W_])(ids?|idx|guid|uuid|key)$)|[a-z](Id|ID)$|^(?i:id)[\W_]")
ID_OF_A_VOTE = re.compile("annotation|assignment|judge?ment|vote|rating|response|session|submission|hit|taskid|taskset")
LIST_AS_TEXT = re.compile(r"""\s*\[\s*["'\[{].*\]\s*""", re.DOTALL)


def voice_suspicions(
    table: Table, roles: Roles, unused: list[int], rows: list[Row], platform: Platform, settings: Reading
) -> None:
    """`rows` has one for each line of the table."""
    sample = replace(table, lines=table.lines[:: len(table.lines) // SAMPLE + 1])
    suspicions = [
        votes_look_like_counts(sample, roles.get("votes", [])),
        list_for_a_text(sample, roles, "text"),
        list_for_a_text(sample, roles, "query"),
        different_things_merge(table, sample, unused, rows),
        None if settings.vote_columns else votes_go_unused(sample, roles.get("votes", []), unused),
        row_of_totals(table, roles, rows),
        column_of_totals(sample, roles.get("counts", [])),
        some_queries_are_empty(rows),
        cut_texts_warning(sum(looks_cut(row.text) for row in rows), len(rows)),
        None if settings.several_choices else ticks_count_as_people(rows, platform),
    ]
    for suspicion in filter(None, suspicions):
        warn(f"{table.name}: {suspicion}")


def as_number(cell: object) -> float:
    """Raises ValueError for a word."""
    text = as_shown(cell).lower()
    return float({"true": "1", "false": "0", "": "0"}.get(text, text))


def votes_look_like_counts(sample: Table, columns: list[int]) -> str | None:
    """People's votes on a document tend to be alike. Its counts and marks differ, and add up to one total."""
    lines, keys = [], set()
    try:
        for cells in zip(*map(sample.column, columns), strict=True):
            items: list[object] = []
            for cell in map(decoded, cells):
                if isinstance(cell, dict):
                    keys |= set(map(str, cell))
                    items += cell.values()
                else:
                    items += as_list(cell, separated=False)
            lines.append([as_number(item) for item in items])
    except ValueError:
        return None
    lines = [numbers for numbers in lines if any(numbers)]
    if not any(len(numbers) > 1 for numbers in lines) or min(map(min, lines)) < 0:
        return None

    [(_, commonest)] = Counter(round(sum(numbers), 2) for numbers in lines).most_common(1)
    unlike = sum(len(set(numbers)) > 1 or len(numbers) == 1 for numbers in lines)
    most = 0.75 * len(sample.lines)
    adds_up = commonest >= max(most, 3) and unlike >= most
    names = names_of(sample, columns)
    are_words = bool(keys) and not any(map(str.isdigit, "".join(keys)))  # people's ids have digits in them
    is_tally = are_words and (max(map(max, lines)) > 10 or bool(re.search("(?i)count|dist|freq|tally", names[0])))
    if adds_up or is_tally:
        return (
            f"{listed(names, 3)} look like counts or marks for each label, yet are read as labels themselves. "
            "If they are counts or marks, give them as --count-columns"
        )
    return None


def row_of_totals(table: Table, roles: Roles, rows: list[Row]) -> str | None:
    """A row that has half of all the votes for every label is the sum of the others."""
    voted = [place for place, row in enumerate(rows) if row.votes and row.text.strip()]
    if "counts" not in roles or len(voted) < 4:
        return None
    place = max(voted, key=lambda place: len(rows[place].votes))
    others = Counter(label for i in voted if i != place for vote in rows[i].votes for label in vote.labels)
    if Counter(vote.label for vote in rows[place].votes) != others:
        return None
    column = roles["text"][0]
    rule = f"{names_of(table)[column]}={as_shown(table.lines[place].cells[column])}"
    return (
        f"the row {listed([rows[place].text])} has the sums of all the other rows' counts, yet is read as a document. "
        f"If it is a row of totals, give --skip {shlex.quote(rule) if len(rule) < 80 else 'COLUMN=VALUE'}"
    )


def column_of_totals(sample: Table, columns: list[int]) -> str | None:
    try:
        lines = [list(map(as_number, cells)) for cells in zip(*map(sample.column, columns), strict=True)]
    except ValueError:
        return None
    if len(columns) < 3 or sum(map(any, lines)) < 3:
        return None
    for place, name in enumerate(names_of(sample, columns)):
        if all(2 * counts[place] == sum(counts) for counts in lines):
            return (
                f"{name!r} is the sum of the other counts, yet is read as a label. "
                "If it is their total, leave it out of --count-columns"
            )
    return None


def list_for_a_text(sample: Table, roles: Roles, role: str) -> str | None:
    for column in roles.get(role, []):
        texts = (as_shown(cell) for cell in sample.column(column) if not isinstance(cell, list))
        if sum(bool(LIST_AS_TEXT.fullmatch(text)) for text in texts) > len(sample.lines) / 2:
            return (
                f"the {role} column {sample.header[column]!r} holds lists, such as of tokens, which are read with "
                f"their brackets and quotes. If another column has the plain {role}, give {dashed(SETTINGS[role])}"
            )
    return None


def different_things_merge(table: Table, sample: Table, unused: list[int], rows: list[Row]) -> str | None:
    """Rows of one query and text become one document. An unused id, or unused words, may say that they are not one."""
    has_annotators = any(vote.annotator for row in rows[:SAMPLE] for vote in row.votes)
    for column in unused:
        name, cells = table.header[column], list(map(as_shown, sample.column(column)))
        is_id = ID_NAME.search(name) and not ID_OF_A_VOTE.search(plain(name))
        is_wording = not has_annotators and all(re.search(r"[^\W\d]{2} +[^\W\d]", cell) for cell in cells)
        is_row_number = has_annotators and len(set(cells)) == len(cells)
        is_kind = (
            not has_annotators and 2 * len(set(cells)) <= len(cells) and all(re.match(r"[^\W\d]", c) for c in cells)
        )
        if not (is_id or is_wording or is_kind) or is_row_number or name.startswith("_"):
            continue
        values: dict[tuple[str, str], set[str]] = {}
        for row, cell in zip(rows, table.column(column), strict=True):
            if row.votes and row.text.strip():
                values.setdefault((row.query, squeeze(row.text)), set()).add(as_shown(cell))
        if merged := sum(len(found - {""}) > 1 for found in values.values()):
            return (
                f"{merged:,} documents are each merged from rows that have one text but differ in {name!r}. If that "
                "is the query, give --query-column; if it is the key to texts in another table, --join FILE; if it "
                f"says who voted, --annotator-column. If the rows are one document, --ignore-columns {name!r} says so"
            )
    return None


def votes_go_unused(sample: Table, votes: list[int], unused: list[int]) -> str | None:
    """As 'label' beside 'label2' and 'label3', or 'ann' and 'bo' beside their summary."""
    names = [plain(sample.header[column]) for column in votes]
    family = NUMBERED.fullmatch(names[0]) if names else None
    starts_late = family and not any(re.fullmatch(r"\D+(?<!\.)0*[01]", name) for name in names)
    others = [column for column in unused if family and starts_late and plain(sample.header[column]) == family[1]]

    def labels(column: int) -> set[str]:
        return {spell(as_shown(cell)[:200]) for cell in sample.column(column)} - {""}

    if len(votes) == 1 and not others:
        words = {label for label in labels(votes[0]) if label[0].isalpha()} - {"true", "false"}
        alike = [column for column in unused if len(labels(column)) > 1 and labels(column) <= words]
        others = alike if len(alike) > 1 else []
    if others:
        return f"{listed(names_of(sample, others), 3)} may hold votes too, but go unused. If so, give --vote-columns"
    return None


def some_queries_are_empty(rows: list[Row]) -> str | None:
    empty = [row for row in rows if not row.query and row.text.strip()]
    if empty and any(row.query for row in rows):
        return (
            f"{len(empty):,} rows have no query, though others have; the first is {empty[0].where}. If a merged cell "
            "stood for them all, fill it down; or give one --query"
        )
    return None


def ticks_count_as_people(rows: list[Row], platform: Platform) -> str | None:
    if platform.lists_are_ticks and (count := sum(len({vote.label for vote in row.votes}) > 1 for row in rows)):
        return (
            f"{count:,} rows list several labels, each of which is counted as a vote. In {platform.name}'s export they "
            f"are one person's choices: say what to do with {SEVERAL_CHOICES}"
        )
    return None
