"""A TF-IDF bag of words, pairs of words and runs of letters. It reads a whole text, and errs otherwise than an encoder.

Checkpoints store weights by these hashes, so the rules must not change. Shapes: N documents; V slots that training
met; K labels.
"""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stance.paper.documents import Document, digest

MOST_BYTES = 45_000_000  # of a checkpoint's words
MOST_COUNTED = 20_000  # documents from which the vocabulary is taken
OVERLAP_SCALE = 2.0
SLOTS = 1 << 22  # for each part of a bag
WORDS, LETTERS, QUERY_WORDS, QUERY_LETTERS = range(4)  # the parts; the last two are the first two, under one query
WORD = re.compile(r"\w\w+")
PRIME, MIXER = np.uint64(1_000_003), np.uint64(0x9E3779B97F4A7C15)
SPACE, FIRST_IDEOGRAPH = ord(" "), 0x2E80


class Bag(NamedTuple):
    slots: np.ndarray  # sorted; slot // SLOTS is its part
    counts: np.ndarray


def word_hashes(text: str) -> np.ndarray:
    words = " ".join(WORD.findall(text)).encode(errors="replace").split()
    return np.fromiter(map(zlib.crc32, words), np.uint64)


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
    text = unicodedata.normalize("NFKC", text).casefold()
    words, letters = word_hashes(text), letter_hashes(text)
    words = np.concatenate([words, (words[:-1] + np.uint64(1 << 32)) * PRIME + words[1:]])
    parts = [slots_of(words, WORDS), slots_of(letters, LETTERS)]
    if query is not None:
        salt = np.uint64(int(digest(query), 16))
        parts += [slots_of(np.append(words, np.uint64(0)) ^ salt, QUERY_WORDS), slots_of(letters ^ salt, QUERY_LETTERS)]
    return Bag(*np.unique(np.concatenate(parts), return_counts=True))


@dataclass(frozen=True)
class Vocabulary:
    slots: np.ndarray  # (V,) sorted
    rarity: np.ndarray  # (V,) the inverse document frequency
    has_queries: bool  # several, so that the query counts. Two columns for its overlap then follow the V

    def row(self, document: Document) -> tuple[np.ndarray, np.ndarray]:
        """Its columns, and their values: (1 + ln count) * rarity, with each part of the bag scaled to length 1."""
        bag = bag_of(document.text, document.query if self.has_queries else None)
        columns = np.searchsorted(self.slots, bag.slots).clip(max=len(self.slots) - 1)
        is_known = self.slots[columns] == bag.slots
        columns, part = columns[is_known], bag.slots[is_known] // SLOTS
        values = (1 + np.log(bag.counts[is_known])) * self.rarity[columns]
        values /= np.sqrt(np.bincount(part, values**2))[part]
        if self.has_queries:  # the shares of its words and letters that the text has. A new query counts by these alone
            asked = bag_of(document.query).slots
            found, all = (np.bincount(own // SLOTS, minlength=2) for own in (asked[np.isin(asked, bag.slots)], asked))
            columns = np.append(columns, [len(self.slots), len(self.slots) + 1])
            values = np.append(values, OVERLAP_SCALE * found / all.clip(min=1))
        return columns.astype(np.int32), values.astype(np.float32)


def learn_vocabulary(documents: Sequence[Document], labels: int) -> Vocabulary:
    """The commonest slots. Only a word counts though just one document has it."""
    has_queries = len({document.query for document in documents}) > 1
    counted, frequency = documents[:: -(-len(documents) // MOST_COUNTED)], np.zeros(4 * SLOTS, dtype=np.int32)
    for document in counted:
        frequency[bag_of(document.text, document.query if has_queries else None).slots] += 1
    slots = np.flatnonzero(frequency)
    slots = slots[(frequency[slots] > 1) | (slots < SLOTS)]
    commonest = np.argsort(-frequency[slots], kind="stable")[: MOST_BYTES // (8 + 8 * labels)]
    slots = np.sort(slots[commonest]) if len(slots) else np.zeros(1, int)
    rarity = np.log((1 + len(counted)) / (1 + frequency[slots])) + 1
    return Vocabulary(slots.astype(np.int32), rarity.astype(np.float32), has_queries)


class Bags:
    """A sparse (N, V) matrix, as process.py takes its features."""

    def __init__(self, vocabulary: Vocabulary, documents: Sequence[Document]) -> None:
        # Half precision saves a quarter of the memory, and moves a kernel by under a thousandth.
        self.rows = [(columns, values.astype(np.float16)) for columns, values in map(vocabulary.row, documents)]
        self.width = len(vocabulary.slots) + 2 * vocabulary.has_queries

    def gram(self, documents: np.ndarray) -> np.ndarray:
        columns, values = map(np.concatenate, zip(*(self.rows[number] for number in documents), strict=True))
        size, order = len(documents), np.argsort(columns, kind="stable")
        rows = np.repeat(np.arange(size), [len(self.rows[number][0]) for number in documents])
        rows, columns, values = rows[order], columns[order], values[order].astype(np.float32)
        holders = np.bincount(columns)

        # Columns that many documents have are multiplied as a dense matrix.
        is_common = holders > size // 40
        dense, common = np.zeros((size, is_common.sum()), np.float32), is_common[columns]
        dense[rows[common], is_common.cumsum()[columns[common]] - 1] = values[common]

        # The others pair each entry with the next one of its column, then with the next but one, and so on.
        first, distance, pairs = np.flatnonzero(~common), 1, np.zeros(size * size, np.float32)
        np.add.at(pairs, rows[first] * (size + 1), values[first] ** 2 / 2)
        column_end = holders.cumsum()[columns]
        while len(first := first[first + distance < column_end[first]]):
            np.add.at(pairs, rows[first] * size + rows[first + distance], values[first] * values[first + distance])
            distance += 1
        return dense @ dense.T + pairs.reshape(size, size) + pairs.reshape(size, size).T

    def times(self, weight: np.ndarray) -> np.ndarray:
        return np.array([values @ weight[columns] for columns, values in self.rows])

    def transposed_times(self, alpha: np.ndarray) -> np.ndarray:
        weight = np.zeros((self.width, alpha.shape[1]))
        for (columns, values), own in zip(self.rows, alpha, strict=False):
            weight[columns] += np.outer(values, own)
        return weight
