"""Each kind of encoder that we have, under config.json's model_type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from stance.model.bert import BERT_NEEDS, BERT_RENAMES, ROBERTA_RENAMES, Bert, read_bert_config
from stance.model.deberta import DEBERTA_NEEDS, DEBERTA_RENAMES, Deberta, read_deberta_config
from stance.model.distilbert import DISTILBERT_NEEDS, DISTILBERT_RENAMES, read_distilbert_config
from stance.model.encoder import Encoder, EncoderConfig
from stance.model.modernbert import (
    MODERNBERT_NEEDS,
    MODERNBERT_RENAMES,
    ModernBert,
    read_modernbert_config,
)


@dataclass(frozen=True)
class Kind:
    build: Callable[[Any, int], Encoder]  # from its config and the number of labels
    read_config: Callable[[Mapping[str, Any]], EncoderConfig]
    needs: Mapping[str, object]  # settings of config.json that may be absent, but not different
    renames: dict[str, list[str]]
    class_name: str  # transformers', before ForSequenceClassification
    prefix: str  # of its tensors' names in such a model, apart from the head's
    head: tuple[str, ...] = ("pooler", "pooler_norm", "classifier")
    unused: str = "$^"  # tensors that its files may carry for other tasks


ROBERTA = Kind(Bert, read_bert_config, BERT_NEEDS, ROBERTA_RENAMES, "Roberta", "roberta.")
KINDS = {
    "bert": Kind(Bert, read_bert_config, BERT_NEEDS, BERT_RENAMES, "Bert", "bert.", head=("classifier",)),
    "roberta": ROBERTA,
    "xlm-roberta": replace(ROBERTA, class_name="XLMRoberta"),
    "camembert": replace(ROBERTA, class_name="Camembert"),
    "distilbert": Kind(
        Bert, read_distilbert_config, DISTILBERT_NEEDS, DISTILBERT_RENAMES, "DistilBert", "distilbert.", unused="vocab_"
    ),
    "deberta-v2": Kind(
        Deberta,
        read_deberta_config,
        DEBERTA_NEEDS,
        DEBERTA_RENAMES,
        "DebertaV2",
        "deberta.",
        unused=r"(lm|mask)_predictions\.|embeddings\.(position_embeddings\.|word_embeddings\._weight)",
    ),
    "modernbert": Kind(
        ModernBert,
        read_modernbert_config,
        MODERNBERT_NEEDS,
        MODERNBERT_RENAMES,
        "ModernBert",
        "model.",
        unused="decoder",
    ),
}
