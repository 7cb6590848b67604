"""The one stream of rows, for training, labelling and findings: any data -> a Table -> its columns' roles -> rows."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stance.console import InputError, listed, warn
from stance.paper.documents import Vote
from stance.settings import MAX_CHARACTERS, Dataset, Reading
from stance.tables import (
    BLANK,
    SKIPPED,
    SPLIT_NAMES,
    Columns,
    Line,
    Table,
    as_shown,
    formats,
    options,
    plain,
    record_table,
    text_lines,
)
from stance.tables.columns import (
    NAMES,
    TEXT_ROLES,
    VOTE_LISTS,
    as_object,
    called,
    check_not_rounded,
    find_columns,
    flagged_roles,
    known_names,
    matching,
    named,
    names_of,
    with_fields,
)
from stance.tables.formats import ARTICLE_SUFFIXES, JSON_SUFFIXES, how_to_convert, kind_of
from stance.tables.named_sets import named_table
from stance.tables.platforms import WHOLE_TWEETS, label_studio_table, platform_of
from stance.tables.rows import RowReader, Source, is_named_set
from stance.tables.sheets import VOTED_AT, answers_in, each_vote_once, is_sheet
from stance.tables.votes import VoteReader, answer_of, repeats_labels
from stance.tables.writing import columns_of

FOR_VOTES = ("vote_columns", "count_columns", "annotator_column", "columns_are_annotators")


def open_table(data: Any, settings: Reading, more_known: Collection[str] = (), whole: bool = False) -> Table:
    """With --records and --join applied. It is read as it is needed or, if `whole`, into memory.

    `more_known` has plain names by which to tell a header from the title lines above it.
    """
    if is_named_set(data) or (data is None and whole):
        table = named_table(data, with_votes=whole)
    elif is_folder(data):
        table = articles_table(Path(data), settings)
    else:
        known = known_names(settings).union(more_known)
        if isinstance(data, str | Path) and kind_of(data) in ARTICLE_SUFFIXES:
            check_is_one_article(Path(data), "".join(islice(text_lines(Path(data), settings.encoding), 2000)))
        table = formats.table_of(data, settings.encoding, known, settings.records, whole)
    if "data" in table.header:
        table = label_studio_table(table, settings)
    if settings.join is not None:
        table = options.joined(table, settings)
    return table.with_lines(table.rows()) if whole else streamed(table)


def streamed(table: Table) -> Table:
    """Empty lines at the end of a file hold no row's place. Two rows that add up to one are warned of, once."""
    width = len(table.header)
    looks_for_breaks = width > 1

    def rows() -> Iterator[Line]:
        nonlocal looks_for_breaks
        blanks, before = [], Line(0, "", [], BLANK)
        for line in table.rows():
            add_up = (before.length or width) + (line.length or width) == width + 1
            if add_up and looks_for_breaks and not (before.reason or line.reason):
                warn(
                    f"{before.where} and the next line look like one row, broken by a line break or a bare carriage "
                    "return. They are read as two, as any others are. Put quotes around such a text"
                )
                looks_for_breaks = False
            before = line
            if line.reason == BLANK:
                blanks.append(line)
                continue
            while blanks:
                yield blanks.pop(0)
            yield line

    return replace(table, rows=rows)


class Pair(NamedTuple):
    where: str
    cells: list[Any]  # the input's own
    query: str
    text: str
    reason: str  # why it cannot be used


