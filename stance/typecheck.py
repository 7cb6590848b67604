"""Checking a value from outside, a keyword or a stored record, against the type that we declared for it."""

from collections.abc import Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", NoneType: "nothing"}


@cache
def hints_of(record_type: Any) -> dict[str, Any]:
    return get_type_hints(record_type)


def mismatch(value: Any, hint: Any, name: str) -> str | None:
    """In words, the first thing about the value that is not as `hint` says. A record may have further keys."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        found = [mismatch(value, option, name) for option in arguments]
        return found[0] if all(found) else None
    if not is_a(value, hint):
        return f"{name} must be {in_words(hint)}, not {repr(value)[:60]}"

    parts = []  # each a value, its hint and its name
    if is_typeddict(hint):
        if missing := sorted(hint.__required_keys__ - value.keys()):
            return f"{name} lacks the key {missing[0]!r}"
        parts = [(value[key], inner, f"{name}[{key!r}]") for key, inner in hints_of(hint).items() if key in value]
    elif origin is dict:
        parts = [(item, arguments[1], f"{name}[{key!r}]") for key, item in value.items()]
    elif origin in (list, Sequence):
        parts = [(item, arguments[0], f"{name}[{number}]") for number, item in enumerate(value)]
    return next(filter(None, (mismatch(*part) for part in parts)), None)


def is_a(value: object, hint: Any) -> bool:
    """Whether the value is of the right kind, whatever it holds."""
    origin = get_origin(hint)
    if origin is Literal:
        return value in get_args(hint)
    if origin in (list, Sequence):
        return isinstance(value, list)
    if hint in (int, float):
        return isinstance(value, int | hint) and not isinstance(value, bool)
    return isinstance(value, dict if is_typeddict(hint) else origin or hint)


def in_words(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return "one of " + ", ".join(map(str, get_args(hint)))
    return WORDS.get(hint, "a list" if get_origin(hint) in (list, Sequence) else "an object")
