"""What a checkpoint makes of its encoder's output. Whatever the recipe, it is linear:

    logits = scale * ln(the chunks' pooled probabilities) + (their mean features) W + (the bag of words) V + bias

The paper's has a scale of 1, and nothing more. Shapes: M chunks; F features, of which the classifier reads the first C;
V slots of the bag; K labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from stance.console import InputError
from stance.files import read_json
from stance.numerics import logs_of, softmax
from stance.paper.documents import Document, digest
from stance.paper.passages import Passage, weighted_mean
from stance.paper.scoring import Prediction, pool_chunks, surprisal
from stance.recipes.words import Vocabulary
from stance.tables import exact_mark, is_intact, text_mark
from stance.typed import conformed


class Departure(TypedDict):
    """Where the shared logits are z, centred on zero, this annotator votes by softmax((1 + scale) z + offset)."""

    scale: float
    offset: list[float]  # for each label


@dataclass(frozen=True)
class Linear:
    scale: Any = 0.0
    features: np.ndarray | None = None  # W, (F, K)
    words: np.ndarray | None = None  # V, (V, K)
    bias: Any = 0.0
    left_out: np.ndarray | None = None  # the logits of each document that it learnt from, had its text been left out


@dataclass(frozen=True)
class Head:
    classifier: np.ndarray  # (K, C) with its bias, it gives each chunk's own probabilities
    classifier_bias: np.ndarray
    temperature: float = 1.0  # of those
    pool_logits: bool = False
    model: Linear = Linear(scale=1.0)
    rival: Linear | None = None  # the bag of words alone
    vocabulary: Vocabulary | None = None
    marks: dict[int, int] = field(default_factory=dict)  # a document's mark -> its row of `left_out`
    departures: dict[str, Departure] = field(default_factory=dict)

    def readout(self) -> np.ndarray:
        """(F, 2 K). A chunk's features times this are its `outputs`: its own logits, and its part of the document's."""
        own = self.classifier.T.astype(float)
        shared = np.zeros_like(own) if self.model.features is None else self.model.features
        return np.hstack([np.pad(own, [(0, len(shared) - len(own)), (0, 0)]), shared])

    def terms(self, outputs: np.ndarray) -> np.ndarray:
        """(M, 2 K). A document's logits depend on its chunks through the weighted mean of these alone."""
        own, shared = outputs.reshape(len(outputs), 2, -1).swapaxes(0, 1)
        own = own + self.classifier_bias
        return np.concatenate([own if self.pool_logits else softmax(own), shared], 1)

    def logits(self, terms: np.ndarray, document: Document) -> np.ndarray:
        """(K,) from the mean of its chunks' terms."""
        pooled, shared = terms.reshape(2, -1)
        logits = self.model.scale * (pooled if self.pool_logits else logs_of(pooled)) + shared
        return logits + self.by_words(self.model, document)

    def by_words(self, linear: Linear, document: Document) -> np.ndarray:
        if self.vocabulary is None or linear.words is None:
            return linear.bias
        columns, values = self.vocabulary.row(document)
        return values @ linear.words[columns] + linear.bias

    def left_out(self, linear: Linear, document: Document) -> np.ndarray | None:
        """For a document that it learnt from: (K,) logits that never saw its text's votes."""
        if linear.left_out is None:
            return None
        rows = (self.marks.get(mark_of(document, is_exact)) for is_exact in (True, False))
        return next((linear.left_out[row] for row in rows if row is not None), None)

    def predict(
        self, document: Document, chunks: list[Passage], outputs: np.ndarray, labels: list[str], pool: str = "mean"
    ) -> Prediction:
        logits = self.left_out(self.model, document)
        p = softmax(self.logits(weighted_mean(self.terms(outputs), chunks), document) if logits is None else logits)
        by_chunk = softmax((outputs[:, : len(labels)] + self.classifier_bias) / self.temperature)
        prediction = pool_chunks(by_chunk, chunks, labels, pool, p)
        # Chunks have no confidence of their own where only their mean was fitted, or words have a say.
        is_papers = not self.pool_logits and self.model.features is None and self.model.words is None
        return prediction if is_papers else replace(prediction, confidence=float(p.max()))

    def rivals_probabilities(self, document: Document) -> np.ndarray:
        assert self.rival
        logits = self.left_out(self.rival, document)
        return softmax(self.by_words(self.rival, document) if logits is None else logits)

    def with_chunks_alone(self) -> "Head":
        """As transformers has the checkpoint, and as --pool vote needs it."""
        return replace(self, model=Linear(scale=1 / self.temperature))

    def tensors(self) -> dict[str, np.ndarray]:
        """All but the classifier, which is the model's, and the departures. They have hashes, and no text."""
        tensors: dict[str, Any] = {"temperature": self.temperature, "marks": np.array([*self.marks.items()], np.uint64)}
        for name, linear in {"model": self.model, "rival": self.rival}.items():
            tensors |= {f"{name}/{part}": value for part, value in vars(linear).items()} if linear else {}
        if self.vocabulary:
            tensors |= {"slots": self.vocabulary.slots, "rarity": self.vocabulary.rarity}
        return {name: np.array(value, order="C") for name, value in tensors.items() if value is not None}


def head_from(tensors: Mapping[str, Any], pool_logits: bool, departures: dict[str, Departure]) -> Head:
    model, rival = (
        Linear(**{key.partition("/")[2]: value for key, value in tensors.items() if key.startswith(name)})
        for name in ("model/", "rival/")
    )
    head = Head(tensors["classifier"], tensors["classifier_bias"], float(tensors["temperature"]), pool_logits, model)
    if rival.words is not None:
        vocabulary = Vocabulary(tensors["slots"], tensors["rarity"], len(rival.words) > len(tensors["slots"]))
        head = replace(head, rival=rival, vocabulary=vocabulary)
    marks = dict(tensors["marks"].tolist()) if "marks" in tensors else {}
    return replace(head, marks=marks, departures=departures)


def mark_of(document: Document, is_exact: bool | None = None) -> int:
    """A text that may have lost characters in a spreadsheet stands for all that have its letters."""
    is_exact = is_intact(document.text) if is_exact is None else is_exact
    return int(digest(document.query, is_exact, (exact_mark if is_exact else text_mark)(document.text)), 16)


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """softmax(logits / temperature). The order of the labels stays."""
    return probabilities if temperature == 1 else softmax(logs_of(probabilities) / temperature)


def logit_mean(probabilities: np.ndarray, chunks: list[Passage]) -> np.ndarray:
    """(M, K) -> (K,). One decisive chunk can carry the document, where a mean of probabilities caps its share."""
    return softmax(weighted_mean(logs_of(probabilities), chunks))


def centred_logits(probabilities: np.ndarray) -> np.ndarray:
    logits = -surprisal(probabilities)
    return logits - logits.mean(-1, keepdims=True)


def as_annotator(probabilities: np.ndarray, departure: Departure) -> np.ndarray:
    return softmax((1 + departure["scale"]) * centred_logits(probabilities) + departure["offset"])


def read_departures(path: Path, labels: list[str]) -> dict[str, Departure]:
    """None are there unless the approach was `personal`; the file may also be removed, to share the model."""
    if not path.exists():
        return {}
    try:
        departures = conformed(read_json(path), dict[str, Departure], "the file")
        if any(len(departure["offset"]) != len(labels) for departure in departures.values()):
            raise InputError("an annotator's numbers do not fit the labels")
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}. Restore it, or remove it for the shared model") from error
    return departures
