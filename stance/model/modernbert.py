"""ModernBERT (Warner et al., 2024): rotary positions, LayerNorm first, a gated feed-forward, and local attention.

Shapes: T tokens in B sequences; width C; H heads of width D; a window reaches W tokens to either side.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.model.attention import attend, attention
from stance.model.kernels import Embedding, Linear, dropout, flash_attention, prefers_products, suits_flash
from stance.model.packed import Packed


@dataclass(frozen=True)
class ModernBertConfig:
    kind: str
    vocabulary: int
    width: int
    heads: int
    inner_width: int
    max_length: int
    is_local: list[bool]  # for each layer
    reach: int  # W
    local_base: float  # of the rotary angles
    global_base: float
    norm_epsilon: float
    pools_by_mean: bool
    has_pooler_bias: bool
    embedding_dropout: float
    attention_dropout: float
    inner_dropout: float
    head_dropout: float
    segments: int = 0

    @property
    def layers(self) -> int:
        return len(self.is_local)


def rotation(positions: Tensor, head_width: int, base: float) -> tuple[Tensor, Tensor]:
    """The cosines and signed sines, each (T, 1, D), of the angles position * base^(-2i / D)."""
    frequencies = 1.0 / base ** (torch.arange(0, head_width, 2, device=positions.device) / head_width)
    angles = positions[:, None, None] * frequencies
    return angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], -1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair (x_i, x_(i + D/2)), so that q . k depends on how far apart their tokens are."""
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), sin).to(x.dtype)


