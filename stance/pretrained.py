"""transformers' files <-> our Encoder, without transformers."""

import re
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stance.console import InputError, listed
from stance.files import read_json, replacing, write_json, write_text
from stance.hub import check_kind
from stance.model import Architecture, Encoder
from stance.tokenizer import Tokenizer

# Our module -> theirs. Where there are several, ours is their rows stacked.
RENAMES = {
    "word": ["embeddings.word_embeddings"],
    "position": ["embeddings.position_embeddings"],
    "segment": ["embeddings.token_type_embeddings"],
    "embedding_norm": ["embeddings.LayerNorm"],
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention_out": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "up": ["intermediate.dense"],
    "down": ["output.dense"],
    "norm": ["output.LayerNorm"],
}
BERT_HEAD = {"pooler": ["pooler.dense"], "classifier": ["classifier"]}
ROBERTA_HEAD = {"pooler": ["classifier.dense"], "classifier": ["classifier.out_proj"]}
NOT_ENCODER = re.compile(r"(cls|lm_head|pooler|classifier|qa_outputs)\.|embeddings\.(position_ids|token_type_ids)$")
CLASS_NAMES = {"bert": "Bert", "roberta": "Roberta", "xlm-roberta": "XLMRoberta"}
SPECIAL_TOKENS = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}


def their_names(name: str, kind: str) -> list[str]:
    """'layers.3.up.bias' -> ['encoder.layer.3.intermediate.dense.bias']"""
    *layer, module, tensor = name.split(".")
    renames = RENAMES | (BERT_HEAD if kind == "bert" else ROBERTA_HEAD)
    return [f"{f'encoder.layer.{layer[1]}.' if layer else ''}{theirs}.{tensor}" for theirs in renames[module]]


def read_architecture(folder: Path) -> Architecture:
    config = read_json(folder / "config.json")
    check_kind(config.get("model_type"), folder)
    for key, usual in {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}.items():
        if config.get(key, usual) != usual:
            raise InputError(f"{folder} has {key} {config[key]!r}; only {usual!r} is supported. Give another --model")
    try:
        dropout = config.get("hidden_dropout_prob", 0.1)
        return Architecture(
            kind=config["model_type"],
            vocabulary=config["vocab_size"],
            width=config["hidden_size"],
            layers=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            inner_width=config["intermediate_size"],
            positions=config["max_position_embeddings"],
            first_position=0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1,
            segments=config.get("type_vocab_size", 2),
            norm_epsilon=config.get("layer_norm_eps", 1e-12),
            dropout=dropout,
            attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
            head_dropout=dropout if config.get("classifier_dropout") is None else config["classifier_dropout"],
        )
    except KeyError as error:
        raise InputError(f"{folder / 'config.json'} lacks {error}") from error


class SkipInitialisation(TorchFunctionMode):
    """Drawing random weights only to overwrite them costs a second for BERT-base."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"] if "tensor" in kwargs else args[0]
        return func(*args, **(kwargs or {}))


def load_encoder(folder: Path, labels: int, new_head_seed: int | None = None) -> Encoder:
    """With a seed, the classifier starts anew, and so does the pooler where the file has none."""
    with SkipInitialisation():
        model = Encoder(read_architecture(folder), labels)
    path = folder / "model.safetensors"
    generator = torch.Generator().manual_seed(new_head_seed or 0)
    try:
        with safe_open(path, "pt") as file:
            stored = {modern_name(key): key for key in file.keys()}  # noqa: SIM118 (not a dict)
            for name, tensor in model.state_dict().items():
                theirs = their_names(name, model.shape.kind)
                is_new = name.startswith("classifier.") or (name.startswith("pooler.") and theirs[0] not in stored)
                if new_head_seed is not None and is_new:
                    tensor.normal_(0, 0.02 if name.endswith("weight") else 0, generator=generator)
                    continue
                for key, rows in zip(theirs, tensor.chunk(len(theirs)), strict=True):
                    if key not in stored or tuple(file.get_slice(stored[key]).get_shape()) != rows.shape:
                        raise InputError(f"{path} lacks the tensor {key} of shape {list(rows.shape)}")
                    rows.copy_(file.get_tensor(stored.pop(key)))
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the weights in {path}: {error}") from error
    if unknown := [key for key in stored if not NOT_ENCODER.match(key)]:
        raise InputError(f"{path} has tensors that this encoder has no place for: {listed(unknown, 3)}")
    return model


def modern_name(key: str) -> str:
    """Files differ in their prefix, and old ones call LayerNorm's tensors gamma and beta."""
    key = key.removeprefix("bert.").removeprefix("roberta.")
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


def their_tensors(tensors: dict[str, Tensor], kind: str) -> dict[str, Tensor]:
    prefix = "bert." if kind == "bert" else "roberta."
    renamed = {}
    for name, tensor in tensors.items():
        theirs = their_names(name, kind)
        for key, rows in zip(theirs, tensor.chunk(len(theirs)), strict=True):
            renamed[key if key.startswith("classifier.") else prefix + key] = rows.clone() if len(theirs) > 1 else rows
    return renamed


def save_weights(model: Encoder, folder: Path) -> None:
    with replacing(folder / "model.safetensors") as scratch:
        save_file(their_tensors(model.state_dict(), model.shape.kind), scratch, {"format": "pt"})


def save_description(base: Path, tokenizer: Tokenizer, labels: list[str], max_length: int, folder: Path) -> None:
    """config.json and the tokenizer's files, as AutoModelForSequenceClassification and AutoTokenizer read them."""
    config = read_json(base / "config.json")
    for stale in ("_name_or_path", "transformers_version", "torch_dtype", "num_labels", "_num_labels", "auto_map"):
        config.pop(stale, None)
    config |= {
        "architectures": [CLASS_NAMES[config["model_type"]] + "ForSequenceClassification"],
        "id2label": dict(enumerate(labels)),
        "label2id": {label: k for k, label in enumerate(labels)},
        "problem_type": "single_label_classification",
        "dtype": "float32",
    }
    write_json(folder / "config.json", config)
    write_text(folder / "tokenizer.json", tokenizer.backend.to_str())
    # The generic class takes tokenizer.json as it is. BertTokenizer would rebuild it from settings of its own.
    options = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": [
            "input_ids",
            *["token_type_ids"] * (config.get("type_vocab_size", 2) > 1),
            "attention_mask",
        ],
        "split_special_tokens": True,
    }
    special = {role: name for role, names in SPECIAL_TOKENS.items() for name in names if name in tokenizer.special}
    write_json(folder / "tokenizer_config.json", options | special)
