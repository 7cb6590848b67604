"""A finished checkpoint, ready to predict. Shapes: a document has M chunks; there are K labels."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file

from stance.commands.flags import Load
from stance.console import InputError, listed, warn
from stance.encoders.int8 import quantised
from stance.encoders.kinds import KINDS
from stance.encoders.prepared import prepared
from stance.encoders.shortcuts import features_of
from stance.files import model_path, read_json
from stance.paper.attention import Packed
from stance.paper.bert import Encoder
from stance.paper.documents import Document, digest
from stance.paper.hardware import Hardware, choose_hardware
from stance.paper.inference import read_documents
from stance.paper.passages import Passages, Tokenizer, encode_documents
from stance.paper.pretrained import load_encoder
from stance.paper.scoring import Prediction
from stance.paper.sentences import Splitter
from stance.recipes.head import Head, head_from, read_departures
from stance.recipes.settings import Settings
from stance.runs.record import ANNOTATORS, HEAD, RUN, RunRecord
from stance.runs.resuming import damage
from stance.runs.run import tokenizer_of
from stance.settings import Options, options_for, overridden
from stance.tables import exact_mark, text_mark
from stance.typed import checked
from stance.upgrade import earlier_heads, read_record

OPTIONS = ("device", "precision", "micro_batch_tokens", "chunk", "splitter")  # the settings that a caller may change


@dataclass(frozen=True)
class Predictor:
    folder: Path
    record: RunRecord  # what the folder held when it was opened
    identity: str  # a hash of that
    settings: Settings  # the run's, as the caller's options changed them
    pool: str
    heads: list[Head]  # where there are several, a text's mark chooses one
    tokenizer: Tokenizer
    splitter: Splitter
    hardware: Hardware
    model: Encoder
    reader: Encoder  # the same, prepared for this hardware

    @property
    def labels(self) -> list[str]:
        return self.record["labels"]

    @cached_property
    def pooling_heads(self) -> list[Head]:
        return [head.with_chunks_alone() if self.pool == "vote" else head for head in self.heads]

    def head_for(self, document: Document) -> Head:
        return self.pooling_heads[int(text_mark(document.text), 16) % len(self.heads) if self.heads[1:] else 0]

    def encode(self, documents: list[Document], **changes: Any) -> Passages:
        settings = replace(self.settings, **changes) if changes else self.settings
        return encode_documents(documents, self.tokenizer, self.splitter, settings, settings.chunk_size)

    def read(self, head: Head, passages: Passages) -> dict[str, np.ndarray]:
        """The head's (M, 2 K) outputs, by a document's id."""
        readout, every_layer = torch.from_numpy(head.readout()), head.model.features is not None and self.settings.words

        def outputs(batch: Packed) -> torch.Tensor:
            return features_of(self.reader, batch, every_layer).cpu().double() @ readout

        found = read_documents(self.reader, list(passages.values()), self.hardware, outputs)
        if any(np.isnan(rows).any() for rows in found):
            way_out = "Its weights are damaged" if self.hardware.precision == "fp32" else "Try --precision fp32"
            raise InputError(f"the model's output is NaN in {self.hardware.precision}. {way_out}")
        return dict(zip(passages, found, strict=True))

    def predict(self, documents: list[Document]) -> "Predictions":
        predictions = Predictions(self, documents)
        if cut := predictions.cut():
            percent = 100 * sum(read for read, _ in cut.values()) // sum(whole for _, whole in cut.values())
            warn(
                f"{len(cut):,} of {len(documents):,} documents were cut at {self.settings.max_length} tokens, so the "
                f"model read {percent}% of their text. --chunk reads all of it"
            )
        return predictions

    @cached_property
    def seen(self) -> set[str]:
        return set(self.record["seen"] if self.record.get("knows_seen", True) else self.record["trained_on"])

    def has_seen(self, document: Document) -> bool:
        """Whether its prediction may echo its text's votes."""
        if not self.record.get("knows_seen", True):
            return document.key in self.seen
        if not self.seen or (mark := text_mark(document.text)) not in self.seen:
            return False
        exact, head = self.record["seen_exactly"].get(mark), self.head_for(document)
        return (exact is None or exact_mark(document.text) in exact) and head.left_out(head.model, document) is None

    def takes_query(self, query: str) -> bool:
        return self.tokenizer.takes_query(query, self.settings.max_length)

    def warn_of_new_queries(self, counts: Mapping[str, int], things: str = "documents") -> None:
        """`counts` has how many there are under each query."""
        record = self.record
        if record["has_queries"] and counts.keys() == {""}:
            warn(f"the model was trained with queries and these {things} have none; give --query or --query-column")
        elif "queries" in record or not record["has_queries"]:
            known = set(record.get("queries", [digest("")]))
            if new := [query for query in counts if digest(query) not in known]:
                warn(
                    f"{sum(counts[query] for query in new):,} of {sum(counts.values()):,} {things} have a query that "
                    f"training never saw ({len(new):,} such: {listed(new, 2)}). Expect worse labels for them"
                )

    def reconfigured(self, options: Options) -> "Predictor":
        """A copy that computes as the options say."""
        settings = overridden(self.settings, {name: options[name] for name in OPTIONS if name in options})
        hardware, splitter, model, reader = choose_hardware(settings), self.splitter, self.model, self.reader
        if settings.splitter != self.settings.splitter:
            splitter = Splitter(settings.splitter, settings.language)
        if hardware.device != self.hardware.device:
            model = deepcopy(model).to(hardware.device)
        if model is not self.model or hardware.precision != self.hardware.precision:
            reader = reader_of(model, hardware, self.tokenizer)
        pool = options.get("pool", self.pool)
        return replace(
            self, settings=settings, pool=pool, splitter=splitter, hardware=hardware, model=model, reader=reader
        )


