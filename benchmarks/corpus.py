"""Label FNC-1 pairs that a model has not seen: the whole command's speed against the bare model's.

Train the checkpoint on fnc-small.jsonl.
"""

import argparse
import csv
import os
import random
import tempfile
import time
from pathlib import Path

import stance
from benchmarks.common import run_python
from stance.cli import tune_for_cpus
from stance.paper.documents import Document
from stance.prediction.classifier import predictor_of
from stance.prediction.predictor import Predictions
from stance.recipes.settings import Settings
from stance.runs.record import recorded_settings
from stance.tables.corpus import load_corpus


def unseen_pairs(model: stance.Classifier, folder: Path, count: int) -> list[Document]:
    """Their articles are in neither the training nor the validation split."""
    record = predictor_of(model).record
    used = {*record["splits"]["train"], *record["splits"]["val"]}
    seen = {document.text_key for document in load_corpus(recorded_settings(record)).documents if document.id in used}
    stances, bodies = (str(folder / f"competition_test_{name}.csv") for name in ("stances", "bodies"))
    pairs = load_corpus(Settings(data=stances, join=bodies)).documents
    return random.Random(0).sample([pair for pair in pairs if pair.text_key not in seen], count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--data", type=Path, default=Path(os.environ.get("STANCE_SHARED", "../shared"), "data/fnc-1"))
    parser.add_argument("--pairs", type=int, default=2000)
    options = parser.parse_args()
    tune_for_cpus()
    model = stance.load(options.checkpoint, precision="auto", splitter="rules", chunk=True, quiet=True)
    pairs = unseen_pairs(model, options.data, options.pairs)
    passages = predictor_of(model).passages(pairs)

    def bare(half: slice) -> float:
        began = time.perf_counter()
        Predictions(predictor_of(model), pairs[half], passages[half])
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "pairs.csv"), Path(folder, "labelled.csv")
        with open(data, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("query", "text"), *((pair.query, pair.text) for pair in pairs)])
        seconds = bare(slice(0, None, 2))  # half before and half after, in case the machine's speed drifts
        whole = run_python("-m", "stance", "label", options.checkpoint, data, "--splitter", "rules", "--out", out)
        seconds += bare(slice(1, None, 2))
    print(
        f"{len(pairs):,} pairs, {sum(len(p.ids) for chunks in passages for p in chunks):,} tokens: the bare model "
        f"takes {seconds:.0f} s, and the command {whole.seconds:.0f} s and {whole.megabytes:,.0f} MB: "
        f"{seconds / whole.seconds:.2f} of its speed"
    )


if __name__ == "__main__":
    main()
