"""Data in several files: a folder of articles, of splits or of people's votes; --join; and a table of annotators."""

import glob
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from stance.console import InputError, listed, warn
from stance.paper.documents import squeeze
from stance.settings import Dataset, Reading
from stance.tables import (
    BLANK,
    NO_MATCH,
    SPLIT_NAMES,
    Line,
    Table,
    as_key,
    check_not_rounded,
    plain,
    record_table,
    spell,
    text_lines,
)
from stance.tables.columns import matching, names_of, usual_role
from stance.tables.formats import (
    ARTICLE_SUFFIXES,
    JSON_SUFFIXES,
    TEXT_SUFFIXES,
    check_is_one_article,
    how_to_convert,
    is_data_file,
    json_records,
    kind_of,
    read_text,
    table_of,
)
from stance.tables.options import called, known_names, named
from stance.tables.sheets import VOTED_AT, is_sheet
from stance.tables.votes import Row
from stance.tables.writing import columns_of, from_cell

MAX_GROUPS = 200
# A shared task's test file has no votes.
FOR_VOTES = ("vote_columns", "count_columns", "annotator_column", "columns_are_annotators")


def files_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """In order. A linked folder is followed, unless it leads back up."""
    above |= {folder.resolve()}
    for path in (folder / name for name in sorted(os.listdir(folder)) if not name.startswith((".", "~$"))):
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from files_under(path, above)


def records_of(path: Path, settings: Reading) -> Iterator[Line]:
    """A plain text is one record."""
    if kind_of(path) in ARTICLE_SUFFIXES:
        text = read_text(path, settings.encoding)
        check_is_one_article(path, text)
        return iter([Line(1, str(path), [{"file": None, "folder": None, "text": text}])])
    lines = partial(text_lines, path, settings.encoding)
    return (
        line
        for line in json_records(str(path), lines, known_names(settings), settings.records)()
        if line.reason != BLANK
    )


def articles_table(folder: Path, settings: Reading) -> Table:
    """Of its plain texts or its JSON, whichever it has more files of. A record also says where it is from."""
    files = list(files_under(folder))
    paths = max(
        ([path for path in files if kind_of(path) in own] for own in (ARTICLE_SUFFIXES, JSON_SUFFIXES)), key=len
    )
    others = sorted(set(files) - set(paths))
    if not paths:
        raise InputError(f"{folder} has no data files or articles. {how_to_convert(others) or 'Give one file'}")
    if others:
        warn(f"{folder}: {listed((path.name for path in others), 3)} not read. {how_to_convert(others)}".rstrip(". "))

    def records() -> Iterator[Line]:
        lines = ((path.relative_to(folder).as_posix(), line) for path in paths for line in records_of(path, settings))
        for number, (place, line) in enumerate(lines, 1):
            if isinstance(record := line.cells[0], dict):
                record |= {
                    "file": record.get("file") or place,
                    "folder": record.get("folder") or os.path.dirname(place),
                }
            yield line._replace(number=number)

    return record_table(str(folder), records)


def file_or_folder(data: Any, settings: Reading, more_known: Collection[str], whole: bool) -> Table:
    """Or rows in memory."""
    if isinstance(data, str | os.PathLike) and os.path.isdir(data):
        table = articles_table(Path(data), settings)
        return table.hiding(matching(table, "file|folder")) if whole else table
    return table_of(data, settings.encoding, known_names(settings).union(more_known), settings.records, whole)


class Part(NamedTuple):
    """What is read as one table."""

    data: object
    file: str = ""  # its name, in a folder
    split: str | None = None
    voter: str = ""  # who voted, unless the table says
    optional: tuple[str, ...] = ()  # settings that may not fit it


def splits_in(path: Path) -> set[str]:
    return {SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.name.lower()) if word in SPLIT_NAMES}


def parts_of_folder(settings: Dataset) -> list[Part]:
    """A file for each split; or files that are one data set; or, where each holds one record, the folder as a whole."""
    folder = Path(settings.data)
    files = [path for path in files_under(folder) if is_data_file(path)]
    kinds = {kind_of(path) for path in files if path.parent == folder}
    are_splits = len(files) < 4 and any(map(splits_in, files))
    may_be_records = kinds <= {".json"} and not are_splits and len(files) > 1
    if may_be_records and all(len(list(islice(records_of(path, settings), 2))) < 2 for path in files[:4]):
        return [Part(folder)]
    joined = Path(settings.join or "").resolve()
    files = [path for path in files if path.parent == folder and path.resolve() != joined]
    if not files:
        raise InputError(f"{folder} has no data files. {how_to_convert(files_under(folder)) or 'Give one file'}")

    # Without a file for training, one that is called 'test' beside others is a person's, as in doccano.
    has_splits = all(map(splits_in, files)) or any("train" in splits_in(path) for path in files)
    has_splits = has_splits and VOTED_AT not in columns_of(files[0])  # coders may be called Val and Dev
    chosen = [path for path in files if splits_in(path) or not has_splits]
    chosen = [path for path in chosen if path.suffix.lower() in TEXT_SUFFIXES] or chosen
    if unread := [path.name for path in files if path not in chosen]:
        warn(
            f"{folder}: {listed(unread, 5)} not read beside {chosen[0].name}. To read all, save them as one kind, with "
            "train, val or test in every name or in none"
        )
    if not has_splits:
        return [Part(p, p.name, voter=Path(p.name.removesuffix(".gz")).stem * (len(chosen) > 1)) for p in chosen]

    parts: dict[str, Part] = {}
    for path in chosen:
        split, *others = splits_in(path)
        if others or split in parts:
            raise InputError(
                f"{folder}: cannot tell which split {path.name} is. Keep one file for each split there, or give one "
                "file. If one of them has the texts and another the votes, give the one with the texts as --join FILE"
            )
        parts[split] = Part(path, path.name, split, optional=FOR_VOTES if split == "test" and chosen[1:] else ())
    return list(parts.values())


def rows_of_parts(parts: list[Part], tables: list[Table], rows: list[list[Row]]) -> list[Row]:
    """Each part's rows -> all. An id that repeats across splits gets the split as a prefix."""
    uses, together = Counter(id for own in rows for id in {row.id for row in own} - {""}), []
    has_votes = [any(row.votes for row in own) for own in rows]
    for part, table, own, is_voted in zip(parts, tables, rows, has_votes, strict=True):
        if any(has_votes) and not is_voted and not is_sheet(table):  # a sheet's may all have been copies
            warn(
                f"{part.data} has no votes, so it is neither trained on nor scored. If it has some, give --vote-columns"
            )
        for row in own:
            id = f"{part.split}-{row.id}" if part.split and uses[row.id] > 1 else row.id
            together.append(row._replace(id=id, split=part.split or row.split, file=part.file))
    return together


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
