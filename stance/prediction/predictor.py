"""A finished checkpoint, ready to predict."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stance.config import POOLS, Compute, Recipe, Settings, options_for, overridden
from stance.data.documents import Document
from stance.errors import InputError
from stance.model.encoder import Encoder
from stance.model.hardware import Hardware, choose_hardware
from stance.model.inference import check_numbers, chunk_probabilities
from stance.model.prepared import prepared
from stance.model.pretrained import load_encoder
from stance.prediction.explaining import Explanation, ReadChunk, explanation
from stance.prediction.warnings import warn_of_cut_texts
from stance.runs.checkpoint import read_departures, read_finished_run
from stance.runs.record import RunRecord, recorded_settings
from stance.scoring.calibration import final_prediction, pooled_probabilities
from stance.scoring.personal import Departure
from stance.scoring.pooling import Prediction
from stance.text.passages import Passage, encode_documents, query_fits
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer


class Predictions(Mapping[str, Prediction]):
    """By document id. Each is pooled when it is asked for: with many labels, all at once would fill the memory."""

    def __init__(self, predictor: "Predictor", documents: list[Document], passages: list[list[Passage]]) -> None:
        self.predictor = predictor
        read = zip(predictor.read(passages), passages, strict=True)
        self.chunks = dict(zip((document.id for document in documents), read, strict=True))

    def __getitem__(self, id: str) -> Prediction:
        predictor = self.predictor
        return final_prediction(
            *self.chunks[id], predictor.labels, predictor.pool, predictor.settings.pool_logits, predictor.temperature
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.chunks)

    def __len__(self) -> int:
        return len(self.chunks)


@dataclass(frozen=True)
class Predictor:
    folder: Path
    record: RunRecord  # what the folder held when it was opened
    settings: Settings  # the run's, as the caller's options changed them
    pool: str
    departures: dict[str, Departure]
    tokenizer: Tokenizer
    splitter: Splitter
    hardware: Hardware
    model: Encoder
    prepared_model: Encoder

    @property
    def labels(self) -> list[str]:
        return self.record["labels"]

    @property
    def temperature(self) -> float:
        return self.record.get("temperature", 1.0)

    def takes_query(self, query: str) -> bool:
        return query_fits(query, self.tokenizer, self.settings.max_length)

    def passages(self, documents: list[Document]) -> list[list[Passage]]:
        return encode_documents(documents, self.tokenizer, self.splitter, self.settings)

    def read(self, passages: list[list[Passage]]) -> list[np.ndarray]:
        """(M, K) for each document of M chunks."""
        return check_numbers(chunk_probabilities(self.prepared_model, passages, self.hardware), self.hardware.precision)

    def predict(self, documents: list[Document]) -> Predictions:
        passages = self.passages(documents)
        warn_of_cut_texts(documents, passages, self.settings)
        return Predictions(self, documents, passages)

    def explain(self, document: Document) -> Explanation:
        predictions = self.predict([document])
        [sentences] = self.splitter.sentences([document.text])
        cutting = replace(self, settings=replace(self.settings, chunk=False))

        def read(texts: list[str]) -> list[ReadChunk]:
            passages = cutting.passages([replace(document, text=text) for text in texts])
            return [(row, passage) for [row], [passage] in zip(self.read(passages), passages, strict=True)]

        pool = partial(pooled_probabilities, by_logits=self.settings.pool_logits, temperature=self.temperature)
        chunks = list(zip(*predictions.chunks[document.id], strict=True))
        return explanation(document.text, sentences, predictions[document.id], chunks, read, pool)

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
    folder: Path, device: str, precision: str, splitter: str | None, pool: str, chunk: bool | None
) -> Predictor:
    if pool not in POOLS:
        raise InputError(f"pool must be one of {', '.join(POOLS)}, not {pool!r}")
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
    )
