"""Documents -> the inputs that the encoder reads: the text cut at the limit, or each of its chunks, with the query."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stance.console import InputError
from stance.paper.documents import Document
from stance.settings import Recipe
from stance.text.chunker import chunk_text
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer


@dataclass(frozen=True, slots=True)
class Passage:
    ids: np.ndarray  # the whole pair, special tokens included
    first_segment: int  # how many of the ids belong to the first of the pair
    start: int  # character offsets in the document's text
    end: int
    tokens: int  # of text alone


def encode_documents(
    documents: list[Document], tokenizer: Tokenizer, splitter: Splitter, settings: Recipe
) -> list[list[Passage]]:
    """Each document's passages. They are made once, however many votes it has."""
    queries: dict[str, list[int]] = {}  # each one's ids
    for document in documents:
        if document.query not in queries:
            check_query(document, tokenizer, settings.max_length)
            queries[document.query] = tokenizer.encode(document.query, settings.max_length)[0]

    def pair(query: str, text_ids: list[int]) -> tuple[np.ndarray, int]:
        if not query:
            return tokenizer.single(text_ids)
        if settings.text_first:
            return tokenizer.pair(text_ids, queries[query])
        return tokenizer.pair(queries[query], text_ids)

    @cache
    def room(query: str) -> int:
        """How many tokens of text fit beside the query and the marks."""
        left = settings.max_length - len(pair(query, [])[0])
        return min(left, settings.chunk_size) if settings.chunk and settings.chunk_size else left

    def encode(query: str, text: str) -> Passage:
        text_ids, end = tokenizer.encode(text, room(query))
        return Passage(*pair(query, text_ids), start=0, end=end, tokens=len(text_ids))

    def was_cut(document: Document, passage: Passage) -> bool:
        return passage.tokens == room(document.query) and tokenizer.count(document.text) > passage.tokens

    passages = [[encode(document.query, document.text)] for document in documents]
    if settings.chunk:
        long = {i: document for i, document in enumerate(documents) if was_cut(document, passages[i][0])}
        sentences = splitter.sentences([document.text for document in long.values()])
        for (i, document), spans in zip(long.items(), sentences, strict=True):
            chunks = chunk_text(document.text, spans, room(document.query), settings.overlap, tokenizer.count)
            passages[i] = [replace(encode(document.query, c.text), start=c.start, end=c.end) for c in chunks]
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
