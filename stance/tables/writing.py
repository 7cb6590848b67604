"""Files that the user asks us to write: checked before the work, and with users' text kept as text."""

import codecs
import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stance.console import InputError, warn
from stance.files import check_writable, read_json, replacing, sha256_of, write_json
from stance.settings import AnyPath
from stance.tables.formats import is_data_file

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
FORMULA = r"""(?=[\s"']*[=+\-@])"""  # a spreadsheet runs such a cell, unless an apostrophe stands before it


def output_file(
    flag: str,
    name: AnyPath | None,
    suffixes: tuple[str, ...],
    sources: Sequence[AnyPath | None],
    is_earlier_output: Callable[[Path], bool] | None = None,
) -> Path | None:
    """Before the work: the file must be of a kind that we write, in a place that we can, and none of our inputs.

    With `is_earlier_output`, it replaces only a file of its own kind.
    """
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
    if is_earlier_output and path.exists() and path.stat().st_size and not is_earlier_output(path):
        raise InputError(
            f"{flag} {path} exists, and may hold votes or other work that would be lost. Give another name"
        )
    return path


def columns_of(path: Path) -> list[str]:
    """By its first line, if that is as we write it."""
    with open(path, encoding="utf-8-sig", errors="replace") as file, suppress(ValueError, TypeError, csv.Error):
        return next(csv.reader(file), []) if path.suffix.lower() == ".csv" else list({**json.loads(file.readline())})
    return []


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
    """All text is in quotes, so that a semicolon, a tab or a line break in it begins no cell, and so no formula."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(as_cell, values))
    return line.getvalue().encode(errors="backslashreplace")


def as_cell(value: object) -> object:
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) and not NUMBER.fullmatch(value) else value


def from_cell(text: str) -> str:
    """Without that apostrophe. Stored files have one after a semicolon, a tab or a line break too."""
    return re.sub(rf"(?:^|(?<=[;\t\r\n]))'{FORMULA}", "", text) if "'" in text else text


def receipt_of(out: Path) -> Path:
    return out.with_name(f".{out.name}.stance")


def write_for_review(
    path: Path, columns: list[str], rows: Iterable[Mapping[str, object]], may_go_beside: bool = False
) -> None:
    """People write notes and votes in such a file. A hidden one says what we last wrote, so that theirs is known."""
    content = opening_of(path, columns) + b"".join(encoded_row(path, columns, row) for row in rows)
    earlier = path.read_bytes() if path.is_file() else b""
    if earlier not in (b"", content) and not is_as_written(path):
        if not receipt_of(path).exists() and columns_of(path) == columns:  # perhaps an older release's
            kept = path.replace(unused_name(path))
            warn(f"{path} was there already, and may hold notes or votes. It is kept as {kept}")
        elif may_go_beside:
            theirs, path = path, unused_name(path, content)
            warn(f"{theirs} has been edited, and stays as it is. The new rows are in {path}")
        else:
            raise InputError(
                f"{path} exists, and may hold notes or votes: it is not as it was written. Give another name"
            )
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    write_json(receipt_of(path), {"sha256": sha256_of(path)})


def is_as_written(path: Path) -> bool:
    with suppress(InputError, OSError):
        return read_json(receipt_of(path)).get("sha256") == sha256_of(path)
    return False


def unused_name(path: Path, content: bytes | None = None) -> Path:
    """Or one that holds this very content."""
    names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in names if not name.exists() or (name.is_file() and name.read_bytes() == content))
