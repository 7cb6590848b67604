"""transformers' files <-> our encoders, without transformers."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stance.console import InputError, listed
from stance.files import model_path, read_json, replacing, write_json, write_text
from stance.paper.bert import Bert, Config, Encoder
from stance.paper.downloads import MODEL_FILES, download_model
from stance.paper.passages import Tokenizer
from stance.settings import MODELS

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Kind:
    """How transformers stores one kind of encoder."""

    build: Callable[[Config, int], Encoder]  # from its config and the number of labels
    name: str  # of its class, before ForSequenceClassification
    prefix: str  # of its tensors' names in such a model, apart from the head's
    renames: dict[str, list[str]]  # our module -> theirs, where {} is a layer's number. Ours is their rows stacked
    defaults: Config  # for what config.json may leave out
    needs: Config  # what it may leave out, but not change
    head: tuple[str, ...] = ("pooler", "pooler_norm", "classifier")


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
    "pooler": ["pooler.dense"],
    "classifier": ["classifier"],
}
ROBERTA_RENAMES = RENAMES | {"pooler": ["classifier.dense"], "classifier": ["classifier.out_proj"]}
DEFAULTS = {
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "layer_norm_eps": 1e-12,
    "type_vocab_size": 2,
    "pad_token_id": 1,
}
NEEDS = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
PAPERS_KINDS = {  # by config.json's model_type
    "bert": Kind(Bert, "Bert", "bert.", RENAMES, DEFAULTS, NEEDS, head=("classifier",)),
    "roberta": Kind(Bert, "Roberta", "roberta.", ROBERTA_RENAMES, DEFAULTS, NEEDS),
}
FOR_OTHER_TASKS = re.compile(
    r"(cls|lm_head|pooler|classifier|qa_outputs|lm_predictions|mask_predictions|decoder)\.|vocab_"
    r"|embeddings\.(position_ids|token_type_ids|position_embeddings\.weight|word_embeddings\._weight)$"
)
SPECIAL_TOKENS = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}


def is_local(model: str) -> bool:
    return model not in MODELS and Path(model).is_dir()


def model_folder(model: str, commit: str | None = None) -> Path:
    """--model's own folder, or the one in the hub's cache."""
    if not is_local(model):
        return download_model(model, commit)
    folder = model_path(model, "--model")
    for names in MODEL_FILES:
        if not any((folder / name).is_file() for name in names):
            raise InputError(
                f"--model {model} has no {' or '.join(names)}. transformers' "
                "save_pretrained(folder, max_shard_size='100GB') writes one, with the weights in one piece"
            )
    return folder


def weights_file(folder: Path) -> Path:
    return folder / (WEIGHTS if (folder / WEIGHTS).is_file() else "pytorch_model.bin")


class SkipInitialisation(TorchFunctionMode):
    """Drawing random weights only to overwrite them costs a second for BERT-base."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"] if "tensor" in kwargs else args[0]
        return func(*args, **(kwargs or {}))


def build_encoder(folder: Path, labels: int, kinds: Mapping[str, Kind] = PAPERS_KINDS) -> Encoder:
    """As config.json describes it, with no weights yet."""
    path = folder / "config.json"
    stored = read_json(path)
    if (kind := kinds.get(str(stored.get("model_type")))) is None:
        names = ", ".join(kind.name for kind in kinds.values())
        raise InputError(f"{folder} is of the kind {stored.get('model_type')!r}. Give one of these kinds: {names}")
    config = {**kind.needs, **kind.defaults, **stored, "kind": kind}
    try:
        for key, needed in kind.needs.items():
            if config[key] != needed:
                raise ValueError(f"{key} is {config[key]!r}, and only {needed!r} is supported")
        with SkipInitialisation():
            return kind.build(config, labels)
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} describes no encoder that we have: {error!r}. Give another model") from error


