"""An Excel workbook, or a Parquet or Stata file -> a Stream, through the optional extra `tables`."""

import re
import warnings
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from stance.console import InputError, listed, warn
from stance.data.formats.cells import as_shown
from stance.data.formats.columns import count_known
from stance.data.formats.corrections import is_corrected
from stance.data.formats.delimited import HEADER_WITHIN, rows_under
from stance.data.formats.memory import as_json, frame_stream
from stance.data.formats.quoting import Parsed
from stance.data.formats.rows import Stream
from stance.files import check_unpacked_size

Records = list[tuple[int, list[str]]]  # a sheet's rows that are not empty, and their numbers


def pandas_stream(path: Path, known: set[str]) -> Stream:
    is_workbook = path.suffix.lower() == ".xlsx"
    engine = {".xlsx": "openpyxl", ".parquet": "pyarrow", ".dta": "pandas"}[path.suffix.lower()]
    try:
        pandas, _ = import_module("pandas"), import_module(engine)
    except ImportError as error:
        raise InputError(
            f"{path}: {path.suffix} files need the extra 'tables'. Run pip install pandas openpyxl pyarrow, "
            "or save the data as CSV (UTF-8)"
        ) from error
    try:
        with open(path, "rb") as file:
            if engine == "pandas":
                return frame_stream(stata_frame(pandas, file), str(path))
            check_unpacked_size(path, workbook_size(file) if is_workbook else parquet_size(file))
            if not is_workbook:
                return frame_stream(bytes_as_text(pandas.read_parquet(file, dtype_backend="numpy_nullable")), str(path))
            with warnings.catch_warnings(action="ignore"):  # of styles and drop-down lists that openpyxl passes over
                sheets = pandas.read_excel(file, None, header=None, dtype=object, keep_default_na=False, engine=engine)
    except InputError:
        raise
    except Exception as error:  # a damaged file raises whatever its zip, XML or Thrift reader does
        raise InputError(f"cannot read {path} ({type(error).__name__}: {error}). Save it again, or as CSV") from error
    return workbook_stream({title: filled_rows(sheet) for title, sheet in sheets.items()}, str(path), known)


def stata_frame(pandas: Any, file: BinaryIO) -> Any:
    """Stata lets several codes have one label, which pandas' own labelling refuses."""
    with pandas.read_stata(file, iterator=True, convert_categoricals=False) as reader:
        frame, labels = reader.read(), reader.value_labels()
        for column, name in zip(frame.columns, reader._lbllist, strict=True):  # nothing public says whose they are
            if name in labels:
                frame[column] = [labels[name].get(code, code) for code in frame[column]]
    return frame


def workbook_size(file: BinaryIO) -> int:
    return sum(member.file_size for member in zipfile.ZipFile(file).infolist())


def parquet_size(file: BinaryIO) -> int:
    metadata = import_module("pyarrow.parquet").read_metadata(file)
    return sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))


def bytes_as_text(frame: Any) -> Any:
    """A binary column may be a hash, or text from a program that did not mark it as that."""
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = frame[name].map(
            lambda cell: cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell
        )
    return frame


def unescaped(cell: str) -> str:
    """A workbook spells a control character as in _x000D_."""
    if "_x00" not in cell or not is_corrected():
        return cell
    return re.sub("\r\n?", "\n", re.sub("_x(00[01][0-9A-Fa-f])_", lambda code: chr(int(code[1], 16)), cell)).strip()


def filled_rows(sheet: Any) -> Records:
    rows = (
        [unescaped(as_shown(as_json(value))) for value in values] for values in sheet.itertuples(index=False, name=None)
    )
    return [(number, cells) for number, cells in enumerate(rows, 1) if any(cells)]


def workbook_stream(sheets: dict[str, Records], name: str, known: set[str]) -> Stream:
    """The header is the first of the rows, in any sheet, that have the most column names that we know."""
    candidates = [(title, row) for title, rows in sheets.items() for row in range(min(len(rows), HEADER_WITHIN))]
    if not candidates:
        raise InputError(f"{name} is empty")
    title, header = max(candidates, key=lambda place: count_known(sheets[place[0]][place[1]][1], known))
    if others := [other for other, rows in sheets.items() if rows and other != title]:
        warn(
            f"{name}: only the sheet {title!r} is read, not {listed(others)}. To read all, save each as CSV in a folder"
        )
    names, filled = sheets[title][header][1], dict(sheets[title][header + 1 :])
    records = [Parsed(n, [], filled.get(n, [])) for n in range(min(filled, default=1), max(filled, default=0) + 1)]
    return Stream(name, names, lambda: rows_under(names, records, name))
