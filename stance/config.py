"""The settings, in parts: reading, the data set, the recipe and compute. Each field is a flag of `train`."""

import math
import re
import shlex
from argparse import BooleanOptionalAction
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from stance.errors import InputError

MODELS = {
    "bert": "google-bert/bert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
    "bert-large": "google-bert/bert-large-uncased",
    "roberta-large": "FacebookAI/roberta-large",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "deberta-nli": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
    "modernbert": "answerdotai/ModernBERT-base",
    "multilingual-nli": "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
}
MULTILINGUAL = "multilingual-nli"  # the others know English alone
APPROACHES = ("baseline", "multi", "soft", "disputed", "personal")
POOLS = ("mean", "vote")
SPLITS = ("train", "val", "test")
IN_MEMORY = "<rows in memory>"  # stands for the data, where Python handed it over
SAMPLE_PRESET = {"model": "minilm", "max_length": 64, "epochs": 2, "lr": 1e-4}

# docs/models.md has the reason for each part of a recipe.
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
RECIPES: dict[str, Mapping[str, object]] = {"paper": {}, "best": BEST, "quick": QUICK}

MAX_CHARACTERS = 2_000_000  # in one document
MAX_LABELS = 1_000
MAX_FOLDS = 50


def flag(default: Any, help: str, *, least: int | None = None, format: int = 1, **argparse_options: Any) -> Any:
    """A field that carries its own help text and lower bound."""
    options = {"help": help, **argparse_options}
    if least is not None:
        options |= {"type": int, "metavar": "N"}
    return field(default=default, metadata={"least": least, "format": format, "argparse": options})


def switch(default: bool, help: str, format: int = 1) -> Any:
    """A flag that has a --no- form too."""
    return flag(default, help, format=format, action=BooleanOptionalAction)


