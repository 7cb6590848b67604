"""Rows that Python hands over -> a Stream. A DataFrame is read as its CSV would be, and mappings as JSON Lines are."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from stance.console import InputError
from stance.data.formats.columns import known_names
from stance.data.formats.delimited import without_further_headers
from stance.data.formats.json_values import Value
from stance.data.formats.records import record_stream
from stance.data.formats.rows import BLANK, Line, Stream, Streamed, Table
from stance.settings import Reading


def memory_stream(data: Any, known: set[str], field: str | None = None) -> Stream:
    if hasattr(data, "itertuples"):
        return without_further_headers(frame_stream(data, "rows"))
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError(
            f"the data must be a path, a named set, a DataFrame or a list of dicts, not a {type(data).__name__}. "
            "Of a dict of columns, make a DataFrame; of a dict of splits, give all the rows, with a 'split' column"
        )
    records = list(data) if isinstance(data, Iterator) else data  # a generator can be read only once
    if not any(True for _ in records):
        raise InputError("the data holds no rows. A generator can be read only once: make a list of it")
    are_texts = isinstance(next((row for row in map(as_json, records) if row is not None), None), str)

    def values() -> Iterator[Value]:
        for number, row in enumerate(map(as_json, records)):
            yield Value(
                number + 1, f"rows[{number}]", {"text": row} if are_texts and not isinstance(row, dict) else row
            )

    return record_stream("rows", values, known, field)


def table_from_memory(data: Any, field: str | None = None) -> Table:
    return memory_stream(data, known_names(Reading()), field).whole()


def frame_stream(frame: Any, name: str) -> Stream:
    """A named index is a column too, as after set_index('id')."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)

    def rows() -> Iterator[Streamed]:
        for number, values in enumerate(frame.itertuples(index=False, name=None)):
            cells = [value.strip() if isinstance(value, str) else value for value in map(as_json, values)]
            is_blank = all(cell in (None, "") for cell in cells)
            yield Streamed(Line(number + 1, f"{name}[{number}]", [] if is_blank else cells), BLANK if is_blank else "")

    return Stream(name, [str(column).strip() for column in frame.columns], rows)


def as_json(value: Any) -> Any:
    """The value as JSON would hold it: NumPy's numbers as Python's, any sequence as a list, and NaN or NA as None."""
    if type(value) in (str, int) or (type(value) is float and value == value):
        return value
    if isinstance(value, np.floating):
        value = float(str(value))  # a float32's 0.1 stays 0.1
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list) and value and all(isinstance(item, tuple) and len(item) == 2 for item in value):
        fields = {str(key): as_json(item) for key, item in value}  # as pyarrow gives a map
        if len(fields) == len(value):
            return fields
    if isinstance(value, list | tuple | set):
        return [as_json(item) for item in value]
    if isinstance(value, bytes):
        raise InputError(f"the value {value[:40]!r} is bytes, not text. Decode it first")
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))
    return None if is_missing else value
