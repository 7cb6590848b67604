"""Training steps and prediction on chunks or sentences: stance against transformers, in turn, on the same token ids.

The chunks are whole batches, spread evenly over what Trainer's length grouping makes of the training set. `grouped`
gets them as those batches; `trainer` and `stance` get them shuffled. One more batch warms up, untimed. Every timed
batch is new to both sides, so compiling kernels counts. Dropout is on.
`sorted` and `stance-predict` predict the same chunks. `stance-mkl` is `stance` without the convolution trick, and
under `stance-all-words` the optimiser has the whole table of words.
"""

import argparse
import json
import os
import pickle
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stance.training.distributed import ONE_PROCESS

from benchmarks.common import median_and_spread, parser_with_data, run_python
from stance.cli import tune_for_cpus
from stance.encoders.prepared import prepared
from stance.encoders.shortcuts import UsedWords
from stance.paper import kernels
from stance.paper.bert import BertConfig
from stance.paper.documents import split_documents
from stance.paper.hardware import DTYPES, Hardware, choose_hardware
from stance.paper.inference import chunk_probabilities
from stance.paper.loop import add_gradient, initial_state, update_weights
from stance.paper.perspectives import Example, training_examples
from stance.paper.pretrained import load_encoder, model_folder, read_config
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from stance.runs.run import encode_corpus
from stance.tables.corpus import load_corpus

Batches = list[list[Example]]


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def choose_batches(options: argparse.Namespace) -> dict[str, Batches]:
    from transformers.trainer_pt_utils import get_length_grouped_indices

    settings, size = (
        Settings(data=options.data, model=options.model, chunk=options.join == 1, max_length=options.max_length),
        options.batch_size,
    )
    corpus = load_corpus(settings)
    splits = split_documents(corpus.documents, 0, "text")
    texts = [document.text for document in splits["train"]]
    splits["train"] = [
        replace(document, text=" ".join(texts[i : i + options.join])) for i, document in enumerate(splits["train"])
    ]
    passages = list(encode_corpus(splits["train"], settings, Splitter("rules", "en")).passages.values())
    examples = training_examples(splits["train"], passages, corpus.labels, settings)
    lengths = [len(example.passage.ids) for example in examples]
    order = get_length_grouped_indices(lengths, size, generator=torch.Generator().manual_seed(0))
    every = [[examples[i] for i in order[start : start + size]] for start in range(0, len(order) - size + 1, size)]
    every.sort(key=tokens)
    count = options.steps * options.rounds
    spread = [every[int((i + 0.5) * (len(every) - 1) / count)] for i in range(count)]
    grouped = [batch for number in range(options.rounds) for batch in spread[number :: options.rounds]]
    shuffled = []
    for own in in_rounds([[], *grouped], options.rounds):  # a round has the same tokens for everyone
        shuffled += [own[i] for i in np.random.default_rng(0).permutation(len(own))]
    mixed = [shuffled[start : start + size] for start in range(0, len(shuffled), size)]
    return {"grouped": [every[-1], *grouped], "shuffled": [every[-1], *mixed], "all": every}


def in_rounds(batches: Batches, rounds: int) -> Batches:
    """Each round's examples. The first batch only warms up."""
    steps = (len(batches) - 1) // rounds
    return [sum(batches[start : start + steps], []) for start in range(1, len(batches), steps)]


def tokens(batch: list[Example]) -> int:
    return sum(len(example.passage.ids) for example in batch)


def feature(example: Example) -> dict[str, Any]:
    ids, first = example.passage.ids, example.passage.first_segment
    segments = (np.arange(len(ids)) >= first).astype(np.int64)
    return {
        "input_ids": torch.tensor(ids).long(),
        "token_type_ids": torch.tensor(segments),
        "attention_mask": torch.ones(len(ids), dtype=torch.long),
        "label": example.target.argmax(),
    }


def collate(features: list[dict[str, Any]], has_segments: bool) -> dict[str, torch.Tensor]:
    """Dynamic padding, on tensors: faster than transformers' own collator, which pads Python lists."""
    padded = {
        key: torch.nn.utils.rnn.pad_sequence([f[key] for f in features], batch_first=True)
        for key in ("input_ids", "token_type_ids", "attention_mask")
        if has_segments or key != "token_type_ids"
    }
    return padded | {"labels": torch.tensor([f["label"] for f in features])}


