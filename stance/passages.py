"""Documents -> the inputs that the encoder reads: the text cut at the limit, or each of its chunks, after the query."""

from dataclasses import dataclass

import numpy as np

from stance.chunker import chunk_text
from stance.config import Settings
from stance.console import InputError
from stance.data.documents import Document
from stance.sentences import Splitter
from stance.tokenizer import Tokenizer


@dataclass(frozen=True, slots=True)
class Passage:
    ids: np.ndarray  # the whole pair, special tokens included
    first_segment: int  # how many of the ids belong to the query's segment
    start: int  # character offsets in the document's text
    end: int
    tokens: int  # of text alone


def encode_documents(
    documents: list[Document], tokenizer: Tokenizer, splitter: Splitter, settings: Settings
) -> list[list[Passage]]:
    """Each document's passages. They are made once, however many votes it has."""
    before: dict[str, list[int]] = {}
    for document in documents:
        if document.query not in before:
            if (length := tokenizer.count(document.query[:100_000])) > settings.max_length // 2:
                raise InputError(
                    f"{document.where}: the query has {length:,} tokens, over half of --max-length "
                    f"{settings.max_length}. Shorten it, or train with a larger --max-length"
                )
            before[document.query] = tokenizer.before_text(document.query)

    def room(query: str) -> int:
        return settings.max_length - len(before[query]) - 1

    def passage(query: str, text: str, span: tuple[int, int] | None = None) -> Passage:
        ids, covered = tokenizer.encode(text, room(query))
        pair = tokenizer.pair(before[query], ids)
        return Passage(pair, len(before[query]) if query else len(pair), *(span or (0, covered)), len(ids))

    passages = [[passage(document.query, document.text)] for document in documents]
    if settings.chunk:
        cut = [i for i, d in enumerate(documents) if passages[i][0].tokens == room(d.query) < tokenizer.count(d.text)]
        for i, sentences in zip(cut, splitter.sentences([documents[i].text for i in cut]), strict=True):
            query, text = documents[i].query, documents[i].text
            chunks = chunk_text(text, sentences, room(query), settings.overlap, tokenizer.count)
            passages[i] = [passage(query, chunk.text, (chunk.start, chunk.end)) for chunk in chunks]
    return passages
