"""A task of Label Studio's JSON export -> a record for each annotation."""

from collections.abc import Iterator, Mapping
from typing import Any

from stance.console import InputError
from stance.data.formats.cells import as_list, as_text, plain

VOTE_KINDS = ("choices", "rating", "taxonomy", "number")  # the keys of a result's value that hold a label


def is_task(record: Mapping[str, Any], known: set[str]) -> bool:
    """A record that has a text of its own beside `data` is none."""
    if not isinstance(record.get("data"), dict) or "text" in record:
        return False
    has_own_text = any(plain(key) in known - {"id"} and isinstance(value, str) for key, value in record.items())
    return "annotations" in record or "completions" in record or not has_own_text


def labels_in(value: Mapping[str, Any]) -> list[object]:
    """A nested choice's or a taxonomy's label is its whole path, since two branches may end in the same word."""
    if "taxonomy" in value:
        return [">".join(map(as_text, as_list(path, False))) for path in as_list(value["taxonomy"], False)]
    found: object = next((value[kind] for kind in VOTE_KINDS if kind in value), [])
    items = found if isinstance(found, list) else [found]
    return [">".join(map(as_text, item)) if isinstance(item, list) else item for item in items]


def annotation_records(task: Mapping[str, Any], where: str) -> Iterator[dict[str, Any]]:
    """The task's fields are Input.*, and its questions Answer.*, or Other.* for a taxonomy or a number."""
    document = {"task_id": task.get("id")} | {f"Input.{key}": value for key, value in task["data"].items()}
    try:
        for annotation in task.get("annotations") or task.get("completions") or [{}]:  # the second before version 1
            person = annotation.get("completed_by")
            record: dict[str, Any] = {
                "annotator": person.get("id", person.get("email")) if isinstance(person, dict) else person,
                "was_cancelled": bool(annotation.get("was_cancelled") or annotation.get("skipped")),
            }
            for result in annotation.get("result") or []:
                value = result.get("value", {})
                if labels := labels_in(value):
                    prefix = "Answer" if "choices" in value or "rating" in value else "Other"
                    record.setdefault(f"{prefix}.{result.get('from_name')}", {"choices": []})["choices"] += labels
            yield document | record
    except (AttributeError, TypeError, KeyError, InputError) as error:
        raise InputError(f"{where}: its 'annotations' are not as Label Studio's JSON export writes them") from error
