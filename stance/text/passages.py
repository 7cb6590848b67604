"""Documents -> the inputs that the encoder reads: the text cut at the limit, or each of its chunks, after the query."""

from dataclasses import dataclass, replace

import numpy as np

from stance.config import Settings
from stance.data.documents import Document
from stance.errors import InputError
from stance.text.chunker import chunk_text
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer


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
    prefixes: dict[str, list[int]] = {}  # query -> the ids that stand before the text
    for document in documents:
        if document.query not in prefixes:
            check_query(document, tokenizer, settings.max_length)
            prefixes[document.query] = tokenizer.before_text(document.query)

    def room(document: Document) -> int:
        """How many tokens of text fit between the query and the closing mark."""
        return settings.max_length - len(prefixes[document.query]) - 1

    def encode(document: Document, text: str) -> Passage:
        prefix = prefixes[document.query]
        text_ids, end = tokenizer.encode(text, room(document))
        ids = tokenizer.pair(prefix, text_ids)
        has_two_segments = document.query and tokenizer.marks_segments
        first_segment = len(prefix) - tokenizer.marks_with_text if has_two_segments else len(ids)
        return Passage(ids, first_segment, 0, end, len(text_ids))

    def was_cut(document: Document, passage: Passage) -> bool:
        return passage.tokens == room(document) and tokenizer.count(document.text) > room(document)

    passages = [[encode(document, document.text)] for document in documents]
    if settings.chunk:
        long = {i: document for i, document in enumerate(documents) if was_cut(document, passages[i][0])}
        sentences = splitter.sentences([document.text for document in long.values()])
        for (i, document), spans in zip(long.items(), sentences, strict=True):
            chunks = chunk_text(document.text, spans, room(document), settings.overlap, tokenizer.count)
            passages[i] = [replace(encode(document, chunk.text), start=chunk.start, end=chunk.end) for chunk in chunks]
    return passages


def query_fits(query: str, tokenizer: Tokenizer, max_length: int) -> bool:
    """The query is never cut, and leaves at least half of an input to the text."""
    return tokenizer.count(query[:100_000]) <= max_length // 2 and len(query) <= 100_000


def check_query(document: Document, tokenizer: Tokenizer, max_length: int) -> None:
    if not query_fits(document.query, tokenizer, max_length):
        raise InputError(
            f"{document.where}: the query has {tokenizer.count(document.query[:100_000]):,} tokens, over half of "
            f"--max-length {max_length}. Shorten it, or train with a larger --max-length"
        )
