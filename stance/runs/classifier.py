"""A finished checkpoint, ready to predict."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from stance.config import MAX_CHARACTERS, POOLS, READING, Settings, overridden
from stance.data.documents import Document, digest
from stance.data.formats.cells import as_text
from stance.data.formats.columns import usual_role
from stance.data.formats.memory import DataFrame
from stance.data.formats.reshaping import as_key
from stance.data.formats.rows import squeeze
from stance.errors import InputError, listed
from stance.model.hardware import Hardware, choose_hardware
from stance.model.inference import chunk_probabilities
from stance.model.prepared import prepared
from stance.model.pretrained import load_encoder
from stance.options import library_call
from stance.runs.ballots import read_departures
from stance.runs.cautions import warn_of_cut_texts, warn_of_new_queries
from stance.runs.checkpoint import read_finished_run
from stance.runs.explaining import Explanation, explanation
from stance.runs.record import RunRecord, recorded_settings
from stance.scoring.calibration import final_prediction, pooled_probabilities
from stance.scoring.personal import Departure, for_annotator
from stance.scoring.pooling import Prediction
from stance.text.passages import Passage, encode_documents, query_fits
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer


class Classifier:
    """What `load` and `train` return. It cuts or chunks a text as its training run did.

    `labels`, `annotators`, `predict`, `predict_many` and `explain` are its interface. It is pickled as its folder's
    name and its options, which is cheap to send to a worker.
    """

    def __init__(
        self,
        folder: Path,
        device: str,
        precision: str,
        splitter: str | None,
        pool: str,
        quiet: bool = False,
        chunk: bool | None = None,
    ) -> None:
        if pool not in POOLS:
            raise InputError(f"pool must be one of {', '.join(POOLS)}, not {pool!r}")
        self._folder, self._record = folder.absolute(), read_finished_run(folder)
        self.labels: list[str] = list(self._record["labels"])
        self._departures = read_departures(folder, self.labels)
        self.annotators: list[str] = list(self._departures)
        self._pool, self._quiet = pool, quiet
        self._settings = replace(
            recorded_settings(self._record),
            device=device,
            precision=precision,
            splitter=splitter or self._record["splitter"],
            micro_batch_tokens=None,
        )
        if chunk is not None:
            self._settings = replace(self._settings, chunk=chunk)
        self._hardware = choose_hardware(self._settings)
        self._tokenizer = Tokenizer(folder / "tokenizer.json", as_bert_segments=self._record["format"] == 1)
        self._splitter = Splitter(self._settings.splitter, self._settings.language)
        self._model = load_encoder(folder, len(self.labels)).to(self._hardware.device)
        self._prepared = prepared(self._model, self._hardware)

    def __reduce__(self) -> tuple[Callable[..., "Classifier"], tuple[object, ...]]:
        settings = self._settings
        options = settings.device, settings.precision, settings.splitter, self._pool, self._quiet, settings.chunk
        return reopened, (self._folder, digest(self._record), *options)

    def __copy__(self) -> "Classifier":
        twin = object.__new__(Classifier)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> "Classifier":
        return copy(self)  # nothing changes the weights, and their folder may be gone

    def predict(self, query: str, text: str, annotator: str | int | None = None) -> Prediction:
        """The stance of one text on one query. Give "" as the query if the model was trained without any.

        With one of `annotators`, it is the vote that this person would give.
        """
        return self.predict_many([(query, text)], annotator)[0]

    def predict_many(
        self, pairs: Iterable[Sequence[str]] | np.ndarray | DataFrame, annotator: str | int | None = None
    ) -> list[Prediction]:
        """A prediction for each (query, text), in order. It is faster than `predict` in a loop.

        An array or a DataFrame has two columns: the query and then the text, unless their names say otherwise.
        """
        if annotator is not None and as_key(annotator) not in self._departures:
            known = (
                f"It knows {listed(self.annotators)}"
                if self.annotators
                else "Only train's --approach personal learns any"
            )
            raise InputError(f"this model does not know the annotator {annotator!r}. {known}")
        documents = [as_document(pair, number) for number, pair in enumerate(each_pair(pairs))]
        with library_call(self._quiet):
            predictions = predict_documents(self, documents)
            warn_of_new_queries(self._record, documents)
            if annotator is None:
                return list(predictions.values())
            return [
                for_annotator(prediction, self._departures[as_key(annotator)]) for prediction in predictions.values()
            ]

    def explain(self, query: str, text: str) -> Explanation:
        """The prediction, and for each sentence how far the label's probability falls without it."""
        document = as_document((query, text), 0)
        with library_call(self._quiet):
            warn_of_new_queries(self._record, [document])
            predictions = predict_documents(self, [document])
            [sentences] = self._splitter.sentences([document.text])

            def read(texts: list[str]) -> list[tuple[np.ndarray, Passage]]:
                parts = [replace(document, text=text) for text in texts]
                passages = encode_documents(
                    parts, self._tokenizer, self._splitter, replace(self._settings, chunk=False)
                )
                found = chunk_probabilities(self._prepared, passages, self._hardware)
                return [(row, passage) for [row], [passage] in zip(found, passages, strict=True)]

            chunks = list(zip(*predictions.chunks[document.id], strict=True))
            return explanation(document.text, sentences, predictions[document.id], chunks, read, predictions.pooled)


