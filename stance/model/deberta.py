"""DeBERTa-v3 (He, Gao and Chen, 2023). It is BERT, but that positions enter in attention, as distances between tokens.

Shapes: T tokens in B sequences, of which one has L; width C; H heads of width D; R distances within reach.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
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
    q: Tensor, k: Tensor, v: Tensor, q_far: Tensor, k_far: Tensor, rows: Tensor, rate: float, mask: Tensor | None = None
) -> Tensor:
    """score_ij = (q_i . k_j + q_i . K_d + k_j . Q_d) / sqrt(3 D), where d is the bucket of i - j.

    q, k and v are (..., H, L, D); q may have the first token alone. q_far and k_far, Q and K, are (H, R, D), and
    `rows` has d for each i and j. q and q_far come divided by the root.
    """
    rows = rows[: q.shape[-2], : k.shape[-2]].expand(*q.shape[:-1], -1)  # (..., H, L, L)
    scores = (q @ k_far.mT).gather(-1, rows)
    scores = scores.add_(q @ k.mT).add_((q_far @ k.mT).gather(-2, rows))
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
    return dropout(scores.softmax(-1), rate) @ v


def by_sequence(
    q: Tensor, k: Tensor, v: Tensor, far: tuple[Tensor, Tensor, Tensor], batch: Packed, rate: float
) -> Tensor:
    """k and v are (T, H, D). q is too, or (B, H, D)."""
    query_lengths = batch.lengths if len(q) == len(k) else [1] * len(q)
    results = []
    for sequence in zip(q.split(query_lengths), k.split(batch.lengths), v.split(batch.lengths), strict=True):
        queries, keys, values = (x.transpose(0, 1) for x in sequence)
        results.append(disentangled(queries, keys, values, *far, rate).transpose(0, 1))
    return torch.cat(results)


def by_length(
    q: Tensor, k: Tensor, v: Tensor, far: tuple[Tensor, Tensor, Tensor], batch: Packed, rate: float
) -> Tensor:
    """The same for a GPU, in a call for each doubling of the length. Sequences are padded for this step alone."""
    lengths, order = sorted(batch.lengths, reverse=True), batch.bounds.diff().argsort(descending=True)
    first_only = len(q) < len(k)
    places, results, start = [], [], 0
    while start < len(lengths):
        stop = sum(2 * length > lengths[start] for length in lengths)
        members = order[start:stop]
        token = batch.bounds[members, None] + torch.arange(lengths[start], device=q.device)  # (B, L)
        real = token < batch.bounds[members + 1, None]
        token = token.clamp(max=len(k) - 1)
        asking = members[:, None] if first_only else token
        queries, keys, values = (x[rows].transpose(1, 2) for x, rows in ((q, asking), (k, token), (v, token)))
        attended = disentangled(queries, keys, values, *far, rate, real[:, None, None])  # (B, H, L or 1, D)
        results.append(attended.transpose(1, 2).flatten(0, 1))
        places.append((asking if first_only else token.where(real, len(q))).flatten())  # padding goes to a spare row
        start = stop
    spare = results[0].new_zeros(len(q) + 1, *q.shape[1:])
    return spare.index_copy(0, torch.cat(places), torch.cat(results))[:-1]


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

    def forward(self, x: Tensor, distances: Tensor, rows: Tensor, batch: Packed, first_only: bool) -> Tensor:
        heads, width = self.config.heads, self.config.width
        rate = self.config.dropout if self.training else 0.0
        attention_rate = self.config.attention_dropout if self.training else 0.0

        # The distances take their queries and keys from the same layer as the tokens do, and have no values.
        q, k, v = self.qkv(x).unflatten(1, (3, heads, -1)).unbind(1)  # each (T, H, D)
        projected = F.linear(dropout(distances, rate), self.qkv.weight[: 2 * width], self.qkv.bias[: 2 * width])
        q_far, k_far = projected.unflatten(1, (2, heads, -1)).permute(1, 2, 0, 3)  # each (H, R, D)
        if first_only:  # from here on, T is B
            x, q = batch.first_tokens(x), batch.first_tokens(q)
        root = math.sqrt(3 * q.shape[-1])
        attend_in_each = by_sequence if x.is_cpu else by_length
        attended = attend_in_each(q / root, k, v, (q_far / root, k_far, rows), batch, attention_rate).flatten(1)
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
        longest = max(batch.lengths)
        first, last = bucket_of(torch.tensor([1 - longest, longest - 1]), config).tolist()
        distances = self.distance_norm(self.distance.weight[first : last + 1])  # (R, C)
        position = torch.arange(longest, device=x.device)
        rows = (bucket_of(position[:, None] - position, config) - first).clamp(0, last - first)  # (L, L)

        for layer in self.layers:
            x = layer(x, distances, rows, batch, first_only=layer is self.layers[-1])  # (T, C), and at last (B, C)
        return x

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
