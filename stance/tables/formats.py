"""CSV, JSON, workbooks and rows in memory -> a Table. What `csv` or `json` cannot read is refused."""

import csv
import gzip
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from stance.console import InputError, listed, warn
from stance.settings import MAX_CHARACTERS
from stance.tables import (
    BLANK,
    Line,
    Lines,
    Table,
    as_shown,
    is_json_lines,
    json_line,
    json_lines,
    plain,
    record_table,
    text_lines,
)
from stance.tables.columns import NUMBERED, ONE_VOTE, VOTE_LISTS, usual_role

REPEATED_HEADER = "repeated-header"  # of files that were joined end to end
HEADER_WITHIN = 50  # lines
MAX_UNPACKED_BYTES = 500_000_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")
PANDAS_SUFFIXES = (".xlsx", ".parquet", ".dta")
ARTICLE_SUFFIXES = (".txt", ".md")
FOREIGN_KINDS = {
    "docx doc rtf odt": "a Word document. Save each article as plain text (.txt, UTF-8), as pandoc -t plain does",
    "pdf": "a PDF. Save it as plain text (.txt, UTF-8), as pdftotext does",
    "sav zsav por": "an SPSS file. Save it as CSV (UTF-8), from SPSS or with R's haven",
    "sas7bdat rds rdata": "a SAS or R file. Save it as CSV (UTF-8) from that program",
    "xls ods zip tar bz2 xz": "of a kind that is not read. Unpack it, or save the data as CSV (UTF-8)",
}
TextLines = Callable[[], Iterator[str]]  # a file's, from the start, each time that it is called


def kind_of(path: Path | str) -> str:
    """Its suffix, under any .gz."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def is_data_file(path: Path) -> bool:
    return kind_of(path) in TEXT_SUFFIXES or path.suffix.lower() in PANDAS_SUFFIXES


def how_to_convert(paths: Iterable[Path]) -> str:
    """For the first that is of a kind that we know and do not read, if any is."""
    for path in paths:
        for suffixes, words in FOREIGN_KINDS.items():
            if kind_of(path)[1:] in suffixes.split():
                return f"{path} is {words}"
    return ""


def check_can_be_read(path: Path, whole: bool) -> None:
    if way_out := how_to_convert([path]):
        raise InputError(way_out)
    if whole and path.suffix.lower() == ".gz":
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:  # reading it says what is wrong
            check_unpacked_size(path, file.seek(MAX_UNPACKED_BYTES + 1))  # the size that it states can be wrong


def check_unpacked_size(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB. If it is meant to be that large, "
            "unpack it or save it as CSV, and give that"
        )


def read_text(path: Path, encoding: str) -> str:
    """All of a user's plain text."""
    check_can_be_read(path, whole=True)
    return "".join(text_lines(path, encoding))


def table_of(data: Any, encoding: str, known: set[str], field: str | None = None, whole: bool = True) -> Table:
    """`known` has plain names, beside the usual ones, by which to tell a header from the title lines above it.

    `field` is that of --records. Only a table that is read `whole` may come from a pipe.
    """
    if not isinstance(data, str | os.PathLike):
        return memory_table(data, field)
    path = Path(data)
    if not data or not (path.exists() or str(path) == "-"):
        raise InputError(f"{os.fspath(data)!r} does not exist. Give a file, a folder, or a named set such as gwsd")
    if path.suffix.lower() in PANDAS_SUFFIXES:
        return pandas_table(path, known)
    check_can_be_read(path, whole)
    lines: TextLines = partial(text_lines, path, encoding)
    if not path.is_file():
        if not whole:
            raise InputError(f"{path} is no file or folder. A pipe will not do, as the rows are read twice")
        lines = list(lines()).__iter__

    opening = "".join(line[:1000] for line in islice(filter(str.strip, lines()), HEADER_WITHIN))
    if not opening:
        raise InputError(f"{path} is empty")
    if kind_of(path) in JSON_SUFFIXES or re.match(r"[\[\s]*\{", opening):
        return record_table(str(path), json_records(str(path), lines, known, field))
    if field:
        raise InputError(f"--records is for JSON, and {path} is a table. Leave it out")
    return csv_table(str(path), lines, known)


def is_known(name: str, known: set[str]) -> bool:
    """Whether it looks like a column's name."""
    name = plain(name[:200])
    is_numbered = NUMBERED.fullmatch(name) or re.fullmatch(r"(input|output|golden|assignment):\w+", name)
    return bool(name in known or name in VOTE_LISTS or name in ONE_VOTE or is_numbered or usual_role(name))


