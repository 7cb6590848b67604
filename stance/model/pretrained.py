"""transformers' files <-> our Bert, without transformers."""

import re
from pathlib import Path
from typing import get_type_hints

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stance.errors import InputError, listed
from stance.files import read_json, replacing, write_json, write_text
from stance.model.bert import BERT_RENAMES, ROBERTA_RENAMES, Bert, BertConfig, read_bert_config
from stance.model.hub import check_kind
from stance.text.tokenizer import Tokenizer
from stance.typecheck import mismatch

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
    renames = BERT_RENAMES if kind == "bert" else ROBERTA_RENAMES
    return [f"{theirs.format(*layer[1:])}.{tensor}" for theirs in renames[module]]


def read_config(folder: Path) -> BertConfig:
    stored = read_json(folder / "config.json")
    check_kind(stored.get("model_type"), folder)
    try:
        config = read_bert_config(stored)
    except KeyError as error:
        raise InputError(f"{folder / 'config.json'} lacks {error}") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / 'config.json'}: {error}. Give another model") from error
    for name, hint in get_type_hints(type(config)).items():
        if problem := mismatch(getattr(config, name), hint, f"the setting for {name}"):
            raise InputError(f"{folder / 'config.json'} is damaged: {problem}. Restore it")
    return config


class SkipInitialisation(TorchFunctionMode):
    """Drawing random weights only to overwrite them costs a second for BERT-base."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"] if "tensor" in kwargs else args[0]
        return func(*args, **(kwargs or {}))


def load_encoder(folder: Path, labels: int, new_head_seed: int | None = None) -> Bert:
    """With a seed, the classifier starts anew, and so does the pooler where the file has none."""
    with SkipInitialisation():
        model = Bert(read_config(folder), labels)
    path = folder / "model.safetensors"
    generator = torch.Generator().manual_seed(new_head_seed or 0)
    try:
        with safe_open(path, "pt") as file:
            stored = {modern_name(key): key for key in file.keys()}  # noqa: SIM118 (not a dict)
            for name, tensor in model.state_dict().items():
                theirs = their_names(name, model.config.kind)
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


def save_weights(model: Bert, folder: Path) -> None:
    with replacing(folder / "model.safetensors") as scratch:
        save_file(their_tensors(model.state_dict(), model.config.kind), scratch, {"format": "pt"})


def save_description(base: Path, tokenizer: Tokenizer, labels: list[str], max_length: int, folder: Path) -> None:
    """config.json and the tokenizer's files, as AutoModelForSequenceClassification and AutoTokenizer read them."""
    config = dict(read_json(base / "config.json"))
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
    segments = ["token_type_ids"] if config.get("type_vocab_size", 2) > 1 else []
    options = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *segments, "attention_mask"],
        "split_special_tokens": True,
    }
    special = {role: name for role, names in SPECIAL_TOKENS.items() for name in names if name in tokenizer.special}
    write_json(folder / "tokenizer_config.json", options | special)
