"""The text of a JSON file -> a Table: JSON Lines, a list of records, a Label Studio export or a LeWiDi file."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stance.data.formats.cells import plain
from stance.data.formats.label_studio import annotation_records, is_task
from stance.data.formats.rows import Line, Table
from stance.errors import InputError, listed

Record = tuple[int, str, Any]  # a Line's number and place, and its JSON value
NOT_BLANK = re.compile(r"[^\s\ufeff]")
MAX_KEYS = 1000


def read_records(text: str, name: str, known: set[str]) -> Table:
    records = list(json_values(text, name))
    whole = records[0][2] if len(records) == 1 else None
    if isinstance(whole, dict):
        whole = records_within(whole, known) or records_of_columns(whole, known) or whole
    if isinstance(whole, list):
        records = [(number, f"{name} item {number}", item) for number, item in enumerate(whole, 1)]
    elif isinstance(whole, dict) and all(isinstance(item, dict) for item in whole.values()):
        records = list(lewidi(whole, name))
    if not records:
        raise InputError(f"{name} holds no rows")
    return table_of(records, name)


def records_within(whole: dict[str, Any], known: set[str]) -> list[Any]:
    """The list in {"version": 1, "data": [{"text": ...}, ...]}, unless the object is a record itself."""
    lists = [value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    has_own_fields = any(plain(key) in known and value not in lists for key, value in whole.items())
    if len(lists) != 1 or has_own_fields or is_task(whole):
        return []
    are_records = any(plain(key) in known and isinstance(value, str) for key, value in lists[0][0].items())
    return lists[0] if are_records else []


def records_of_columns(whole: dict[str, Any], known: set[str]) -> list[Any]:
    """{"text": {"0": ..., "1": ...}, "label": {"0": ..., "1": ...}}, as pandas' to_json writes by default."""
    if not any(plain(key) in known for key in whole):
        return []
    first = next(iter(whole.values()))
    if not all(isinstance(column, dict) and column.keys() == first.keys() for column in whole.values()):
        return []
    if not all(map(str.isdecimal, first)):
        return []
    return [{name: column[row] for name, column in whole.items()} for row in first]


class Keys:
    """A column for each key that any record has."""

    def __init__(self) -> None:
        self.header: list[str] = []
        self.column_of: dict[str, int] = {}  # by exact key, and by plain name
        self.layouts: dict[tuple[str, ...], list[int]] = {}  # a record's keys -> their columns

    def cells(self, record: dict[str, Any], where: str) -> list[Any]:
        keys = tuple(record)
        if keys not in self.layouts:
            self.layouts[keys] = self.columns_for(keys, where)
        cells = [None] * len(self.header)
        for column, value in zip(self.layouts[keys], record.values(), strict=True):
            cells[column] = value
        return cells

    def columns_for(self, keys: tuple[str, ...], where: str) -> list[int]:
        """'Text' in one record and 'text' in the next are one column. In the same record they are two."""
        header, column_of = self.header, self.column_of
        for key in keys:
            if key not in column_of:
                alike = column_of.setdefault("\0" + plain(key), len(header))
                column_of[key] = len(header) if any(column_of.get(other) == alike for other in keys) else alike
                if column_of[key] == len(header):
                    header.append(key)
        if len(header) > MAX_KEYS:
            raise InputError(f"{where}: the records so far have over {MAX_KEYS:,} different keys, which is the limit")
        if len({column_of[key] for key in keys}) < len(keys):
            raise InputError(f"{where}: two of the keys {listed(keys)} differ only in case or spacing. Rename one")
        return [column_of[key] for key in keys]


def table_of(records: list[Record], name: str) -> Table:
    keys, lines = Keys(), []
    for number, where, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{where}: expected an object such as {{"text": "...", "votes": ["pro", "against"]}}')
        for named in annotation_records(record, where) if is_task(record) else [record]:
            lines.append(Line(number, where, keys.cells(named, where)))
    for line in lines:
        line.cells.extend([None] * (len(keys.header) - len(line.cells)))
    return Table(name, keys.header, lines)


def json_values(text: str, name: str) -> Iterator[Record]:
    """Each JSON value in turn, on one line or on many. Splitting into lines first would break at U+2028."""
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    start, end, line = 0, 0, 1
    while match := NOT_BLANK.search(text, end):
        line += text.count("\n", start, match.start())
        start, where = match.start(), f"{name} line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise InputError(f"{where}: the JSON is nested too deeply to be a document") from error
        except json.JSONDecodeError as error:
            detail = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise InputError(f"{where}: the JSON is cut off or broken ({detail}). Mend or remove it") from error
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
        yield line, where, value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last of two equal keys, and lose a document or a vote."""
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {listed([key])} stands twice in one object. Rename or remove one")
    return value


def lewidi(items: dict[str, dict[str, Any]], name: str) -> Iterator[Record]:
    """Items stand under their ids. A text of two fields is a query and a text; of more, the flags must choose."""
    texts = [item["text"] for item in items.values() if isinstance(item.get("text"), dict)]
    parts = list(dict.fromkeys(part for text in texts for part in text))  # by name, so one item cannot swap them
    parts.sort(key=lambda part: plain(part) in ("text", "reply", "response"))  # these are never the query
    roles = {1: ["text"], 2: ["query", "text"]}.get(len(parts), [f"text.{part}" for part in parts])
    column = dict(zip(parts, roles, strict=True))
    for number, (key, item) in enumerate(items.items(), 1):
        fields = {"id": key, **item}
        if isinstance(item.get("text"), dict):
            fields |= {column[part]: value for part, value in fields.pop("text").items()}
        yield number, f"{name} item {key!r}", fields
