"""The text of a JSON file -> a Table: JSON Lines, a list of records, a Label Studio export or a LeWiDi file."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stance.data.formats.columns import plain
from stance.data.formats.rows import Table
from stance.errors import InputError, listed

Record = tuple[str, Any]  # where it stands in the file, and its JSON value
NOT_BLANK = re.compile(r"[^\s\ufeff]")


def read_records(text: str, name: str) -> Table:
    records = list(json_values(text, name))
    if len(records) == 1 and isinstance(whole := records[0][1], list):
        records = [(f"{name} item {number}", item) for number, item in enumerate(whole, 1)]
    elif len(records) == 1 and isinstance(whole, dict) and all(isinstance(item, dict) for item in whole.values()):
        records = list(lewidi(whole, name))
    if not records:
        raise InputError(f"{name} holds no rows")
    return table_of(records, name)


def table_of(records: list[Record], name: str) -> Table:
    """A column for each key that any record has."""
    header: dict[str, str] = {}  # plain name -> its first spelling
    plain_names: dict[str, str] = {}
    rows = []
    for where, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{where}: expected an object such as {{"text": "...", "votes": ["pro", "against"]}}')
        is_task = isinstance(record.get("data"), dict) and "text" not in record
        for fields in label_studio(record, where) if is_task else [record]:
            for key in fields.keys() - plain_names.keys():
                plain_names[key] = plain(key)
            cells = {plain_names[key]: value for key, value in fields.items()}
            if len(cells) < len(fields):
                raise InputError(f"{where}: two of the keys {listed(fields)} differ only in case or spacing")
            for key in fields:
                header.setdefault(plain_names[key], key)
            if len(header) > 1000:
                raise InputError(f"{where}: the records so far have over 1,000 different keys, which is the limit")
            rows.append((where, cells))
    return Table(name, list(header.values()), [(where, [cells.get(key) for key in header]) for where, cells in rows])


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
        yield where, value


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
    for key, item in items.items():
        fields = {"id": key, **item}
        if isinstance(item.get("text"), dict):
            fields |= {column[part]: value for part, value in fields.pop("text").items()}
        yield f"{name} item {key!r}", fields


def label_studio(task: dict[str, Any], where: str) -> Iterator[dict[str, Any]]:
    """A row for each annotation, with the column names of an MTurk batch."""
    document = {"task_id": task.get("id")} | {f"Input.{key}": value for key, value in task["data"].items()}
    try:
        for annotation in task.get("annotations") or [{}]:
            person = annotation.get("completed_by")
            row = {"annotator": person.get("id", person.get("email")) if isinstance(person, dict) else person}
            row["AssignmentStatus"] = "Rejected" if annotation.get("was_cancelled") else ""
            for result in annotation.get("result") or []:
                value, column = result.get("value", {}), f"Answer.{result.get('from_name')}"
                choices = value.get("choices", [value["rating"]] if "rating" in value else [])
                if len(choices) > 1 or (choices and column in row):
                    raise InputError(f"{where}: one annotation has several choices for {column}; a vote is one label")
                if choices:
                    row[column] = choices[0]
            yield document | row
    except (AttributeError, TypeError, KeyError) as error:
        raise InputError(f"{where}: its 'annotations' are not as Label Studio's JSON export writes them") from error
