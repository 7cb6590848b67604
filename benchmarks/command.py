"""The whole train.py command against a Trainer script, start-up, validation and saving included.

One epoch with no chunking. The peer trains on a row for each vote, which is the paper's way and our `multi`.
"""

import json
import tempfile
from pathlib import Path

from benchmarks.common import parser_with_data, run_python
from stance.paper.pretrained import model_folder


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--model", default="bert")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--documents", type=int, default=16, help="to train on; a quarter as many validate")
    parser.add_argument("--approaches", nargs="+", default=["multi", "soft"])
    options = parser.parse_args()

    rows = [json.loads(line) for line in Path(options.data).read_text(encoding="utf-8").split("\n") if line]
    counts = {"train": options.documents, "val": options.documents // 4, "test": 1}
    three_votes = [row | {"votes": row["votes"][:3]} for row in rows if len(row["votes"]) >= 3][: sum(counts.values())]
    splits = [split for split, count in counts.items() for _ in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.jsonl"
        data.write_text("".join(json.dumps(r | {"split": s}) + "\n" for r, s in zip(three_votes, splits, strict=True)))
        flags = ["--data", data, "--model", model_folder(options.model), "--precision", options.precision]
        flags += ["--batch-size", options.batch_size]
        peer = run_python("-m", "benchmarks.peer", *flags, "--out", Path(folder) / "peer")
        print(f"{options.model}, {options.precision}, batch {options.batch_size}, documents with three votes: {counts}")
        print(f"  trainer {peer.seconds:7.1f} s, peak {peer.megabytes:,.0f} MB", flush=True)
        for approach in options.approaches:
            ours = run_python(
                "train.py", *flags, "--epochs", 1, "--approach", approach, "--out", Path(folder) / approach
            )
            print(
                f"  {approach:7} {ours.seconds:7.1f} s, peak {ours.megabytes:,.0f} MB; "
                f"{peer.seconds / ours.seconds:.2f} times as fast"
            )


if __name__ == "__main__":
    main()
