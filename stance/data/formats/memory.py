"""Rows that Python hands over -> a Table. A DataFrame is read as its CSV would be, and mappings as JSON Lines are."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stance.data.formats.records import table_of
from stance.data.formats.rows import Line, Table
from stance.errors import InputError


def check_is_rows(rows: object) -> None:
    if isinstance(rows, Mapping | bytes) or not isinstance(rows, Iterable):
        raise InputError(
            f"the data must be a path, a named set, a DataFrame or a list of dicts, not a {type(rows).__name__}. "
            "Of a dict of columns, make a DataFrame; of a dict of splits, give all the rows, with a 'split' column"
        )


def table_from_memory(rows: Any) -> Table:
    if hasattr(rows, "itertuples"):
        return frame_table(rows, "rows")
    check_is_rows(rows)
    records = [(number + 1, f"rows[{number}]", as_json(row)) for number, row in enumerate(rows)]
    if not records:
        raise InputError("the data holds no rows. A generator can be read only once: make a list of it")
    return table_of(records, "rows")


def frame_table(frame: Any, name: str) -> Table:
    """A named index is a column too, as after set_index('id')."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    rows = []
    for number, values in enumerate(frame.itertuples(index=False, name=None)):
        cells = [value.strip() if isinstance(value, str) else value for value in map(as_json, values)]
        if any(cell not in (None, "") for cell in cells):
            rows.append(Line(number + 1, f"{name}[{number}]", cells))
    return Table(name, [str(column).strip() for column in frame.columns], rows)


def as_json(value: Any) -> Any:
    """The value as JSON would hold it: NumPy's numbers as Python's, any sequence as a list, and NaN or NA as None."""
    if type(value) is str:
        return value
    if isinstance(value, np.floating):
        value = float(str(value))  # a float32's 0.1 stays 0.1
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [as_json(item) for item in value]
    if isinstance(value, bytes):
        raise InputError(f"the value {value[:40]!r} is bytes, not text. Decode it first")
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))
    return None if is_missing else value