@lru_cache(maxsize=2)
def reopened(folder: Path, run: str, *options: Any) -> Classifier:
    """A worker reads the weights once, however many tasks bring it the same classifier."""
    with library_call(quiet=False):
        classifier = Classifier(folder, *options)
    if digest(classifier._record) != run:
        raise InputError(f"{folder} holds another run than when this classifier was loaded. Load it again")
    return classifier


def each_pair(pairs: Any) -> Iterable[object]:
    if hasattr(pairs, "itertuples"):
        roles = [usual_role(str(column)) for column in pairs.columns]
        is_reversed = len(roles) == 2 and roles[0] != roles[1] and (roles[0] == "text" or roles[1] == "query")
        return (pair[::-1] if is_reversed else pair for pair in pairs.itertuples(index=False, name=None))
    if not isinstance(pairs, Iterable):
        raise InputError(f"expected (query, text) pairs, not a {type(pairs).__name__}")
    return (pair.tolist() if isinstance(pair, np.ndarray) else pair for pair in pairs)


def as_document(pair: object, number: int) -> Document:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(part, str) for part in pair)):
        raise InputError(f"pair {number} is not a (query, text) of two strings")
    query, text = map(as_text, pair)
    if not text.strip() or len(text) > MAX_CHARACTERS:
        raise InputError(f"pair {number}: the text is empty, or over {MAX_CHARACTERS:,} characters")
    return Document(str(number), squeeze(query), text, where=f"pair {number}")


def checkpoint_of(classifier: Classifier) -> tuple[Path, RunRecord]:
    """Its folder, and what that held when it was loaded."""
    return classifier._folder, classifier._record


def reconfigured(classifier: Classifier, options: Mapping[str, Any]) -> Classifier:
    """A copy that computes as the options say. The original stays as it is."""
    changed = copy(classifier)
    changed._pool = options.get("pool", classifier._pool)
    changed._settings = overridden(classifier._settings, {k: v for k, v in options.items() if k not in READING})
    changed._hardware = choose_hardware(changed._settings)
    if changed._settings.splitter != classifier._settings.splitter:
        changed._splitter = Splitter(changed._settings.splitter, changed._settings.language)
    if changed._hardware.device != classifier._hardware.device:
        changed._model = deepcopy(classifier._model).to(changed._hardware.device)
    if changed._model is not classifier._model or changed._hardware.precision != classifier._hardware.precision:
        changed._prepared = prepared(changed._model, changed._hardware)
    return changed


class Predictions(Mapping[str, Prediction]):
    """By document id. Each is pooled when it is asked for: with many labels, all at once would fill the memory."""

    def __init__(self, classifier: Classifier, documents: list[Document], passages: list[list[Passage]]) -> None:
        precision = classifier._hardware.precision
        probabilities = chunk_probabilities(classifier._prepared, passages, classifier._hardware)
        if any(np.isnan(by_chunk).any() for by_chunk in probabilities):
            way_out = "Its weights are damaged: restore them" if precision == "fp32" else "Try --precision fp32"
            raise InputError(f"the model's output is NaN in {precision}. {way_out}")
        self.labels, self.pool = classifier.labels, classifier._pool
        self.by_logits, self.temperature = classifier._settings.pool_logits, classifier._record.get("temperature", 1.0)
        self.chunks = {d.id: pair for d, pair in zip(documents, zip(probabilities, passages, strict=True), strict=True)}

    def __getitem__(self, id: str) -> Prediction:
        return final_prediction(*self.chunks[id], self.labels, self.pool, self.by_logits, self.temperature)

    def pooled(self, probabilities: np.ndarray, chunks: list[Passage]) -> np.ndarray:
        return pooled_probabilities(probabilities, chunks, self.by_logits, self.temperature)

    def __iter__(self) -> Iterator[str]:
        return iter(self.chunks)

    def __len__(self) -> int:
        return len(self.chunks)


def departures_of(classifier: Classifier) -> dict[str, Departure]:
    return classifier._departures


def settings_of(classifier: Classifier) -> Settings:
    return classifier._settings


def takes_query(classifier: Classifier, query: str) -> bool:
    return query_fits(query, classifier._tokenizer, classifier._settings.max_length)


def hardware_of(classifier: Classifier) -> tuple[Hardware, int]:
    """With the number of tokens that it reads at once."""
    return classifier._hardware, classifier._hardware.token_budget(classifier._model.config)


def pool_of(classifier: Classifier) -> str:
    return classifier._pool


def splitter_of(classifier: Classifier) -> Splitter:
    return classifier._splitter


def passages_for(classifier: Classifier, documents: list[Document]) -> list[list[Passage]]:
    return encode_documents(documents, classifier._tokenizer, classifier._splitter, classifier._settings)


def predict_documents(classifier: Classifier, documents: list[Document]) -> Predictions:
    passages = passages_for(classifier, documents)
    warn_of_cut_texts(documents, passages, classifier._settings)
    return Predictions(classifier, documents, passages)
