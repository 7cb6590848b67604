"""--pool-logits: a loss on the whole document, not on each of its chunks.

The paper gives every chunk its document's votes, though most chunks of an article take no side. Here the model is
asked only that the mean of the chunks' logits fits the votes.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stance.model.batching import micro_batches, pack, runs_within
from stance.model.encoder import Encoder
from stance.model.groups import to_device
from stance.model.hardware import Hardware
from stance.paper.documents import Document
from stance.settings import Recipe
from stance.text.passages import Passage
from stance.training.distributed import Ranks
from stance.training.loop import State, vote_loss
from stance.training.perspectives import DocumentExample, targets


def document_examples(
    documents: list[Document], passages: list[list[Passage]], labels: list[str], settings: Recipe
) -> list[DocumentExample]:
    return [
        DocumentExample(chunks, target, int(target.sum()))
        for document, chunks in zip(documents, passages, strict=True)
        for target in targets(document, labels, settings)
    ]


def chunk_weights(examples: Sequence[DocumentExample]) -> np.ndarray:
    """(documents, chunks): this, times the chunks' logits, is each document's mean."""
    tokens = np.array([max(p.tokens, 1) for example in examples for p in example.passages], dtype=np.float32)
    owner = np.repeat(np.arange(len(examples)), [len(example.passages) for example in examples])
    weights = np.where(owner == np.arange(len(examples))[:, None], tokens, 0)
    return weights / weights.sum(1, keepdims=True)


def add_pooled_gradient(
    wrapped: Encoder, state: State, batch: list[DocumentExample], hardware: Hardware, ranks: Ranks
) -> Tensor:
    """As `add_gradient`. A document too long for one pass is first read without gradients, to know its mean.

    Each part then goes back through that mean alone. Without dropout, this is exactly the gradient of one pass.
    """
    votes = sum(example.votes for example in batch)
    mine, budget = ranks.shard_batch(batch), hardware.document_budget(state.model.config)
    sizes = [sum(len(passage.ids) for passage in example.passages) for example in mine]
    wrapped.train(state.has_dropout)

    total = torch.zeros((), device=hardware.device)
    for group in runs_within(sizes, budget):
        passages = [passage for example in mine[group] for passage in example.passages]
        weights = to_device(chunk_weights(mine[group]), hardware.device)
        targets = to_device(np.stack([example.target for example in mine[group]]), hardware.device)
        parts = list(micro_batches(passages, budget))

        first_reading = torch.zeros(len(passages), targets.shape[1], device=hardware.device)
        with torch.no_grad(), hardware.autocast():
            for part in parts[1:]:  # the first part is read with gradients, straight away
                first_reading[part] = state.model(pack(passages[part], hardware.device, hardware.by_sequence))

        for part in parts:
            with ranks.accumulating(wrapped, last=group.stop == len(mine) and part.stop == len(passages)):
                with hardware.autocast():
                    own = wrapped(pack(passages[part], hardware.device, hardware.by_sequence))
                logits = torch.cat([first_reading[: part.start], own, first_reading[part.stop :]])
                loss = vote_loss(weights @ logits, targets) / votes
                state.scaler.scale(loss * ranks.world_size).backward()
            first_reading[part] = own.detach()
        total += loss.detach()
    return total
