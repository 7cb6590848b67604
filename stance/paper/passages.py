"""Documents -> the inputs that the encoder reads: the query, beside the text cut at the limit or each of its chunks."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import tokenizers

from stance.console import InputError
from stance.paper.chunker import chunk_text
from stance.paper.documents import Document
from stance.paper.sentences import Splitter
from stance.settings import Method

LONGEST_QUERY = 100_000  # characters, beyond which one is not even counted


@dataclass(frozen=True, slots=True)
class Passage:
    ids: np.ndarray  # the whole pair, special tokens included
    first_segment: int  # how many of the ids belong to the first of the pair
    start: int  # character offsets in the document's text
    end: int
    tokens: int  # of text alone

    @property
    def key(self) -> bytes:
        """Equal only where the encoder reads the same."""
        return self.ids.tobytes() + self.first_segment.to_bytes(4)


Passages = dict[str, list[Passage]]  # by a document's id


def weighted_mean(values: np.ndarray, chunks: list[Passage]) -> np.ndarray:
    """How chunks speak for their document: sum_m n_m x_m / sum_m n_m, where chunk m has n_m tokens of text."""
    tokens = [max(chunk.tokens, 1) for chunk in chunks]
    return np.divide(tokens, sum(tokens)) @ values


class Tokenizer:
    def __init__(self, folder: Path, text_first: bool = False) -> None:
        path, self.text_first = folder / "tokenizer.json", text_first
        try:
            self.backend = backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"cannot read the tokenizer {path}: {error}") from error
        backend.no_padding()  # MiniLM's file pads and cuts everything to 128 tokens
        backend.no_truncation()
        backend.encode_special_tokens = True  # "[SEP]" in a document is text
        self.special = {token.content: id for id, token in backend.get_added_tokens_decoder().items() if token.special}
        self.control = frozenset(self.special.values())
        self.unknown = self.special.get("[UNK]", self.special.get("<unk>", 0))

        # Learn the template from an example: [CLS] query [SEP] text [SEP], or <s> query </s></s> text </s>.
        example = backend.encode("a", "b")
        if example.sequence_ids[:2] != [None, 0] or example.sequence_ids[-2:] != [1, None]:
            raise InputError(f"{path} does not lay out a sentence pair as BERT and its kin do")
        marks = [id for id, sequence in zip(example.ids, example.sequence_ids, strict=True) if sequence is None]
        self.opening, self.between, self.closing = marks[0], marks[1:-1], marks[-1]
        # Its segment ids: whether the second of a pair has its own, and how many of the marks before it share that.
        self.marks_segments = example.type_ids[-2] == 1
        self.marks_with_second = sum(example.type_ids[: example.sequence_ids.index(1)])

    def count(self, text: str) -> int:
        return len(self.backend.encode(text, add_special_tokens=False))

    def encode(self, text: str, most: int) -> tuple[list[int], int]:
        """The first `most` ids, and how many characters of the text they cover."""
        encoding = self.backend.encode(text, add_special_tokens=False)
        end = len(text) if len(encoding) <= most else encoding.offsets[most - 1][1]
        ids = encoding.ids[:most]
        if not self.control.isdisjoint(ids):  # XLM-R has "</s>" in its ordinary vocabulary too
            ids = [self.unknown if id in self.control else id for id in ids]
        return ids, end

    def pair(self, query: list[int] | None, text: list[int]) -> tuple[np.ndarray, int]:
        """One input, and how many of its ids are in the first segment."""
        if query is None:
            return np.array([self.opening, *text, self.closing], dtype=np.int32), len(text) + 2
        first, second = (text, query) if self.text_first else (query, text)
        ids = np.array([self.opening, *first, *self.between, *second, self.closing], dtype=np.int32)
        before_second = 1 + len(first) + len(self.between)
        return ids, before_second - self.marks_with_second if self.marks_segments else len(ids)

    def takes_query(self, query: str, max_length: int) -> bool:
        """The query is never cut, and leaves at least half of an input to the text."""
        return len(query) <= LONGEST_QUERY and self.count(query) <= max_length // 2


def encode_documents(
    documents: list[Document], tokenizer: Tokenizer, splitter: Splitter, method: Method, chunk_size: int | None = None
) -> Passages:
    """Each document's passages, made once however many votes it has. A chunk has all the room, or `chunk_size`."""
    queries: dict[str, list[int] | None] = {"": None}  # each one's ids
    for document in documents:
        if document.query not in queries:
            if not tokenizer.takes_query(document.query, method.max_length):
                raise InputError(
                    f"{document.where}: the query has {tokenizer.count(document.query[:LONGEST_QUERY]):,} tokens, over "
                    f"half of --max-length {method.max_length}. Shorten it, or train with a larger --max-length"
                )
            queries[document.query] = tokenizer.encode(document.query, method.max_length)[0]

    @cache
    def room(query: str) -> int:
        """How many tokens of text fit beside the query and the marks."""
        left = method.max_length - len(tokenizer.pair(queries[query], [])[0])
        return min(left, chunk_size) if method.chunk and chunk_size else left

    def encode(query: str, text: str) -> Passage:
        ids, end = tokenizer.encode(text, room(query))
        return Passage(*tokenizer.pair(queries[query], ids), start=0, end=end, tokens=len(ids))

    def was_cut(document: Document) -> bool:
        kept = passages[document.id][0].tokens
        return kept == room(document.query) and tokenizer.count(document.text) > kept

    passages = {document.id: [encode(document.query, document.text)] for document in documents}
    long = list(filter(was_cut, documents)) if method.chunk else []
    for document, sentences in zip(long, splitter.sentences([document.text for document in long]), strict=True):
        chunks = chunk_text(document.text, sentences, room(document.query), method.overlap, tokenizer.count)
        passages[document.id] = [replace(encode(document.query, c.text), start=c.start, end=c.end) for c in chunks]
    return passages
