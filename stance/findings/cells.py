"""Columns of dates and of numbers, as people and programs write them. What could be read two ways is refused."""

import glob
import math
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import numpy as np

from stance.console import InputError, listed
from stance.findings import Column, Term

# Dates. A time and its zone are passed over, so a row keeps its own local day.

DAY_ZERO = {"spreadsheet": date(1899, 12, 30), "stata": date(1960, 1, 1)}  # these two count days
LAST_STATA_DAY = 27_394  # the end of 2034 there, and of 1974 in a spreadsheet
DAY_COUNT = re.compile(r"[1-7]\d{4}([.,]\d+)?")
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 4, 9)}
YEAR, MONTH, DAY = r"(?P<year>[12]\d{3})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
WEEKDAY, MONTH_NAME = r"(?:[a-z]{3,9},? )?", r"(?P<month>[a-z]{3,9})\.?"
SPELLINGS = [
    f"{YEAR}[-/.]{MONTH}[-/.]{DAY}",  # 2023-01-13, 2023/01/13
    rf"{DAY}\.{MONTH}\.{YEAR}",  # 13.01.2023
    f"{WEEKDAY}{DAY}[ -]?{MONTH_NAME}[ -]?{YEAR}",  # Thu, 13 Apr 2023; Stata's 13apr2023
    rf"{WEEKDAY}{MONTH_NAME} {DAY},? (?:[\d:]+ (?:\S+ )?)?{YEAR}",  # April 13, 2023; Thu Apr 13 09:30:00 +0000 2023
]
WITH_SLASHES = {"%d/%m/%Y": f"{DAY}/{MONTH}/{YEAR}", "%m/%d/%Y": f"{MONTH}/{DAY}/{YEAR}"}


def periods_of(column: Column, term: Term, date_format: str | None) -> Column:
    """A trend's values are days. An empty cell stays empty."""
    days = read_dates(list(filter(None, column.values)), term, date_format)

    def period(cell: str) -> str:
        if not (day := days.get(cell)):
            return ""
        quarter, month = f"{day.year}-Q{(day.month + 2) // 3}", f"{day.year}-{day.month:02}"
        return str({"year": day.year, "quarter": quarter, "month": month, "trend": day.toordinal()}[term.period])

    return column.renamed(period).sorted()


def read_dates(cells: list[str], term: Term, date_format: str | None) -> dict[str, date | None]:
    """The whole column says whose count of days it has, and whether the day or the month stands first."""
    counts = [int(cell[:5]) for cell in filter(DAY_COUNT.fullmatch, cells)]
    counted_by = "stata" if counts and max(counts) <= LAST_STATA_DAY else "spreadsheet"
    if date_format in DAY_ZERO:
        counted_by, date_format = str(date_format), None
    days = {cell: as_date(cell, term.period, date_format, counted_by) for cell in cells}
    rest = [cell for cell in cells if not days[cell]]
    if not rest:
        return days

    readings = {name: {cell: spelt(cell, [own]) for cell in rest} for name, own in WITH_SLASHES.items()}
    fitting = [own for name, own in readings.items() if all(own.values()) and date_format in (None, name)]
    if not fitting:
        unread = [cell for cell in rest if not spelt(cell, WITH_SLASHES.values())]
        if not unread and not date_format:
            raise InputError(
                f"in {term.source!r}, some dates have the day first, and others the month. Spell them alike"
            )
        fault = f"does not fit --date-format {shlex.quote(date_format)}" if date_format else "is no date that we know"
        raise InputError(
            f"{listed((unread or rest)[:1])} in the column {term.source!r} {fault}. Give --date-format as strptime has "
            "it, such as '%d/%m/%y'; or leave such rows out with --skip"
        )
    if fitting[0] != fitting[-1]:
        raise InputError(
            f"in {term.source!r}, dates such as {listed(rest[:1])} may have the day or the month first. Give "
            "--date-format %d/%m/%Y or --date-format %m/%d/%Y"
        )
    return days | fitting[0]


def as_date(cell: str, period: str, date_format: str | None, counted_by: str) -> date | None:
    """None where it has slashes, or is no date."""
    if date_format:
        with suppress(ValueError, re.error):
            return datetime.strptime(cell, date_format).date()
    if DAY_COUNT.fullmatch(cell) or (counted_by == "stata" and re.fullmatch(r"\d{1,4}", cell)):
        return DAY_ZERO[counted_by] + timedelta(int(cell[:5]))
    if unix_time := re.fullmatch(r"(\d{9}|\d{10}|\d{13})(\.\d+)?", cell):  # seconds, or milliseconds
        day = date(1970, 1, 1) + timedelta(seconds=int(unix_time[1][:10]))
        return day if day.year <= date.today().year + 1 else None  # 2020011309 is a date and an hour
    is_year = re.fullmatch(YEAR, cell) and period in ("year", "trend")
    with suppress(ValueError):
        return datetime.fromisoformat(cell + ("-01-01" if is_year else "-01" if len(cell) == 7 else "")).date()
    return spelt(cell, SPELLINGS)