def load_encoder(
    folder: Path, labels: int, new_head_seed: int | None = None, kinds: Mapping[str, Kind] = PAPERS_KINDS
) -> Encoder:
    """With a seed, the classifier starts anew, even if the file has one that fits; the pooler, only if it has none."""
    model, path = build_encoder(folder, labels, kinds), weights_file(folder)
    kind, generator = model.config["kind"], torch.Generator().manual_seed(new_head_seed or 0)
    stored = {modern_name(key, kind): tensor for key, tensor in read_weights(path).items()}
    for name, tensor in model.state_dict().items():  # these tensors share the model's memory
        theirs = their_names(name, kind)
        is_new = name.startswith("classifier.") or (name.startswith("pooler") and theirs[0] not in stored)
        if is_new and new_head_seed is not None:
            spread = 0.02 if tensor.ndim == 2 else 0  # a bias starts at 0, and a LayerNorm's scale at 1
            tensor.normal_(float(name == "pooler_norm.weight"), spread, generator=generator)
            continue
        for key, rows in zip(theirs, tensor.chunk(len(theirs)), strict=True):
            if key not in stored or stored[key].shape != rows.shape:
                raise InputError(f"{path} lacks the tensor {key} of shape {list(rows.shape)}")
            rows.copy_(stored.pop(key))
    if unknown := [key for key in stored if not FOR_OTHER_TASKS.match(key)]:
        raise InputError(f"{path} has tensors that this encoder has no place for: {listed(unknown, 3)}")
    return model


def read_weights(path: Path) -> dict[str, Tensor]:
    if path.name == WEIGHTS:
        try:
            return load_file(path)
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot read the weights in {path}: {error}") from error
    try:
        with warnings.catch_warnings(action="ignore"):  # of the pickle's protocol
            # A pickle can run any code as it is opened. With weights_only, torch refuses all that could.
            tensors = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.detach() for name, tensor in tensors.items()}
    except Exception:  # a broken pickle can raise nearly anything
        raise InputError(f"{path} holds more than tensors, or is damaged. Give a model with {WEIGHTS}") from None


def their_names(name: str, kind: Kind) -> list[str]:
    """'layers.3.up.bias' -> ['encoder.layer.3.intermediate.dense.bias']"""
    *layer, module, tensor = name.split(".")
    return [f"{theirs.format(*layer[1:])}.{tensor}" for theirs in kind.renames[module]]


def modern_name(key: str, kind: Kind) -> str:
    """Files differ in their prefix, and old ones call LayerNorm's tensors gamma and beta."""
    key = key.removeprefix(kind.prefix).removeprefix("bert.").removeprefix("roberta.")
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


def their_tensors(tensors: dict[str, Tensor], kind: Kind) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in tensors.items():
        theirs, prefix = their_names(name, kind), "" if name.partition(".")[0] in kind.head else kind.prefix
        for key, rows in zip(theirs, tensor.chunk(len(theirs)), strict=True):
            renamed[prefix + key] = rows.clone() if len(theirs) > 1 else rows
    return renamed


def save_weights(model: Encoder, folder: Path) -> None:
    with replacing(folder / WEIGHTS) as scratch:
        save_file(their_tensors(model.state_dict(), model.config["kind"]), scratch, {"format": "pt"})


def save_description(model: Encoder, base: Path, labels: list[str], max_length: int, folder: Path) -> None:
    """config.json and the tokenizer's files, as AutoModelForSequenceClassification and AutoTokenizer read them."""
    stale = ("_name_or_path", "transformers_version", "torch_dtype", "num_labels", "_num_labels", "auto_map")
    config = {key: value for key, value in read_json(base / "config.json").items() if key not in stale} | {
        "architectures": [model.config["kind"].name + "ForSequenceClassification"],
        "id2label": dict(enumerate(labels)),
        "label2id": {label: k for k, label in enumerate(labels)},
        "problem_type": "single_label_classification",
        "dtype": "float32",
    }
    write_json(folder / "config.json", config)
    tokenizer = Tokenizer(base)
    write_text(folder / "tokenizer.json", tokenizer.backend.to_str())
    segments = ["token_type_ids"] if model.config.get("type_vocab_size", 0) > 1 else []
    options = {
        # The generic class takes tokenizer.json as it is. BertTokenizer would rebuild it from settings of its own.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *segments, "attention_mask"],
        "split_special_tokens": True,
    }
    special = {role: name for role, names in SPECIAL_TOKENS.items() for name in names if name in tokenizer.special}
    write_json(folder / "tokenizer_config.json", options | special)
