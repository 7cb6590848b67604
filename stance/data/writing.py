"""Files that the user asks us to write: checked before the work, and with users' text kept as text."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stance.data.formats.own_sheet import CELL_START, FORMULA
from stance.data.formats.suffixes import is_data_file
from stance.errors import InputError
from stance.files import check_writable, replacing
from stance.options import AnyPath

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def output_file(
    flag: str,
    name: AnyPath | None,
    suffixes: tuple[str, ...],
    sources: Sequence[AnyPath | None],
) -> Path | None:
    """Before the work: the file must be of a kind that we write, in a place that we can, and none of our inputs."""
    if name is None:
        return None
    path = Path(name)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{flag} {path}: give a file name that ends in {' or '.join(suffixes)}")
    check_writable(flag, path, path.parent)
    inputs = [Path(source) for source in sources if source]
    if is_data_file(path):
        inputs += [file for source in inputs if source.is_dir() for file in source.iterdir()]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{flag} {path} would overwrite the data or the checkpoint. Give another name")
    return path


def write_rows(path: Path, columns: list[str], rows: Iterable[Mapping[str, object]]) -> None:
    with replacing(path) as scratch, open(scratch, "wb") as file:
        file.write(opening_of(path, columns))
        file.writelines(encoded_row(path, columns, row) for row in rows)


def opening_of(path: Path, columns: list[str]) -> bytes:
    """The mark before a CSV file's header tells Excel that it is UTF-8."""
    return codecs.BOM_UTF8 + csv_line(columns) if path.suffix.lower() == ".csv" else b""


def encoded_row(path: Path, columns: list[str], row: Mapping[str, object]) -> bytes:
    """As JSON Lines, whole; or as CSV, in these columns."""
    if path.suffix.lower() == ".csv":
        return csv_line(row.get(column) for column in columns)
    return json.dumps(row, default=str).encode() + b"\n"  # a DataFrame may hold dates


def csv_line(values: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(as_cell, values))
    return line.getvalue().encode(errors="backslashreplace")


def as_cell(value: object) -> object:
    """A spreadsheet runs a cell that begins with =, +, - or @. An apostrophe stops that; a number needs none."""
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if not isinstance(value, str) or NUMBER.fullmatch(value):
        return value
    return re.sub(CELL_START + FORMULA, "'", value)
