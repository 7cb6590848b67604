"""A text -> how often it has each word, pair of words and run of letters, all by their hashes.

Checkpoints store weights by these hashes, so the rules must not change.
"""

import re
import unicodedata
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stance.paper.documents import digest

SLOTS = 1 << 22  # for each part of a bag
WORDS, LETTERS, QUERY_WORDS, QUERY_LETTERS = range(4)  # the parts; the last two are the first two, under one query
WORD = re.compile(r"\w\w+")
PRIME, MIXER = np.uint64(1_000_003), np.uint64(0x9E3779B97F4A7C15)
SPACE, FIRST_IDEOGRAPH = ord(" "), 0x2E80


class Bag(NamedTuple):
    slots: np.ndarray  # sorted; slot // SLOTS is its part
    counts: np.ndarray


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def word_hashes(text: str) -> np.ndarray:
    return np.array([zlib.crc32(word.encode(errors="replace")) for word in WORD.findall(text)], dtype=np.uint64)


def letter_hashes(text: str) -> np.ndarray:
    """Runs of 2 to 5 within a word and the spaces around it. They serve where a script has no spaces."""
    codes = np.frombuffer(f" {'  '.join(text.split())} ".encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    is_letter, runs = codes != SPACE, [codes[codes >= FIRST_IDEOGRAPH]]  # one ideograph can be a word
    hashes, is_within = codes[:-1] * PRIME + codes[1:], is_letter[:-1] | is_letter[1:]
    for length in range(2, 6):
        runs.append(hashes[is_within])
        hashes, is_within = hashes[:-1] * PRIME + codes[length:], is_within[:-1] & is_letter[length - 1 : -1]
    return np.concatenate(runs)


def slots_of(hashes: np.ndarray, part: int) -> np.ndarray:
    return (hashes * MIXER >> np.uint64(42)).astype(np.int32) + part * SLOTS


@lru_cache(maxsize=16)  # a query comes again and again
def bag_of(text: str, query: str | None = None) -> Bag:
    """With a query, everything counts a second time under it, so that a word can mean one thing for each query."""
    text = folded(text)
    words, letters = word_hashes(text), letter_hashes(text)
    words = np.concatenate([words, (words[:-1] + np.uint64(1 << 32)) * PRIME + words[1:]])
    parts = [slots_of(words, WORDS), slots_of(letters, LETTERS)]
    if query is not None:
        salt = np.uint64(int(digest(query), 16))
        parts += [slots_of(np.append(words, np.uint64(0)) ^ salt, QUERY_WORDS), slots_of(letters ^ salt, QUERY_LETTERS)]
    return Bag(*np.unique(np.concatenate(parts), return_counts=True))


def counts_in(bag: Bag, slots: np.ndarray) -> np.ndarray:
    if not len(bag.slots):
        return np.zeros(len(slots), dtype=int)
    places = np.searchsorted(bag.slots, slots).clip(max=len(bag.slots) - 1)
    return np.where(bag.slots[places] == slots, bag.counts[places], 0)


def overlaps(query: Bag, counts: np.ndarray) -> np.ndarray:
    """(2,) the shares of the query's words and runs of letters that a text has. A new query counts by these alone."""
    part = query.slots // SLOTS
    return np.bincount(part, counts > 0, 2) / np.bincount(part, minlength=2).clip(min=1)
