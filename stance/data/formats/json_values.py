"""The lines of a JSON file -> its values, each on one line or on many, going on after one that is broken."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from stance.console import listed
from stance.data.formats.cells import LONE_SURROGATE
from stance.data.formats.rows import BLANK, UNDECODABLE
from stance.files import not_in

SPACE = re.compile(r"(?:[^\S\n]|\ufeff)*")


class Value(NamedTuple):
    number: int  # these two as a Line's
    where: str
    value: Any
    reason: str = ""  # these two as a streamed row's
    problem: str = ""


def json_values(lines: Iterator[str], name: str, encoding: str) -> Iterator[Value]:
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    text, start, number, is_blank = "", 0, 1, True  # text[start] is in line `number`
    while True:
        if start >= len(text):
            text, start = next(lines, ""), 0
            if not text:
                return
        where = f"{name} line {number}"
        start = SPACE.match(text, start).end()  # type: ignore[union-attr]
        if text[start : start + 1] in ("\n", ""):
            if is_blank:
                yield Value(number, where, None, BLANK)
            start, number, is_blank = start + 1, number + 1, True
            continue

        value, problem = None, ""
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.pos >= len(text.rstrip()) and (more := further_lines(lines, text, start)):
                text, start = text[start:] + more, 0
                continue
            line = number + text.count("\n", start, error.pos)
            detail = f"{error.msg.removesuffix(' at')} at line {line}, column {error.colno}"
            problem = f"{where}: the JSON is cut off or broken ({detail}). Mend or remove it"
        except RecursionError:
            problem = f"{where}: the JSON is nested too deeply to be a document"
        except ValueError as error:
            problem = f"{where}: {error}"
        if not isinstance(value, dict | list):  # the rest of its line goes with it
            end = text.find("\n", start) % (len(text) + 1)

        if not text.isascii() and LONE_SURROGATE.search(text, start, end):
            yield Value(number, where, value, UNDECODABLE, f"{where} {not_in(encoding)}")
        else:
            yield Value(number, where, value, "broken-json" if problem else "", problem)
        start, number, is_blank = end, number + text.count("\n", start, end), False


def further_lines(lines: Iterator[str], text: str, start: int) -> str:
    """For a value that goes on. Each try reads it from its start, so each takes many times more; a list, all."""
    return "".join(islice(lines, None if text[start] == "[" else 16 * text.count("\n", start)))


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last of two equal keys, and lose a document or a vote."""
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {listed([key])} stands twice in one object. Rename or remove one")
    return value
