"""A folder -> Rows: a file for each split or, where no name has a split in it, all its files as one data set."""

import re
import shlex
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from stance.config import Reading
from stance.data.formats.cells import SPLIT_NAMES
from stance.data.formats.reading import read_file
from stance.data.formats.rows import Row, Source
from stance.data.formats.suffixes import PANDAS_SUFFIXES, TEXT_SUFFIXES, is_data_file
from stance.errors import InputError, listed, warn


def splits_in(path: Path) -> set[str]:
    stem = Path(path.name.lower().removesuffix(".gz")).stem
    return {SPLIT_NAMES[word] for word in re.findall("[a-z]+", stem) if word in SPLIT_NAMES}


def files_to_read(folder: Path, joined: str | None) -> list[Path]:
    """Split files win over others; and among either, plain text wins over packed files, workbooks and Parquet."""
    files = [path for path in sorted(folder.iterdir()) if is_data_file(path) and path.is_file()]
    files = [path for path in files if not path.name.startswith((".", "~$"))]
    if joined is not None and Path(joined).exists():
        files = [path for path in files if not path.samefile(joined)]
    if not files:
        raise InputError(f"{folder} has no data files ({', '.join(TEXT_SUFFIXES + PANDAS_SUFFIXES)}). Give one file")

    of_splits = [path for path in files if splits_in(path)] or files
    chosen = [path for path in of_splits if path.suffix.lower() in TEXT_SUFFIXES] or of_splits
    if unnamed := [path.name for path in files if path not in of_splits]:
        warn(f"{folder}: {listed(unnamed, 5)} not read, as the name has none of the words train, val and test")
    if other_kind := [path.name for path in of_splits if path not in chosen]:
        warn(f"{folder}: {listed(other_kind, 5)} not read beside {chosen[0].name}. To read all, save them as one kind")
    return chosen


def read_folder(folder: Path, settings: Reading, optional: Collection[str]) -> Source:
    files = files_to_read(folder, settings.join)
    if not splits_in(files[0]):
        people = {path: Path(path.name.removesuffix(".gz")).stem if len(files) > 1 else "" for path in files}
        sources = {path: read_file(path, settings, optional, person=people[path]) for path in files}
        warn_of_files_without_votes(sources, "")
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
