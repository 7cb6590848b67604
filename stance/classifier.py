"""A finished checkpoint, ready to predict: the Python interface."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from stance.checkpoint import read_finished_run, recorded_settings
from stance.config import MAX_CHARACTERS, POOLS
from stance.console import InputError
from stance.data.cells import as_text
from stance.data.documents import Document, squeeze
from stance.hardware import choose_hardware
from stance.passages import Passage, encode_documents
from stance.predict import Prediction, chunk_probabilities, pool_chunks
from stance.pretrained import load_encoder
from stance.sentences import Splitter
from stance.tokenizer import Tokenizer


class Classifier:
    """What `load` returns. It cuts or chunks a text as its training run did.

    `labels`, `predict` and `predict_many` are its interface.
    """

    def __init__(self, folder: Path, device: str, precision: str, splitter: str | None, pool: str) -> None:
        if pool not in POOLS:
            raise InputError(f"pool must be one of {', '.join(POOLS)}, not {pool!r}")
        record = read_finished_run(folder)
        self.labels: list[str] = record["labels"]
        self._pool = pool
        self._settings = replace(
            recorded_settings(record),
            device=device,
            precision=precision,
            splitter=splitter or record["splitter"],
            micro_batch_tokens=None,
        )
        self._hardware = choose_hardware(self._settings)
        self._tokenizer = Tokenizer(folder / "tokenizer.json")
        self._splitter = Splitter(self._settings.splitter, self._settings.language)
        self._model = load_encoder(folder, len(self.labels)).to(self._hardware.device)

    def predict(self, query: str, text: str) -> Prediction:
        """The stance of one text on one query. Give "" as the query if the model was trained without any."""
        return self.predict_many([(query, text)])[0]

    def predict_many(self, pairs: Iterable[tuple[str, str]]) -> list[Prediction]:
        """A prediction for each (query, text), in order. It is faster than `predict` in a loop."""
        documents = []
        for number, pair in enumerate(pairs):
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(s, str) for s in pair)):
                raise InputError(f"pair {number} is not a (query, text) of two strings")
            query, text = map(as_text, pair)
            if not text.strip() or len(text) > MAX_CHARACTERS:
                raise InputError(f"pair {number}: the text is empty, or over {MAX_CHARACTERS:,} characters")
            documents.append(Document(str(number), squeeze(query), text, where=f"pair {number}"))
        return predict_documents(self, documents)


def predict_documents(classifier: Classifier, documents: list[Document]) -> list[Prediction]:
    passages = encode_documents(documents, classifier._tokenizer, classifier._splitter, classifier._settings)
    return predict_passages(classifier, passages)


def predict_passages(classifier: Classifier, documents: list[list[Passage]]) -> list[Prediction]:
    probabilities = chunk_probabilities(classifier._model, documents, classifier._hardware)
    if not all(chunks.sum() > 0 for chunks in probabilities):
        raise InputError(f"the model's output is NaN in {classifier._hardware.precision}. Try --precision fp32")
    return [
        pool_chunks(chunks, passages, classifier.labels, classifier._pool)
        for chunks, passages in zip(probabilities, documents, strict=True)
    ]


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "fp32",
    splitter: str | None = None,
    pool: str = "mean",
) -> Classifier:
    """Open the checkpoint that `train` wrote. The options are `eval`'s flags; a mistake raises `InputError`.

    The precision is fp32 unless asked, so that a text's result does not depend on its neighbours in a batch.
    """
    return Classifier(Path(path), device, precision, splitter, pool)
