"""A column of numbers, as people and programs write them -> floats. What could be read two ways is refused."""

import glob
import math
import re
import shlex

from stance.console import InputError, listed
from stance.findings.columns import Column, Term

# For each decimal mark. The other one groups thousands, as a space or an apostrophe may.
NUMBER = {
    mark: re.compile(
        rf"[+\-−]?([1-9]\d{{0,2}}([{other} '’]\d\d\d?)*[{other} '’]\d{{3}}|\d*)(\{mark}\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹]|USD|EUR|GBP|CHF|Rs\.?) ?"
UNIT = r"[%$€£¥₹]|(?!(?:st|nd|rd|th|s)$)[^\W\d]+\+?(?: [^\W\d]+)?"  # 1st and 1990s are names
WITH_UNIT = re.compile(rf"([+\-−]?)({CURRENCY}|)([+\-−]?\d[\d.,' ]*?) ?({UNIT}|)")


def as_float(text: str, mark: str) -> float | None:
    if text.isdecimal() and len(text) < 300:
        return float(text)
    if not NUMBER[mark].fullmatch(text):
        return None
    plain = re.sub(rf"[^\d\{mark}eE+-]", "", text.replace("−", "-")).replace(mark, ".")
    return float(plain) if re.match(r"[+-]?\.?\d", plain) and math.isfinite(float(plain)) else None


def is_number(text: str) -> bool:
    return as_float(text, ".") is not None or as_float(text, ",") is not None


def read_numbers(term: Term, column: Column, decimal: str | None) -> dict[str, float] | None:
    """Each cell's number. None for a column of names."""
    cells = [cell for cell in column.values if cell]
    words = [cell for cell in cells if not is_number(cell)]
    bare = dict(zip(cells, cells, strict=True))
    if words:
        with_units = {cell: parts for cell in words if (parts := WITH_UNIT.fullmatch(cell))}
        names = set(words) - with_units.keys()
        if 2 * len(names) > len(cells) and 2 * column.where(names.__contains__).sum() > column.where(bool).sum():
            return None
        as_categories = f"for categories, give the reference, as in {shlex.quote(f'{term.name}={cells[0]}')}"
        if names and not re.match(r"(?!#).*\d", min(names)):  # such as 'unknown', or #DIV/0!
            raise InputError(
                f"the column {term.name!r} holds numbers, and {listed(sorted(names), 3)}. Leave those rows out with "
                f"--skip {shlex.quote(f'{term.source}={glob.escape(min(names))}')}; or, {as_categories}"
            )
        units = {(parts[2].strip(), parts[4]) for parts in with_units.values()}
        if names or len(units) > 1 or len(words) < len(cells) or min(units)[1][:1].isalpha():
            raise InputError(
                f"the column {term.name!r} holds numbers with units or signs, such as "
                f"{listed(sorted(names) or words, 3)}. Save them as plain numbers of one unit; or, {as_categories}"
            )
        bare = {cell: parts[1] + parts[3] for cell, parts in with_units.items()}  # all in per cent, or one currency
    return dict(zip(bare, with_one_mark(list(bare.values()), term.name, decimal), strict=True))


def with_one_mark(cells: list[str], column: str, decimal: str | None) -> list[float]:
    """One cell such as 0.5 or 1.234.567 settles the mark for all."""
    readings = {mark: [as_float(cell, mark) for cell in cells] for mark in ".,"}
    fitting = [mark for mark in readings if None not in readings[mark]]
    two_ways = [cell for cell, a, b in zip(cells, *readings.values(), strict=True) if None not in (a, b) and a != b]
    if two_ways and decimal and fitting:
        if decimal not in fitting:
            odd = cells[readings[decimal].index(None)]
            raise InputError(f"in {column!r}, {odd!r} is no number under --decimal {decimal}. Give the other mark")
        fitting = [decimal]
    if not fitting:
        odd_ones = [cells[readings[mark].index(None)] for mark in readings]
        raise InputError(f"in {column!r}, {listed(odd_ones)} do not have one decimal mark. Spell them alike")
    if two_ways and len(fitting) > 1:
        raise InputError(
            f"in {column!r}, the mark in {two_ways[0]!r} may be a decimal mark, or may group thousands. Say which is "
            "the decimal mark, with --decimal . or --decimal ,"
        )
    return [number for number in readings[fitting[0]] if number is not None]
