"""Which runs a study makes."""

import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath
from typing import Any, TypedDict

from stance.console import InputError, warn
from stance.paper.documents import digest
from stance.recipes.settings import Settings
from stance.settings import MAX_FOLDS, MODELS, Options

MATCHED = "baseline-matched"
VARYING = ("model", "approach", "chunk", "seed", "lr")  # the settings that differ between a study's runs
Cell = tuple[str, bool, str]  # model, chunk, approach: a system


class RunName(TypedDict):
    model: str
    chunk: bool
    approach: str
    seed: int
    lr: float


@dataclass(frozen=True)
class GridRun:
    model: str
    chunk: bool
    approach: Any
    seed: int
    lr: float
    fold: int | None = None  # from 1. With folds, a seed is one pass over all of them
    folds: int | None = None

    @property
    def name(self) -> str:
        """Its folder. Stored studies are found by it, so it must not change."""
        model = self.model
        if model not in MODELS:
            model = re.sub(r"[^\w-]", "-", PurePath(model).name)[:40] + "-" + digest(model)[:6]
        fold = f"_fold{self.fold}of{self.folds}" if self.fold else ""
        return f"{model}_{'chunked' if self.chunk else 'cut'}_{self.approach}_seed{self.seed}_lr{self.lr!r}{fold}"

    @property
    def cell(self) -> Cell:
        return self.model, self.chunk, self.approach

    @property
    def keys(self) -> RunName:
        """How results.json names it."""
        return RunName(model=self.model, chunk=self.chunk, approach=self.approach, seed=self.seed, lr=self.lr)

    @property
    def flags(self) -> dict[str, Any]:
        """The values that ask for it."""
        chunking = "yes" if self.chunk else "no"
        return {
            "seeds": self.seed,
            "approaches": self.approach,
            "models": self.model,
            "chunking": chunking,
            "lrs": self.lr,
        }

    def split_settings(self, shared: Settings) -> Settings:
        """Each pass has other folds, and each fold its own seed."""
        if self.fold is None:
            return shared
        seed, split_seed = (self.seed * 100 + self.fold) % 2**32, (shared.split_seed + self.seed) % 2**32
        return replace(shared, fold=f"{self.fold}/{self.folds}", seed=seed, split_seed=split_seed)

    def settings(self, shared: Settings) -> Settings:
        """baseline-matched has every document that multi has; the caller gives it multi's number of steps too."""
        own = self.split_settings(replace(shared, model=self.model, chunk=self.chunk, seed=self.seed, lr=self.lr))
        if self.approach == MATCHED:
            return replace(own, approach="baseline", break_ties=True)
        return replace(own, approach=self.approach)


def make_grid(options: Options, preset: Options, shared: Settings) -> list[GridRun]:
    """By default, the paper's eight rows and baseline-matched, on three seeds. Runs that read alike are adjacent."""
    preset, approaches = dict(preset), ["baseline", MATCHED, "multi"]
    if "approach" in preset:  # a recipe's approach is what the study sets against the baselines
        approaches[-1] = str(preset.pop("approach"))

    def values(many: str, one: str, default: list[Any]) -> list[Any]:
        if many in options and one in options:
            raise InputError(f"give --{one} or --{many}, not both")
        if options.get(many) == []:
            raise InputError(f"--{many} needs at least one value")
        if many in options:
            return list(dict.fromkeys(options[many]))
        single = {**preset, **options}
        return [single[one]] if one in single else default

    folds = options.get("folds")
    if folds is not None and not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"--folds must be from 2 to {MAX_FOLDS}, not {folds}")
    each_fold: list[int | None] = [*range(1, folds + 1)] if folds else [None]
    grid = product(
        values("models", "model", ["bert", "roberta"]),
        dict.fromkeys(choice in ("yes", True) for choice in values("chunking", "chunk", ["no", "yes"])),
        values("approaches", "approach", approaches),
        values("seeds", "seed", [42] if folds else [42, 43, 44]),
        values("lrs", "lr", [Settings.lr]),
        each_fold,
        [folds],
    )
    runs = [GridRun(*choices) for choices in grid]
    for run in runs:
        run.settings(Settings())  # refuses a seed or a rate that is out of range, before any run starts
    if shared.fine_tune and shared.batch_by != "votes" and {MATCHED, "multi"} <= {run.approach for run in runs}:
        warn(
            f"where batches count {shared.batch_by}, {MATCHED} takes soft's steps, and multi more. "
            "--batch-by votes levels them"
        )
    return runs


def most_demanding(settings: Settings, grid: list[GridRun]) -> Settings:
    """The data must suit every run, and `personal` also needs to know who voted."""
    return replace(settings, approach="personal") if any(run.approach == "personal" for run in grid) else settings
