"""Which runs a study makes."""

import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath
from typing import Any

from stance.config import MODELS, Settings
from stance.console import InputError
from stance.data.documents import digest

MATCHED = "baseline-matched"
VARYING = ("model", "approach", "chunk", "seed", "lr")  # the settings that differ between a study's runs


@dataclass(frozen=True)
class Run:
    model: str
    chunk: bool
    approach: str
    seed: int
    lr: float

    @property
    def name(self) -> str:
        """Its folder. Stored studies are found by it, so it must not change."""
        model = self.model
        if model not in MODELS:
            model = re.sub(r"[^\w-]", "-", PurePath(model).name)[:40] + "-" + digest(model)[:6]
        return f"{model}_{'chunked' if self.chunk else 'cut'}_{self.approach}_seed{self.seed}_lr{self.lr!r}"

    def settings(self, shared: Settings) -> Settings:
        """baseline-matched has every document that multi has; the caller gives it multi's number of steps too."""
        own = replace(shared, model=self.model, chunk=self.chunk, seed=self.seed, lr=self.lr)
        if self.approach == MATCHED:
            return replace(own, approach="baseline", break_ties=True)
        return replace(own, approach=self.approach)


def make_grid(lists: dict[str, Any], given: dict[str, Any]) -> list[Run]:
    """By default, the paper's eight rows and baseline-matched, on three seeds. Runs that read alike are adjacent."""

    def values(many: str, one: str, default: list[Any]) -> list[Any]:
        if lists[many] and one in lists:
            raise InputError(f"give --{one} or --{many}, not both")
        return list(dict.fromkeys(lists[many] or ([given[one]] if one in given else default)))

    grid = product(
        values("models", "model", ["bert", "roberta"]),
        [choice in ("yes", True) for choice in values("chunking", "chunk", ["no", "yes"])],
        values("approaches", "approach", ["baseline", MATCHED, "multi"]),
        values("seeds", "seed", [42, 43, 44]),
        values("lrs", "lr", [Settings.lr]),
    )
    runs = [Run(*choices) for choices in grid]
    for run in runs:
        run.settings(Settings())  # refuses a seed or a rate that is out of range, before any run starts
    return runs
