"""Passages -> what the model makes of each. Shapes: a document has M chunks; there are K labels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from stance.console import progress_bar
from stance.paper.attention import Packed
from stance.paper.bert import Encoder
from stance.paper.hardware import Hardware
from stance.paper.passages import Passage


def chunk_probabilities(model: Encoder, documents: Sequence[list[Passage]], hardware: Hardware) -> list[np.ndarray]:
    """(M, K) for each document."""
    return read_documents(model, documents, hardware, lambda batch: model(batch).cpu().double().softmax(1))


@torch.no_grad()
def read_documents(
    model: Encoder, documents: Sequence[list[Passage]], hardware: Hardware, read: Callable[[Packed], Tensor]
) -> list[np.ndarray]:
    """For each document, the rows that `read` gives for its passages, without dropout.

    A passage that repeats is read once, and the shortest go first, so that a batch's are alike.
    """
    unique = {passage.key: passage for document in documents for passage in document}
    passages = sorted(unique.values(), key=lambda passage: len(passage.ids))
    rows: dict[bytes, np.ndarray] = {}
    was_training = model.training
    model.eval()
    with hardware.autocast(), progress_bar("reading", sum(len(passage.ids) for passage in passages), "token") as bar:
        for part in hardware.micro_batches(model.config, passages):
            batch = Packed(passages[part], hardware.device)
            rows.update(zip((passage.key for passage in passages[part]), read(batch).cpu().numpy(), strict=True))
            bar.update(sum(batch.lengths))
    model.train(was_training)
    return [stacked([rows[passage.key] for passage in document]) for document in documents]


def stacked(rows: list[np.ndarray]) -> np.ndarray:
    """A lone row is not copied."""
    return rows[0][None] if len(rows) == 1 else np.stack(rows)