def csv_table(name: str, lines: TextLines, known: set[str]) -> Table:
    """The header is the first of the lines that have the most names that we know, under any delimiter."""
    opening = [line[:100_000].rstrip("\n") for line in islice(lines(), HEADER_WITHIN)]

    def as_header(candidate: tuple[str, int]) -> tuple[int, bool, int, int]:
        delimiter, above = candidate
        cells = next(csv.reader([opening[above]], delimiter=delimiter, skipinitialspace=True), [])
        names = list(filter(str.strip, cells))
        return sum(is_known(name, known) for name in names), bool(names), -above, len(names)

    delimiter, above = max(((sign, above) for sign in ",\t;|" for above in range(len(opening))), key=as_header)
    tabs = opening[above].count("\t")
    dialect = tsv_dialect(islice(lines(), above, None)) if delimiter == "\t" else {"strict": True}

    def records() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(islice(lines(), above, None), delimiter=delimiter, skipinitialspace=True, **dialect)
        while True:
            number = above + reader.line_num + 1
            limit = csv.field_size_limit(10 * MAX_CHARACTERS)  # it is the whole process's, and too low
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise InputError(
                    f"{name} line {number}: a quoted cell does not end where it should ({error}). "
                    'Is the file cut off? Inside a quoted cell, write a quote as ""'
                ) from error
            finally:
                csv.field_size_limit(limit)
            if cells is None:
                return
            if delimiter == "\t" and swallows_rows(cells, tabs):
                raise InputError(f"{name} line {number}: a quote takes in later rows. Double it, or save as CSV")
            yield number, cells

    return grid_table(name, records, delimiter)


def swallows_rows(cells: list[str], tabs: int) -> bool:
    """Whether a cell of a TSV file holds what were meant as later rows. A whole row has so many `tabs`."""
    for column, cell in enumerate(cells):
        ends_a_row = column + cell.partition("\n")[0].count("\t") == tabs
        if "\n" in cell and cell.count("\t") + ends_a_row > max(1, tabs):
            return True
    return False


def tsv_dialect(lines: Iterator[str]) -> dict[str, Any]:
    """Many TSV files quote nothing, so that a quote is text. Some quote, and leave a few quotes undoubled."""
    widths, doubles, closes_early, stays_open = set(), False, False, False
    for line in filter(str.strip, lines):
        widths.add(line.count("\t"))
        for inside, closing, rest in re.findall(r'(?:^|\t)"((?:[^"]|"")*+)("?)([^\t\n]*)', line) if '"' in line else ():
            doubles |= '""' in inside and not rest
            closes_early |= bool(rest)
            stays_open |= not closing
    if (closes_early or stays_open) and not doubles and len(widths) == 1:
        return {"quoting": csv.QUOTE_NONE}
    return {"strict": stays_open or not (doubles and closes_early)}


def grid_table(name: str, records: Callable[[], Iterator[tuple[int, list[str]]]], delimiter: str = ",") -> Table:
    """Rows of text with their numbers, of which the first is the header."""
    header = [cell.strip() for cell in next(records())[1]]
    if not any(header):
        raise InputError(f"{name} has no header within its first {HEADER_WITHIN} lines")
    width, names = len(header), [name.lower() for name in header]

    def rows() -> Iterator[Line]:
        for number, given in islice(records(), 1, None):
            cells: list[Any] = list(map(str.strip, given))
            where, reason, problem, length = f"{name} line {number}", "", "", 0
            if len(cells) < width:
                cells, length = cells + [None] * (width - len(cells)), len(cells)
            elif len(cells) > width:
                if any(cells[width:]):
                    reason, cells[width - 1] = "too-many-cells", delimiter.join(given[width - 1 :])  # nothing is lost
                    problem = (
                        f"{where} has {len(cells)} cells and the header has {width}. "
                        f"Put quotes around a text that holds {delimiter!r}"
                    )
                del cells[width:]
            elif cells[-1].lower() == names[-1]:  # rules out nearly every row
                reason = REPEATED_HEADER if [cell.lstrip("\ufeff").lower() for cell in cells] == names else ""
            yield Line(number, where, cells, reason if any(cells) else BLANK, problem, length)

    return without_further_headers(Table(name, header, rows))


