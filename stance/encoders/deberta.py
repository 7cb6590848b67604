"""DeBERTa-v3 (He, Gao and Chen, 2023). It is BERT, but that positions enter in attention, as distances between tokens.

Shapes: T tokens in B sequences, of which one has L; width C; H heads of width D; R distances within reach.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.paper.attention import Packed, masked
from stance.paper.bert import Config, Encoder, Layer
from stance.paper.kernels import Dropout, Embedding
from stance.paper.pretrained import DEFAULTS, RENAMES, Kind


class Deberta(Encoder):
    def __init__(self, config: Config, labels: int) -> None:
        super().__init__()
        terms = config["pos_att_type"]
        if sorted(terms.lower().replace(" ", "").split("|") if isinstance(terms, str) else terms) != ["c2p", "p2c"]:
            raise ValueError("pos_att_type is not as in DeBERTa-v3")
        self.config, width, self.max_length = config, config["hidden_size"], config["max_position_embeddings"]
        self.word = Embedding(config["vocab_size"], width)
        self.embedding_norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.distance = nn.Embedding(2 * config["position_buckets"], width)
        self.distance_norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))
        self.pooler = nn.Linear(width, width)
        self.classifier = nn.Linear(width, labels)

        rate, head_rate = config["hidden_dropout_prob"], config.get("cls_dropout")
        self.dropout = Dropout(rate)
        self.pooler_dropout = Dropout(config.get("pooler_dropout", 0.0))
        self.head_dropout = Dropout(rate if head_rate is None else head_rate)
        self.projected: dict[nn.Module, Tensor] | None = None  # a model that only predicts projects its distances once

    def embed(self, batch: Packed) -> Tensor:
        return self.dropout(self.embedding_norm(self.word(batch.ids)))

    def through(self, layers: Iterable[nn.Module], x: Tensor, batch: Packed) -> Tensor:
        # Only the distances that the longest sequence has are scored: for a sentence, a small part of the table.
        longest = batch.groups.longest
        buckets = self.bucket_of(torch.arange(1 - longest, longest))  # of each distance
        near, position = slice(int(buckets[0]), int(buckets[-1]) + 1), torch.arange(longest, device=x.device)
        buckets -= near.start
        rows = buckets.to(x.device)[position[:, None] - position + longest - 1]  # (L, L)
        for layer in layers:
            attention = partial(disentangled, self.project(layer, near), buckets, rows)
            x = layer(x, batch, layer is self.layers[-1], attention)
        return x

    def pool(self, x: Tensor, batch: Packed) -> Tensor:
        return self.head_dropout(F.gelu(self.pooler(self.pooler_dropout(x))))

    def bucket_of(self, distance: Tensor) -> Tensor:
        """A query's position less a key's -> its row in the table. Half are exact; the rest, logarithmic."""
        buckets, farthest = self.config["position_buckets"], self.config["max_relative_positions"]
        exact, size, farthest = buckets // 2, distance.abs(), farthest if farthest > 0 else self.max_length
        growth = torch.log(size.clamp(min=exact) / exact) / torch.log(torch.tensor((farthest - 1) / exact))
        far = torch.ceil(growth * (exact - 1)).long() + exact
        return (torch.where(size <= exact, distance, far * distance.sign()) + buckets).clamp(0, 2 * buckets - 1)

    def project(self, layer: Any, near: slice) -> Tensor:
        """(R, 2 C). Distances take their queries and keys from the same weights as tokens do, and have no values."""
        weight, bias = (tensor[: 2 * self.config["hidden_size"]] for tensor in (layer.qkv.weight, layer.qkv.bias))
        if self.projected is None:
            return F.linear(self.dropout(self.distance_norm(self.distance.weight[near])), weight, bias)
        if layer not in self.projected:
            self.projected[layer] = F.linear(self.distance_norm(self.distance.weight), weight, bias).detach()
        return self.projected[layer][near]


def disentangled(
    distances: Tensor, buckets: Tensor, rows: Tensor, q: Tensor, k: Tensor, v: Tensor, batch: Packed, rate: float
) -> Tensor:
    """Attention with score_ij = (q_i . k_j + q_i . K_d + k_j . Q_d) / sqrt(3 D), where d = rows[i, j]."""
    root = math.sqrt(3 * q.shape[-1])
    far_q, far_k = distances.unflatten(1, (2, q.shape[1], -1)).permute(1, 2, 0, 3)  # Q and K, each (H, R, D)
    far_q, dropout = far_q / root, Dropout(rate)

    def attend(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None) -> Tensor:
        """Each is (B, H, L, D); q may have the first token alone."""
        queries, keys = q.shape[-2], k.shape[-2]
        near = slice(int(buckets[len(rows) - keys]), int(buckets[len(rows) + queries - 2]) + 1)  # this group's
        own = (rows[:queries, :keys] - near.start).expand(*q.shape[:-1], -1)  # (B, H, L, L)
        by_query = torch.einsum("bhld,hrd->bhlr", q, far_k[:, near])  # @ would copy the distances for each sequence
        by_key = torch.einsum("bhld,hrd->bhrl", k, far_q[:, near])
        scores = by_query.gather(-1, own).add_(q @ k.mT).add_(by_key.gather(-2, own))
        return dropout(masked(scores, allowed).softmax(-1)) @ v

    return batch.groups.attend(attend, q / root, k, v)


DEBERTA = Kind(
    Deberta,
    "DebertaV2",
    "deberta.",
    RENAMES
    | {
        "distance": ["encoder.rel_embeddings"],
        "distance_norm": ["encoder.LayerNorm"],
        "qkv": [f"encoder.layer.{{}}.attention.self.{part}_proj" for part in ("query", "key", "value")],
    },
    # transformers' defaults describe an older DeBERTa, so a file must give the last four as version 3 has them.
    defaults=DEFAULTS
    | {"layer_norm_eps": 1e-7, "type_vocab_size": 0, "max_relative_positions": -1}
    | {"relative_attention": False, "share_att_key": False, "position_biased_input": True, "norm_rel_ebd": "none"},
    needs={"hidden_act": "gelu", "pooler_hidden_act": "gelu", "type_vocab_size": 0, "conv_kernel_size": 0}
    | {"relative_attention": True, "share_att_key": True, "position_biased_input": False, "norm_rel_ebd": "layer_norm"},
)
