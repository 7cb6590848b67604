"""The encoder and its classification head: BERT, RoBERTa and XLM-R in one class.

There is no padding. The real tokens of a batch lie end to end, and only attention knows where a sequence stops.

Shapes: T tokens in B sequences, width C, H heads of width D = C / H, K labels.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.batching import Packed
from stance.kernels import Embedding, Linear, attention, dropout


@dataclass(frozen=True)
class Architecture:
    kind: str  # "bert", "roberta" or "xlm-roberta"
    vocabulary: int
    width: int
    layers: int
    heads: int
    inner_width: int
    positions: int
    first_position: int  # RoBERTa's positions start after its padding id, so its 514 hold 512 tokens
    segments: int  # BERT tells the query from the text by an embedding; RoBERTa has only one
    norm_epsilon: float
    dropout: float
    attention_dropout: float
    head_dropout: float


class Layer(nn.Module):
    """x = LayerNorm(x + Attention(x)), then x = LayerNorm(x + FeedForward(x))."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.qkv = Linear(shape.width, 3 * shape.width)
        self.attention_out = Linear(shape.width, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.up = Linear(shape.width, shape.inner_width)
        self.down = Linear(shape.inner_width, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)

    def forward(self, x: Tensor, batch: Packed, first_only: bool) -> Tensor:
        rate, attention_rate = (self.shape.dropout, self.shape.attention_dropout) if self.training else (0.0, 0.0)
        q, k, v = self.qkv(x).unflatten(1, (3, self.shape.heads, -1)).unbind(1)  # each (T, H, D)
        if first_only:  # from here on, T is B
            x, q = x.index_select(0, batch.bounds[:-1]), q.index_select(0, batch.bounds[:-1])
        mixed = attention(q, k, v, batch, attention_rate).flatten(1)  # (T, C)
        x = self.attention_norm(x + dropout(self.attention_out(mixed), rate))  # (T, C)
        return self.norm(x + dropout(self.down(F.gelu(self.up(x))), rate))  # (T, C)


class Encoder(nn.Module):
    def __init__(self, shape: Architecture, labels: int) -> None:
        super().__init__()
        self.shape = shape
        self.word = Embedding(shape.vocabulary, shape.width)
        self.position = nn.Embedding(shape.positions, shape.width)
        self.segment = nn.Embedding(shape.segments, shape.width)
        self.embedding_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.pooler = nn.Linear(shape.width, shape.width)
        self.classifier = nn.Linear(shape.width, labels)

    def forward(self, batch: Packed) -> Tensor:
        shape = self.shape
        rate, head_rate = (shape.dropout, shape.head_dropout) if self.training else (0.0, 0.0)
        x = self.word(batch.ids) + self.segment(batch.segments.clamp(max=shape.segments - 1))  # (T, C)
        x = dropout(self.embedding_norm(x + self.position(batch.positions + shape.first_position)), rate)
        for layer in self.layers:
            # The head reads each sequence's first token alone, so the last layer computes no other.
            x = layer(x, batch, first_only=layer is self.layers[-1])  # (T, C), and at last (B, C)
        if shape.kind != "bert":
            x = dropout(x, head_rate)
        return self.classifier(dropout(torch.tanh(self.pooler(x)), head_rate)).float()  # (B, K) logits
