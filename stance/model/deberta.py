"""DeBERTa-v3 (He, Gao and Chen, 2023). It is BERT, but that positions enter in attention, as distances between tokens.

Shapes: T tokens in B sequences, of which one has L; width C; H heads of width D; R distances within reach.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.model.kernels import Embedding, Linear, dropout
from stance.model.packed import Packed


@dataclass(frozen=True)
class DebertaConfig:
    kind: str
    vocabulary: int
    width: int
    layers: int
    heads: int
    inner_width: int
    max_length: int
    buckets: int  # for the distances in each direction: a half are exact, and the rest grow as the logarithm
    farthest: int  # the distance that reaches the last bucket
    norm_epsilon: float
    dropout: float
    attention_dropout: float
    pooler_dropout: float
    head_dropout: float
    segments: int = 0


def bucket_of(distance: Tensor, config: DebertaConfig) -> Tensor:
    """A query's position less a key's -> its row in the table of distances."""
    exact, size = config.buckets // 2, distance.abs()
    growth = torch.log(size.clamp(min=exact) / exact) / torch.log(torch.tensor((config.farthest - 1) / exact))
    far = torch.ceil(growth * (exact - 1)).long() + exact
    signed = torch.where(size <= exact, distance, far * distance.sign())
    return (signed + config.buckets).clamp(0, 2 * config.buckets - 1)


def disentangled(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, q_far: Tensor, k_far: Tensor, rows: Tensor, rate: float
) -> Tensor:
    """score_ij = (q_i . k_j + q_i . K_d + k_j . Q_d) / sqrt(3 D), where d is the bucket of i - j.

    q, k and v are (B, H, L, D); q may have the first token alone. q_far and k_far, Q and K, are (H, R, D), and
    `rows` has d for each i and j. q and q_far come divided by the root.
    """
    rows = rows[: q.shape[-2], : k.shape[-2]].expand(*q.shape[:-1], -1)  # (B, H, L, L)
    scores = (q @ k_far.mT).gather(-1, rows)
    scores = scores.add_(q @ k.mT).add_((q_far @ k.mT).gather(-2, rows))
    if mask is not None:
        scores = scores.add_(scores.new_zeros(mask.shape).masked_fill_(~mask, -math.inf))
    return dropout(scores.softmax(-1), rate) @ v


class DebertaLayer(nn.Module):
    def __init__(self, config: DebertaConfig) -> None:
        super().__init__()
        self.config = config
        self.qkv = Linear(config.width, 3 * config.width)
        self.attention_out = Linear(config.width, config.width)
        self.attention_norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.up = Linear(config.width, config.inner_width)
        self.down = Linear(config.inner_width, config.width)
        self.norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.remembered: dict[object, Tensor] | None = None  # a model that only predicts projects its distances once

    def project(self, distances: Tensor, near: slice, rate: float) -> Tensor:
        """(R, 2 C). They take their queries and keys from the same layer as the tokens do, and have no values."""
        weight, bias = (tensor[: 2 * self.config.width] for tensor in (self.qkv.weight, self.qkv.bias))
        if self.remembered is None:
            return F.linear(dropout(distances[near], rate), weight, bias)
        kind = distances.device.type
        key = distances.device, torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)
        if key not in self.remembered:
            self.remembered[key] = F.linear(distances, weight, bias).detach()
        return self.remembered[key][near]

    def forward(
        self, x: Tensor, distances: Tensor, near: slice, rows: Tensor, batch: Packed, first_only: bool
    ) -> Tensor:
        heads = self.config.heads
        rate = self.config.dropout if self.training else 0.0
        attention_rate = self.config.attention_dropout if self.training else 0.0

        q, k, v = self.qkv(x).unflatten(1, (3, heads, -1)).unbind(1)  # each (T, H, D)
        projected = self.project(distances, near, rate)
        q_far, k_far = projected.unflatten(1, (2, heads, -1)).permute(1, 2, 0, 3)  # each (H, R, D)
        if first_only:  # from here on, T is B
            x, q = batch.first_tokens(x), batch.first_tokens(q)
        root = math.sqrt(3 * q.shape[-1])
        attend = partial(disentangled, q_far=q_far / root, k_far=k_far, rows=rows, rate=attention_rate)
        attended = batch.groups.attend(attend, q / root, k, v).flatten(1)
        x = self.attention_norm(x + dropout(self.attention_out(attended), rate))
        return self.norm(x + dropout(self.down(F.gelu(self.up(x))), rate))


class Deberta(nn.Module):
    # An unfinished run stores these names, and its optimiser's state in this order. Neither may change.
    def __init__(self, config: DebertaConfig, labels: int) -> None:
        super().__init__()
        self.config = config
        self.word = Embedding(config.vocabulary, config.width)
        self.embedding_norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.distance = nn.Embedding(2 * config.buckets, config.width)
        self.distance_norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.layers = nn.ModuleList(DebertaLayer(config) for _ in range(config.layers))
        self.pooler = nn.Linear(config.width, config.width)
        self.classifier = nn.Linear(config.width, labels)

    def forward(self, batch: Packed) -> Tensor:
        return self.classifier(self.features(self.summaries(batch))).float()  # (B, K) logits

    def summaries(self, batch: Packed) -> Tensor:
        config = self.config
        rate = config.dropout if self.training else 0.0
        x = dropout(self.embedding_norm(self.word(batch.ids)), rate)  # (T, C)

        # Only the distances that the longest sequence has are scored: for a sentence, a small part of the table.
        longest = batch.groups.longest
        first, last = bucket_of(torch.tensor([1 - longest, longest - 1]), config).tolist()
        distances = self.distance_norm(self.distance.weight)
        position = torch.arange(longest, device=x.device)
        rows = (bucket_of(position[:, None] - position, config) - first).clamp(0, last - first)  # (L, L)

        for layer in self.layers:
            x = layer(x, distances, slice(first, last + 1), rows, batch, first_only=layer is self.layers[-1])
        return x  # (B, C)

    def features(self, summaries: Tensor) -> Tensor:
        pooler_rate = self.config.pooler_dropout if self.training else 0.0
        head_rate = self.config.head_dropout if self.training else 0.0
        return dropout(F.gelu(self.pooler(dropout(summaries, pooler_rate))), head_rate)


def read_deberta_config(stored: Mapping[str, Any]) -> DebertaConfig:
    """transformers' defaults for these describe an older DeBERTa, so a file must give them."""
    for key, needed in {"relative_attention": True, "share_att_key": True, "position_biased_input": False}.items():
        if stored.get(key) != needed:
            raise ValueError(f"{key} is not {needed}, as it is in DeBERTa-v3")
    terms = stored.get("pos_att_type") or []
    terms = terms.lower().replace(" ", "").split("|") if isinstance(terms, str) else terms
    if sorted(terms) != ["c2p", "p2c"] or stored.get("norm_rel_ebd") != "layer_norm" or stored["position_buckets"] < 4:
        raise ValueError("pos_att_type, norm_rel_ebd or position_buckets is not as in DeBERTa-v3")
    rate, farthest = stored.get("hidden_dropout_prob", 0.1), stored.get("max_relative_positions", -1)
    return DebertaConfig(
        kind=stored["model_type"],
        vocabulary=stored["vocab_size"],
        width=stored["hidden_size"],
        layers=stored["num_hidden_layers"],
        heads=stored["num_attention_heads"],
        inner_width=stored["intermediate_size"],
        max_length=stored["max_position_embeddings"],
        buckets=stored["position_buckets"],
        farthest=farthest if farthest > 0 else stored["max_position_embeddings"],
        norm_epsilon=stored.get("layer_norm_eps", 1e-7),
        dropout=rate,
        attention_dropout=stored.get("attention_probs_dropout_prob", 0.1),
        pooler_dropout=stored.get("pooler_dropout", 0.0),
        head_dropout=rate if stored.get("cls_dropout") is None else stored["cls_dropout"],
    )


DEBERTA_NEEDS = {"hidden_act": "gelu", "pooler_hidden_act": "gelu", "type_vocab_size": 0, "conv_kernel_size": 0}
DEBERTA_RENAMES = {
    "word": ["embeddings.word_embeddings"],
    "embedding_norm": ["embeddings.LayerNorm"],
    "distance": ["encoder.rel_embeddings"],
    "distance_norm": ["encoder.LayerNorm"],
    "qkv": [f"encoder.layer.{{}}.attention.self.{part}_proj" for part in ("query", "key", "value")],
    "attention_out": ["encoder.layer.{}.attention.output.dense"],
    "attention_norm": ["encoder.layer.{}.attention.output.LayerNorm"],
    "up": ["encoder.layer.{}.intermediate.dense"],
    "down": ["encoder.layer.{}.output.dense"],
    "norm": ["encoder.layer.{}.output.LayerNorm"],
    "pooler": ["pooler.dense"],
    "classifier": ["classifier"],
}
