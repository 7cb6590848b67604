"""A folder with a file for each article, as plain text or as JSON -> a Stream."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from stance.console import InputError, listed, warn
from stance.data.formats.json_values import Value
from stance.data.formats.records import json_records, record_stream
from stance.data.formats.rows import BLANK, UNDECODABLE, Line, Stream, Streamed
from stance.data.formats.suffixes import ARTICLE_SUFFIXES, JSON_SUFFIXES, kind_of
from stance.files import how_to_convert, open_text, text_lines
from stance.settings import MAX_CHARACTERS

NEXIS = re.compile(r"^\s*(\d+ of \d+ DOCUMENTS|End of Document)\s*$", re.MULTILINE)


def files_under(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Their names from this folder down, in order. A linked folder is followed, unless it leads back up."""
    above |= {os.path.realpath(folder)}
    for name in sorted(name for name in os.listdir(folder) if not name.startswith((".", "~$"))):
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            yield name
        elif os.path.isdir(path) and os.path.realpath(path) not in above:
            yield from (f"{name}/{inner}" for inner in files_under(path, above))


def folder_stream(folder: Path, encoding: str, known: set[str], records: str | None) -> Stream:
    """Of plain texts or of JSON, whichever it has more files of."""
    places = list(files_under(str(folder)))
    kinds = Counter(kind_of(Path(place)) for place in places)
    suffixes = max((ARTICLE_SUFFIXES, JSON_SUFFIXES), key=lambda own: sum(kinds[suffix] for suffix in own))
    others = [place for place in places if kind_of(Path(place)) not in suffixes]
    convert = next((f". {how_to_convert(folder / place)}" for place in others if how_to_convert(Path(place))), "")
    if len(others) == len(places):
        raise InputError(
            f"{folder} has no articles ({', '.join(ARTICLE_SUFFIXES + JSON_SUFFIXES)}). For a table, give its "
            f"file{convert}"
        )
    if others:
        warn(f"{folder}: {listed(others, 3)} not read, beside the files that end in {' or '.join(suffixes)}{convert}")
        places = [place for place in places if kind_of(Path(place)) in suffixes]
    if suffixes == ARTICLE_SUFFIXES:
        return Stream(str(folder), ["file", "folder", "text"], partial(article_rows, folder, places, encoding))
    return record_stream(str(folder), partial(json_files, folder, places, encoding, known, records), known, records)


def article_rows(folder: Path, places: list[str], encoding: str) -> Iterator[Streamed]:
    for number, place in enumerate(places, 1):
        try:
            with open_text(folder / place, encoding) as file:
                text, reason, problem = file.read(MAX_CHARACTERS + 1), "", ""
        except InputError as error:
            text, problem = "", str(error)
            reason = UNDECODABLE if isinstance(error.__cause__, UnicodeError) else "unreadable"
        check_is_one_article(folder / place, text)
        yield Streamed(Line(number, str(folder / place), [place, place.rpartition("/")[0], text]), reason, problem)


def json_files(folder: Path, places: list[str], encoding: str, known: set[str], field: str | None) -> Iterator[Value]:
    """A record also says which file and folder it is from, unless it has such keys."""
    number = 0
    for place in places:
        path, source = folder / place, {"file": place, "folder": place.rpartition("/")[0]}
        try:
            values = json_records(str(path), partial(text_lines, path, encoding), encoding, known, field)()
        except InputError as error:
            values = [Value(0, str(path), {}, "broken-json", str(error))]
        for value in (value for value in values if value.reason != BLANK):
            number, record = number + 1, value.value
            if isinstance(record, dict):
                record = record | {key: own for key, own in source.items() if key not in record}
            yield value._replace(number=number, value=record)


def check_is_one_article(path: Path, text: str) -> None:
    if ("DOCUMENTS" in text or "End of Document" in text) and len(NEXIS.findall(text)) > 1:
        raise InputError(
            f"{path} is a Nexis download of many articles. Save each article as a .txt file, or make a CSV of them, "
            "as R's LexisNexisTools does"
        )
