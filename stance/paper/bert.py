"""The encoder and its classification head (paper, section 3.2): BERT, RoBERTa and their kin in one class.

`Linear`, `Embedding` and `Dropout` are torch's, only faster. Shapes: T tokens in B sequences, laid end to end;
width C; H heads of width D = C / H; K labels.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.paper.attention import Packed, attention
from stance.paper.kernels import Dropout, Embedding, Linear

Config = Mapping[str, Any]  # transformers' config.json, over its defaults


class Encoder(nn.Module):
    """What every kind of encoder does. An unfinished run stores its modules' names, and their order."""

    config: Config
    max_length: int
    word: Embedding
    layers: nn.ModuleList
    classifier: nn.Linear

    def forward(self, batch: Packed) -> Tensor:
        x = self.embed(batch)  # (T, C)
        x = self.through(self.layers, x, batch)
        return self.classifier(self.pool(x, batch)).float()  # (B, C) -> (B, K) logits

    def embed(self, batch: Packed) -> Tensor:
        raise NotImplementedError

    def through(self, layers: Iterable[nn.Module], x: Tensor, batch: Packed) -> Tensor:
        raise NotImplementedError

    def pool(self, x: Tensor, batch: Packed) -> Tensor:
        raise NotImplementedError


class Layer(nn.Module):
    """x = LayerNorm(x + Attention(x)), then x = LayerNorm(x + FeedForward(x))."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.heads = config["hidden_size"], config["num_attention_heads"]
        self.qkv = Linear(width, 3 * width)
        self.attention_out = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.up = Linear(width, config["intermediate_size"])
        self.down = Linear(config["intermediate_size"], width)
        self.norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.weights_dropout = Dropout(config["attention_probs_dropout_prob"])
        self.attended_dropout = Dropout(config["hidden_dropout_prob"])
        self.dropout = Dropout(config["hidden_dropout_prob"])

    def forward(self, x: Tensor, batch: Packed, first_only: bool, attention: Any = attention) -> Tensor:
        q, k, v = self.qkv(x).unflatten(1, (3, self.heads, -1)).unbind(1)  # each (T, H, D)
        if first_only:  # from here on, T is B
            x, q = batch.first_tokens(x), batch.first_tokens(q)
        attended = attention(q, k, v, batch, self.weights_dropout.rate).flatten(1)  # (T, C)
        x = self.attention_norm(x + self.attended_dropout(self.attention_out(attended)))

        hidden = F.gelu(self.up(x))  # (T, 4C)
        return self.norm(x + self.dropout(self.down(hidden)))  # (T, C)


class Bert(Encoder):
    def __init__(self, config: Config, labels: int) -> None:
        super().__init__()
        self.config, width, is_bert = config, config["hidden_size"], config["model_type"] == "bert"
        # RoBERTa's positions start after its padding id, so its 514 hold 512 tokens.
        self.first_position = 0 if is_bert else config["pad_token_id"] + 1
        self.max_length = config["max_position_embeddings"] - self.first_position

        self.word = Embedding(config["vocab_size"], width)
        self.position = nn.Embedding(config["max_position_embeddings"], width)
        # BERT tells the query from the text by an embedding. RoBERTa has just one, and DistilBERT none.
        self.segment = nn.Embedding(config["type_vocab_size"], width) if config["type_vocab_size"] else None
        self.embedding_norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))
        self.pooler = nn.Linear(width, width)
        self.activation: Callable[[Tensor], Tensor] = torch.tanh
        self.classifier = nn.Linear(width, labels)

        rate, head_rate = config["hidden_dropout_prob"], config.get("classifier_dropout")
        self.dropout = Dropout(rate)
        self.head_dropout = Dropout(rate if head_rate is None else head_rate)
        self.pooler_dropout = Dropout(0.0 if is_bert else self.head_dropout.p)

    def embed(self, batch: Packed) -> Tensor:
        x = self.word(batch.ids)
        if self.segment is not None:
            x = x + self.segment(batch.segments.clamp(max=self.segment.num_embeddings - 1))
        x = x + self.position(batch.positions + self.first_position)
        return self.dropout(self.embedding_norm(x))

    def through(self, layers: Iterable[nn.Module], x: Tensor, batch: Packed) -> Tensor:
        for layer in layers:
            # The head reads each sequence's first token alone, so the last layer computes no other.
            x = layer(x, batch, first_only=layer is self.layers[-1])  # (T, C), and at last (B, C)
        return x

    def pool(self, x: Tensor, batch: Packed) -> Tensor:
        return self.head_dropout(self.activation(self.pooler(self.pooler_dropout(x))))
