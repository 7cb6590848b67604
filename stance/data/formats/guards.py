"""What spreadsheets and R do to cells: run them as formulas, round long ids, and write NA for nothing."""

import re
from collections.abc import Iterable

from stance.console import InputError

FORMULA = r"""(?=[\s"']*[=+\-@])"""
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"})
ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+(1[1-9]|2\d)|[1-9]\d{5}0{10,}")  # as a spreadsheet shows it, and as a float is


def guarded(text: str) -> str:
    """A spreadsheet runs a cell that begins with =, +, - or @. An apostrophe stops that."""
    return f"'{text}" if re.match(FORMULA, text) else text


def from_cell(text: str) -> str:
    """Without that apostrophe. Stored files have one after a semicolon, a tab or a line break too."""
    return re.sub(rf"(?:^|(?<=[;\t\r\n]))'{FORMULA}", "", text) if "'" in text else text


def check_not_rounded(ids: Iterable[str], column: str, way_out: str = "") -> None:
    if rounded := next(filter(ROUNDED.fullmatch, ids), None):
        raise InputError(
            f"{column!r} has ids that a spreadsheet has rounded, such as {rounded}, so different ones look alike. "
            f"Give the file from before it was saved there, or open it with that column as text{way_out}"
        )
