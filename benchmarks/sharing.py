"""What a step costs beside one busy process; how many kernels oneDNN compiles; and `label` against a pipeline.

Each takes a file of short texts as --data.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from stance.training.distributed import ONE_PROCESS
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.common import parser_with_data, run_python
from benchmarks.release import TIMED
from stance.paper.bert import Bert
from stance.paper.hardware import Hardware
from stance.paper.loop import add_gradient, epochs, initial_state
from stance.paper.perspectives import training_examples
from stance.paper.pretrained import model_folder, read_config
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from stance.runs.run import encode_corpus
from stance.tables.corpus import load_corpus

PIPELINE = """
import json, sys, transformers
rows = [json.loads(line) for line in open(sys.argv[2])]
classify = transformers.pipeline("text-classification", sys.argv[1], batch_size=32, top_k=None)
json.dump(classify([{"text": row["query"], "text_pair": row["text"]} for row in rows], truncation=True), sys.stdout)
"""


def training(data: str, out: Path, steps: int) -> list[object]:
    """With little to validate, as only the steps are timed."""
    rows = [
        json.loads(line) | {"split": "train"} for line in Path(data).read_text(encoding="utf-8").split("\n") if line
    ]
    rows[0]["split"], rows[1]["split"] = "val", "test"
    out.with_suffix(".jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [
        "--data",
        out.with_suffix(".jsonl"),
        "--model",
        "minilm",
        "--approach",
        "baseline",
        "--max-steps",
        steps,
        "--epochs",
        1,
        "--out",
        out,
    ]


def beside_a_busy_process(data: str, folder: Path, spin_counts: list[str]) -> None:
    def step(name: str, spin_count: str) -> float:
        environment = os.environ | {"GOMP_SPINCOUNT": spin_count}
        return float(
            run_python("-c", TIMED, ".", *training(data, folder / name, 23), environment=environment).output.split()[-1]
        )

    for spin_count in spin_counts:
        alone = step(f"alone-{spin_count}", spin_count)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside = step(f"beside-{spin_count}", spin_count)
            finally:
                busy.kill()
        print(
            (
                f"GOMP_SPINCOUNT={spin_count}: {1000 * alone:.0f} ms a step alone; {beside / alone:.2f} times "
                f"that beside it"
            ),
            flush=True,
        )


class NewShapes(TorchDispatchMode):
    """oneDNN compiles a kernel for each new shape of a product, so this counts them on any processor."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: set[object] = set()

    def __torch_dispatch__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        if re.search("mm|gelu", str(function)):
            self.shapes.add((function, *((x.shape, x.stride()) for x in arguments if torch.is_tensor(x))))
        return function(*arguments, **options or {})


def compiled_kernels(data: str, _: Path) -> None:
    """On MiniLM's tokens, with narrow layers: their width changes no count."""
    config = replace(read_config(model_folder("minilm")), width=8, heads=2, inner_width=32, layers=3)
    hardware, corpus = Hardware(torch.device("cpu"), "bf16"), load_corpus(Settings(data=data))
    for approach in ("multi", "soft"):
        settings = Settings(model="minilm", approach=approach)
        passages = encode_corpus(corpus.documents, settings, Splitter("rules", "en")).passages
        examples = training_examples(corpus.documents, list(passages.values()), corpus.labels, settings)
        state, counts = initial_state(Bert(config, len(corpus.labels)), hardware), []
        with NewShapes() as seen:
            for numbers in islice(chain.from_iterable(epochs(examples, settings)), 400):
                add_gradient(state.model, state, [examples[i] for i in numbers], hardware, ONE_PROCESS)
                counts.append(len(seen.shapes))
        print(
            f"{approach}: {counts[-1]} shapes; {(counts[-1] - counts[49]) / 350:.2f} new ones a step, after "
            f"the first 50"
        )


def label_short_texts(data: str, folder: Path) -> None:
    run_python("train.py", *training(data, folder / "model", 1))
    ours = run_python("-m", "stance", "label", folder / "model", data, "--out", folder / "out.csv").seconds
    theirs = run_python("-c", PIPELINE, folder / "model", data).seconds
    print(f"label takes {ours:.1f} s, and the pipeline {theirs:.1f} s: {theirs / ours:.2f} times as fast")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("part", choices=("busy", "kernels", "label"))
    parser.add_argument("--spin-counts", nargs="+", default=["3000", "300000"], help="ours, and OpenMP's own")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.part == "busy":
            beside_a_busy_process(options.data, Path(folder), options.spin_counts)
        else:
            (compiled_kernels if options.part == "kernels" else label_short_texts)(options.data, Path(folder))


if __name__ == "__main__":
    main()
