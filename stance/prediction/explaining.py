"""Which sentences moved a label: each is left out in turn, and only the chunks that hold it are read again."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np

from stance.numerics import logs_of, softmax
from stance.scoring.pooling import Prediction
from stance.text.chunker import Span
from stance.text.passages import Passage

ReadChunk = tuple[np.ndarray, Passage]  # a chunk's probabilities, and the chunk


class SentenceEffect(TypedDict):
    start: int
    end: int
    effect: float


class Explanation(TypedDict):
    label: str
    probabilities: dict[str, float]
    sentences: list[SentenceEffect]


def explanation(prediction: Prediction, sentences: list[Span], without: np.ndarray) -> Explanation:
    """`without` is (S, K): the probabilities that the text has without each sentence."""
    label = list(prediction.probabilities).index(prediction.label)
    effects = (prediction.probabilities[prediction.label] - without[:, label]).round(12).tolist()
    found = [
        SentenceEffect(start=start, end=end, effect=effect)
        for (start, end), effect in zip(sentences, effects, strict=True)
    ]
    return Explanation(label=prediction.label, probabilities=prediction.probabilities, sentences=found)


def pooled_without_each(
    text: str,
    sentences: list[Span],
    chunks: list[ReadChunk],
    read: Callable[[list[str]], list[ReadChunk]],
    by_logits: bool,
) -> np.ndarray:
    """(S, K). Pooling is a weighted mean, so a sentence changes only its own chunks' terms of the sum."""

    def term(reading: ReadChunk) -> np.ndarray:
        """(K + 1,) its part of the sum, and of the weights. A chunk with nothing left has almost none."""
        row, passage = reading
        return np.append(logs_of(row) if by_logits else row, 1) * max(passage.tokens, 1e-6)

    terms = np.stack(list(map(term, chunks)))
    sums = np.tile(terms.sum(0), (len(sentences), 1))
    shortened = dict(shortened_chunks(text, sentences, [passage for _, passage in chunks]))
    for (sentence, chunk), reading in zip(shortened, read(list(shortened.values())), strict=True):  # in shared batches
        sums[sentence] -= terms[chunk]
        sums[sentence] += term(reading)
    means = sums[:, :-1] / sums[:, -1:]
    return softmax(means) if by_logits else means


def shortened_chunks(text: str, sentences: list[Span], chunks: list[Passage]) -> Iterator[tuple[tuple[int, int], str]]:
    """For each sentence and each chunk that has some of it: their numbers, and the chunk's text without it."""
    starts, ends = zip(*sentences, strict=True)
    for place, chunk in enumerate(chunks):
        inside = range(bisect_right(ends, chunk.start), bisect_left(starts, chunk.end))
        parts = {number: text[max(starts[number], chunk.start) : min(ends[number], chunk.end)] for number in inside}
        for number in inside:
            if len(chunks) > 1:  # joined as the chunker joins them
                yield (number, place), " ".join(part for other, part in parts.items() if other != number)
            else:  # where the text was cut, what followed the cut moves up
                yield (number, place), (text[: starts[number]] + text[ends[number] :].lstrip()).rstrip()
