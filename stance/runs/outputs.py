"""Files that the user asks us to write: checked before the work, and with users' text kept as text."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stance.data.formats.tables import is_data_file
from stance.errors import InputError
from stance.files import check_writable, replacing
from stance.options import AnyPath
from stance.runs.checkpoint import LOG

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def output_file(
    flag: str,
    name: AnyPath | None,
    suffixes: tuple[str, ...],
    sources: Sequence[AnyPath | None],
    folder: Path | None = None,
) -> Path | None:
    """Before the work: the file must be of a kind that we write, in a place that we can, and none of our inputs."""
    if name is None:
        return None
    path = Path(name)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{flag} {path}: give a file name that ends in {' or '.join(suffixes)}")
    check_writable(flag, path, path.parent)
    inputs = [Path(source) for source in sources if source] + ([folder / LOG] if folder else [])
    if is_data_file(path):
        inputs += [file for source in inputs if source.is_dir() for file in source.iterdir()]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{flag} {path} would overwrite the data or the checkpoint. Give another name")
    return path


def write_rows(path: Path, columns: list[str], rows: Iterable[Mapping[str, object]]) -> None:
    """As JSON Lines, whole; or as CSV, in these columns."""
    with (
        replacing(path) as scratch,
        open(scratch, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        if path.suffix.lower() != ".csv":
            file.writelines(json.dumps(row) + "\n" for row in rows)
            return
        file.write("\ufeff")  # the mark tells Excel that this is UTF-8
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([as_cell(row.get(column)) for column in columns] for row in rows)


def as_cell(value: object) -> object:
    """A spreadsheet runs a cell that begins with =, +, - or @. An apostrophe stops that; a number needs none."""
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) or NUMBER.fullmatch(value):
        return value
    # Where the list separator is a semicolon or a tab, a new cell begins after each one, and after a line break.
    return re.sub(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@])""", "'", value)
