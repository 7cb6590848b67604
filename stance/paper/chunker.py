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
    parts = [part for start, end in sentences for part in split_to_fit(text[start:end] + " ", start, size, measure)]
    chunks = []
    first = first_new = 0  # a chunk repeats parts[first:first_new] from the one before, and adds parts[first_new:stop]
    while first_new < len(parts):
        # Take one new part, for which the overlap gives way, and then as many more as fit.
        stop = first_new + 1
        used = sum(part.size for part in parts[first:stop])
        while used > size:
            used -= parts[first].size
            first += 1
        while stop < len(parts) and used + parts[stop].size <= size:
            used += parts[stop].size
            stop += 1

        # Sizes need not add up: RoBERTa counts a word by what stands before it. So measure the chunk itself.
        chunk = join(parts[first:stop], measure)
        while chunk.size > size:
            if stop > first_new + 1:
                stop -= 1
            else:
                first += 1
            chunk = join(parts[first:stop], measure)
        if any(part.text.strip() for part in parts[first_new:stop]):
            chunks.append(chunk)

        first = stop - count_repeated(parts[first_new:stop], room=int(size * overlap))
        first_new = stop
    return chunks


def count_repeated(parts: list[Chunk], room: int) -> int:
    """How many of a chunk's own last parts fit in the overlap."""
    count = 0
    for part in reversed(parts):
        if room == 0 or part.size > room:
            break
        room -= part.size
        count += 1
    return count


def split_to_fit(text: str, start: int, size: int, measure: Measure, level: int = 0) -> Iterator[Chunk]:
    """Break a sentence into parts within the size: at clauses, then at words, and last of all inside a word."""
    length = measure(text)
    fits = length <= size
    if fits and text[0].isspace():  # at the start of a chunk it loses that space, and may then count as more
        fits = measure(text.strip()) <= size
    if fits:
        yield Chunk(text, start, start + len(text.rstrip()), length)
        return
    if len(text) == 1:
        raise InputError(f"the character {text!r} alone is over the chunk size of {size}; give a larger size")
    middle = len(text) // 2
    pieces = BREAKS[level].split(text) if level < len(BREAKS) else [text[:middle], text[middle:]]
    for piece in pieces:
        if piece:
            yield from split_to_fit(piece, start, size, measure, level + 1)
            start += len(piece)


def join(parts: list[Chunk], measure: Measure) -> Chunk:
    text = "".join(part.text for part in parts).strip()
    visible = [part for part in parts if part.text.strip()] or parts
    indent = len(visible[0].text) - len(visible[0].text.lstrip())
    return Chunk(text, visible[0].start + indent, visible[-1].end, measure(text))
