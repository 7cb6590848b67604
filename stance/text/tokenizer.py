"""Text -> token ids, and a query and a text -> one sentence pair."""

from pathlib import Path

import numpy as np
import tokenizers

from stance.console import InputError


class Tokenizer:
    def __init__(self, path: Path, as_bert_segments: bool = False) -> None:
        """With `as_bert_segments`, the text is a second segment even where this tokenizer marks none."""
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
        # Its segment ids: whether the text has its own, and how many of the marks before the text share that.
        self.marks_segments = as_bert_segments or example.type_ids[-2] == 1
        self.marks_with_text = 0 if as_bert_segments else sum(example.type_ids[: example.sequence_ids.index(1)])

    @property
    def has_bert_segments(self) -> bool:
        return self.marks_segments and self.marks_with_text == 0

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

    def pair(self, first: list[int], second: list[int]) -> tuple[np.ndarray, int]:
        """One input, and how many of its ids are in the first segment."""
        ids = [self.opening, *first, *self.between, *second, self.closing]
        before_second = 1 + len(first) + len(self.between)
        return np.array(ids, dtype=np.int32), before_second - self.marks_with_text if self.marks_segments else len(ids)

    def single(self, text: list[int]) -> tuple[np.ndarray, int]:
        return np.array([self.opening, *text, self.closing], dtype=np.int32), len(text) + 2
