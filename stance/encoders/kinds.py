"""Each kind of encoder that we have, under config.json's model_type."""

from dataclasses import replace

import torch

from stance.encoders.deberta import DEBERTA
from stance.encoders.modernbert import MODERNBERT
from stance.paper.bert import Bert, Config
from stance.paper.pretrained import DEFAULTS, PAPERS_KINDS, RENAMES, Kind


def distilbert(config: Config, labels: int) -> Bert:
    """BERT under other names, with no segments, one dropout fewer and ReLU in its head."""
    in_berts_words = {
        "model_type": "bert",
        "hidden_size": config["dim"],
        "num_hidden_layers": config["n_layers"],
        "num_attention_heads": config["n_heads"],
        "intermediate_size": config["hidden_dim"],
        "type_vocab_size": 0,
        "hidden_dropout_prob": config.get("dropout", 0.1),
        "attention_probs_dropout_prob": config.get("attention_dropout", 0.1),
        "classifier_dropout": config.get("seq_classif_dropout", 0.2),
    }
    model = Bert({**config, **in_berts_words}, labels)
    model.activation = torch.relu
    for layer in model.layers:
        layer.attended_dropout = torch.nn.Identity()
    return model


DISTILBERT_RENAMES = RENAMES | {
    "qkv": [f"transformer.layer.{{}}.attention.{part}_lin" for part in "qkv"],
    "attention_out": ["transformer.layer.{}.attention.out_lin"],
    "attention_norm": ["transformer.layer.{}.sa_layer_norm"],
    "up": ["transformer.layer.{}.ffn.lin1"],
    "down": ["transformer.layer.{}.ffn.lin2"],
    "norm": ["transformer.layer.{}.output_layer_norm"],
    "pooler": ["pre_classifier"],
}
KINDS = PAPERS_KINDS | {
    "xlm-roberta": replace(PAPERS_KINDS["roberta"], name="XLMRoberta"),
    "camembert": replace(PAPERS_KINDS["roberta"], name="Camembert"),
    "distilbert": Kind(distilbert, "DistilBert", "distilbert.", DISTILBERT_RENAMES, DEFAULTS, {"activation": "gelu"}),
    "deberta-v2": DEBERTA,
    "modernbert": MODERNBERT,
}
