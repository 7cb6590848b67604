"""The columns that `label` wrote, perhaps by way of a spreadsheet."""

import codecs
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stance.console import InputError, listed
from stance.files import read_json
from stance.settings import Reading
from stance.tables import Table, as_shown, plain
from stance.tables.columns import usually
from stance.tables.writing import receipt_of

PREFIX = "stance_"  # of our columns, where the input has such names
SEEN = "seen"


def our_columns(stream: Table) -> tuple[str, dict[str, int]]:
    """The prefix of the latest labelling, and its columns by their names without it. Both may be empty."""
    names = [name.lower() for name in stream.header]
    prefixes = [name.removesuffix("predicted") for name in names if re.fullmatch(f"({PREFIX})*(predicted|p_.+)", name)]
    prefix = max((prefix for prefix in prefixes if f"{prefix}predicted" in names), key=len, default="")
    columns = {name.removeprefix(prefix): i for i, name in enumerate(names) if name.startswith(prefix)}
    own = {name: i for name, i in columns.items() if name in ("predicted", "confidence", "reason") or name[:2] == "p_"}
    # The input may have had a 'p_value' of its own. Ours follow 'predicted', unless the columns were moved.
    after = {name: i for name, i in own.items() if name[:2] != "p_" or i > own.get("predicted", 0)}
    for choice in (after, own):
        if "predicted" in choice and sum(name[:2] == "p_" for name in choice) > 1:
            seen = [i for i, name in enumerate(names) if re.fullmatch(f"({PREFIX})*{SEEN}", name)]
            return prefix, choice | ({SEEN: max(seen, key=lambda i: len(names[i]))} if seen else {})
    return "", {}


def query_column_in(table: Table, prefix: str) -> list[int]:
    """Where nothing names it: ours, or else the usual one."""
    names = {i: plain(name) for i, name in enumerate(table.header) if i not in table.hidden}
    ours = [i for i in names if re.fullmatch(f"{prefix or PREFIX}({PREFIX})*query", table.header[i].lower())]
    return ours[-1:] or usually("query", names)


def labelling_options(data: object) -> Mapping[str, Any]:
    """What the hidden file beside a labelled file says of the columns read, and of the texts learnt."""
    if isinstance(data, str | os.PathLike):
        with suppress(InputError, KeyError, TypeError, ValueError):
            stored = read_json(receipt_of(Path(data)))
            return {**stored["job"]["options"], "learnt": stored.get("learnt")}
    return {}


def encoding_of(data: object, given: str) -> str:
    """--encoding is for what a spreadsheet saved anew. Our own CSV opens with the mark of UTF-8, and is that."""
    if isinstance(data, str | os.PathLike) and Path(data).is_file():
        with open(data, "rb") as file:
            if file.read(3) == codecs.BOM_UTF8 or (Path(data).suffix.lower() == ".jsonl" and labelling_options(data)):
                return Reading.encoding
    return given


def probabilities_in(cells: list[Any], where: str) -> list[float]:
    """With a decimal point or a decimal comma, or in per cent."""
    try:
        values = list(map(float, cells))
    except (TypeError, ValueError):
        values, texts = [], [as_shown(cell).replace(",", ".") for cell in cells]
        with suppress(ValueError):
            values = [float(text[:-1]) / 100 if text.endswith("%") else float(text) for text in texts]
    if values and 0 <= min(values) <= max(values) <= 1 and abs(sum(values) - 1) <= 0.01 + 0.005 * len(values):
        return values
    raise InputError(
        f"{where}: {listed(map(as_shown, cells))} are no probabilities that add up to 1. Remove a row that is a "
        "total or a note. Otherwise a spreadsheet may have taken the decimal point for a thousands mark, or a column "
        "is gone. Give the file as it was labelled, and keep the votes in a sheet of their own"
    )
