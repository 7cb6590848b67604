"""Passages -> the model's probabilities for each."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stance.console import InputError, progress_bar
from stance.model.batching import key_of, micro_batches, pack
from stance.model.encoder import Encoder
from stance.model.hardware import Hardware
from stance.text.passages import Passage


def chunk_probabilities(model: Encoder, documents: Sequence[list[Passage]], hardware: Hardware) -> list[np.ndarray]:
    """(M, K) for each document of M chunks."""
    if not documents:
        return []
    passages = [passage for document in documents for passage in document]
    logits = read_passages(model, passages, hardware, as_summaries=False)
    probabilities = logits.double().softmax(1).numpy()
    document_ends = np.cumsum([len(document) for document in documents])
    return np.split(probabilities, document_ends[:-1])


@torch.no_grad()
def read_passages(model: Encoder, passages: Sequence[Passage], hardware: Hardware, as_summaries: bool) -> Tensor:
    """A row of logits for each, or what the head reads. Batches are cut by tokens, which bounds the memory.

    A passage that repeats is read once, and the shortest go first, so that a batch's are alike.
    """
    model.eval()
    keys = list(map(key_of, passages))
    passages = sorted(dict(zip(keys, passages, strict=True)).values(), key=lambda passage: len(passage.ids))
    row_of = {key_of(passage): row for row, passage in enumerate(passages)}
    compute = model.summaries if as_summaries else model
    width = model.classifier.in_features if as_summaries else model.classifier.out_features
    rows = torch.empty(len(passages), width, device=hardware.device)
    lengths = [len(passage.ids) for passage in passages]  # time goes by tokens
    with hardware.autocast(), progress_bar("reading" if as_summaries else "predicting", sum(lengths), "token") as bar:
        for part in micro_batches(passages, hardware.token_budget(model.config, passages)):
            rows[part] = compute(pack(passages[part], hardware.device))
            bar.update(sum(lengths[part]))
    return rows.cpu()[[row_of[key] for key in keys]]


@torch.no_grad()
def features_of(model: Encoder, summaries: Tensor, hardware: Hardware) -> np.ndarray:
    """(P, C): what the last layer reads."""
    model.eval()
    with hardware.autocast():
        return model.features(summaries.to(hardware.device)).float().cpu().numpy()


def check_numbers(probabilities: list[np.ndarray], precision: str) -> list[np.ndarray]:
    if any(np.isnan(by_chunk).any() for by_chunk in probabilities):
        way_out = "Its weights are damaged: restore them" if precision == "fp32" else "Try --precision fp32"
        raise InputError(f"the model's output is NaN in {precision}. {way_out}")
    return probabilities
