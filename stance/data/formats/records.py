"""A JSON file -> a Stream: JSON Lines, a list of records, a Label Studio export or a LeWiDi file."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from stance.console import InputError, listed
from stance.data.formats.cells import plain
from stance.data.formats.delimited import Lines
from stance.data.formats.json_values import Value, json_values
from stance.data.formats.label_studio import annotation_records, is_task
from stance.data.formats.rows import BLANK, Line, Stream, Streamed, without_last_blanks

MAX_KEYS = 1000


def json_stream(name: str, lines: Lines, encoding: str, known: set[str], field: str | None) -> Stream:
    return record_stream(name, json_records(name, lines, encoding, known, field), known, field)


def json_records(
    name: str, lines: Lines, encoding: str, known: set[str], field: str | None
) -> Callable[[], Iterable[Value]]:
    """A file of one value is held in memory; one of many is read a value at a time."""

    def values() -> Iterator[Value]:
        return json_values(lines(), name, encoding)

    opening = list(islice((value for value in values() if value.reason != BLANK), 2))
    if not opening:
        raise InputError(f"{name} holds no rows")
    first_line = next(line.strip("\ufeff \t\n") for line in islice(lines(), opening[0].number - 1, None))
    if opening[0].problem and (first_line.startswith("[") or first_line == "{"):
        raise InputError(opening[0].problem)  # its later lines are no records
    if len(opening) > 1:
        return values
    records = opening if field and isinstance(opening[0].value, dict) else records_in(opening[0], name, known)
    if not records:
        raise InputError(f"{name} holds no rows")
    return lambda: records


def records_in(only: Value, name: str, known: set[str]) -> list[Value]:
    whole = only.value
    if isinstance(whole, dict):
        whole = records_within(whole, known) or records_of_columns(whole, known) or whole
    if isinstance(whole, list):
        return [Value(number, f"{name} item {number}", item) for number, item in enumerate(whole, 1)]
    if isinstance(whole, dict) and all(isinstance(item, dict) for item in whole.values()):
        return list(lewidi(whole, name))
    return [only]


def records_within(whole: dict[str, Any], known: set[str]) -> list[Any]:
    """The list in {"version": 1, "data": [{"text": ...}, ...]}, unless the object is a record itself."""
    lists = [value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    has_own_fields = any(plain(key) in known and value not in lists for key, value in whole.items())
    if len(lists) != 1 or has_own_fields or is_task(whole, known):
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


def record_stream(
    name: str, values: Callable[[], Iterable[Value]], known: set[str], field: str | None = None
) -> Stream:
    keys = Keys()
    names_a_field = any(column.startswith("data.") for column in known)

    def rows() -> Iterator[Streamed]:
        for number, where, record, reason, problem in within(values(), field, name) if field else values():
            if not isinstance(record, dict):
                record = {}
                if not reason:
                    reason = "not-an-object"
                    problem = f'{where}: expected an object such as {{"text": "...", "votes": ["pro", "against"]}}'
            is_export = not reason and not names_a_field and is_task(record, known)
            for fields in annotation_records(record, where) if is_export else [record]:
                yield Streamed(Line(number, where, keys.cells(fields, where)), reason, problem)

    return Stream(name, keys.header, lambda: without_last_blanks(rows()), has_growing_header=True)


def within(values: Iterable[Value], field: str, name: str) -> Iterator[Value]:
    """--records. A page with no such list, as the last of a search may be, has no rows."""
    has_any, lists = False, set[str]()
    for value in values:
        items = value.value
        for key in [field] if isinstance(items, dict) and field in items else field.split("."):
            lists.update(
                key for key, inner in (items if isinstance(items, dict) else {}).items() if isinstance(inner, list)
            )
            items = items.get(key) if isinstance(items, dict) else None
        if value.problem:
            yield value
        elif isinstance(items, list):
            has_any = True
            for number, item in enumerate(items, 1):
                yield Value(value.number, f"{value.where} record {number}", item)
    if not has_any:
        raise InputError(
            f"--records: no record of {name} has a list {field!r}. Their lists are: {listed(sorted(lists)) or 'none'}"
        )


def lewidi(items: dict[str, dict[str, Any]], name: str) -> Iterator[Value]:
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
        yield Value(number, f"{name} item {key!r}", fields)
