"""DistilBERT is bert.py's encoder under other names, with no segments, one dropout fewer and ReLU in its head."""

from collections.abc import Mapping
from typing import Any

from stance.model.bert import BertConfig


def read_distilbert_config(stored: Mapping[str, Any]) -> BertConfig:
    return BertConfig(
        kind="distilbert",
        vocabulary=stored["vocab_size"],
        width=stored["dim"],
        layers=stored["n_layers"],
        heads=stored["n_heads"],
        inner_width=stored["hidden_dim"],
        positions=stored["max_position_embeddings"],
        first_position=0,
        segments=0,
        norm_epsilon=1e-12,
        dropout=stored.get("dropout", 0.1),
        attention_dropout=stored.get("attention_dropout", 0.1),
        attended_dropout=0.0,
        pooler_dropout=0.0,
        head_dropout=stored.get("seq_classif_dropout", 0.2),
    )


DISTILBERT_NEEDS = {"activation": "gelu"}
DISTILBERT_RENAMES = {
    "word": ["embeddings.word_embeddings"],
    "position": ["embeddings.position_embeddings"],
    "embedding_norm": ["embeddings.LayerNorm"],
    "qkv": [f"transformer.layer.{{}}.attention.{part}_lin" for part in "qkv"],
    "attention_out": ["transformer.layer.{}.attention.out_lin"],
    "attention_norm": ["transformer.layer.{}.sa_layer_norm"],
    "up": ["transformer.layer.{}.ffn.lin1"],
    "down": ["transformer.layer.{}.ffn.lin2"],
    "norm": ["transformer.layer.{}.output_layer_norm"],
    "pooler": ["pre_classifier"],
    "classifier": ["classifier"],
}
