"""A finished checkpoint, ready to predict."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from stance.model.encoder import Encoder
from stance.model.hardware import Hardware, choose_hardware
from stance.model.inference import check_numbers, chunk_probabilities, features_of, read_passages
from stance.model.prepared import prepared
from stance.model.pretrained import load_encoder
from stance.model.word_model import Words
from stance.numerics import softmax
from stance.paper.documents import Document
from stance.prediction.explaining import Explanation, ReadChunk, explanation, pooled_without_each
from stance.prediction.warnings import warn_of_cut_texts
from stance.runs.checkpoint import read_departures, read_finished_run, read_folds
from stance.runs.record import RunRecord, recorded_settings
from stance.runs.word_files import read_words
from stance.scoring.calibration import final_prediction, tempered
from stance.scoring.personal import Departure, in_fold
from stance.scoring.pooling import Prediction
from stance.settings import Compute, Recipe, Settings, options_for, overridden
from stance.tables import as_key, exact_mark, text_mark
from stance.tables.folds import fold_by_mark
from stance.text.passages import Passage, encode_documents, query_fits
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer


class Predictions(Mapping[str, Prediction]):
    """By document id. Each is pooled when it is asked for: with many labels, all at once would fill the memory."""

    def __init__(self, predictor: "Predictor", documents: list[Document], passages: list[list[Passage]]) -> None:
        self.predictor = predictor
        self.folds = {document.id: predictor.fold_of(document.text) for document in documents}
        read = zip(predictor.read(passages, list(self.folds.values())), passages, strict=True)
        self.chunks = dict(zip((document.id for document in documents), read, strict=True))
        self.by_words = {
            d.id: predictor.words[self.folds[d.id]].model.probabilities([d])[0] for d in documents if predictor.words
        }

    def __getitem__(self, id: str) -> Prediction:
        predictor, fold, blend = self.predictor, self.folds[id], None
        if predictor.words:
            blend = partial(predictor.words[fold].blended, by_words=self.by_words[id])
        by_logits, temperature = predictor.settings.pool_logits, predictor.temperature(fold)
        return final_prediction(*self.chunks[id], predictor.labels, predictor.pool, by_logits, temperature, blend)

    def __iter__(self) -> Iterator[str]:
        return iter(self.chunks)

    def __len__(self) -> int:
        return len(self.chunks)


@dataclass(frozen=True)
class Predictor:
    folder: Path
    record: RunRecord  # what the folder held when it was opened
    settings: Settings  # the run's, as the caller's options changed them
    pool: Any
    departures: dict[str, Departure]
    tokenizer: Tokenizer
    splitter: Splitter
    hardware: Hardware
    model: Encoder
    prepared_model: Encoder
    folds: dict[str, np.ndarray]  # under --cross-fit, each one's weight, bias and temperature
    words: list[Words]  # under --words, for each fold

    @property
    def labels(self) -> list[str]:
        return self.record["labels"]

    def fold_of(self, text: str) -> int:
        return fold_by_mark(text, self.settings.cross_fit) if self.settings.cross_fit else 0

    def temperature(self, fold: int) -> float:
        return float(self.folds["temperature"][fold]) if self.folds else self.record.get("temperature", 1.0)

    @cached_property
    def annotators(self) -> list[str]:
        return list(dict.fromkeys(name.partition(": ")[2] if self.folds else name for name in self.departures))

    def as_known(self, annotator: str, text: str) -> str:
        """The name under which `departures` has them for this text."""
        return in_fold(self.fold_of(text) + 1, as_key(annotator)) if self.folds else as_key(annotator)

    @cached_property
    def seen(self) -> set[str]:
        return set(self.record.get("seen", self.record["trained_on"]))

    def has_seen(self, query: str, text: str) -> bool:
        if "seen" not in self.record:
            return Document("", query, text).key in self.seen
        mark = text_mark(text) if self.seen else ""
        exact = self.record.get("seen_exactly", {}).get(mark)
        return mark in self.seen and (exact is None or exact_mark(text) in exact)

    def takes_query(self, query: str) -> bool:
        return query_fits(query, self.tokenizer, self.settings.max_length)

    def passages(self, documents: list[Document]) -> list[list[Passage]]:
        return encode_documents(documents, self.tokenizer, self.splitter, self.settings)

    def read(self, passages: list[list[Passage]], folds: list[int]) -> list[np.ndarray]:
        """(M, K) for each document of M chunks."""
        if self.folds and passages:
            summaries = read_passages(self.prepared_model, list(chain(*passages)), self.hardware, as_summaries=True)
            features = np.split(
                features_of(self.model, summaries, self.hardware), np.cumsum(list(map(len, passages)))[:-1]
            )
            weight, bias = self.folds["weight"].astype(float), self.folds["bias"]
            by_chunk = [softmax(rows @ weight[fold].T + bias[fold]) for rows, fold in zip(features, folds, strict=True)]
            return check_numbers(by_chunk, self.hardware.precision)
        return check_numbers(chunk_probabilities(self.prepared_model, passages, self.hardware), self.hardware.precision)

    def predict(self, documents: list[Document]) -> Predictions:
        passages = self.passages(documents)
        warn_of_cut_texts(documents, passages, self.settings)
        return Predictions(self, documents, passages)

    def explain(self, document: Document) -> Explanation:
        predictions = self.predict([document])
        [sentences] = self.splitter.sentences([document.text])
        fold = self.fold_of(document.text)
        cutting = replace(self, settings=replace(self.settings, chunk=False))

        def read(texts: list[str]) -> list[ReadChunk]:
            passages = cutting.passages([replace(document, text=text) for text in texts])
            return [
                (row, passage)
                for [row], [passage] in zip(self.read(passages, [fold] * len(texts)), passages, strict=True)
            ]

        prediction, chunks = predictions[document.id], list(zip(*predictions.chunks[document.id], strict=True))
        without = pooled_without_each(document.text, sentences, chunks, read, self.settings.pool_logits)
        without = tempered(without, self.temperature(fold))
        if self.words and self.pool == "mean":
            words = self.words[fold]
            without = words.blended(without, np.stack(list(words.model.without_each(document, sentences))))
        return explanation(prediction, sentences, without)

    def reconfigured(self, options: Mapping[str, Any]) -> "Predictor":
        """A copy that computes as the options say."""
        settings = overridden(self.settings, options_for(Compute, options) | options_for(Recipe, options))
        hardware, splitter, model = choose_hardware(settings), self.splitter, self.model
        if settings.splitter != self.settings.splitter:
            splitter = Splitter(settings.splitter, settings.language)
        changed = replace(
            self, settings=settings, pool=options.get("pool", self.pool), splitter=splitter, hardware=hardware
        )
        if hardware.device != self.hardware.device:
            model = deepcopy(model).to(hardware.device)
        if model is self.model and hardware.precision == self.hardware.precision:
            return changed
        return replace(changed, model=model, prepared_model=prepared(model, hardware))


def open_predictor(
    folder: Path, device: Any, precision: Any, splitter: Any, pool: str, chunk: bool | None
) -> Predictor:
    record = read_finished_run(folder)
    trained = recorded_settings(record)
    settings = replace(
        trained,
        device=device,
        precision=precision,
        micro_batch_tokens=None,
        splitter=splitter or record["splitter"],
        chunk=trained.chunk if chunk is None else chunk,
    )
    departures, hardware = read_departures(folder, record["labels"]), choose_hardware(settings)
    model = load_encoder(folder, len(record["labels"])).to(hardware.device)
    return Predictor(
        folder=folder.absolute(),
        record=record,
        settings=settings,
        pool=pool,
        departures=departures,
        tokenizer=Tokenizer(folder / "tokenizer.json", as_bert_segments=record["format"] == 1),
        splitter=Splitter(settings.splitter, settings.language),
        hardware=hardware,
        model=model,
        prepared_model=prepared(model, hardware),
        words=read_words(folder, record),
        folds=read_folds(folder, trained.cross_fit, *model.classifier.weight.shape) if trained.cross_fit else {},
    )