def without_further_headers(table: Table) -> Table:
    """Under its header, Qualtrics has a row of the questions' wording, and in CSV a row of their ids."""
    further = 0
    for number, line in enumerate(islice(table.rows(), 2), 1):
        if any(re.fullmatch(r'Response ID|\{"ImportId".*', as_shown(cell)) for cell in line.cells):
            further = number
    return replace(table, rows=lambda: islice(table.rows(), further, None))


def json_records(name: str, lines: TextLines, known: set[str], field: str | None) -> Lines:
    """JSON Lines are read a line at a time. A file of one value is held in memory."""
    if is_json_lines(lines()):
        records = json_lines(name, lines)
    else:
        only = json_line(name, 1, "".join(lines()))
        records = ([only] if field and isinstance(only.cells[0], dict) else records_in(only, name, known)).__iter__
    return partial(records_within, records, field, name) if field else records


def records_in(only: Line, name: str, known: set[str]) -> list[Line]:
    """A list of records; the one such list in an object; pandas' columns; LeWiDi's items; or a single record."""
    [whole] = only.cells
    if isinstance(whole, dict) and whole:
        lists = [
            key for key, value in whole.items() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        has_fields = any(is_known(key, known) for key in whole if key not in lists)
        if all(isinstance(value, dict) for value in whole.values()):
            rows = next(iter(whole.values())).keys()
            if not (has_fields and all(map(str.isdecimal, rows)) and all(c.keys() == rows for c in whole.values())):
                return lewidi_records(whole, name)
            whole = [{key: column[row] for key, column in whole.items()} for row in rows]
        elif len(lists) == 1 and not has_fields and not isinstance(whole.get("data"), dict):
            names = [key for key, value in whole[lists[0]][0].items() if isinstance(value, str)]
            whole = whole[lists[0]] if any(is_known(name, known) for name in names) else whole
    if isinstance(whole, list):
        return [Line(number, f"{name} item {number}", [item]) for number, item in enumerate(whole, 1)]
    return [only]


def lewidi_records(items: dict[str, dict[str, Any]], name: str) -> list[Line]:
    """Items stand under their ids. A text of two fields is a query and a text; of more, the flags must choose."""
    texts = [item["text"] for item in items.values() if isinstance(item.get("text"), dict)]
    parts = list(dict.fromkeys(part for text in texts for part in text))  # by name, so one item cannot swap them
    parts.sort(key=lambda part: plain(part) in ("text", "reply", "response"))  # these are never the query
    columns = {1: ["text"], 2: ["query", "text"]}.get(len(parts), [f"text.{part}" for part in parts])
    records = []
    for number, (key, item) in enumerate(items.items(), 1):
        fields = {"id": key, **item}
        if isinstance(item.get("text"), dict):
            fields |= {columns[parts.index(part)]: value for part, value in fields.pop("text").items()}
        records.append(Line(number, f"{name} item {key!r}", [fields]))
    return records


def records_within(records: Lines, field: str, name: str) -> Iterator[Line]:
    """--records. A page with no such list, as the last of a search may be, has no rows."""
    has_any = False
    for line in records():
        [items] = line.cells
        for key in [field] if isinstance(items, dict) and field in items else field.split("."):
            items = items.get(key) if isinstance(items, dict) else None
        if line.problem:
            yield line
        elif isinstance(items, list):
            has_any = True
            yield from (Line(line.number, f"{line.where} record {n}", [item]) for n, item in enumerate(items, 1))
    if not has_any:
        raise InputError(f"--records: no record of {name} has a list {field!r}")


def memory_table(data: Any, field: str | None = None) -> Table:
    """A DataFrame is read as its CSV would be, and mappings as JSON Lines are."""
    if hasattr(data, "itertuples"):
        return frame_table(data, "rows")
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError(
            f"the data must be a path, a named set, a DataFrame or a list of dicts, not a {type(data).__name__}. "
            "Of a dict of columns, make a DataFrame; of a dict of splits, give all the rows, with a 'split' column"
        )
    given = list(data) if isinstance(data, Iterator) else data
    if not any(True for _ in given):
        raise InputError("the data holds no rows. A generator can be read only once: make a list of it")
    are_texts = isinstance(next(filter(None, map(as_json, given)), None), str)

    def records() -> Iterator[Line]:
        for place, row in enumerate(map(as_json, given)):
            yield Line(place + 1, f"rows[{place}]", [{"text": row} if are_texts and not isinstance(row, dict) else row])

    return record_table("rows", partial(records_within, records, field, "rows") if field else records)


def frame_table(frame: Any, name: str) -> Table:
    """A named index is a column too, as after set_index('id')."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)

    def rows() -> Iterator[Line]:
        for place, values in enumerate(frame.itertuples(index=False, name=None)):
            cells: list[Any] = [value.strip() if isinstance(value, str) else value for value in map(as_json, values)]
            is_blank = all(cell in (None, "") for cell in cells)
            cells, reason = ([None] * len(cells), BLANK) if is_blank else (cells, "")
            yield Line(place + 1, f"{name}[{place}]", cells, reason)

    return without_further_headers(Table(name, [str(column).strip() for column in frame.columns], rows))


def as_json(value: Any) -> Any:
    """The value as JSON would hold it: NumPy's numbers as Python's, any sequence as a list, and NaN or NA as None."""
    if type(value) in (str, int):
        return value
    if isinstance(value, np.floating):
        value = float(str(value))  # a float32's 0.1 stays 0.1
    elif hasattr(value, "tolist"):
        value = value.tolist()
    is_map = isinstance(value, list) and value and all(isinstance(item, tuple) and len(item) == 2 for item in value)
    if isinstance(value, Mapping) or (is_map and len(dict(value)) == len(value)):  # pyarrow gives a map as pairs
        return {str(key): as_json(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple | set):
        return list(map(as_json, value))
    if isinstance(value, bytes):
        raise InputError(f"the value {value[:40]!r} is bytes, not text. Decode it first")
    return None if type(value).__name__ in ("NAType", "NaTType") or value != value else value


def pandas_table(path: Path, known: set[str]) -> Table:
    """An Excel workbook, or a Parquet or Stata file, through the optional extra `tables`."""
    try:
        pandas = import_module("pandas")
        if kind_of(path) == ".dta":
            return frame_table(stata_frame(pandas, path), str(path))
        if kind_of(path) == ".parquet":
            stated = import_module("pyarrow.parquet").read_metadata(path)
            check_unpacked_size(path, sum(stated.row_group(n).total_byte_size for n in range(stated.num_row_groups)))
            frame = pandas.read_parquet(path, dtype_backend="numpy_nullable")
            for name in frame.columns[frame.dtypes == "object"]:  # bytes may be a hash, or text that is not marked so
                frame[name] = [c.decode(errors="backslashreplace") if isinstance(c, bytes) else c for c in frame[name]]
            return frame_table(frame, str(path))
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # of styles and drop-down lists that openpyxl passes over
            sheets = pandas.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"{path} needs the extra 'tables'. Run pip install pandas openpyxl pyarrow, or save the data as CSV (UTF-8)"
        ) from error
    except Exception as error:  # a damaged file raises whatever its zip, XML or Thrift reader does
        raise InputError(f"cannot read {path} ({type(error).__name__}: {error}). Save it again, or as CSV") from error
    return workbook_table(str(path), sheets, known)


def stata_frame(pandas: Any, path: Path) -> Any:
    """Stata lets several codes have one label, which pandas' own labelling refuses."""
    with pandas.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        frame, labels = reader.read(), reader.value_labels()
        for column, name in zip(frame.columns, reader._lbllist, strict=True):  # nothing public says whose they are
            if name in labels:
                frame[column] = [labels[name].get(code, code) for code in frame[column]]
    return frame


def workbook_table(name: str, sheets: dict[str, Any], known: set[str]) -> Table:
    """The header is the first of the rows, in any sheet, that have the most names that we know."""
    grids = {title: [list(map(workbook_cell, row)) for row in sheet.values] for title, sheet in sheets.items()}
    places = [(title, n) for title, grid in grids.items() for n, cells in enumerate(grid[:HEADER_WITHIN]) if any(cells)]
    if not places:
        raise InputError(f"{name} is empty")
    title, above = max(places, key=lambda place: sum(is_known(cell, known) for cell in grids[place[0]][place[1]]))
    if others := [other for other in grids if grids[other] and other != title]:
        warn(f"{name}: only the sheet {title!r} is read, not {listed(others)}. For all, save each as CSV in a folder")
    return grid_table(name, lambda: enumerate(grids[title][above:], above + 1))


def workbook_cell(value: object) -> str:
    """A workbook spells a control character as in _x000D_."""
    text, escapes = re.subn("_x(00[01][0-9A-Fa-f])_", lambda code: chr(int(code[1], 16)), as_shown(as_json(value)))
    return re.sub("\r\n?", "\n", text) if escapes else text
