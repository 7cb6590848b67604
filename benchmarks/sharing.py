"""What a step costs beside one busy process; how many kernels oneDNN compiles; and `label` against a pipeline.

Each takes a file of short texts as --data.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import parser_with_data, run_python
from benchmarks.release import TIMED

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


def compiled_kernels(data: str, folder: Path) -> None:
    """It needs a processor on which oneDNN takes bf16."""

    def misses(steps: int) -> int:
        environment = os.environ | {"ONEDNN_VERBOSE": "profile_create"}
        flags = training(data, folder / str(steps), steps)
        return run_python("train.py", *flags, "--precision", "bf16", environment=environment).output.count("cache_miss")

    print(f"{(misses(150) - misses(50)) / 100:.2f} kernels are compiled in a step, after the first 50")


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
