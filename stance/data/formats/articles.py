"""A folder with a file for each article -> a Stream."""

from collections.abc import Iterator
from pathlib import Path

from stance.config import MAX_CHARACTERS
from stance.data.formats.rows import UNDECODABLE, Line, Stream, Streamed
from stance.data.formats.suffixes import ARTICLE_SUFFIXES, kind_of
from stance.errors import InputError, listed, warn
from stance.files import open_text


def articles_stream(folder: Path, encoding: str) -> Stream:
    """A row for each article, in this folder or below it."""
    places = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    places = [place for place in places if not any(part.startswith(".") for part in place.parts)]
    articles = [place for place in places if kind_of(place) in ARTICLE_SUFFIXES]
    if not articles:
        raise InputError(f"{folder} has no articles ({', '.join(ARTICLE_SUFFIXES)}). For a table, give its file")
    if others := [place for place in places if kind_of(place) not in ARTICLE_SUFFIXES]:
        warn(f"{folder}: {listed(others, 3)} not read. An article's name ends in {' or '.join(ARTICLE_SUFFIXES)}")

    def rows() -> Iterator[Streamed]:
        for number, place in enumerate(articles, 1):
            try:
                with open_text(folder / place, encoding) as file:
                    text, reason = file.read(MAX_CHARACTERS + 1), ""
            except InputError as error:
                text, reason = "", UNDECODABLE if isinstance(error.__cause__, UnicodeError) else "unreadable"
            cells = [place.as_posix(), "/".join(place.parts[:-1]), text]
            yield Streamed(Line(number, str(folder / place), cells), reason)

    return Stream(str(folder), ["file", "folder", "text"], rows)
