"""Which runs a study makes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path, PurePath
from typing import Any

from stance.console import InputError, warn
from stance.files import read_json
from stance.model.hub import is_local
from stance.paper.documents import Splits, digest
from stance.runs.checkpoint import RUN
from stance.runs.record import texts_learnt
from stance.settings import MAX_FOLDS, MODELS, Options, Settings, learns_annotators
from stance.studies.results import RunKeys, RunName
from stance.tables import text_mark
from stance.tables.corpus import Corpus

MATCHED = "baseline-matched"
VARYING = ("model", "approach", "chunk", "seed", "lr")  # the settings that differ between a study's runs
Cell = tuple[str, bool, str]  # model, chunk, approach: a system


@dataclass(frozen=True)
class Run:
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
    def record(self) -> RunKeys:
        return RunKeys(**self.keys, fold=self.fold, folds=self.folds)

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


def make_grid(asked: Options, preset: Mapping[str, object]) -> list[Run]:
    """By default, the paper's eight rows and baseline-matched, on three seeds. Runs that read alike are adjacent."""
    options: Mapping[str, Any] = asked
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

    folds = asked.get("folds")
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
    runs = [Run(*choices) for choices in grid]
    for run in runs:
        run.settings(Settings())  # refuses a seed or a rate that is out of range, before any run starts
    return runs


def most_demanding(settings: Settings, grid: list[Run]) -> Settings:
    """The data must suit every run, and `personal` also needs to know who voted."""
    demanding = [run.approach for run in grid if learns_annotators(run.approach)]
    return replace(settings, approach=demanding[0]) if demanding else settings


def warn_of_grid(settings: Settings, grid: list[Run]) -> None:
    approaches = {run.approach for run in grid}
    if settings.fine_tune and settings.batch_by != "votes" and {MATCHED, "multi"} <= approaches:
        warn(
            f"where batches count {settings.batch_by}, {MATCHED} takes soft's steps, and multi more. "
            "--batch-by votes levels them"
        )


def run_to_match(matched: Settings) -> Settings:
    """The run whose steps baseline-matched takes. Unless a batch counts votes, it is `soft`."""
    return replace(matched, approach="multi" if matched.batch_by == "votes" else "soft")


def check_tests_are_unseen(corpus: Corpus, splits: Splits, grid: list[Run]) -> None:
    """A teacher, or a checkpoint that the runs start from, would flatter the scores on what it has learnt."""
    learnt = {"--teacher": set(corpus.seen_by_teacher)}
    for model in {run.model for run in grid if is_local(run.model) and Path(run.model, RUN).is_file()}:
        learnt[f"--model {model}"] = set(texts_learnt(read_json(Path(model, RUN))))
    for source, marks in learnt.items():
        marks -= {text_mark(d.text) for split in ("train", "val") if marks for d in splits.get(split, [])}
        if marks and (count := sum(text_mark(document.text) in marks for document in splits["test"])):
            raise InputError(
                f"{source} has learnt from {count:,} of the documents that this study tests on. Train it on other "
                "documents, or with the same splits and leave --folds out"
            )
