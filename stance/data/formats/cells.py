"""One cell of a file -> a text, a split's name, or the labels that it holds."""

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import TypeGuard

from stance.console import InputError, listed
from stance.paper.documents import squeeze

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "dev", "valid", "validation"), "val"
)
MAX_LABEL_CHARACTERS = 200
LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # half an emoji: JSON can spell it, but no tokenizer takes it
NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
NESTED = re.compile(r"\s*(\{|\[.*[\[{])", re.DOTALL)
SEPARATOR = re.compile("[,;|\n]")
LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,;][^,;]*""")


def plain(name: str) -> str:
    """A column's name without case, spacing, or MTurk's prefix for the task's own fields."""
    return re.sub(r"[\s_\ufeff\u200b-]", "", unicodedata.normalize("NFKC", name).lower()).removeprefix("input.")


def as_text(cell: object) -> str:
    if isinstance(cell, str) and cell.isascii():
        return cell
    if isinstance(cell, list | dict):
        raise InputError("found a list or an object where a single value belongs")
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # pandas turns a column of whole numbers into floats
        return str(int(cell))
    return LONE_SURROGATE.sub("\ufffd", str(cell))


def as_shown(cell: object) -> str:
    """Any cell as text, for comparing it with a pattern or with another."""
    return str(cell) if isinstance(cell, list | dict) else as_text(cell).strip()


def decoded(cell: object) -> object:
    """An object, or a nested list, that a CSV file holds as text: as JSON, or as pandas prints it."""
    if not (isinstance(cell, str) and NESTED.match(cell)):
        return cell
    for decode in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return decode(cell.strip())
    return cell


def is_words(cell: object) -> TypeGuard[list[str]]:
    return isinstance(cell, list) and all(isinstance(item, str) for item in cell)


def as_split(cell: object) -> str | None:
    name = as_text(cell).strip().lower()
    if name and name not in SPLIT_NAMES:
        raise InputError(
            f"the split {listed([name])} is none of train, val and test. Leave those rows out with "
            "--skip COLUMN=VALUE, or draw new splits with --ignore-columns COLUMN"
        )
    return SPLIT_NAMES.get(name)


def as_label(cell: object) -> str:
    """'Not About', 'not_about' and 'not-about' are one label, as are 1, '1' and 1.0. No vote gives ''."""
    text = as_text(cell)
    if len(text) > MAX_LABEL_CHARACTERS:
        raise InputError(f"the vote {listed([text])} is too long for a label. Name the votes with --vote-columns")
    return spell(text)


@lru_cache(maxsize=4096)
def spell(label: str) -> str:
    label = unicodedata.normalize("NFKC", re.sub("[\u200b\ufeff]", "", label))
    label = re.sub(r"[ _]+", "-", squeeze(label).lower())
    whole = re.fullmatch(r"\+?(-?\d+)(\.0+|,00?)?", label)
    return whole[1] if whole else label


def as_list(cell: object, separated: bool) -> list[object]:
    """The items in a cell: a JSON list, a list as pandas prints it or, if `separated`, 'a,b,c'."""
    if isinstance(cell, list):
        return cell
    text = as_text(cell).strip()
    if text[:1] + text[-1:] in ("[]", "()"):
        return printed_list(NUMPY_SCALAR.sub(r"\1", text[1:-1]))
    if text.startswith("[") and "]" not in text:
        raise InputError(f"the list {listed([text])} is not closed")
    return list(SEPARATOR.split(text)) if separated and text else [text]


def printed_list(inside: str) -> list[object]:
    """Not `ast.literal_eval`, which would read NumPy's ['a' 'b'] as the one label 'ab'."""
    bare_numbers = re.fullmatch(r"(?:[-+\d.\s]|nan)*", inside)
    items: list[object] = []
    for item in inside.split() if bare_numbers else map(str.strip, LIST_ITEM.findall(inside)):
        if len(item) > 1 and item[0] == item[-1] and item[0] in "'\"":
            items.append(item[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace"))
        elif re.match(r"(nan|None)\s+\S", item) or re.search(r"[\[\]{}]", item):
            raise InputError(f"cannot tell the votes in {listed([inside])} apart. Write them as ['a', 'b']")
        else:
            items.append(None if item in ("None", "nan", "NaN", "null", "<NA>") else item.removesuffix("."))
    return items
