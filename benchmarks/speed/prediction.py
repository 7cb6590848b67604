"""Prediction on a CPU with `quick` checkpoints: its speed, and what eight bits change.

The contenders take turns on the same token ids. A peer has them sorted by length, and gets its better batch size.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.speed.peers import Peer, with_onnx_runtime, with_transformers
from benchmarks.speed.setting import Row, documents_of, now, quick_predictor, tokens_in
from stance.paper.documents import Document
from stance.paper.hardware import fastest_precision
from stance.paper.passages import Passage
from stance.prediction.predictor import Predictor

Reader = Callable[[list[Passage]], np.ndarray]  # passages -> the head's outputs for each


def ours(predictor: Predictor, precision: str) -> Reader:
    own = predictor.reconfigured({"precision": precision})
    return lambda passages: own.read(own.heads[0], {"": passages})[""]


def in_batches(peer: Peer, size: int, predictor: Predictor, passages: list[Passage]) -> np.ndarray:
    features = [peer(passages[start : start + size]) for start in range(0, len(passages), size)]
    return np.concatenate(features) @ predictor.heads[0].readout()


def speeds(options: Namespace) -> Iterator[Row]:
    best = fastest_precision(torch.device("cpu"))
    for model in options.models:
        predictor = quick_predictor(model, options.sentences, options)
        readers = {own: ours(predictor, own) for own in dict.fromkeys(["fp32", best, "int8"])}
        peers = {f"transformers {best}": with_transformers(predictor.folder, best)}
        peers |= {f"ONNX {own}": with_onnx_runtime(predictor.folder, own) for own in ("fp32", "int8")}

        articles, sentences = documents_of(options.articles, "val"), documents_of(options.sentences, "val")
        for name, documents, chunk_size, sizes in [
            ("Sentences", sentences, None, (1, 8)),
            (f"Chunks of {predictor.settings.chunk_size}", articles, predictor.settings.chunk_size, (1, 4)),
            (f"Chunks of {options.max_length}", articles, None, (1,)),
        ]:
            passages = sum(predictor.encode(documents, chunk_size=chunk_size).values(), [])
            count = np.searchsorted(np.cumsum([len(passage.ids) for passage in passages]), options.tokens) + 1
            contenders = {(own, 0): reader for own, reader in readers.items()}
            for own, peer in peers.items():
                contenders |= {(own, size): partial(in_batches, peer, size, predictor) for size in sizes}
            rates = fastest_rates(contenders, sorted(passages[:count], key=lambda own: len(own.ids)), options.rounds)
            yield {"Model": model, "Input": name} | {own: f"{rate:,.0f}" for own, rate in rates.items()}


def fastest_rates(contenders: dict[tuple[str, int], Reader], passages: list[Passage], rounds: int) -> dict[str, float]:
    """Tokens a second, in each contender's fastest round at its better batch size. Noise only ever adds time."""
    seconds, expected = {key: list[float]() for key in contenders}, contenders["fp32", 0](passages)
    for _ in range(rounds):
        for (name, size), read in contenders.items():
            began, outputs = now(), read(passages)
            seconds[name, size].append(now() - began)
            assert not name.endswith("fp32") or np.allclose(outputs, expected, atol=1e-2), f"{name} is another model"
    rates: dict[str, float] = {}
    for (name, _), own in seconds.items():
        rates[name] = max(rates.get(name, 0), tokens_in(passages) / min(own))
    return rates


def accuracies(options: Namespace) -> Iterator[Row]:
    """On the test documents: the share of fp32's labels that are kept, and the change in cross-entropy."""
    for model in options.models:
        for name, data in {"Sentences": options.sentences, "Articles": options.articles}.items():
            predictor, documents = quick_predictor(model, data, options), documents_of(data, "test")
            votes = np.array([[[vote.label for vote in d.votes].count(k) for k in predictor.labels] for d in documents])
            shares = votes / votes.sum(1, keepdims=True)
            theirs = partial(in_batches, with_onnx_runtime(predictor.folder, "int8"), 1, predictor)
            readers = {"int8": ours(predictor, "int8"), "ONNX int8": theirs}
            plain = probabilities(predictor, documents, ours(predictor, "fp32"))
            loss = -(shares * np.log(plain)).sum(1).mean()
            row = {"Model": model, "Test set": f"{len(documents)} {name.lower()}", "Cross-entropy": f"{loss:.3f}"}
            for own, reader in readers.items():
                p = probabilities(predictor, documents, reader)
                kept, change = np.mean(p.argmax(1) == plain.argmax(1)), -(shares * np.log(p)).sum(1).mean() - loss
                row[own] = f"{kept:.1%}, {change:+.4f}"
            yield row


def probabilities(predictor: Predictor, documents: list[Document], read: Reader) -> np.ndarray:
    passages, head = predictor.encode(documents), predictor.heads[0]
    chunks = [passages[document.id] for document in documents]
    outputs = np.split(read(sum(chunks, [])), np.cumsum([len(own) for own in chunks])[:-1])
    predictions = map(partial(head.predict, labels=predictor.labels), documents, chunks, outputs)
    return np.array([list(prediction.probabilities.values()) for prediction in predictions])