class Pairs:
    """Every row's query and text, in order, each time that it is iterated.

    The settings in `optional` apply only where they fit. Only `with_votes` do other columns than those get roles.
    """

    def __init__(self, data: Any, settings: Reading, optional: Collection[str] = (), with_votes: bool = False) -> None:
        table = data if isinstance(data, Table) else open_table(data, settings)
        if all(line.reason for line in table.rows()):
            problems = (line.problem for line in table.rows() if line.problem)
            raise InputError(next(problems, f"{table.name} holds no rows"))
        self.header, self.platform, self.why_not_text = table.header, platform_of(table), ""

        table, skipped_by = options.skipping(table, settings.skip or [], required="skip" not in optional)
        ignored = settings.ignore_columns or []
        table = table.hiding(named(table, ignored, "ignored", required=False))
        table, settings = options.without_machines(table, settings)
        if self.platform.unpack and with_votes:
            table, settings = self.platform.unpack(table, settings)
        for column in matching(table, self.platform.nested):
            fields = {f"{table.header[column]}.{key}": None for cell in table.column(column) for key in as_object(cell)}
            table = with_fields(table, fields)
        hidden = named(table, ignored, "ignored", required="ignore_columns" not in optional)  # some are new by now
        table, flagged = flagged_roles(table.hiding(hidden), settings, optional)

        wanted = [*NAMES, "votes"] if with_votes else [*TEXT_ROLES]
        if settings.query is not None and "query" not in optional:
            wanted.remove("query")
        self.roles = find_columns(table, flagged, wanted, self.platform.readings)
        self.table, self.settings, self.set_aside = table, settings, {"skipped by": skipped_by, "ignored": hidden}
        whole_tweets = [column for column in matching(table, WHOLE_TWEETS) if column not in table.hidden]
        self.reader = RowReader(table, self.roles, settings, whole_tweets)

    @property
    def columns(self) -> Columns:
        return {self.table.name: {role: names_of(self.table, columns) for role, columns in self.roles.items()}}

    def __iter__(self) -> Iterator[Pair]:
        width = len(self.header)
        for _, where, cells, reason, _, _ in self.table.rows():
            query, text = self.reader.only_query, ""
            try:
                if not reason:
                    query, text = self.reader.query_and_text(cells)
                    reason = "too-long" if len(text) > MAX_CHARACTERS else "" if text.strip() else "no-text"
            except InputError as error:
                reason, self.why_not_text = "not-text", self.why_not_text or f"{where}: {error}"
            yield Pair(where, cells[:width], query, text, reason)


def read_rows(table: Table, settings: Reading, optional: Collection[str] = (), voter: str = "") -> Source:
    """With their votes. `voter` voted, unless the table says who did."""
    pairs = Pairs(table, settings, optional, with_votes=True)
    table, roles, settings, platform = pairs.table, pairs.roles, pairs.settings, pairs.platform
    columns = roles.get("votes", [])
    machines = {column: name for name in settings.machines or [] for column in called(table, name)}
    if settings.columns_are_annotators and (len(columns) + len(machines) < 2 or "annotator" in roles):
        if "columns_are_annotators" not in optional:
            raise InputError(
                f"{table.name}: --columns-are-annotators needs two or more --vote-columns, and no column of names"
            )
        settings = replace(settings, columns_are_annotators=False)
    for column in roles.get("id", []) + roles.get("annotator", []):
        name = table.header[column]
        check_not_rounded(table.column(column), name, f"; or do without: --ignore-columns {name!r}")

    is_list = len(columns) == 1 and (plain(table.header[columns[0]]) in VOTE_LISTS or repeats_labels(table, columns[0]))
    names, no_votes = names_of(table, columns), platform.no_vote_tests(table, columns)
    reader = VoteReader(
        table, roles, settings, names, is_list, voter, platform.lists_are_ticks, platform.any_cell_is_a_mark
    )
    needed = max(min(roles[role]) for role in ("text", "query", "votes") if role in roles)

    def votes_of(line: Line) -> tuple[tuple[Vote, ...], str]:
        if 0 < line.length <= needed:  # a row may stop before its last votes, but no sooner
            raise InputError(
                f"the row ends before the column {table.header[needed]!r}. "
                "Complete or remove it, and put quotes around a text that holds a line break"
            )
        for column, pattern, reason in no_votes:
            if pattern.fullmatch(as_shown(line.cells[column])):
                return (), reason
        votes = reader.votes(line.cells) + [answer_of(name, line.cells[column]) for column, name in machines.items()]
        return tuple(vote for vote in votes if vote.label), ""

    rows = pairs.reader.rows(votes_of)
    roles |= pairs.set_aside | {"machines": list(machines), "status": sorted({column for column, _, _ in no_votes})}
    roles["unused"] = sorted(set(range(len(table.header))).difference(table.hidden, *roles.values()))
    options.warn_of_doubts(table, roles, [row for row in rows if row.no_vote != SKIPPED], platform.lists_are_ticks)
    return Source(rows, pairs.columns, {})


def read_source(settings: Dataset, optional: Collection[str]) -> Source:
    """All that --data names. Each file of a folder may have its own layout."""
    files = tables_in(Path(settings.data), settings) if is_folder(settings.data) else {}
    tables = each_vote_once([open_table(path, settings, whole=True) for path in files], settings)
    if files:
        source = read_folder(files, tables, settings, optional)
    else:
        tables = [open_table(settings.data, settings, whole=True)]
        source = read_rows(tables[0], settings, optional)
    if settings.data is None:  # nobody chose the sample's columns, so they are not shown
        source.columns.clear()
    if settings.skip and "skip" not in optional:
        options.warn_of_idle_rules(tables, settings.skip)
    for name, table in zip([path.name for path in files] or [""], tables, strict=True):
        source.notes.update({(name, own.line.number): (own.coder, own.note) for own in answers_in(table)})
    return source._replace(is_sheet=all(map(is_sheet, tables)))


