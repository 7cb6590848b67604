"""What the `chunk` command shows: the texts of a file, and the chunks of each."""

from collections.abc import Iterator
from pathlib import Path

from stance.console import InputError, warn
from stance.paper.documents import digest, squeeze
from stance.settings import MAX_CHARACTERS, Settings
from stance.tables import as_shown, plain
from stance.tables.columns import usually
from stance.tables.formats import is_data_file, read_text
from stance.tables.reading import Pairs, open_table, tables_in
from stance.text.chunker import Chunk, Measure, chunk_text
from stance.text.sentences import Splitter


def named_texts(settings: Settings) -> list[tuple[str, str]]:
    """A plain text under its file's name, or a data file's texts under their ids."""
    name = str(settings.data)
    path = Path(name)
    if is_data_file(path) or path.is_dir():
        parts = (path.is_dir() and list(tables_in(path, settings))) or [path]
        texts = list(dict.fromkeys(named for part in parts for named in texts_by_id(part, settings)))
    else:
        texts = [(name, read_text(path, settings.encoding))]
    usable = [(name, text) for name, text in texts if text.strip() and len(text) <= MAX_CHARACTERS]
    if not usable:
        raise InputError(f"{path} holds no text, or only text over the limit of {MAX_CHARACTERS:,} characters")
    if len(usable) < len(texts):
        warn(f"{len(texts) - len(usable):,} documents are empty or over {MAX_CHARACTERS:,} characters: left out")
    return usable


def texts_by_id(data: object, settings: Settings) -> Iterator[tuple[str, str]]:
    table = open_table(data, settings, whole=True)
    pairs = Pairs(table, settings)
    ids = pairs.roles.get("id") or usually("id", dict(enumerate(map(plain, table.header))))
    for line in pairs.table.lines:
        query, text = pairs.reader.query_and_text(line.cells)
        yield (as_shown(line.cells[ids[0]]) if ids else "") or digest(query, squeeze(text)), text


def count_words(text: str) -> int:
    return len(text.split())


def chunk_texts(texts: list[str], size: int, measure: Measure, settings: Settings) -> Iterator[list[Chunk]]:
    """A text that fits is one chunk, untouched."""
    sizes = {text: measure(text) for text in texts}
    long = [text for text in sizes if sizes[text] > size]
    sentences = dict(zip(long, Splitter(settings.splitter, settings.language).sentences(long), strict=True))
    for text in texts:
        if text in sentences:
            yield chunk_text(text, sentences[text], size, settings.overlap, measure)
        else:
            yield [Chunk(text, 0, len(text), sizes[text])]
