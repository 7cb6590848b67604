"""Which sentences moved a label: each is left out in turn, and only the chunks that hold it are read again."""

from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np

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


def explanation(
    text: str,
    sentences: list[Span],
    prediction: Prediction,
    chunks: list[ReadChunk],
    read: Callable[[list[str]], list[ReadChunk]],
    pool: Callable[[np.ndarray, list[Passage]], np.ndarray],
) -> Explanation:
    """`read` takes all the shortened chunks at once, so that they share batches."""
    shortened = dict(shortened_chunks(text, sentences, [passage for _, passage in chunks]))
    changes: dict[int, dict[int, ReadChunk]] = {}  # sentence -> chunk -> what is left of it
    for (sentence, chunk), reading in zip(shortened, read(list(shortened.values())), strict=True):
        changes.setdefault(sentence, {})[chunk] = reading

    label, effects = list(prediction.probabilities).index(prediction.label), []
    for number, (start, end) in enumerate(sentences):
        effect = 0.0  # of a sentence that lies beyond the cut
        if number in changes:
            readings = [changes[number].get(place, reading) for place, reading in enumerate(chunks)]
            rows, passages = zip(*([r for r in readings if r[1].tokens] or readings[:1]), strict=True)
            effect = prediction.probabilities[prediction.label] - float(pool(np.stack(rows), list(passages))[label])
        effects.append(SentenceEffect(start=start, end=end, effect=effect))
    return Explanation(label=prediction.label, probabilities=prediction.probabilities, sentences=effects)


def shortened_chunks(text: str, sentences: list[Span], chunks: list[Passage]) -> Iterator[tuple[tuple[int, int], str]]:
    """For each sentence and each chunk that has some of it: their numbers, and the chunk's text without it."""
    starts, ends = np.array(sentences).T
    for place, chunk in enumerate(chunks):
        inside = np.flatnonzero((starts < chunk.end) & (ends > chunk.start)).tolist()
        parts = {number: text[max(starts[number], chunk.start) : min(ends[number], chunk.end)] for number in inside}
        for number in inside:
            if len(chunks) > 1:  # joined as the chunker joins them
                yield (number, place), " ".join(part for other, part in parts.items() if other != number)
            else:  # where the text was cut, what followed the cut moves up
                yield (number, place), (text[: starts[number]] + text[ends[number] :].lstrip()).rstrip()