def time_stance(folder: Path, batches: Batches, rounds: int, hardware: Hardware, whole_set: Batches) -> list[float]:
    model = load_encoder(folder, len(batches[0][0].target), 0)
    if passages := [example.passage for batch in whole_set for example in batch]:
        model.word = UsedWords(model.word.weight.to(hardware.device), passages)
    state = initial_state(model, hardware)
    state.optimizer.param_groups[0]["lr"] = 4e-5
    marks = []
    for step, batch in enumerate(batches):
        loss = add_gradient(state.model, state, batch, hardware, ONE_PROCESS)
        update_weights(state)
        loss.item()
        if step % ((len(batches) - 1) // rounds) == 0:
            marks.append(now())
    return marks


def time_trainer(folder: Path, batches: Batches, rounds: int, hardware: Hardware) -> list[float]:
    from transformers import Trainer, TrainerCallback

    from benchmarks.peer import load_model, training_arguments

    marks = []

    class Clock(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if (state.global_step - 1) % ((len(batches) - 1) // rounds) == 0:
                marks.append(now())

    rows = [feature(example) for batch in batches for example in batch]
    with tempfile.TemporaryDirectory() as out:
        plain = {"num_train_epochs": 1, "save_strategy": "no", "train_sampling_strategy": "sequential"}
        arguments = training_arguments(out, hardware.precision, len(batches[0]), **plain)
        model = load_model(str(folder), len(batches[0][0].target))
        collator = partial(collate, has_segments=read_config(folder).segments > 1)
        Trainer(model, arguments, collator, rows, callbacks=[Clock()]).train()
    return marks


def time_prediction(folder: Path, batches: Batches, rounds: int, hardware: Hardware, ours: bool) -> list[float]:
    from benchmarks.peer import load_model

    model = (load_encoder(folder, 2, 0) if ours else load_model(str(folder), 2)).to(hardware.device).eval()
    model = prepared(model, hardware) if ours else model
    marks, size, has_segments = [], len(batches[0]), read_config(folder).segments > 1
    for examples in [batches[0], *in_rounds(batches, rounds)]:
        if ours:
            chunk_probabilities(model, [[example.passage] for example in examples], hardware)
        else:
            rows = [feature(example) for example in sorted(examples, key=lambda example: len(example.passage.ids))]
            with torch.inference_mode(), hardware.autocast():
                inputs = (collate(rows[start : start + size], has_segments) for start in range(0, len(rows), size))
                logits = [
                    model(**{k: v.to(hardware.device) for k, v in x.items() if k != "labels"}).logits for x in inputs
                ]
                torch.cat(logits).softmax(1).cpu()
        marks.append(now())
    return marks


def contend(options: argparse.Namespace, hardware: Hardware) -> None:
    """The child process: one contender's seconds for each round."""
    name = options.contenders[0]
    chosen = pickle.loads(Path(options.batches).read_bytes())
    batches = chosen["grouped" if name == "grouped" else "shuffled"]
    given = (model_folder(options.model), batches, options.rounds, hardware)
    kernels.AS_CONVOLUTION &= name != "stance-mkl"
    if name in ("sorted", "stance-predict"):
        marks = time_prediction(*given, ours=name == "stance-predict")
    elif name.startswith("stance"):
        marks = time_stance(*given, whole_set=[] if name == "stance-all-words" else chosen["all"])
    else:
        marks = time_trainer(*given)
    print("\n" + json.dumps([np.diff(marks).tolist(), torch.cuda.max_memory_allocated() / 2**20]))


def matmul_peak(hardware: Hardware) -> float:
    """Operations a second: the best of a large product, as a matrix product and as our Linear layer runs it."""
    n = 8192 if hardware.device.type == "cuda" else 2048
    layer = kernels.Linear(n, n).to(hardware.device, DTYPES[hardware.precision])
    x, times = torch.randn_like(layer.weight), []
    with torch.no_grad():
        for product in [layer, lambda x: x @ layer.weight] * 8:
            began = now()
            product(x)
            times.append(now() - began)
    return 2 * n**3 / min(times)


def operations(folder: Path, examples: list[Example]) -> float:
    """Multiplications and additions in our forward pass, the shortened last layer allowed for."""
    config, total = read_config(folder), 0.0
    qkv, rest = 6 * config.width**2, 2 * config.width**2 + 4 * config.width * config.inner_width
    for length in (len(example.passage.ids) for example in examples):
        total += config.layers * length * qkv + ((config.layers - 1) * length + 1) * (rest + 4 * length * config.width)
    return total


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--model", default="bert")
    parser.add_argument("--max-length", type=int, default=512)
    parser.add_argument(
        "--join", type=int, default=1, help="join this many texts into each, and cut it at --max-length"
    )
    parser.add_argument("--precision", default="fp32", choices=("fp32", "bf16"))
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=4, help="in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", default=["stance", "trainer", "grouped"])
    parser.add_argument("--batches", help=argparse.SUPPRESS)
    options = parser.parse_args()
    hardware = choose_hardware(
        Settings(precision=options.precision, device="cuda" if torch.cuda.is_available() else "cpu")
    )
    if options.batches:
        return contend(options, hardware)

    batches, peak = choose_batches(options), matmul_peak(hardware)
    timed = sum(batches["shuffled"][1:], [])
    padding = {
        name: f"{1 - tokens(timed) / sum(len(b) * max(len(e.passage.ids) for e in b) for b in found[1:]):.0%}"
        for name, found in batches.items()
        if name != "all"
    }
    print(
        f"{options.model}, {options.precision}, batch {options.batch_size}, {torch.get_num_threads()} threads;", end=" "
    )
    print(f"{tokens(timed):,} tokens in all; padding {padding}; matmul peak {peak / 1e9:,.0f} GFLOP/s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "batches").write_bytes(pickle.dumps(batches))
        ours = 0.0
        plain = dict(os.environ)
        tune_for_cpus()
        for name in options.contenders:
            flags = ["--model", options.model, "--precision", options.precision, "--rounds", options.rounds]
            child = run_python(
                "-m",
                "benchmarks.steps",
                *flags,
                "--contenders",
                name,
                "--batches",
                path,
                environment=None if name.startswith("stance") else plain,
            )
            seconds, gpu_megabytes = json.loads(child.output.splitlines()[-1])
            taken, each = sum(seconds), map(tokens, in_rounds(batches["shuffled"], options.rounds))
            line = f"  {name:15} {median_and_spread([n / s for n, s in zip(each, seconds, strict=True)])} tokens/s"
            line += f", peak {gpu_megabytes or child.megabytes:,.0f} MB"
            if name in ("stance", "stance-predict"):
                ours, passes = taken, 3 if name == "stance" else 1  # the backward pass costs two forward ones
                share = passes * operations(model_folder(options.model), timed) / taken / peak
                if isinstance(read_config(model_folder(options.model)), BertConfig):  # whose operations we count
                    line += f", {share:.0%} of the matmul peak"
            elif ours:
                line += f"; stance is {taken / ours:.2f} times as fast"
            print(line, flush=True)


if __name__ == "__main__":
    main()
