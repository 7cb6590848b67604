"""Tiny models, tiny data and ways to run a command, for every test file."""

import csv
import json
import random
import re
import string
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import torch

from stance.cli import build_parser
from stance.encoders.kinds import KINDS
from stance.paper import loop, pretrained
from stance.paper.documents import Document, Vote
from stance.paper.hardware import Hardware
from stance.paper.passages import Passage
from stance.paper.perspectives import Example

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests" / "inputs"
TRAIN, EVAL, CHUNK = (ROOT / f"{script}.py" for script in ("train", "eval", "chunk"))
CUES = {"against": "bad", "neutral": "maybe", "pro": "good"}
ROBERTAS = ("roberta", "xlm-roberta", "camembert")
FILLER = ["the", "town", "bridge", "toll", "is", "plan", "school", "and", "very", "we"]


def tiny_model(folder, kind="bert", dropout=0.1, width=16, positions=64, template=None, segments=None):
    """A random two-layer encoder with no head and a small vocabulary, as transformers saves one."""
    import tokenizers
    import torch
    import transformers

    letters = string.ascii_lowercase + string.digits
    special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    words = [*special, *letters, *(f"##{c}" for c in letters), *".,?", *FILLER, *CUES.values()]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({w: i for i, w in enumerate(words)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    processor = (
        tokenizers.processors.BertProcessing
        if (template or kind) not in ROBERTAS
        else tokenizers.processors.RobertaProcessing
    )
    tokenizer.post_processor = processor(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.add_special_tokens(special)
    sizes = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 2 * width}
    rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    own = {
        "bert": rates | {"type_vocab_size": 2},
        "distilbert": {
            "hidden_dim": 2 * width,
            "dropout": dropout,
            "attention_dropout": dropout,
            "seq_classif_dropout": 2 * dropout,
        },
        "deberta-v2": rates
        | {
            "relative_attention": True,
            "position_buckets": 16,
            "norm_rel_ebd": "layer_norm",
            "share_att_key": True,
            "pos_att_type": ["p2c", "c2p"],
            "position_biased_input": False,
            "pooler_hidden_size": width,
            "pooler_dropout": dropout / 2,
        },
        "modernbert": {
            "num_hidden_layers": 4,
            "local_attention": 16,
            "classifier_pooling": "mean",
            "cls_token_id": 0,
            "sep_token_id": 2,
            "bos_token_id": 0,
            "eos_token_id": 2,
            **dict.fromkeys(["embedding_dropout", "attention_dropout", "mlp_dropout", "classifier_dropout"], dropout),
        },
    }.get(kind, rates | {"type_vocab_size": segments or 1, "max_position_embeddings": positions + 2})
    common = {
        "vocab_size": len(words),
        "max_position_embeddings": positions,
        "pad_token_id": 1,
        "initializer_range": 0.8 / width**0.5,
    }
    config = transformers.AutoConfig.for_model(kind, **common | sizes | own)
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config)
    with torch.no_grad():
        for tensor in model.parameters():  # biases of 0 and norms of 1 would hide a mix-up of names
            tensor += 0.1 * torch.randn_like(tensor) * (tensor.ndim == 1)
    model.save_pretrained(folder)
    tokenizer.save(str(Path(folder) / "tokenizer.json"))
    return Path(folder)


def tiny_rows(count=40):
    """Documents of one to eight sentences, each of which has its label's cue word."""
    chance, rows = random.Random(0), []
    for number in range(count):
        label = list(CUES)[number % 3]
        sentences = [
            " ".join([*chance.sample(FILLER, 4), CUES[label]]).capitalize() + "." for _ in range(1 + number % 8)
        ]
        votes = list(CUES) if number % 10 == 9 else [label, label, chance.choice(list(CUES))]
        rows.append({"id": f"d{number}", "query": f"plan {number % 5}?", "text": " ".join(sentences), "votes": votes})
    return rows


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").split("\n") if line]


def tiny_flags(model, data):
    return [
        "--model", model, "--data", data, "--max-length", 32, "--batch-size", 16, "--epochs", 2, "--lr", 0.01,
        "--splitter", "rules", "--device", "cpu", "--precision", "fp32",
    ]  # fmt: skip


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def random_passages(lengths, vocabulary=80):
    generator = np.random.default_rng(0)
    return [Passage(generator.integers(4, vocabulary, n, dtype=np.int32), min(3, n), 0, n, n) for n in lengths]


def random_examples(lengths):
    targets = np.random.default_rng(1).multinomial(3, [1 / 3] * 3, len(lengths)).astype(np.float32)
    return [Example(passage, target, 3, 3) for passage, target in zip(random_passages(lengths), targets, strict=True)]


load_encoder = partial(pretrained.load_encoder, kinds=KINDS)


def gradient(folder, examples, hardware, steps=1):
    """The loss and the flat gradient of one batch, from the second of `steps` passes on in kept buffers."""
    state = loop.initial_state(load_encoder(folder, 3, 0), hardware)
    for _ in range(steps):
        state.optimizer.zero_grad(set_to_none=False)
        loss = loop.add_gradient(state, examples, hardware)
    state.scaler.unscale_(state.optimizer)
    flat = torch.cat([p.grad.flatten() for p in state.model.parameters()]).cpu()
    return sum(hardware.ranks.gather(loss.item())), flat


CPU = torch.device("cpu")


FP32 = Hardware(CPU, "fp32")


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_holds(found, stored, within=1e-5):
    """Everything that was stored is still there. A later release may add keys."""
    if isinstance(stored, dict):
        for key in stored:
            assert_holds(found[key], stored[key], within)
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_holds(*pair, within)
    else:
        assert found == pytest.approx(stored, abs=within)


@cache
def flags_of(command):
    commands = next(action for action in build_parser()._actions if action.dest == "command")
    return {flag for action in commands.choices[command]._actions for flag in action.option_strings} - {
        "-h",
        "--help",
        "--help-all",
    }


def assert_names_only_its_own_flags(arguments, messages):
    """Every command that a test runs goes through this. Another command's flag must say whose it is."""
    for command, flags in re.findall(r"python -m stance (\w+) (.*)", messages):
        assert set(re.findall(r" (--[a-z-]+)", flags)) <= flags_of(command), messages
    messages = re.sub("python -m stance .*", "", messages)
    named = set(re.findall(r"(?<!train's )(?<!torchrun's )(?<![\w/.-])--[a-z][a-z-]+", messages))
    assert named - set(map(str, arguments)) - {"--help"} <= flags_of(arguments[0]), messages


def edit_json(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def stop_after_first_epoch(run, monkeypatch, command):
    """Leaves an unfinished run, with its state and its first weights."""
    real, calls = loop.validation_loss, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) > 1:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "validation_loss", interrupted)
        run(*command, status=130)


def as_in_a_study(scores):
    """eval's, without what only eval says of few documents."""
    return {key: value for key, value in scores.items() if key != "seen"} | {"intervals": {}}


def voted(id, query, text, labels=(), split=None, voters=None):
    return Document(id, query, text, tuple(map(Vote, labels, voters or [""] * len(labels))), split)


# Flags of earlier releases that could not affect these commands. CHANGELOG.md lists them.
VOTE_FLAGS = {
    "--vote-columns",
    "--count-columns",
    "--annotator-column",
    "--machines",
    "--map-labels",
    "--several-choices",
}
VOTE_FLAGS |= {"--columns-are-annotators", "--no-columns-are-annotators"}
CUT_FLAGS = {
    "chunk": VOTE_FLAGS,
    "label": VOTE_FLAGS | {"--id-column"},
    "study": {"--cross-fit"},
    "shares": {"--draw", "--out", "--seed"},
}
