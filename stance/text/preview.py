"""What the `chunk` command shows: the texts of a file, and the chunks of each."""

from collections.abc import Iterator
from pathlib import Path

from stance.console import InputError, warn
from stance.data.formats.rows import SKIPPED
from stance.data.formats.suffixes import is_data_file
from stance.data.loading import read_source
from stance.files import read_text
from stance.paper.documents import digest, squeeze
from stance.settings import MAX_CHARACTERS, Settings
from stance.text.chunker import Chunk, Measure, chunk_text
from stance.text.sentences import Splitter


def named_texts(settings: Settings) -> list[tuple[str, str]]:
    """A plain text under its file's name, or a data file's texts under their ids."""
    name = str(settings.data)
    path = Path(name)
    if is_data_file(path) or path.is_dir():
        rows = [row for row in read_source(settings).rows if row.no_vote != SKIPPED]
        texts = list(dict.fromkeys((row.id or digest(row.query, squeeze(row.text)), row.text) for row in rows))
    else:
        texts = [(name, read_text(path, settings.encoding))]
    usable = [(name, text) for name, text in texts if text.strip() and len(text) <= MAX_CHARACTERS]
    if not usable:
        raise InputError(f"{path} holds no text, or only text over the limit of {MAX_CHARACTERS:,} characters")
    if len(usable) < len(texts):
        warn(f"{len(texts) - len(usable):,} documents are empty or over {MAX_CHARACTERS:,} characters: left out")
    return usable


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