def spelt(cell: str, spellings: Iterable[str]) -> date | None:
    for spelling in spellings:
        if parts := re.fullmatch(f"{spelling}([ t,].*)?", cell.lower()):
            with suppress(ValueError):
                month = MONTH_NUMBERS.get(parts["month"]) or int(parts["month"])
                return date(int(parts["year"]), month, int(parts["day"]))
    return None


def check_date_format(date_format: str | None, period: str) -> None:
    """strptime takes January 1900 for what a format lacks. A date that is written and read again shows what that is."""
    if not period or not date_format or date_format in (*DAY_ZERO, "%s"):
        return
    written = datetime(2021, 11, 23, tzinfo=UTC)
    try:
        read = datetime.strptime(written.strftime(date_format), date_format)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {shlex.quote(date_format)} is none that strptime takes ({error})") from error
    needs_month = period in ("quarter", "month") or (period == "trend" and read.day == written.day)
    if read.year != written.year or (needs_month and read.month != written.month):
        lacking = "year, %Y or %y" if read.year != written.year else "month, %m or %b (%M is the minute)"
        raise InputError(
            f"--date-format {shlex.quote(date_format)} has no {lacking}, which :{period} needs. Correct it, or give a "
            "column whose dates have one"
        )


# Numbers. For each decimal mark, the other one groups thousands, as a space or an apostrophe may.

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
    if NUMBER[mark].fullmatch(text):
        with suppress(ValueError):
            number = float(re.sub(rf"[^\d\{mark}eE+-]", "", text.replace("−", "-")).replace(mark, "."))
            return number if math.isfinite(number) else None
    return None


def read_numbers(column: Column, term: Term, decimal: str | None, or_else: str = "") -> np.ndarray | None:
    """(N,) for a column with no empty cell; None for one of names. `or_else` is a further way out of a refusal."""
    cells = column.values
    if words := [cell for cell in cells if as_float(cell, ".") is None and as_float(cell, ",") is None]:
        with_units = list(filter(None, map(WITH_UNIT.fullmatch, words)))
        names = set(words).difference(parts[0] for parts in with_units)
        if 2 * len(names) > len(cells) and column.each(names.__contains__).mean() > 0.5:
            return None
        if names and not re.match(r"(?!#).*\d", min(names)):  # such as 'unknown', or #DIV/0!
            raise InputError(
                f"the column {term.name!r} holds numbers, and {listed(sorted(names), 3)}. Leave those rows out with "
                f"--skip {shlex.quote(f'{term.source}={glob.escape(min(names))}')}{or_else}"
            )
        units = {(parts[2].strip(), parts[4]) for parts in with_units}
        if len(with_units) < len(cells) or len(units) > 1 or min(units)[1][:1].isalpha():
            raise InputError(
                f"the column {term.name!r} holds numbers with units or signs, such as "
                f"{listed(sorted(names) or words, 3)}. Save them as plain numbers of one unit{or_else}"
            )
        cells = [parts[1] + parts[3] for parts in with_units]  # all in per cent, or in one currency
    return with_one_mark(cells, term.name, decimal)[column.codes]


def with_one_mark(cells: list[str], name: str, decimal: str | None) -> np.ndarray:
    """One cell such as 0.5 or 1.234.567 settles the mark for all."""
    readings = {mark: np.array([as_float(cell, mark) for cell in cells], dtype=float) for mark in ".,"}
    odd = {mark: cells[np.isnan(own).argmax()] for mark, own in readings.items() if np.isnan(own).any()}
    if len(odd) > 1:
        raise InputError(f"in {name!r}, {listed(odd.values())} do not have one decimal mark. Spell them alike")
    two_ways = abs(readings["."] - readings[","]) > 0
    if two_ways.any() and decimal in odd:
        raise InputError(f"in {name!r}, {odd[decimal]!r} is no number under --decimal {decimal}. Give the other mark")
    if two_ways.any() and not (decimal or odd):
        raise InputError(
            f"in {name!r}, the mark in {cells[two_ways.argmax()]!r} may be a decimal mark, or may group thousands. Say "
            "which is the decimal mark, with --decimal . or --decimal ,"
        )
    return readings[next(mark for mark in (decimal, *readings) if mark and mark not in odd)]