class Predictions(Mapping[str, Prediction]):
    """By document id. Each is made when it is asked for: with many labels, all at once would fill the memory."""

    def __init__(self, predictor: Predictor, documents: list[Document]) -> None:
        self.predictor, self.documents = predictor, {document.id: document for document in documents}
        self.passages, self.outputs = predictor.encode(documents), dict[str, np.ndarray]()
        for head in predictor.pooling_heads:
            own = {
                document.id: self.passages[document.id]
                for document in documents
                if predictor.head_for(document) is head
            }
            self.outputs |= predictor.read(head, own)

    def __getitem__(self, id: str) -> Prediction:
        predictor, document = self.predictor, self.documents[id]
        return predictor.head_for(document).predict(
            document, self.passages[id], self.outputs[id], predictor.labels, predictor.pool
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.documents)

    def __len__(self) -> int:
        return len(self.documents)

    def cut(self) -> dict[str, tuple[int, int]]:
        """For each document that was not read to its end: the characters that were read, and all of them."""
        ends = {id: (self.passages[id][-1].end, len(own.text.rstrip())) for id, own in self.documents.items()}
        return {
            id: (read, whole)
            for id, (read, whole) in ends.items()
            if read < whole and not self.predictor.settings.chunk
        }


def read_finished_run(folder: Path) -> RunRecord:
    if not (folder / RUN).is_file():
        raise InputError(f"{folder} is no checkpoint: it has no {RUN}. Give the folder that train's --out named")
    record: RunRecord = read_record(folder / RUN, RunRecord)
    if not record["finished"]:
        raise InputError(f"the run in {folder} is unfinished. Give the same train command again to resume it")
    if problems := damage(folder, record):
        raise InputError(f"{problems[0]}. Restore it from a copy, or train anew with train's --overwrite")
    return record


def recorded_settings(record: RunRecord) -> Settings:
    return Settings(**checked(Settings, options_for(Settings, record["settings"] | {"splitter": record["splitter"]})))


def open_predictor(flags: Load) -> Predictor:
    folder = model_path(flags.path)
    record = read_finished_run(folder)
    options = {name: value for name in OPTIONS if (value := getattr(flags, name)) is not None}
    settings = overridden(recorded_settings(record), {"micro_batch_tokens": None} | options)
    hardware = choose_hardware(settings)
    model = load_encoder(folder, len(record["labels"]), kinds=KINDS).to(hardware.device)
    tokenizer = tokenizer_of(folder, settings, record)
    return Predictor(
        folder=folder.absolute(),
        record=record,
        identity=digest(read_json(folder / RUN)),
        settings=settings,
        pool=flags.pool,
        heads=read_heads(folder, record, model, settings.pool_logits),
        tokenizer=tokenizer,
        splitter=Splitter(settings.splitter, settings.language),
        hardware=hardware,
        model=model,
        reader=reader_of(model, hardware, tokenizer),
    )


def reader_of(model: Encoder, hardware: Hardware, tokenizer: Tokenizer) -> Encoder:
    reader = prepared(model, hardware)
    return quantised(reader, tokenizer) if hardware.precision == "int8" else reader


def read_heads(folder: Path, record: RunRecord, model: Encoder, pool_logits: bool) -> list[Head]:
    weight, bias = (tensor.detach().cpu().numpy() for tensor in model.classifier.parameters())
    departures, heads = read_departures(folder / ANNOTATORS, record["labels"]), []
    stored: list[Any] = [load_file(folder / HEAD)] if HEAD in record["head_files"] else earlier_heads(folder, record)
    for tensors in stored:
        prefix = tensors.get("before_voters", "")
        own = {name.removeprefix(prefix): value for name, value in departures.items() if name.startswith(prefix)}
        heads.append(head_from({"classifier": weight, "classifier_bias": bias} | tensors, pool_logits, own))
    return heads
