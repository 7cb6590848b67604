"""Passages -> the model's probabilities for each."""

from collections.abc import Sequence

import numpy as np
import torch

from stance.console import progress_bar
from stance.model.batching import micro_batches, pack
from stance.model.bert import Bert
from stance.model.hardware import Hardware
from stance.text.passages import Passage


@torch.no_grad()
def chunk_probabilities(model: Bert, documents: Sequence[list[Passage]], hardware: Hardware) -> list[np.ndarray]:
    """(M, K) for each document of M chunks. Batches are cut by tokens, so a long document needs no more memory."""
    if not documents:
        return []
    model.eval()
    passages = [passage for document in documents for passage in document]
    logits = torch.empty(len(passages), model.classifier.out_features, device=hardware.device)
    with hardware.autocast(), progress_bar("predicting", len(passages), "chunk") as bar:
        for part in micro_batches(passages, hardware.token_budget(model.config)):
            logits[part] = model(pack(passages[part], hardware.device))
            bar.update(part.stop - part.start)
    probabilities = logits.cpu().double().softmax(1).numpy()
    document_ends = np.cumsum([len(document) for document in documents])
    return np.split(probabilities, document_ends[:-1])