def is_folder(data: object) -> bool:
    return isinstance(data, str | os.PathLike) and os.path.isdir(data) and not is_named_set(data)


def read_folder(
    files: dict[Path, str | None], tables: list[Table], settings: Reading, optional: Collection[str]
) -> Source:
    """`files` has each one's split. A file with none may be one person's votes."""
    sources = []
    for (path, split), table in zip(files.items(), tables, strict=True):
        is_one_of_several = len(files) > 1
        may_lack = FOR_VOTES if split == "test" and is_one_of_several else ()  # as a shared task's test file does
        voter = Path(path.name.removesuffix(".gz")).stem if is_one_of_several and not split else ""
        sources.append(read_rows(table, settings, [*optional, *may_lack], voter))

    has_votes = [any(row.votes for row in source.rows) for source in sources]
    uses, rows = Counter(id for source in sources for id in {row.id for row in source.rows} - {""}), []
    for (path, split), table, source, is_voted in zip(files.items(), tables, sources, has_votes, strict=True):
        if any(has_votes) and not is_voted and not is_sheet(table):  # a sheet's may all have been copies
            warn(f"{path} has no votes, so it is neither trained on nor scored. If it has some, give --vote-columns")
        for row in source.rows:
            id = f"{split}-{row.id}" if split and uses[row.id] > 1 else row.id
            rows.append(row._replace(id=id, split=split or row.split, file=path.name))
    return Source(rows, {file: roles for source in sources for file, roles in source.columns.items()}, {})


def splits_in(path: Path) -> set[str]:
    return {SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.name.lower()) if word in SPLIT_NAMES}


def tables_in(folder: Path, settings: Reading) -> dict[Path, str | None]:
    """Its data files, with the split that each is named for. None at all, where each holds one record or article."""
    files = list(filter(formats.is_data_file, files_under(folder)))
    kinds = {kind_of(path) for path in files if path.parent == folder}
    may_be_records = kinds <= {".json"} and (len(files) > 3 or not any(map(splits_in, files))) and len(files) != 1
    if may_be_records and all(len(list(islice(records_of(path, settings), 2))) < 2 for path in files[:4]):
        return {}
    files = [path for path in files if path.parent == folder and path.resolve() != Path(settings.join or "").resolve()]
    if not files:
        raise InputError(f"{folder} has no data files of its own. Give a file, or the folder that holds them")

    # Without a file for training, one that is called 'test' beside others is a person's, as in doccano.
    has_splits = all(map(splits_in, files)) or any("train" in splits_in(path) for path in files)
    has_splits = has_splits and VOTED_AT not in columns_of(files[0])  # coders may be called Val and Dev
    chosen = [path for path in files if splits_in(path) or not has_splits]
    chosen = [path for path in chosen if path.suffix.lower() in formats.TEXT_SUFFIXES] or chosen
    if unread := [path.name for path in files if path not in chosen]:
        warn(
            f"{folder}: {listed(unread, 5)} not read beside {chosen[0].name}. To read all, save them as one kind, with "
            "train, val or test in every name or in none"
        )
    splits: dict[Path, str | None] = {}
    for path in chosen:
        split, *others = splits_in(path) if has_splits else [None]
        if others or (split and split in splits.values()):
            raise InputError(
                f"{folder}: cannot tell which split {path.name} is. Keep one file for each split there, or give one "
                "file. If one of them has the texts and another the votes, give the one with the texts as --join FILE"
            )
        splits[path] = split
    return splits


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
        text = formats.read_text(path, settings.encoding)
        check_is_one_article(path, text)
        return iter([Line(1, str(path), [{"file": None, "folder": None, "text": text}])])
    lines = partial(text_lines, path, settings.encoding)
    return (
        line
        for line in formats.json_records(str(path), lines, known_names(settings), settings.records)()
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


def check_is_one_article(path: Path, text: str) -> None:
    if len(re.findall(r"(?m)^ *(\d+ of \d+ DOCUMENTS|End of Document) *$", text)) > 1:
        raise InputError(
            f"{path} is a Nexis download of many articles. Save each article as a .txt file, or make a CSV of them, "
            "as R's LexisNexisTools does"
        )