def spelled(options: Mapping[str, object]) -> str:
    """As they would be typed."""
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(dashed(name if value else f"no_{name}"))
        elif isinstance(value, list):
            words.append(shlex.join([dashed(name), *value]))
        else:
            joint = "=" if str(value).startswith("-") else " "
            words.append(dashed(name) + joint + shlex.quote(str(value)))
    return " ".join(words)


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Flags:
    """Each field is held to its lower bound and its choices."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, least = getattr(self, setting.name), setting.metadata["least"]
            choices = setting.metadata["argparse"].get("choices")
            if value is not None and least is not None and not least <= value < 2**32:
                raise InputError(f"{dashed(setting.name)} must be at least {least} and under 2^32, not {value}")
            if choices and value not in (*choices, setting.default):
                raise InputError(f"{dashed(setting.name)} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Reading(Flags):
    """How a table is read, by any command."""

    query_column: str | None = flag(None, "the column that holds the query", metavar="NAME")
    text_column: str | None = flag(None, "the column that holds the text", metavar="NAME")
    text_columns: list[str] | None = flag(
        None, "columns that together are the text", nargs="+", metavar="NAME", format=4
    )
    records: str | None = flag(
        None, "the rows are the list in this field of each JSON record", metavar="FIELD", format=4
    )
    vote_columns: list[str] | None = flag(None, "the columns that hold votes", nargs="+", metavar="NAME")
    count_columns: list[str] | None = flag(None, "columns that each count or mark one label", nargs="+", metavar="NAME")
    id_column: str | None = flag(None, "the column that holds the document's id", metavar="NAME")
    annotator_column: str | None = flag(None, "the column that says who voted", metavar="NAME")
    columns_are_annotators: bool = switch(False, "each column of votes is one person's throughout")
    machines: list[str] | None = flag(
        None,
        "annotators or columns that are models, such as an LLM, and no people",
        nargs="+",
        metavar="NAME",
        format=4,
    )
    ignore_columns: list[str] | None = flag(None, "columns that play no role", nargs="+", metavar="NAME")
    skip: list[str] | None = flag(None, "leave out rows whose cell matches", nargs="+", metavar="COLUMN=PATTERN")
    join: str | None = flag(None, "add this table's columns, by the one column that both have", metavar="FILE")
    map_labels: list[str] | None = flag(
        None, "rename or merge labels; an empty NEW is no vote", nargs="+", metavar="OLD=NEW"
    )
    several_choices: str | None = flag(
        None, "a vote that ticks several labels counts for each, or not", choices=("each", "skip")
    )
    query: str | None = flag(None, "one query for every document", metavar="TEXT")
    encoding: str = flag("utf-8-sig", "the file's text encoding", metavar="NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.query is not None and self.query_column is not None:
            raise InputError("give --query or --query-column, not both")
        if self.text_column and self.text_columns:
            raise InputError("give --text-column or --text-columns, not both")
        if self.vote_columns and self.count_columns:
            raise InputError("give --vote-columns or --count-columns, not both")
        for name, form in {"skip": "COLUMN=PATTERN", "map_labels": "OLD=NEW"}.items():
            for rule in getattr(self, name) or []:
                if "=" not in rule.lstrip("= "):
                    raise InputError(f"{dashed(name)} takes {form}, not {rule!r}")


@dataclass(frozen=True)
class Dataset(Reading):
    """Which documents, in which splits (section 3.1)."""

    data: str | None = flag(
        None, "a file, a folder of split files, or a named set such as gwsd (default: a synthetic sample)"
    )
    split_seed: int = flag(0, "seeds the train, validation and test split", least=0)
    split_by: str = flag("text", "'query' tests on unseen queries", choices=("text", "query"))
    fold: str | None = flag(None, "test on fold K of N, as a study with folds does", metavar="K/N")
    cross_fit: int | None = flag(
        None, "with a frozen encoder: fit this many last layers, so that none predicts its own texts", least=2, format=4
    )
    teacher: str | None = flag(None, "also learn from this file, which label wrote", metavar="FILE", format=4)
    max_doc_words: int = flag(8000, "leave out longer documents", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fold is not None:
            fold_numbers(self.fold)
        if self.cross_fit and (self.fold or self.cross_fit > MAX_FOLDS):
            raise InputError(f"--cross-fit makes its own folds, at most {MAX_FOLDS}, and takes no --fold")


@dataclass(frozen=True)
class Recipe(Flags):
    """How documents become weights. The defaults are the paper's (section 3.2)."""

    recipe: str = flag(
        "paper", "sets other flags: the paper's; the most accurate; that without fine-tuning", choices=tuple(RECIPES)
    )
    approach: str = flag("multi", "how votes become training examples", choices=APPROACHES)
    chunk: bool = switch(False, "read long documents in chunks instead of cutting them")
    model: str = flag("bert", f"{', '.join(MODELS)}, or a hub name or a folder")
    epochs: int = flag(4, "passes over the training set", least=1)
    batch_size: int = flag(32, "votes in one optimiser step, over all processes", least=1)
    lr: float = flag(4e-5, "peak learning rate", type=float)
    max_length: int = flag(512, "tokens in one input, the query included", least=16)
    max_steps: int | None = flag(None, "train exactly this many steps, validating --epochs times", least=1)
    break_ties: bool = flag(False, "baseline: train on a tied document with one top vote", action="store_true")
    overlap: float = flag(0.1, "share of a chunk that the next may repeat: at least 0, under 1", type=float)
    splitter: str = flag("auto", "what finds sentences", choices=("auto", "stanza", "rules"))
    language: str = flag("en", "the documents' language, as stanza's code")
    seed: int = flag(42, "seeds the new head, the order of examples and dropout", least=0)

    # Beyond the paper. Each has the first format of checkpoint that records it.
    chunk_size: int | None = flag(
        None, "tokens of text in one chunk (default: all that the query leaves)", least=8, format=2
    )
    text_first: bool = switch(False, "put the text before the query, as an entailment model expects", format=2)
    pool_logits: bool = switch(
        False, "judge a document by its chunks' mean logits, and train on that, not on each chunk", format=2
    )
    fit_head: bool = switch(False, "first fit the last layer alone, by logistic regression", format=2)
    soften_head: bool = switch(False, "scale a steep last layer down before fine-tuning", format=2)
    fine_tune: bool = switch(True, "train the encoder too", format=2)
    batch_by: str = flag("votes", "what --batch-size counts", choices=("votes", "examples", "chunks"), format=2)
    dropout: bool = switch(True, "train with the model's own dropout", format=2)
    freeze_words: bool = switch(False, "leave the table of words as it is", format=2)
    freeze_lower_half: bool = switch(False, "leave the lower half of the layers as they are", format=3)
    calibrate: bool = switch(False, "fit one temperature to the validation votes", format=2)
    words: bool = switch(False, "blend in a bag of words and letters, with weights that validation chooses", format=4)
    balance: bool = switch(
        False, "weigh labels against their frequency: for macro F1, not for true probabilities", format=2
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.lr < math.inf:
            raise InputError(f"--lr must be a number above 0, not {self.lr}")
        if not 0 <= self.overlap < 1:
            raise InputError(f"--overlap must be at least 0 and under 1, not {self.overlap}")
        if not self.fine_tune and not self.fit_head:
            raise InputError("with --no-fine-tune, nothing would be trained. Give --fit-head too")

    @property
    def shared_approach(self) -> str:
        """That by which the encoder is trained."""
        return shared_approach(self.approach)

    @property
    def learns_annotators(self) -> bool:
        return learns_annotators(self.approach)


@dataclass(frozen=True)
class Compute(Flags):
    """Where and how to compute, which changes a result by rounding alone."""

    device: str = flag("auto", "where to compute", choices=("auto", "cuda", "mps", "cpu"))
    precision: str = flag("auto", "number format of the matrix products", choices=("auto", "bf16", "fp16", "fp32"))
    micro_batch_tokens: int | None = flag(None, "tokens in one forward pass; fewer need less memory", least=1)


@dataclass(frozen=True)
class Settings(Compute, Recipe, Dataset):
    """All of a run's, as run.json records them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cross_fit and self.fine_tune:
            raise InputError("--cross-fit is for a frozen encoder. Give --recipe quick, or --fit-head --no-fine-tune")


Part = TypeVar("Part", bound=Flags)


def shared_approach(approach: str) -> str:
    """`personal` is `soft`, and then one more step, which learns how each annotator departs from that model."""
    return "soft" if approach == "personal" else approach


def learns_annotators(approach: str) -> bool:
    return shared_approach(approach) != approach


def fold_numbers(fold: str) -> tuple[int, int]:
    """'2/5' -> (2, 5)"""
    given = re.fullmatch(r"([0-9]{1,2})/([0-9]{1,2})", fold)
    if not given or not 1 <= int(given[1]) <= int(given[2]) or not 2 <= int(given[2]) <= MAX_FOLDS:
        raise InputError(f"--fold takes K/N, such as 1/5, with N from 2 to {MAX_FOLDS}, not {fold!r}")
    return int(given[1]), int(given[2])


def names_in(part: type[Flags]) -> list[str]:
    return [setting.name for setting in fields(part)]


def options_for(part: type[Flags], options: Mapping[str, object]) -> dict[str, Any]:
    return {name: options[name] for name in names_in(part) if name in options}


def overridden(settings: Part, options: Mapping[str, object]) -> Part:
    """The settings, with whichever of the options are theirs put in."""
    return replace(settings, **options_for(type(settings), options))
