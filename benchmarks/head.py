"""Whether intervals hold on the path from a sheet, through the head of `quick`, to `shares`."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np

import stance

USELESS = str(Path(__file__).parent.parent / "tests/format-3/deberta/encoder")  # tiny, with random weights
WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghiklmnoprstu"), (50_000, 6))]


def coverage(trials: int, retweets: bool, telling: bool, folder: Path) -> tuple[float, float]:
    """The share of intervals that hold the truth, and what a checked row is worth. 150 of 1,000 rows are checked."""
    held, worth = [], []
    for seed in range(trials):
        generator = np.random.default_rng(seed)
        is_pro = generator.random(1000) < 0.3
        cues = np.where(is_pro ^ (generator.random(1000) < 0.1), "good", "bad") if telling else [""] * 1000
        texts = [" ".join([cue, *(WORDS[n] for n in generator.integers(2000, size=5))]).strip() for cue in cues]
        is_copy = retweets & (generator.random(1000) < 0.3)
        rows = np.where(is_copy, generator.zipf(1.5, 1000) % 1000, np.arange(1000))
        corpus = [{"text": texts[own], "side": "lr"[number % 2]} for number, own in enumerate(rows)]
        votes = dict(zip(texts, np.where(is_pro, "pro", "against").tolist(), strict=True))

        sheet = [row | {"vote1": votes[row["text"]]} for row in stance.draw(corpus, 150, query="plan?", seed=seed)]
        model = stance.train(sheet, folder, model=USELESS, max_length=32, splitter="rules", overwrite=True, quiet=True)
        found = stance.shares(list(stance.label(model, corpus, quiet=True)), "side", checked=sheet, quiet=True)
        for side, item in enumerate(item for item in found if item["label"] == "pro"):
            held.append(item["interval"][0] <= is_pro[rows[side::2]].mean() <= item["interval"][1])
            worth.append(item["worth"] / item["checked"])
    return float(np.mean(held)), float(np.mean(worth))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", stance.InputWarning)
    for retweets, telling in [(False, False), (True, True)]:
        with tempfile.TemporaryDirectory() as scratch:
            held, worth = coverage(arguments.trials, retweets, telling, Path(scratch))
        print(f"{retweets=}, {telling=}: {held:.1%} of intervals hold; a checked row is worth {worth:.2f}", flush=True)
