"""ModernBERT (Warner et al., 2024): rotary positions, LayerNorm first, a gated feed-forward, and local attention.

Shapes: T tokens in B sequences; width C; H heads of width D; a window reaches W tokens to either side.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.paper.attention import Packed, attend, attention
from stance.paper.bert import Config, Encoder
from stance.paper.kernels import Dropout, Embedding, Linear, flash_attention, suits_flash
from stance.paper.pretrained import Kind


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


def sequence_of(batch: Packed) -> Tensor:
    """(T,) the number of each token's sequence. Filler has B."""
    return torch.bucketize(torch.arange(len(batch.ids), device=batch.device), batch.bounds[1:], right=True)


def mean_tokens(x: Tensor, batch: Packed) -> Tensor:
    """(T, C) -> (B, C)"""
    sums = x.new_zeros(len(batch.bounds), x.shape[1]).index_add(0, sequence_of(batch), x)
    return sums[:-1] / batch.bounds.diff()[:, None]


def window_mask(batch: Packed, reach: int) -> Tensor:
    """(T / W, 1, W, 3 W): the keys that are within reach of each query, and in its own sequence."""
    sequences = Neighbourhoods.apply(sequence_of(batch), reach, -1)
    place = torch.arange(3 * reach, device=batch.device)
    is_near = (place[reach:-reach, None] - place).abs() <= reach
    return (is_near & (sequences[:, reach:-reach, None] == sequences[:, None]))[:, None]


def window_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, rate: float) -> Tensor:
    """One call for the whole row of tokens, whose cost grows as T, not as its square. q, k and v are (T, H, D)."""
    reach = mask.shape[-2]
    queries = F.pad(q, (0, 0, 0, 0, 0, -len(q) % reach)).unflatten(0, (-1, reach)).transpose(1, 2)  # (T / W, H, W, D)
    keys, values = (Neighbourhoods.apply(x, reach, 0).transpose(1, 2) for x in (k, v))
    return attend(queries, keys, values, mask, rate).transpose(1, 2).flatten(0, 1)[: len(q)]


def attend_nearby(q: Tensor, k: Tensor, v: Tensor, is_real: Tensor | None, reach: int, rate: float) -> Tensor:
    """The same for (B, H, L, D). Blocks begin with each sequence, so its rounding owes nothing to its neighbours."""
    place, blocks = torch.arange(q.shape[2]), []
    for start in range(0, len(place), 2 * reach):
        own, near = slice(start, start + 2 * reach), slice(max(start - reach, 0), start + 3 * reach)
        allowed = (place[own, None] - place[near]).abs() <= reach
        allowed = allowed if is_real is None else allowed & is_real[..., near]
        blocks.append(attend(q[:, :, own], k[:, :, near], v[:, :, near], allowed, rate))
    return torch.cat(blocks, 2)


def norm(config: Config) -> nn.LayerNorm:
    return nn.LayerNorm(config["hidden_size"], config["norm_eps"], bias=False)


