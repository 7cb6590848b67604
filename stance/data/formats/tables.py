"""A file of any kind -> a Table."""

import re
from pathlib import Path

from stance.data.formats.delimited import read_delimited
from stance.data.formats.records import read_records
from stance.data.formats.rows import Table
from stance.data.formats.workbooks import read_with_pandas
from stance.errors import InputError
from stance.files import read_text

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")
PANDAS_SUFFIXES = (".xlsx", ".parquet")
UNREAD_SUFFIXES = (".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", *PANDAS_SUFFIXES)  # those two, where gzipped


def kind_of(path: Path) -> str:
    """Its suffix, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_data_file(path: Path) -> bool:
    return kind_of(path) in TEXT_SUFFIXES or path.suffix.lower() in PANDAS_SUFFIXES


def is_json(path: Path, opening: str) -> bool:
    return kind_of(path) in JSON_SUFFIXES or bool(re.match(r"[\[\s]*\{", opening[:1000]))


def read_table(path: Path, encoding: str, known: set[str]) -> Table:
    """`known` has the column names by which to tell a header from the title lines above it."""
    if path.suffix.lower() in PANDAS_SUFFIXES:
        return read_with_pandas(path, known)
    if kind_of(path) in UNREAD_SUFFIXES:
        raise InputError(f"{path} is of a kind that is not read. Unpack it, or save the data as CSV (UTF-8)")
    text = read_text(path, encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    if is_json(path, text):
        return read_records(text, str(path), known)
    return read_delimited(text, str(path), known)
