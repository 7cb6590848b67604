"""A linear model on a TF-IDF bag of words and letters. It reads a whole document, and errs otherwise than an encoder.

Shapes: N documents; V slots of the bag that training met; K labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stance.numerics import softmax, sums_by
from stance.paper.documents import Document
from stance.scoring.blending import Blend, blended
from stance.text.bags import SLOTS, Bag, bag_of, counts_in, overlaps
from stance.text.chunker import Span

OVERLAP_SCALE = 2.0


@dataclass(frozen=True)
class Vocabulary:
    slots: np.ndarray  # (V,) sorted
    rarity: np.ndarray  # (V,) the inverse document frequency
    has_queries: bool  # several, so that the query counts. Two columns for its overlap then follow the V

    def __len__(self) -> int:
        return len(self.slots) + 2 * self.has_queries

    def bag(self, query: str, text: str) -> Bag:
        return bag_of(text, query if self.has_queries else None)

    def weighted(self, bag: Bag) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns of the slots that it knows, their parts, and their values: (1 + ln count) * rarity."""
        columns = np.searchsorted(self.slots, bag.slots).clip(max=len(self.slots) - 1)
        is_known = (self.slots[columns] == bag.slots) & (bag.counts > 0)
        columns = columns[is_known]
        return columns, bag.slots[is_known] // SLOTS, (1 + np.log(bag.counts[is_known])) * self.rarity[columns]

    def row(self, document: Document) -> tuple[np.ndarray, np.ndarray]:
        """Its columns and their values, with each part of the bag scaled to length 1."""
        bag = self.bag(document.query, document.text)
        columns, part, values = self.weighted(bag)
        values /= np.sqrt(np.bincount(part, values**2))[part]
        if self.has_queries:
            asked = bag_of(document.query)
            columns = np.append(columns, [len(self) - 2, len(self) - 1])
            values = np.append(values, OVERLAP_SCALE * overlaps(asked, counts_in(bag, asked.slots)))
        return columns.astype(np.int32), values.astype(np.float32)


@dataclass(frozen=True)
class WordModel:
    vocabulary: Vocabulary
    weight: np.ndarray  # (V, K)
    bias: np.ndarray  # (K,)

    def probabilities(self, documents: Sequence[Document]) -> np.ndarray:
        """(N, K)"""
        logits = [values @ self.weight[columns] for columns, values in map(self.vocabulary.row, documents)]
        return softmax(np.array(logits, dtype=float).reshape(len(documents), len(self.bias)) + self.bias)

    def without_each(self, document: Document, sentences: list[Span]) -> Iterator[np.ndarray]:
        """(K,) for the text less each sentence in turn. Only the slots that change are weighed again."""
        vocabulary, query, text = self.vocabulary, document.query, document.text

        def sums(bag: Bag) -> np.ndarray:
            """(4, 1 + K): each part's squared length, and its logits before it is scaled."""
            columns, part, values = vocabulary.weighted(bag)
            return sums_by(part, values[:, None] * np.column_stack([values, self.weight[columns]]), 4)

        whole, asked = vocabulary.bag(query, text), bag_of(query)
        total = sums(whole)
        for number, (start, end) in enumerate(sentences):
            before = text[sentences[max(number - 1, 0)][0] : start]
            after = text[end : sentences[min(number + 1, len(sentences) - 1)][1]]
            old, new = (vocabulary.bag(query, before + middle + after) for middle in (text[start:end], ""))
            slots = np.union1d(np.union1d(old.slots, new.slots), asked.slots)
            counts = counts_in(whole, slots)
            left = Bag(slots, counts - counts_in(old, slots) + counts_in(new, slots))
            own = total - sums(Bag(slots, counts)) + sums(left)
            logits = self.bias + (own[:, 1:] / np.sqrt(own[:, :1].clip(min=1e-6))).sum(0)
            if vocabulary.has_queries:
                logits += OVERLAP_SCALE * overlaps(asked, counts_in(left, asked.slots)) @ self.weight[-2:]
            yield softmax(logits)


@dataclass(frozen=True)
class Words:
    """A run's bag of words, and how much it counts beside the encoder."""

    model: WordModel
    shares: np.ndarray  # (K,) of the training votes
    blend: Blend

    def blended(self, by_encoder: np.ndarray, by_words: np.ndarray) -> np.ndarray:
        return blended(by_encoder, by_words, self.shares, self.blend)
