"""A file, or a folder of split files -> Rows."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from stance.config import Settings
from stance.data.formats.cells import SPLIT_NAMES, as_label, as_list, as_split, as_text
from stance.data.formats.columns import VOTE_LISTS, find_columns, known_names, plain
from stance.data.formats.delimited import read_delimited
from stance.data.formats.records import read_records
from stance.data.formats.rows import Row, Source, Table, Vote, squeeze
from stance.errors import InputError, listed, warn
from stance.files import read_text

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
DATA_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")


def read_table(path: Path, settings: Settings) -> Table:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip"):
        raise InputError(f"{path}: {path.suffix} files are not read. Save the data as CSV (UTF-8) or JSON Lines")
    text = read_text(path, settings.encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    if path.suffix.lower() in JSON_SUFFIXES or re.match(r"\s*[\[\s]*\{", text[:1000]):
        return read_records(text, str(path))
    return read_delimited(text, str(path), known_names(settings))


def read_file(path: Path, settings: Settings, strict: bool = True) -> Source:
    return read_rows(read_table(path, settings), settings, strict)


def read_rows(table: Table, settings: Settings, strict: bool = True) -> Source:
    columns = find_columns(table, settings, strict)
    if not table.rows:
        raise InputError(f"{table.name} has a header and no rows")
    rows = []
    for where, cells in table.rows:
        try:
            rows.append(read_row(where, cells, table.header, columns, settings.query or ""))
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
    unused = sorted(set(range(len(table.header))) - {i for taken in columns.values() for i in taken})
    names = {role: [table.header[i] for i in taken] for role, taken in (columns | {"unused": unused}).items()}
    return Source(rows, {table.name: names})


def read_row(where: str, cells: list[Any], header: list[str], columns: dict[str, list[int]], query: str) -> Row:
    # A row may stop before its last votes. One that stops sooner is cut off, or broken over two lines.
    for role in ("text", "query", "votes"):
        if role in columns and min(columns[role]) >= len(cells):
            raise InputError(
                f"the row ends before the column {header[min(columns[role])]!r}. "
                "Complete or remove it, and put quotes around a text that holds a line break"
            )
    cells = cells + [None] * (len(header) - len(cells))
    cell = {role: cells[taken[0]] for role, taken in columns.items()}

    votes: list[Vote] = []
    for i in columns.get("votes", []):
        if isinstance(cells[i], dict):
            votes += [Vote(as_label(label), as_text(person).strip()) for person, label in cells[i].items()]
        else:
            is_list = len(columns["votes"]) == 1 and plain(header[i]) in VOTE_LISTS
            votes += [Vote(as_label(label)) for label in as_list(cells[i], separated=is_list)]
    people = [as_text(person).strip() for person in as_list(cell.get("annotator"), separated=len(votes) > 1)]
    if any(people) and any(vote.label and not vote.annotator for vote in votes):
        if len(people) != len(votes):
            raise InputError(f"it has {len(votes)} votes and {len(people)} annotators; give one for each vote")
        votes = [Vote(vote.label, person) for vote, person in zip(votes, people, strict=True)]

    title, text = as_text(cell.get("title")).strip(), as_text(cell["text"])
    return Row(
        id=as_text(cell.get("id")).strip(),
        query=squeeze(as_text(cell.get("query", query))),
        text=f"{title}\n\n{text}" if title and text.strip() else text,
        votes=tuple(vote for vote in votes if vote.label),
        split=as_split(cell.get("split")),
        where=where,
        rejected=as_text(cell.get("status")).strip().lower() == "rejected",
    )


def split_files(folder: Path) -> dict[str, Path]:
    """Split -> the file that has it as a word of its name."""
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() not in DATA_SUFFIXES or path.name.startswith((".", "~$")):
            continue
        splits = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in SPLIT_NAMES}
        if len(splits) > 1 or splits & files.keys():
            raise InputError(f"{folder}: cannot tell which split {path.name} is. Keep one file for each split there")
        if splits:
            files[splits.pop()] = path
        else:
            warn(f"{path} is not read: its name has none of the words train, val and test")
    if not files:
        raise InputError(
            f"{folder} has no files such as train.csv, val.csv and test.csv (or {listed(DATA_SUFFIXES)}). "
            "Rename them, or give one file"
        )
    return files


def read_split_files(files: dict[str, Path], settings: Settings, strict: bool = True) -> Source:
    sources = {split: read_file(path, settings, strict) for split, path in files.items()}
    uses = Counter(id for source in sources.values() for id in {row.id for row in source.rows if row.id})
    rows = [
        replace(row, split=split, id=f"{split}-{row.id}" if uses[row.id] > 1 else row.id)
        for split, source in sources.items()
        for row in source.rows
    ]
    return Source(rows, {file: names for source in sources.values() for file, names in source.columns.items()})
