"""The encoder and its classification head (paper, section 3.2): BERT, RoBERTa and their kin in one class.

`Linear`, `Embedding` and `dropout` are torch's, only faster. Shapes: T tokens in B sequences, laid end to end;
width C; H heads of width D = C / H; K labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.model.attention import attention
from stance.model.kernels import Embedding, Linear, dropout
from stance.model.packed import Packed


@dataclass(frozen=True)
class BertConfig:
    kind: str  # config.json's model_type
    vocabulary: int
    width: int
    layers: int
    heads: int
    inner_width: int
    positions: int
    first_position: int  # RoBERTa's positions start after its padding id, so its 514 hold 512 tokens
    segments: int  # BERT tells the query from the text by an embedding; RoBERTa has only one, and DistilBERT none
    norm_epsilon: float
    dropout: float
    attention_dropout: float  # on its weights
    attended_dropout: float  # on its result
    pooler_dropout: float
    head_dropout: float

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


class Layer(nn.Module):
    """x = LayerNorm(x + Attention(x)), then x = LayerNorm(x + FeedForward(x))."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        self.qkv = Linear(config.width, 3 * config.width)
        self.attention_out = Linear(config.width, config.width)
        self.attention_norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.up = Linear(config.width, config.inner_width)
        self.down = Linear(config.inner_width, config.width)
        self.norm = nn.LayerNorm(config.width, config.norm_epsilon)

    def forward(self, x: Tensor, batch: Packed, first_only: bool) -> Tensor:
        rate = self.config.dropout if self.training else 0.0
        attention_rate = self.config.attention_dropout if self.training else 0.0
        attended_rate = self.config.attended_dropout if self.training else 0.0

        qkv = self.qkv(x).unflatten(1, (3, self.config.heads, -1))  # (T, 3, H, D)
        q, k, v = qkv.unbind(1)
        if first_only:  # from here on, T is B
            x, q = batch.first_tokens(x), batch.first_tokens(q)
        attended = attention(q, k, v, batch, attention_rate).flatten(1)  # (T, C)
        x = self.attention_norm(x + dropout(self.attention_out(attended), attended_rate))

        hidden = F.gelu(self.up(x))  # (T, 4C)
        return self.norm(x + dropout(self.down(hidden), rate))  # (T, C)


class Bert(nn.Module):
    # An unfinished run stores these names, and its optimiser's state in this order. Neither may change.
    def __init__(self, config: BertConfig, labels: int) -> None:
        super().__init__()
        self.config = config
        self.word = Embedding(config.vocabulary, config.width)
        self.position = nn.Embedding(config.positions, config.width)
        self.segment = nn.Embedding(config.segments, config.width) if config.segments else None
        self.embedding_norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.pooler = nn.Linear(config.width, config.width)
        self.activation = torch.relu if config.kind == "distilbert" else torch.tanh
        self.classifier = nn.Linear(config.width, labels)

    def forward(self, batch: Packed) -> Tensor:
        return self.classifier(self.features(self.summaries(batch))).float()  # (B, K) logits

    def summaries(self, batch: Packed) -> Tensor:
        config = self.config
        rate = config.dropout if self.training else 0.0

        x = self.word(batch.ids)  # (T, C)
        if self.segment is not None:
            x = x + self.segment(batch.segments.clamp(max=config.segments - 1))
        x = x + self.position(batch.positions + config.first_position)
        x = dropout(self.embedding_norm(x), rate)

        for layer in self.layers:
            # The head reads each sequence's first token alone, so the last layer computes no other.
            x = layer(x, batch, first_only=layer is self.layers[-1])  # (T, C), and at last (B, C)
        return x

    def features(self, summaries: Tensor) -> Tensor:
        pooler_rate = self.config.pooler_dropout if self.training else 0.0
        head_rate = self.config.head_dropout if self.training else 0.0
        pooled = self.activation(self.pooler(dropout(summaries, pooler_rate)))
        return dropout(pooled, head_rate)  # (B, C)


# The rest of this file reads transformers' settings, and names our tensors as its files do.


def read_bert_config(stored: Mapping[str, Any]) -> BertConfig:
    """From config.json."""
    rate = stored.get("hidden_dropout_prob", 0.1)
    head_rate = rate if stored.get("classifier_dropout") is None else stored["classifier_dropout"]
    return BertConfig(
        kind=stored["model_type"],
        vocabulary=stored["vocab_size"],
        width=stored["hidden_size"],
        layers=stored["num_hidden_layers"],
        heads=stored["num_attention_heads"],
        inner_width=stored["intermediate_size"],
        positions=stored["max_position_embeddings"],
        first_position=0 if stored["model_type"] == "bert" else stored.get("pad_token_id", 1) + 1,
        segments=stored.get("type_vocab_size", 2),
        norm_epsilon=stored.get("layer_norm_eps", 1e-12),
        dropout=rate,
        attention_dropout=stored.get("attention_probs_dropout_prob", 0.1),
        attended_dropout=rate,
        pooler_dropout=0.0 if stored["model_type"] == "bert" else head_rate,
        head_dropout=head_rate,
    )


# Our module -> theirs, where {} is a layer's number. Where there are several, ours is their rows stacked.
RENAMES = {
    "word": ["embeddings.word_embeddings"],
    "position": ["embeddings.position_embeddings"],
    "segment": ["embeddings.token_type_embeddings"],
    "embedding_norm": ["embeddings.LayerNorm"],
    "qkv": [f"encoder.layer.{{}}.attention.self.{part}" for part in ("query", "key", "value")],
    "attention_out": ["encoder.layer.{}.attention.output.dense"],
    "attention_norm": ["encoder.layer.{}.attention.output.LayerNorm"],
    "up": ["encoder.layer.{}.intermediate.dense"],
    "down": ["encoder.layer.{}.output.dense"],
    "norm": ["encoder.layer.{}.output.LayerNorm"],
}
BERT_NEEDS = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
BERT_RENAMES = RENAMES | {"pooler": ["pooler.dense"], "classifier": ["classifier"]}
ROBERTA_RENAMES = RENAMES | {"pooler": ["classifier.dense"], "classifier": ["classifier.out_proj"]}
