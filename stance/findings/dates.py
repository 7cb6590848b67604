"""A column of dates, as people and programs write them -> days. A time and its zone are passed over."""

import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from stance.console import InputError, listed

DAY_ZERO = {"spreadsheet": date(1899, 12, 30), "stata": date(1960, 1, 1)}  # these two count days
LAST_STATA_DAY = 27_394  # the end of 2034 there, and of 1974 in a spreadsheet
DAY_COUNT = re.compile(r"([1-7]\d{4})([.,]\d+)?")
UNIX_TIME = re.compile(r"(\d{9}|\d{10}|\d{13})(\.\d+)?")  # seconds, or milliseconds
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 4, 9)}

YEAR, MONTH, DAY = r"(?P<year>[12]\d{3})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
WEEKDAY, MONTH_NAME, TIME = r"(?:[a-z]{3,9},? )?", r"(?P<month>[a-z]{3,9})\.?", r"(?:[ t,].*)?"
SPELLINGS = [
    re.compile(spelling + TIME, re.IGNORECASE)
    for spelling in (
        f"{YEAR}[-/.]{MONTH}[-/.]{DAY}",  # 2023-01-13, 2023/01/13
        rf"{DAY}\.{MONTH}\.{YEAR}",  # 13.01.2023
        f"{WEEKDAY}{DAY}[ -]?{MONTH_NAME}[ -]?{YEAR}",  # Thu, 13 Apr 2023; Stata's 13apr2023
        rf"{WEEKDAY}{MONTH_NAME} {DAY},? (?:[\d:]+ (?:\S+ )?)?{YEAR}",  # April 13, 2023; Thu Apr 13 09:30:00 +0000 2023
    )
]
WITH_SLASHES = {
    "%d/%m/%Y": re.compile(f"{DAY}/{MONTH}/{YEAR}{TIME}"),
    "%m/%d/%Y": re.compile(f"{MONTH}/{DAY}/{YEAR}{TIME}"),
}


def read_dates(cells: Collection[str], column: str, period: str, date_format: str | None) -> dict[str, date]:
    """The whole column says whose count of days it has, and whether the day or the month stands first."""
    counts = [int(count[1]) for count in map(DAY_COUNT.fullmatch, cells) if count]
    counted_by = "stata" if counts and max(counts) <= LAST_STATA_DAY else "spreadsheet"
    if date_format in DAY_ZERO:
        counted_by, date_format = str(date_format), None
    days = {cell: as_date(cell, period, date_format, counted_by) for cell in cells}

    rest = [cell for cell, day in days.items() if not day]
    readings = {name: [spelt(cell, [spelling]) for cell in rest] for name, spelling in WITH_SLASHES.items()}
    fitting = [name for name, own in readings.items() if all(own) and (date_format in (None, name) or not rest)]
    if not fitting:
        unread = [cell for cell, *own in zip(rest, *readings.values(), strict=True) if not any(own)]
        fault = f"does not fit --date-format {shlex.quote(date_format)}" if date_format else "is no date that we know"
        if not unread and not date_format:
            raise InputError(f"in {column!r}, some dates have the day first, and others the month. Spell them alike")
        raise InputError(
            f"{listed((unread or rest)[:1])} in the column {column!r} {fault}. Give --date-format as strptime has it, "
            "such as '%d/%m/%y'; or leave such rows out with --skip"
        )
    if readings[fitting[0]] != readings[fitting[-1]]:
        raise InputError(
            f"in {column!r}, dates such as {listed(rest[:1])} may have the day or the month first. Give "
            + " or ".join(f"--date-format {name}" for name in fitting)
        )
    days.update(zip(rest, readings[fitting[0]], strict=True))
    return {cell: day for cell, day in days.items() if day}


def as_date(cell: str, period: str, date_format: str | None, counted_by: str) -> date | None:
    """None where it has slashes, or is no date."""
    if date_format:
        with suppress(ValueError, re.error):
            return datetime.strptime(cell, date_format).date()
    if DAY_COUNT.fullmatch(cell) or (counted_by == "stata" and re.fullmatch(r"\d{1,4}", cell)):
        return DAY_ZERO[counted_by] + timedelta(int(cell[:5]))
    if count := UNIX_TIME.fullmatch(cell):
        day = date(1970, 1, 1) + timedelta(seconds=int(count[1][:10]))
        return day if day.year <= date.today().year + 1 else None  # 2020011309 is a date and an hour
    is_year = re.fullmatch(YEAR, cell) and period in ("year", "trend")
    with suppress(ValueError):
        return datetime.fromisoformat(cell + ("-01-01" if is_year else "-01" if len(cell) == 7 else "")).date()
    return spelt(cell, SPELLINGS)


def spelt(cell: str, spellings: Iterable[re.Pattern[str]]) -> date | None:
    for spelling in spellings:
        if parts := spelling.fullmatch(cell):
            with suppress(ValueError):
                month = MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
                return date(int(parts["year"]), month, int(parts["day"]))
    return None


def check_date_format(date_format: str | None, period: str) -> None:
    """strptime takes January 1900 for what a format lacks. A date that is written and read again shows what that is."""
    if not date_format or date_format in (*DAY_ZERO, "%s"):
        return
    written = datetime(2021, 11, 23, tzinfo=UTC)
    try:
        read = datetime.strptime(written.strftime(date_format), date_format)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {shlex.quote(date_format)} is none that strptime takes ({error})") from error
    needs_month = period in ("quarter", "month") or (period == "trend" and read.day == written.day)
    if read.year != written.year:
        lacking = "year, %Y or %y"
    elif needs_month and read.month != written.month:
        lacking = "month, %m or %b (%M is the minute)"
    else:
        return
    raise InputError(
        f"--date-format {shlex.quote(date_format)} has no {lacking}, which :{period} needs. Correct it, or give a "
        "column whose dates have one"
    )
