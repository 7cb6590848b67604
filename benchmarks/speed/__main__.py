"""Print the tables of docs/performance.md: training steps, prediction, what int8 changes, and whole commands.

With OMP_NUM_THREADS=1 on a CPU, the clock is the process's own time, which other work on the machine disturbs least.
"""

import argparse
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from stance.cli import tune_for_cpus

PARTS = ["steps", "prediction", "accuracy", "label", "scale"]


def print_table(rows: Iterable[dict[str, str]]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            print("\n| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser, data = argparse.ArgumentParser(description=__doc__), Path(os.environ.get("STANCE_SHARED", ".")) / "data"
    parser.add_argument("--sentences", type=Path, default=data / "gwsd.jsonl", help="with votes and fixed splits")
    parser.add_argument("--articles", type=Path, default=data / "narrative-economy.jsonl", help="likewise")
    parser.add_argument("--models", nargs="+", default=["minilm", "deberta-nli"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--precision", choices=["auto", "bf16", "fp32"], default="auto", help="of the steps")
    parser.add_argument("--max-length", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=2000, help="in a round of prediction")
    parser.add_argument("--rounds", type=int, default=5, help="of prediction, and steps of training")
    parser.add_argument("--rows", type=int, default=20_000, help="for label")
    parser.add_argument("--corpus", type=int, default=1_000_000, help="rows, for scale")
    parser.add_argument("--keep", type=Path, help="a folder for checkpoints and ONNX files, which later runs reuse")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    options = parse(argv)
    tune_for_cpus()
    import torch
    import transformers

    from benchmarks.speed import labelling, prediction, scale, steps
    from stance.console import silenced
    from stance.paper import kernels

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    print(
        f"{kernels.CPU.get('cpu_name')}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    )
    tables = [steps.speeds, prediction.speeds, prediction.accuracies, labelling.speeds, scale.costs]
    with tempfile.TemporaryDirectory() as scratch, silenced(True):
        options.keep = options.keep or Path(scratch)
        for part, rows in zip(PARTS, tables, strict=True):
            if part in options.parts:
                print_table(rows(options))


if __name__ == "__main__":
    main()
