"""Machines' labels: shares from an LLM's column, a machine that votes at random, a teacher, and audit's time."""

import argparse
import os
import random
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import stance
from benchmarks.common import run_python
from stance.console import silenced
from stance.recipes.settings import Settings
from stance.settings import SPLITS
from stance.tables.corpus import load_corpus

DATA = Path(os.environ.get("STANCE_SHARED", "../shared"), "data")


def shares_from_llms() -> None:
    """40 of 116 articles are checked, 500 times over."""
    table = pd.read_csv(DATA / "narrative-machines.csv", dtype=str, keep_default_na=False)
    table = table[
        table.question == next(question for question in table.question if "re5" in question or "urgent" in question)
    ]
    people = [name for name in table if name.startswith("worker")]
    votes = {f"Article {row['ID']}": [row[name] for name in people if row[name]] for row in table.to_dict("records")}
    truth = np.mean([own.count("yes") / len(own) for own in votes.values()])
    rows = [
        {"text": text, "gpt-4o": a, "llama-31": b, "nothing": ""}
        for text, a, b in zip(votes, table["gpt-4o"], table["llama-31"], strict=True)
    ]
    found = defaultdict(list)
    for seed in range(500):
        sheet = [
            row | {f"vote{k}": v for k, v in enumerate(votes[row["text"]], 1)}
            for row in stance.draw(rows, 40, seed=seed)
        ]
        for name in ("nothing", "gpt-4o", "llama-31"):
            low, high = stance.shares(rows, predicted=name, checked=sheet)[1]["interval"]
            found[name].append((low <= truth <= high, high - low))
    for name, figures in found.items():
        coverage, width = np.mean(figures, 0)
        print(
            f"{name}: coverage {coverage:.1%}, {width / np.mean(found['nothing'], 0)[1]:.2f} times as wide as "
            f"with no model"
        )


def tweets() -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """300 to train on, 200 to validate and 500 to test; and 3,000 more, with no votes."""
    documents = load_corpus(Settings(data=str(DATA / "md-agreement"))).documents
    random.Random(0).shuffle(documents)
    train, val, test = ([d for d in documents if d.split == split] for split in SPLITS)
    people = [{"text": d.text, "votes": d.labels, "split": d.split} for d in train[:300] + val[:200] + test[:500]]
    return people, [{"text": document.text} for document in train[300:3300]]


def random_machine() -> None:
    (people, more), chance = tweets(), random.Random(0)
    voted = people + [row | {"machine": chance.choice("01")} for row in more[:2000]]
    with tempfile.TemporaryDirectory() as folder:
        for name, rows, machines in [("alone", people, None), ("with a random machine", voted, ["machine"])]:
            model = stance.train(rows, Path(folder, name), recipe="quick", model="minilm", machines=machines)
            print(f"{name}: validation cross-entropy {stance.evaluate(model, rows, 'val')['cross_entropy']:.4f}")


def teacher() -> None:
    people, more = tweets()
    with tempfile.TemporaryDirectory() as folder:
        taught = Path(folder, "teacher.csv")
        for name, options in {
            "teacher": {},
            "alone": {"model": "minilm"},
            "student": {"model": "minilm", "teacher": taught},
        }.items():
            model = stance.train(people, Path(folder, name), recipe="best", splitter="rules", **options)
            scores, began = stance.evaluate(model, people, "test"), time.perf_counter()
            list(stance.label(model, more, out=Path(folder, f"{name}.csv")))
            rate = len(more) / (time.perf_counter() - began)
            print(
                (
                    f"{name}: test F1 {scores['f1']:.3f}, cross-entropy {scores['cross_entropy']:.3f}, {rate:.0f} "
                    f"rows a second"
                ),
                flush=True,
            )


def audit_time() -> None:
    """A million votes, five to a document, and six machines' columns."""
    generator, machines = np.random.default_rng(0), [f"m{number}" for number in range(6)]
    table = pd.DataFrame(
        generator.choice(["pro", "against", "neutral"], (200_000, 11)),
        columns=[f"vote{k}" for k in range(5)] + machines,
    )
    table.insert(0, "text", [f"Text {number} has some words." for number in range(len(table))])
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "with.csv"), index=False)
        table.drop(columns=machines).to_csv(Path(folder, "without.csv"), index=False)
        command = "-m", "stance", "audit", "--columns-are-annotators", "--json"
        without = run_python(*command, Path(folder, "without.csv")).seconds
        with_them = run_python(*command, Path(folder, "with.csv"), "--machines", *machines).seconds
    print(
        f"audit takes {without:.1f} s, and {with_them:.1f} s with the machines: {with_them / without:.2f} times as long"
    )


def main() -> None:
    parts = {"shares": shares_from_llms, "random": random_machine, "teacher": teacher, "audit": audit_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    with silenced(True), warnings.catch_warnings(action="ignore"):
        parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