class ModernBertLayer(nn.Module):
    """x = x + Attention(LayerNorm(x)), then x = x + FeedForward(LayerNorm(x))."""

    def __init__(self, config: Config, number: int) -> None:
        super().__init__()
        width, self.heads = config["hidden_size"], config["num_attention_heads"]
        self.reach = config["local_attention"] // 2
        self.attention_norm = norm(config) if number else nn.Identity()
        self.qkv = Linear(width, 3 * width, bias=False)
        self.attention_out = Linear(width, width, bias=False)
        self.norm = norm(config)
        self.up = Linear(width, 2 * config["intermediate_size"], bias=False)
        self.down = Linear(config["intermediate_size"], width, bias=False)
        self.dropout, self.inner_dropout = Dropout(config["attention_dropout"]), Dropout(config["mlp_dropout"])

        # transformers 5 has `layer_types` and `rope_parameters`, where 4 has a period and two bases.
        kind = "sliding_attention" if number % config["global_attn_every_n_layers"] else "full_attention"
        kind = config["layer_types"][number] if config.get("layer_types") else kind
        self.is_local, rope = kind == "sliding_attention", (config.get("rope_parameters") or {}).get(kind) or {}
        if rope.get("rope_type", "default") != "default":
            raise ValueError(f"rope_type is {rope['rope_type']!r}, and only 'default' is supported")
        local_base = config["local_rope_theta"] if self.is_local else None
        self.base = rope.get("rope_theta") or local_base or config["global_rope_theta"]  # of the rotary angles

    def forward(self, x: Tensor, batch: Packed, turn: tuple[Tensor, Tensor], window: Callable[[int], Tensor]) -> Tensor:
        q, k, v = self.qkv(self.attention_norm(x)).unflatten(1, (3, self.heads, -1)).unbind(1)
        q, k, rate = rotate(q, *turn), rotate(k, *turn), self.dropout.rate
        if self.is_local and q.is_cpu and not torch.is_grad_enabled():
            attended = batch.groups.attend(partial(attend_nearby, reach=self.reach, rate=rate), q, k, v)
        elif not self.is_local or max(batch.lengths) <= self.reach + 1:  # each token sees all
            attended = attention(q, k, v, batch, rate)
        elif suits_flash(q, rate):  # under a mask, a GPU would plan each new shape for a long time
            attended = flash_attention(q, k, v, batch.bounds, max(batch.lengths), rate, reach=self.reach)
        else:
            attended = window_attention(q, k, v, window(self.reach), rate)
        x = x + self.dropout(self.attention_out(attended.flatten(1)))

        hidden, gate = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(self.inner_dropout(F.gelu(hidden) * gate))


class ModernBert(Encoder):
    def __init__(self, config: Config, labels: int) -> None:
        super().__init__()
        self.config, width, self.max_length = config, config["hidden_size"], config["max_position_embeddings"]
        self.word = Embedding(config["vocab_size"], width)
        self.embedding_norm = norm(config)
        self.layers = nn.ModuleList(ModernBertLayer(config, number) for number in range(config["num_hidden_layers"]))
        self.final_norm = norm(config)
        self.pooler = nn.Linear(width, width, bias=config["classifier_bias"])
        self.pooler_norm = norm(config)
        self.classifier = nn.Linear(width, labels)
        self.dropout, self.head_dropout = Dropout(config["embedding_dropout"]), Dropout(config["classifier_dropout"])

    def embed(self, batch: Packed) -> Tensor:
        return self.dropout(self.embedding_norm(self.word(batch.ids)))

    def through(self, layers: Iterable[Any], x: Tensor, batch: Packed) -> Tensor:
        window, turns = cache(partial(window_mask, batch)), {}  # the mask is made once, if a layer needs it
        for layer in layers:
            if layer.base not in turns:
                turns[layer.base] = rotation(batch.positions, x.shape[1] // layer.heads, layer.base)
            x = layer(x, batch, turns[layer.base], window)
        return x

    def pool(self, x: Tensor, batch: Packed) -> Tensor:
        x = self.final_norm(x)
        x = mean_tokens(x, batch) if self.config.get("classifier_pooling") == "mean" else batch.first_tokens(x)
        return self.head_dropout(self.pooler_norm(F.gelu(self.pooler(x))))


MODERNBERT = Kind(
    ModernBert,
    "ModernBert",
    "model.",
    renames={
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
    },
    defaults={
        "global_attn_every_n_layers": 3,
        "local_attention": 128,
        "global_rope_theta": 160_000.0,
        "local_rope_theta": 10_000.0,
        "norm_eps": 1e-5,
        "classifier_bias": False,
        **dict.fromkeys(["embedding_dropout", "attention_dropout", "mlp_dropout", "classifier_dropout"], 0.0),
    },
    needs={
        "hidden_activation": "gelu",
        "classifier_activation": "gelu",
        "rope_scaling": None,
        **dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias"], False),
    },
)
