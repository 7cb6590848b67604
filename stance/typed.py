"""Values from outside, a function's keywords or a stored record, held to the types that we declare for them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from stance.console import InputError
from stance.settings import Flags, Options


def checked(part: type[Flags], options: Options) -> dict[str, Any]:
    """Keywords, or a record's settings, as the command line would have parsed them. None is as if not given."""
    hints = {setting.name: setting.type for setting in fields(part)}
    for name in options:
        if name not in hints:
            close = get_close_matches(name, hints, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(sorted(hints))}"
            raise InputError(f"there is no option {name!r}. {advice}")
    return {name: conformed(value, hints[name], name) for name, value in options.items() if value is not None}


KINDS_IN_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    os.PathLike: "a path",
    list: "a list",
    dict: "an object",
}


def conformed(value: Any, hint: Any, name: str) -> Any:
    """A keyword's value, or a stored record, as the type that is declared for it. A record may have further keys."""
    kind, arguments = dict if is_typeddict(hint) else get_origin(hint) or hint, get_args(hint)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    if kind is Any:
        return list(value) if isinstance(value, Iterator) else value
    if kind in (Union, UnionType):
        mistakes = []
        for option in [NoneType] if value is None and NoneType in arguments else arguments:
            try:
                return conformed(value, option, name)
            except InputError as mistake:
                mistakes.append(mistake)
        raise mistakes[0]
    if kind is Sequence:  # a flag's values: a dict stands for rules such as OLD=NEW, and one value for a list of it
        if isinstance(value, Mapping):
            value = [f"{key}={'' if item is None else item}" for key, item in value.items()]
        kind, value = list, list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if kind is float and type(value) is int:
        return float(value)
    if kind is Literal:
        if value not in arguments:
            raise InputError(f"{name} must be one of {', '.join(arguments)}, not {value!r}")
    elif not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InputError(f"{name} must be {KINDS_IN_WORDS.get(kind, 'nothing')}, not {repr(value)[:60]}")

    if kind is list:
        return [conformed(item, arguments[0], f"{name}[{number}]") for number, item in enumerate(value)]
    if kind is dict:
        hints = dict.fromkeys(value, arguments[1]) if arguments else get_type_hints(hint)
        if missing := sorted(getattr(hint, "__required_keys__", set()) - value.keys()):
            raise InputError(f"{name} lacks the key {missing[0]!r}")
        return {key: conformed(item, hints.get(key, Any), f"{name}[{key!r}]") for key, item in value.items()}
    return value
