"""Sentences -> overlapping chunks (paper, section 2.2, "Chunking").

The chunks are chunkipy 0.0.3's, except where those are faulty: here no chunk is empty or over the size, and no two
words are glued together.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stance.console import InputError

Span = tuple[int, int]  # half-open character offsets
Measure = Callable[[str], int]  # a text's size, in tokens, words or characters

# Where a part that is over the size may break, best first. The separator stays with the text before it.
BREAKS = [re.compile(pattern) for pattern in (r"(?<=; )", r"(?<=: )", r"(?<=, )", r"(?<= )(?=\S)", r"(?<=\s)(?=\S)")]


@dataclass(frozen=True)
class Chunk:
    text: str
    start: int  # source[start:end] is the text, but for the white space between sentences
    end: int
    size: int


def chunk_text(text: str, sentences: list[Span], size: int, overlap: float, measure: Measure) -> list[Chunk]:
    """Chunk a text that is over the size: pack its parts greedily, and open each chunk with the end of the last."""
    parts = [part for start, end in sentences for part in fit(text[start:end] + " ", start, size, measure)]
    chunks = []
    first = new = 0  # a chunk is parts[first:stop]; parts[first:new] are repeated from the chunk before
    while new < len(parts):
        used = sum(part.size for part in parts[first : new + 1])
        while used > size:  # overlap gives way to the first new part
            used -= parts[first].size
            first += 1
        stop = new + 1
        while stop < len(parts) and used + parts[stop].size <= size:
            used += parts[stop].size
            stop += 1
        # Sizes need not add up: RoBERTa counts a word by what stands before it. So measure the chunk itself.
        while (chunk := join(parts[first:stop], measure)).size > size:
            first, stop = (first, stop - 1) if stop > new + 1 else (first + 1, stop)
        if any(part.text.strip() for part in parts[new:stop]):
            chunks.append(chunk)

        first, room = stop, int(size * overlap)  # only this chunk's new parts may be repeated
        while room > 0 and first > new and parts[first - 1].size <= room:
            first -= 1
            room -= parts[first].size
        new = stop
    return chunks


def fit(text: str, start: int, size: int, measure: Measure, level: int = 0) -> Iterator[Chunk]:
    """Break a sentence into parts within the size: at clauses, then at words, and last of all inside a word."""
    length = measure(text)
    if length <= size and (not text[0].isspace() or measure(text.strip()) <= size):  # it may open a chunk, stripped
        yield Chunk(text, start, start + len(text.rstrip()), length)
        return
    if len(text) == 1:
        raise InputError(f"the character {text!r} alone is over the chunk size of {size}; give a larger size")
    halves = [text[: len(text) // 2], text[len(text) // 2 :]]
    for piece in filter(None, BREAKS[level].split(text) if level < len(BREAKS) else halves):
        yield from fit(piece, start, size, measure, level + 1)
        start += len(piece)


def join(parts: list[Chunk], measure: Measure) -> Chunk:
    text = "".join(part.text for part in parts).strip()
    inked = [part for part in parts if part.text.strip()] or parts
    indent = len(inked[0].text) - len(inked[0].text.lstrip())
    return Chunk(text, inked[0].start + indent, inked[-1].end, measure(text))
