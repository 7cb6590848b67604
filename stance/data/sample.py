"""The sample that runs when there is no --data: synthetic and model-labelled, with simulated votes.

It shows that the pipeline works and is no evidence for the paper's claim. Checkpoints trained on it store its
fingerprint, so neither this code nor the sentence bank may change what it generates.
"""

import random
import tomllib
from importlib.resources import files

from stance.data.formats.rows import Row, Vote

NOTICE = (
    "the sample is synthetic and model-labelled: it shows that the pipeline works, and is no evidence for the paper"
)
LABELS = ("pro", "against", "neutral", "not-about")
SIZES = {"train": 360, "val": 120, "test": 120}
SHARE_OF_BANK = {"train": slice(0, 20), "val": slice(20, 26), "test": slice(26, 32)}  # no sentence is in two


def sentence_bank() -> dict[str, list[str]]:
    return tomllib.loads(files("stance.data").joinpath("sample.toml").read_text(encoding="utf-8"))


def sample_rows() -> list[Row]:
    bank = sentence_bank()
    chance = random.Random(0).random  # the one method whose sequence Python promises to keep

    def pick(options: list[str], count: int) -> list[str]:
        return sorted(options, key=lambda _: chance())[:count]

    rows = []
    for split, size in SIZES.items():
        for number in range(size):
            label, [plan] = LABELS[number % 4], pick(bank["plans"], 1)
            stance = pick(bank[label][SHARE_OF_BANK[split]], 4)
            other = "neutral" if label != "neutral" else pick(["pro", "against"], 1)[0]
            mixed = chance() < 0.3  # a mixed document has one sentence of another stance, and splits the voters
            if mixed:
                stance[-1] = pick(bank[other][SHARE_OF_BANK[split]], 1)[0]
            opening = pick(bank["background"], 5 if chance() < 0.6 else 1)  # five fill the preset's whole input
            text = " ".join(opening + stance).format(plan=plan, Plan=plan[0].upper() + plan[1:])

            votes = []
            for voter in ("simulated-1", "simulated-2", "simulated-3"):
                slips, swayed = chance() < 0.2, mixed and chance() < 0.3
                votes.append(Vote(pick(list(LABELS), 1)[0] if slips else other if swayed else label, voter))
            id = f"synthetic-{split}-{number:03}"
            rows.append(Row(id, f"Should the town adopt {plan}?", text, tuple(votes), split, f"sample document {id}"))
    return rows
