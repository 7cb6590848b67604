"""transformers' files <-> our encoders, without transformers."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_type_hints

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stance.console import InputError, listed
from stance.files import read_json, replacing, write_json, write_text
from stance.model.encoder import Encoder, EncoderConfig
from stance.model.hub import check_kind, weights_file
from stance.model.kinds import KINDS, Kind
from stance.settings import mismatch
from stance.text.tokenizer import Tokenizer

NOT_ENCODER = re.compile(r"(cls|lm_head|pooler|classifier|qa_outputs)\.|embeddings\.(position_ids|token_type_ids)$")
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
    return [f"{theirs.format(*layer[1:])}.{tensor}" for theirs in KINDS[kind].renames[module]]


def read_config(folder: Path) -> EncoderConfig:
    path = folder / "config.json"
    stored = read_json(path)
    check_kind(stored.get("model_type"), folder)
    kind = KINDS[stored["model_type"]]
    try:
        for key, needed in kind.needs.items():
            if stored.get(key, needed) != needed:
                raise ValueError(f"{key} is {stored[key]!r}, and only {needed!r} is supported")
        config = kind.read_config(stored)
    except KeyError as error:
        raise InputError(f"{path} lacks {error}") from error
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{path}: {error}. Give another model") from error
    for name, hint in get_type_hints(type(config)).items():
        if problem := mismatch(getattr(config, name), hint, f"the setting for {name}"):
            raise InputError(f"{path} is damaged: {problem}. Restore it")
    return config


class SkipInitialisation(TorchFunctionMode):
    """Drawing random weights only to overwrite them costs a second for BERT-base."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"] if "tensor" in kwargs else args[0]
        return func(*args, **(kwargs or {}))


def load_encoder(folder: Path, labels: int, new_head_seed: int | None = None) -> Encoder:
    """With a seed, the classifier starts anew, even if the file has one that fits; the pooler, only if it has none."""
    config = read_config(folder)
    kind, path = KINDS[config.kind], weights_file(folder)
    with SkipInitialisation():
        model = kind.build(config, labels)
    generator = torch.Generator().manual_seed(new_head_seed or 0)
    with open_weights(path) as (keys, read):
        stored = {modern_name(key, kind): key for key in keys}
        for name, tensor in model.state_dict().items():
            theirs = their_names(name, config.kind)
            is_new = name.startswith("classifier.") or (name.startswith("pooler") and theirs[0] not in stored)
            if new_head_seed is not None and is_new:
                initialise(name, tensor, generator)
                continue
            for key, rows in zip(theirs, tensor.chunk(len(theirs)), strict=True):
                found = read(stored.pop(key)) if key in stored else None
                if found is None or found.shape != rows.shape:
                    raise InputError(f"{path} lacks the tensor {key} of shape {list(rows.shape)}")
                rows.copy_(found)
    if unknown := [key for key in stored if not NOT_ENCODER.match(key) and not re.match(kind.unused, key)]:
        raise InputError(f"{path} has tensors that this encoder has no place for: {listed(unknown, 3)}")
    return model


def has_pooler(folder: Path) -> bool:
    """If not, the seed draws one."""
    kind = read_config(folder).kind
    with open_weights(weights_file(folder)) as (keys, _):
        return their_names("pooler.weight", kind)[0] in {modern_name(key, KINDS[kind]) for key in keys}


def initialise(name: str, tensor: Tensor, generator: torch.Generator) -> None:
    if name == "pooler_norm.weight":
        tensor.fill_(1)
    else:
        tensor.normal_(0, 0.02 if name.endswith("weight") else 0, generator=generator)


@contextmanager
def open_weights(path: Path) -> Iterator[tuple[list[str], Callable[[str], Tensor]]]:
    """The tensors' names, and how to read one."""
    if path.suffix == ".bin":
        tensors = read_pickled(path)
        yield list(tensors), tensors.__getitem__
        return
    try:
        with safe_open(path, "pt") as file:
            yield list(file.keys()), file.get_tensor
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the weights in {path}: {error}") from error


def read_pickled(path: Path) -> dict[str, Tensor]:
    """A pickle can run any code as it is opened. With weights_only, torch refuses all that could."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of the pickle's protocol
            tensors = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a broken pickle can raise nearly anything
        raise InputError(
            f"{path} holds more than tensors, or is damaged ({type(error).__name__}). "
            "Give a model with safetensors weights"
        ) from None
    if not isinstance(tensors, dict) or not all(
        isinstance(k, str) and isinstance(v, Tensor) for k, v in tensors.items()
    ):
        raise InputError(f"{path} holds more than tensors by name. Give a model with safetensors weights")
    return tensors


def modern_name(key: str, kind: Kind) -> str:
    """Files differ in their prefix, and old ones call LayerNorm's tensors gamma and beta."""
    key = key.removeprefix(kind.prefix).removeprefix("bert.").removeprefix("roberta.")
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


def their_tensors(tensors: dict[str, Tensor], kind: str) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in tensors.items():
        theirs = their_names(name, kind)
        prefix = "" if name.partition(".")[0] in KINDS[kind].head else KINDS[kind].prefix
        for key, rows in zip(theirs, tensor.chunk(len(theirs)), strict=True):
            renamed[prefix + key] = rows.clone() if len(theirs) > 1 else rows
    return renamed


def save_weights(model: Encoder, folder: Path) -> None:
    with replacing(folder / "model.safetensors") as scratch:
        save_file(their_tensors(model.state_dict(), model.config.kind), scratch, {"format": "pt"})


def save_description(base: Path, tokenizer: Tokenizer, labels: list[str], max_length: int, folder: Path) -> None:
    """config.json and the tokenizer's files, as AutoModelForSequenceClassification and AutoTokenizer read them."""
    config = dict(read_json(base / "config.json"))
    for stale in ("_name_or_path", "transformers_version", "torch_dtype", "num_labels", "_num_labels", "auto_map"):
        config.pop(stale, None)
    config |= {
        "architectures": [KINDS[config["model_type"]].class_name + "ForSequenceClassification"],
        "id2label": dict(enumerate(labels)),
        "label2id": {label: k for k, label in enumerate(labels)},
        "problem_type": "single_label_classification",
        "dtype": "float32",
    }
    write_json(folder / "config.json", config)
    write_text(folder / "tokenizer.json", tokenizer.backend.to_str())
    # The generic class takes tokenizer.json as it is. BertTokenizer would rebuild it from settings of its own.
    segments = ["token_type_ids"] if read_config(base).segments > 1 else []
    options = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *segments, "attention_mask"],
        "split_special_tokens": True,
    }
    special = {role: name for role, names in SPECIAL_TOKENS.items() for name in names if name in tokenizer.special}
    write_json(folder / "tokenizer_config.json", options | special)
