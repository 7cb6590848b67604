"""The settings that go beyond the paper, and the recipes, which are names for sets of them."""

import textwrap
from dataclasses import dataclass
from typing import Literal

from stance.console import InputError, note, warn
from stance.settings import MODELS, AnyPath, Compute, Dataset, Method, Options, dashed, flag, names_in, spelled

MULTILINGUAL = "multilingual-nli"  # the other models that have a short name know English alone

# docs/models.md has the reason for each part.
QUICK = {
    "model": "deberta-nli",
    "approach": "soft",
    "chunk": True,
    "chunk_size": 110,
    "text_first": True,
    "pool_logits": True,
    "fit_head": True,
    "soften_head": True,
    "fine_tune": False,
    "epochs": 2,
    "batch_size": 16,
    "batch_by": "chunks",
    "lr": 2e-5,
    "dropout": False,
    "freeze_words": True,
    "calibrate": True,
    "words": True,
}
BEST = QUICK | {"fine_tune": True, "pool_logits": False, "lr": 4e-5, "freeze_lower_half": True}
RECIPES = {"best": BEST, "quick": QUICK}


@dataclass(frozen=True, kw_only=True)
class Recipe(Method):
    """beyond the paper"""

    recipe: Literal["paper", "best", "quick"] = flag("paper", "sets other flags; quick does no fine-tuning")
    teacher: AnyPath | None = flag(None, "also learn from this file, which label wrote", "FILE")
    chunk_size: int | None = flag(None, "tokens of text in one chunk (default: all that the query leaves)", least=8)
    text_first: bool = flag(False, "put the text before the query, as an entailment model expects")
    pool_logits: bool = flag(False, "judge a document by its chunks' mean logits")
    fit_head: bool = flag(False, "fit a head to the frozen encoder, before any fine-tuning")
    soften_head: bool = flag(False, "scale a steep last layer down before fine-tuning")
    fine_tune: bool = flag(True, "train the encoder too")
    batch_by: Literal["votes", "examples", "chunks"] = flag("votes", "what --batch-size counts")
    dropout: bool = flag(True, "train with the model's own dropout")
    freeze_words: bool = flag(False, "leave the table of words as it is")
    freeze_lower_half: bool = flag(False, "leave the lower half of the layers as they are")
    calibrate: bool = flag(False, "fit one temperature to the validation votes")
    words: bool = flag(False, "let the head also read a bag of words, and every layer of a frozen encoder")
    balance: bool = flag(False, "weigh labels against their frequency: for macro F1, not for true probabilities")


@dataclass(frozen=True, kw_only=True)
class Settings(Compute, Recipe, Dataset):
    """which documents are tested"""

    fold: str | None = flag(None, "test on fold K of N, as a study with folds does", "K/N")
    cross_fit: int | None = flag(None, "with a frozen encoder: learn from every document, as on a sheet", least=2)


BEYOND_THE_PAPER = {*names_in(Recipe), "machines", "cross_fit"} - {*names_in(Method), "recipe"}


def recipe_flags(name: str, given: Options, as_begun: Options) -> Options:
    """What a recipe sets. Work that is under way keeps what it set when that began."""
    flags = RECIPES[name] | ({} if is_english(given.get("language", "en")) else {"model": MULTILINGUAL})
    if any(flags.get(key) != value for key, value in as_begun.items()):
        note(
            f"the work in --out keeps the earlier --recipe {name} that it began under. For today's, give another --out"
        )
    flags |= as_begun
    shown = spelled({key: value for key, value in flags.items() if key not in given})
    note(textwrap.fill(f"--recipe {name} sets {shown}", 110, break_on_hyphens=False))
    return flags


def is_english(language: str) -> bool:
    return language.lower() in ("en", "english")


def check_recipe(settings: Settings, given: Options) -> None:
    if not settings.fine_tune and not settings.fit_head:
        raise InputError("with --no-fine-tune, nothing would be trained. Give --fit-head too")
    if settings.cross_fit and settings.fine_tune:
        raise InputError("--cross-fit is for a frozen encoder. Give --recipe quick, or --fit-head --no-fine-tune")
    if settings.cross_fit and settings.fold:
        raise InputError("--cross-fit tests every document, and takes no --fold")
    idle = [dashed(name) for name in ("epochs", "max_steps", "batch_size", "lr", "lrs") if name in given]
    if idle and not settings.fine_tune:
        warn(f"without --fine-tune there are no steps, so these do nothing: {' '.join(idle)}")
    english = [name for name in given.get("models", [settings.model]) if name in MODELS and name != MULTILINGUAL]
    if english and not is_english(settings.language):
        warn(f"{english[0]} knows English alone. For the language {settings.language!r}, give --model {MULTILINGUAL}")
