"""Which sentences moved a label: each is left out in turn, and only the chunks that hold it are read again."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from stance.numerics import logs_of, softmax
from stance.paper.chunker import Span
from stance.paper.documents import Document
from stance.paper.passages import Passage

if TYPE_CHECKING:
    from stance.prediction.predictor import Predictor


class SentenceEffect(TypedDict):
    start: int
    end: int
    effect: float


class Explanation(TypedDict):
    label: str
    probabilities: dict[str, float]
    sentences: list[SentenceEffect]


def explain(predictor: "Predictor", document: Document) -> Explanation:
    text, head, predictions = document.text, predictor.head_for(document), predictor.predict([document])
    prediction, chunks = predictions[document.id], predictions.passages[document.id]
    [sentences] = predictor.splitter.sentences([text])

    def weighted_terms(outputs: np.ndarray, passages: list[Passage]) -> np.ndarray:
        """Each chunk's part of the sums of terms, and last of the weights. One with nothing left has almost none."""
        weights = np.array([[max(passage.tokens, 1e-6)] for passage in passages])
        return np.hstack([head.terms(outputs) * weights, weights])

    # Pooling is a weighted mean, so a sentence changes only its own chunks' terms of the sum.
    terms = weighted_terms(predictions.outputs[document.id], chunks)
    sums, shortened = np.tile(terms.sum(0), (len(sentences), 1)), dict(shortened_chunks(text, sentences, chunks))
    parts = [replace(document, id=str(number), text=part) for number, part in enumerate(shortened.values())]
    passages = predictor.encode(parts, chunk=False)
    for (sentence, chunk), (id, outputs) in zip(shortened, predictor.read(head, passages).items(), strict=True):
        sums[sentence] += weighted_terms(outputs, passages[id])[0] - terms[chunk]

    def logits(sums: np.ndarray, text: str) -> np.ndarray:
        return head.logits(sums[:-1] / sums[-1], replace(document, text=text))

    # Changes are counted from the prediction, which for a text that was learnt from is the left-out one.
    p, label = np.array(list(prediction.probabilities.values())), predictor.labels.index(prediction.label)
    base, found = logs_of(p) - logits(terms.sum(0), text), []
    for own, (start, end) in zip(sums, sentences, strict=True):
        without = softmax(base + logits(own, text[:start] + text[end:] if head.vocabulary else text))
        found.append(SentenceEffect(start=start, end=end, effect=round(float(p[label] - without[label]), 12)))
    return Explanation(label=prediction.label, probabilities=prediction.probabilities, sentences=found)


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