class Neighbourhoods(torch.autograd.Function):
    """(T, ...) -> (T / W, 3 W, ...): each block of W tokens, between the block before it and the block after.

    It is a view in which the blocks overlap. torch's own way back through such a view is slow, so this has its own.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, reach: int, fill: int) -> Tensor:
        context.tokens, context.reach = len(x), reach
        padded = F.pad(x, (0, 0) * (x.ndim - 1) + (reach, reach + -len(x) % reach), value=fill)
        return padded.unfold(0, 3 * reach, reach).movedim(-1, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        as_before, as_own, as_after = gradient.split(context.reach, 1)
        total = as_own.clone(memory_format=torch.contiguous_format)
        total[:-1] += as_before[1:]
        total[1:] += as_after[:-1]
        return total.flatten(0, 1)[: context.tokens], None, None


def window_mask(batch: Packed, reach: int) -> Tensor:
    """(T / W, 1, W, 3 W): the keys that are within reach of each query, and in its own sequence."""
    sequences = Neighbourhoods.apply(batch.sequences, reach, -1)
    place = torch.arange(3 * reach, device=sequences.device)
    is_near = (place[reach:-reach, None] - place).abs() <= reach
    return (is_near & (sequences[:, reach:-reach, None] == sequences[:, None]))[:, None]


def window_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, rate: float) -> Tensor:
    """One call for the whole row of tokens, whose cost grows as T, not as its square. q, k and v are (T, H, D)."""
    reach = mask.shape[-2]
    queries = F.pad(q, (0, 0, 0, 0, 0, -len(q) % reach)).unflatten(0, (-1, reach)).transpose(1, 2)
    keys, values = (Neighbourhoods.apply(x, reach, 0).transpose(1, 2) for x in (k, v))
    if prefers_products(q):
        attended = attend(queries, keys, values, rate, mask)
    else:
        attended = F.scaled_dot_product_attention(queries, keys, values, mask, rate)  # (T / W, H, W, D)
    return attended.transpose(1, 2).flatten(0, 1)[: len(q)]


class ModernBertLayer(nn.Module):
    """x = x + Attention(LayerNorm(x)), then x = x + FeedForward(LayerNorm(x))."""

    def __init__(self, config: ModernBertConfig, is_first: bool) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = nn.Identity() if is_first else nn.LayerNorm(config.width, config.norm_epsilon, bias=False)
        self.qkv = Linear(config.width, 3 * config.width, bias=False)
        self.attention_out = Linear(config.width, config.width, bias=False)
        self.norm = nn.LayerNorm(config.width, config.norm_epsilon, bias=False)
        self.up = Linear(config.width, 2 * config.inner_width, bias=False)
        self.down = Linear(config.inner_width, config.width, bias=False)

    def forward(self, x: Tensor, batch: Packed, turn: tuple[Tensor, Tensor], window: Tensor | None) -> Tensor:
        rate = self.config.attention_dropout if self.training else 0.0
        inner_rate = self.config.inner_dropout if self.training else 0.0

        q, k, v = self.qkv(self.attention_norm(x)).unflatten(1, (3, self.config.heads, -1)).unbind(1)
        q, k = rotate(q, *turn), rotate(k, *turn)
        if window is None:
            attended = attention(q, k, v, batch, rate)
        elif suits_flash(q, rate):  # under a mask, a GPU would plan each new shape for a long time
            attended = flash_attention(q, k, v, batch, rate, self.config.reach)
        else:
            attended = window_attention(q, k, v, window, rate)
        x = x + dropout(self.attention_out(attended.flatten(1)), rate)

        hidden, gate = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(dropout(F.gelu(hidden) * gate, inner_rate))


class ModernBert(nn.Module):
    # An unfinished run stores these names, and its optimiser's state in this order. Neither may change.
    def __init__(self, config: ModernBertConfig, labels: int) -> None:
        super().__init__()
        self.config = config
        self.word = Embedding(config.vocabulary, config.width)
        self.embedding_norm = nn.LayerNorm(config.width, config.norm_epsilon, bias=False)
        self.layers = nn.ModuleList(ModernBertLayer(config, number == 0) for number in range(config.layers))
        self.final_norm = nn.LayerNorm(config.width, config.norm_epsilon, bias=False)
        self.pooler = nn.Linear(config.width, config.width, bias=config.has_pooler_bias)
        self.pooler_norm = nn.LayerNorm(config.width, config.norm_epsilon, bias=False)
        self.classifier = nn.Linear(config.width, labels)

    def forward(self, batch: Packed) -> Tensor:
        return self.classifier(self.features(self.summaries(batch))).float()  # (B, K) logits

    def summaries(self, batch: Packed) -> Tensor:
        config = self.config
        x = dropout(self.embedding_norm(self.word(batch.ids)), config.embedding_dropout if self.training else 0.0)

        local_turn = rotation(batch.positions, config.width // config.heads, config.local_base)
        global_turn = rotation(batch.positions, config.width // config.heads, config.global_base)
        sees_everything = max(batch.lengths) <= config.reach + 1
        window = None if sees_everything else window_mask(batch, config.reach)
        for layer, is_local in zip(self.layers, config.is_local, strict=True):
            x = layer(x, batch, local_turn, window) if is_local else layer(x, batch, global_turn, None)

        x = self.final_norm(x)  # (T, C)
        if config.pools_by_mean:
            sums = x.new_zeros(len(batch.lengths) + 1, config.width).index_add(0, batch.sequences, x)[
                :-1
            ]  # less filler
            return sums / batch.bounds.diff()[:, None]
        return batch.first_tokens(x)

    def features(self, summaries: Tensor) -> Tensor:
        head_rate = self.config.head_dropout if self.training else 0.0
        return dropout(self.pooler_norm(F.gelu(self.pooler(summaries))), head_rate)


def read_modernbert_config(stored: Mapping[str, Any]) -> ModernBertConfig:
    """transformers 5 has `layer_types` and `rope_parameters`, where 4 has a period and two bases."""
    period = stored.get("global_attn_every_n_layers", 3)
    is_local = [number % period != 0 for number in range(stored["num_hidden_layers"])]
    if stored.get("layer_types"):
        is_local = [kind == "sliding_attention" for kind in stored["layer_types"]]

    def base(layer_type: str, old_key: str, default: float) -> float:
        rope = (stored.get("rope_parameters") or {}).get(layer_type) or {}
        if rope.get("rope_type", "default") != "default":
            raise ValueError(f"rope_type is {rope['rope_type']!r}, and only 'default' is supported")
        return rope.get("rope_theta", stored.get(old_key, default))

    global_base = base("full_attention", "global_rope_theta", 160_000.0)
    return ModernBertConfig(
        kind=stored["model_type"],
        vocabulary=stored["vocab_size"],
        width=stored["hidden_size"],
        heads=stored["num_attention_heads"],
        inner_width=stored["intermediate_size"],
        max_length=stored["max_position_embeddings"],
        is_local=is_local,
        reach=stored.get("local_attention", 128) // 2,
        local_base=base("sliding_attention", "local_rope_theta", 10_000.0) or global_base,
        global_base=global_base,
        norm_epsilon=stored.get("norm_eps", 1e-5),
        pools_by_mean=stored.get("classifier_pooling", "cls") == "mean",
        has_pooler_bias=stored.get("classifier_bias", False),
        embedding_dropout=stored.get("embedding_dropout", 0.0),
        attention_dropout=stored.get("attention_dropout", 0.0),
        inner_dropout=stored.get("mlp_dropout", 0.0),
        head_dropout=stored.get("classifier_dropout", 0.0),
    )


MODERNBERT_NEEDS = {
    "hidden_activation": "gelu",
    "classifier_activation": "gelu",
    "attention_bias": False,
    "mlp_bias": False,
    "norm_bias": False,
    "rope_scaling": None,
}
MODERNBERT_RENAMES = {
    "word": ["embeddings.tok_embeddings"],
    "embedding_norm": ["embeddings.norm"],
    "attention_norm": ["layers.{}.attn_norm"],
    "qkv": ["layers.{}.attn.Wqkv"],
    "attention_out": ["layers.{}.attn.Wo"],
    "norm": ["layers.{}.mlp_norm"],
    "up": ["layers.{}.mlp.Wi"],
    "down": ["layers.{}.mlp.Wo"],
    "final_norm": ["final_norm"],
    "pooler": ["head.dense"],
    "pooler_norm": ["head.norm"],
    "classifier": ["classifier"],
}
