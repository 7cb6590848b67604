"""What must not grow, or only in step: `label`'s memory on JSON, `explain`'s time, and the bag of words' memory."""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from stance.training.words import fit_words

import stance
from benchmarks.common import MEGABYTE, run_python
from stance.paper.documents import Document

TINY = "tests/format-3/deberta/finished"  # so that the time goes to reading, and the model's own memory hides nothing


def label_memory(folder: Path) -> None:
    for count in (10_000, 100_000):
        posts = [{"id": number, "text": f"The toll is good {number % 500}."} for number in range(count)]
        files, pages = folder / str(count), folder / f"{count}.jsonl"
        files.mkdir()
        for post in posts:
            (files / f"{post['id']}.json").write_text(json.dumps(post))
        pages.write_text("".join(json.dumps({"data": posts[n : n + 100]}) + "\n" for n in range(0, count, 100)))
        for name, data in {"files": [files], "posts in pages": [pages, "--records", "data"]}.items():
            done = run_python(
                "-m", "stance", "label", TINY, *data, "--query", "q", "--out", folder / f"{name}{count}.csv"
            )
            print(f"label, {count:,} {name}: {done.seconds:.0f} s, {done.megabytes:,.0f} MB", flush=True)


def explain_time(_: Path) -> None:
    model = stance.load("tests/format-4/crossed", quiet=True)
    for count in (100, 600, 6000):  # the first warms up
        began = time.perf_counter()
        model.explain("plan 1?", " ".join(f"The toll {number} is good." for number in range(count)))
        print(f"explain, {count:,} sentences: {time.perf_counter() - began:.1f} s", flush=True)


def words_memory(_: Path) -> None:
    generator = np.random.default_rng(0)
    words = ["".join(generator.choice(list("abcdefghiklmnoprstu"), generator.integers(2, 10))) for _ in range(50_000)]
    texts = (" ".join(words[n] for n in generator.zipf(1.2, 100) % len(words)) for _ in range(101_000))
    documents, votes = [Document("", "", text) for text in texts], np.eye(3)[generator.integers(3, size=101_000)]
    began = time.perf_counter()
    fit_words(documents[1000:], votes[1000:], documents[:1000], votes[:1000])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE
    print(f"the bag of words, on 100,000 documents of 100 words: {time.perf_counter() - began:.0f} s, {peak:,.0f} MB")


def main() -> None:
    parts = {"label": label_memory, "explain": explain_time, "words": words_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as folder:
        parts[parser.parse_args().part](Path(folder))


if __name__ == "__main__":
    main()
