"""A folder -> Rows: a file for each split or, where no name has a split in it, all its files as one data set."""

import re
import shlex
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from stance.console import InputError, listed, warn
from stance.data.formats.articles import files_under, folder_stream
from stance.data.formats.cells import SPLIT_NAMES
from stance.data.formats.columns import known_names
from stance.data.formats.copied_votes import each_vote_once
from stance.data.formats.corrections import is_corrected
from stance.data.formats.platforms import matching
from stance.data.formats.reading import read_file, read_rows, table_in
from stance.data.formats.records import json_records
from stance.data.formats.rows import Row, Source
from stance.data.formats.suffixes import PANDAS_SUFFIXES, TEXT_SUFFIXES, is_data_file, kind_of
from stance.files import how_to_convert, text_lines
from stance.settings import Reading


def splits_in(path: Path) -> set[str]:
    stem = Path(path.name.lower().removesuffix(".gz")).stem
    return {SPLIT_NAMES[word] for word in re.findall("[a-z]+", stem) if word in SPLIT_NAMES}


def files_to_read(folder: Path, settings: Reading) -> list[Path]:
    """Split files win over others; and among either, plain text wins over packed files, workbooks and Parquet."""
    joined = settings.join
    files = [path for path in sorted(folder.iterdir()) if is_data_file(path) and path.is_file()]
    files = [path for path in files if not path.name.startswith((".", "~$"))]
    if joined is not None and Path(joined).exists():
        files = [path for path in files if not path.samefile(joined)]
    if not files:
        convert = next((f". {way}" for way in map(how_to_convert, sorted(folder.iterdir())) if way), "")
        raise InputError(
            f"{folder} has no data files ({', '.join(TEXT_SUFFIXES + PANDAS_SUFFIXES)}). Give one file{convert}"
        )

    of_splits = [path for path in files if splits_in(path)] or files
    if is_corrected() and of_splits != files and is_named_for_a_person(of_splits, files, settings):
        of_splits = files
    chosen = [path for path in of_splits if path.suffix.lower() in TEXT_SUFFIXES] or of_splits
    if unnamed := [path.name for path in files if path not in of_splits]:
        warn(f"{folder}: {listed(unnamed, 5)} not read, as the name has none of the words train, val and test")
    if other_kind := [path.name for path in of_splits if path not in chosen]:
        warn(f"{folder}: {listed(other_kind, 5)} not read beside {chosen[0].name}. To read all, save them as one kind")
    return chosen


def is_named_for_a_person(of_splits: list[Path], files: list[Path], settings: Reading) -> bool:
    """As doccano's user 'test' is: no file is for training, and its texts are those of the other files."""
    if any("train" in splits_in(path) for path in of_splits):
        return False
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        texts = {path: {row.text for row in read_file(path, settings).rows if row.votes} for path in files}
        others = set().union(*(own for path, own in texts.items() if path not in of_splits))
        return all(2 * len(texts[path] & others) > len(texts[path]) for path in of_splits)
    return False


def has_a_file_for_each_record(folder: Path, settings: Reading) -> bool:
    """By its first few JSON files, of which a table would hold several records."""
    if any(is_data_file(path) and kind_of(path) != ".json" for path in folder.iterdir()):
        return False
    paths = list(islice((folder / place for place in files_under(str(folder)) if kind_of(Path(place)) == ".json"), 4))
    if len(paths) < 2 or (len(paths) < 4 and any(map(splits_in, paths))):
        return False
    for path in paths:
        with suppress(InputError):
            values = json_records(
                str(path),
                partial(text_lines, path, settings.encoding),
                settings.encoding,
                known_names(settings),
                settings.records,
            )()
            if sum(not value.reason for value in values) > 1:
                return False
    return True


def read_folder(folder: Path, settings: Reading, optional: Collection[str]) -> Source:
    if is_corrected() and has_a_file_for_each_record(folder, settings):
        table = folder_stream(folder, settings.encoding, known_names(settings), settings.records).whole()
        return read_rows(replace(table, hidden=frozenset(matching(table, "file|folder"))), settings, optional)
    files = files_to_read(folder, settings)
    if not all(map(splits_in, files)):
        people = {path: Path(path.name.removesuffix(".gz")).stem if len(files) > 1 else "" for path in files}
        tables = dict(zip(files, (table_in(path, settings) for path in files), strict=True))
        once = each_vote_once(list(tables.values()), settings) if is_corrected() else tables.values()
        sources = {
            p: read_rows(table, settings, optional, person=people[p]) for p, table in zip(files, once, strict=True)
        }
        emptied = [path for path, table in zip(files, once, strict=True) if table is not tables[path]]
        warn_of_files_without_votes({path: sources[path] for path in files if path not in emptied}, "")
        return combined(sources, [row._replace(file=path.name) for path in files for row in sources[path].rows])

    by_split: dict[str, Path] = {}
    for path in files:
        split, *others = splits_in(path)
        if others or split in by_split:
            raise InputError(
                f"{folder}: cannot tell which split {path.name} is. Keep one file for each split there, or give one "
                "file. If one of them has the texts and another the votes, give the one with the texts as --join FILE"
            )
        by_split[split] = path
    return read_split_files(by_split, settings, optional)


def read_split_files(files: dict[str, Path], settings: Reading, optional: Collection[str] = ()) -> Source:
    sources = {}
    for split, path in files.items():
        # A shared task's test file has no votes.
        may_lack = (
            ("vote_columns", "count_columns", "annotator_column", "columns_are_annotators")
            if split == "test" and len(files) > 1
            else ()
        )
        sources[path] = read_file(path, settings, (*optional, *may_lack))
    warn_of_files_without_votes(sources, ", and a split that is missing is drawn from the training file")

    uses = Counter(id for source in sources.values() for id in {row.id for row in source.rows if row.id})
    rows = [
        row._replace(split=split, id=f"{split}-{row.id}" if uses[row.id] > 1 else row.id, file=path.name)
        for split, path in files.items()
        for row in sources[path].rows
    ]
    return combined(sources, rows)


def warn_of_files_without_votes(sources: dict[Path, Source], consequence: str) -> None:
    labels = {path: {vote.label for row in source.rows for vote in row.votes} for path, source in sources.items()}
    uses = Counter(label for found in labels.values() for label in found)
    for path, found in labels.items():
        if uses and not found:
            warn(
                f"{path} has no votes, so it is neither trained on nor scored{consequence}. "
                "If it has some, name them with --vote-columns"
            )
        elif len(found) == 1 and len(uses) > 2 and uses[min(found)] == 1 and len(sources[path].rows) > 2:
            warn(
                f"{path} has only the label {listed(found)}, which no other file has. "
                f"If it stands for a hidden label, give --map-labels {shlex.quote(min(found) + '=')}"
            )


def combined(sources: dict[Path, Source], rows: list[Row]) -> Source:
    return Source(
        rows,
        columns={file: names for source in sources.values() for file, names in source.columns.items()},
        platform=max(source.platform for source in sources.values()),
        skipped_by=frozenset().union(*(source.skipped_by for source in sources.values())),
    )
