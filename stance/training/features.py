"""What a frozen encoder makes of each passage, read once. Shapes: P passages, M of them one document's; C features."""

from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np

from stance.console import Diverged
from stance.model.encoder import Encoder
from stance.model.hardware import Hardware
from stance.model.inference import features_of, read_passages
from stance.training.distributed import Ranks
from stance.training.plan import Passages


@dataclass(frozen=True)
class Features:
    rows: np.ndarray  # (P, C)
    rows_of: dict[str, slice]  # by a document's id

    def __getitem__(self, id: str) -> np.ndarray:
        """(M, C)"""
        return self.rows[self.rows_of[id]]


def as_features(rows: np.ndarray, passages: Passages) -> Features:
    """`rows` are in the order of the documents and their chunks."""
    if not np.isfinite(rows).all():
        raise Diverged("the encoder's output is NaN")
    bounds = pairwise(accumulate(map(len, passages.values()), initial=0))
    return Features(rows, {id: slice(*ends) for id, ends in zip(passages, bounds, strict=True)})


def read_features(model: Encoder, passages: Passages, hardware: Hardware, ranks: Ranks) -> Features:
    """The processes share the passages out."""
    in_order = list(chain(*passages.values()))
    summaries = read_passages(model, ranks.shard(in_order), hardware, as_summaries=True)
    rows = np.empty((len(in_order), model.classifier.in_features), dtype=np.float32)
    for rank, shard in enumerate(ranks.gather(features_of(model, summaries, hardware))):
        rows[rank :: ranks.world_size] = shard
    return as_features(rows, passages)
