"""Chunking the corpus: stance against chunkipy 1.2.0, with the same stanza model, tokenizer, size and overlap."""

import logging
import time

import stanza  # noqa: F401 (imported before either clock starts)
from chunkipy import BaseLanguageDetector, RecursiveTextChunker
from chunkipy.size_estimators import BaseSizeEstimator
from chunkipy.text_splitters.semantic.sentences import StanzaSentenceTextSplitter

from benchmarks.common import parser_with_data
from stance.paper.chunker import chunk_text
from stance.paper.passages import Tokenizer
from stance.paper.pretrained import model_folder
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from stance.tables.corpus import load_corpus

SIZE, OVERLAP = 500, 0.1


def main() -> None:
    options = parser_with_data(__doc__).parse_args()
    logging.disable(logging.WARNING)
    count = Tokenizer(model_folder("bert") / "tokenizer.json").count
    texts = [document.text for document in load_corpus(Settings(data=options.data)).documents]
    texts = [text for text in texts if count(text) > SIZE]  # neither side is timed on texts that need no chunking

    class English(BaseLanguageDetector):  # spares the peer its language detection
        def detect(self, text: str) -> str:
            return "en"

    class Tokens(BaseSizeEstimator):
        def estimate_size(self, text: str) -> int:
            return count(text)

    began = time.perf_counter()
    sentences = Splitter("stanza", "en").sentences(texts)
    ours = sum(len(chunk_text(t, spans, SIZE, OVERLAP, count)) for t, spans in zip(texts, sentences, strict=True))
    between = time.perf_counter()
    peer = RecursiveTextChunker(SIZE, Tokens(), OVERLAP, [StanzaSentenceTextSplitter(language_detector=English())])
    theirs = sum(len(peer.chunk(text)) for text in texts)
    seconds, peer_seconds = between - began, time.perf_counter() - between
    print(f"{len(texts)} documents: stance {seconds:.1f} s ({ours} chunks), chunkipy {peer_seconds:.1f} s ({theirs})")
    print(f"stance is {peer_seconds / seconds:.2f} times as fast")


if __name__ == "__main__":
    main()
