"""The settings. Each is declared once: its field gives the flag, the help, the keyword and the entry in run.json.

The defaults are the paper's. Those that go beyond it are in recipes/settings.py.
"""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypeVar

from stance.console import InputError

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
SAMPLE_PRESET = {"model": "minilm", "max_length": 64, "epochs": 2, "lr": 1e-4}  # where no data is given
SPLITS = ("train", "val", "test")
IN_MEMORY = "<rows in memory>"  # stands for the data, where Python handed it over
MAX_CHARACTERS = 2_000_000  # in one document
MAX_LABELS = 1_000
MAX_FOLDS = 50

Approach = Literal["baseline", "multi", "soft", "disputed", "personal"]
AnyPath = os.PathLike[str] | str
Data = Any  # a file, a folder, a named set, a DataFrame or other rows; None is the sample
Names = Sequence[str] | None
Options = Mapping[str, Any]  # the flags or keywords that were given, by their fields' names


def flag(default: Any, help: str, metavar: str | None = None, *, least: int | None = None, **more: Any) -> Any:
    """A field with its help and its lower bound. Its type says what argparse takes, and `more` is for argparse too."""
    more |= {"metavar": metavar} if metavar else {}
    return field(default=default, metadata={"least": least, "help": help, **more})


@dataclass(frozen=True, kw_only=True)
class Flags:
    def __post_init__(self) -> None:
        for setting in fields(self):
            value, least = getattr(self, setting.name), setting.metadata["least"]
            if value is not None and least is not None and not least <= value < 2**32:
                raise InputError(f"{dashed(setting.name)} must be at least {least} and under 2^32, not {value}")

    def refuse_both(self, one: str, other: str) -> None:
        if getattr(self, one) is not None and getattr(self, other) is not None:
            raise InputError(f"give {dashed(one)} or {dashed(other)}, not both")


@dataclass(frozen=True, kw_only=True)
class Layout(Flags):
    """where the data has its texts"""

    query_column: str | None = flag(None, "the column that holds the query", "NAME")
    text_column: str | None = flag(None, "the column that holds the text", "NAME")
    text_columns: Names = flag(None, "columns that together are the text", "NAME")
    records: str | None = flag(None, "the rows are the list in this field of each JSON record", "FIELD")
    ignore_columns: Names = flag(None, "columns that play no role", "NAME")
    skip: Names = flag(None, "leave out rows whose cell matches", "COLUMN=PATTERN")
    encoding: str = flag("utf-8-sig", "the file's text encoding", "NAME")


@dataclass(frozen=True, kw_only=True)
class Voting(Layout):
    """where the data has its votes"""

    vote_columns: Names = flag(None, "the columns that hold votes", "NAME")
    count_columns: Names = flag(None, "columns that each count or mark one label", "NAME")
    id_column: str | None = flag(None, "the column that holds the document's id", "NAME")
    annotator_column: str | None = flag(None, "the column that says who voted", "NAME")
    columns_are_annotators: bool = flag(False, "each column of votes is one person's throughout")
    machines: Names = flag(None, "annotators or columns that are models, such as an LLM, and no people", "NAME")
    map_labels: Names = flag(None, "rename or merge labels; an empty NEW is no vote", "OLD=NEW")
    several_choices: Literal["each", "skip"] | None = flag(None, "a vote for several labels counts for each, or not")


@dataclass(frozen=True, kw_only=True)
class Reading(Voting):
    """what is added to each row"""

    query: str | None = flag(None, "one query for every document", "TEXT")
    join: AnyPath | None = flag(None, "add this table's columns, by the one column that both have", "FILE")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_both("query", "query_column")
        self.refuse_both("text_column", "text_columns")
        self.refuse_both("vote_columns", "count_columns")
        for name, form in {"skip": "COLUMN=PATTERN", "map_labels": "OLD=NEW"}.items():
            for rule in getattr(self, name) or []:
                if "=" not in rule.lstrip("= "):
                    raise InputError(f"{dashed(name)} takes {form}, not {rule!r}")


@dataclass(frozen=True, kw_only=True)
class Dataset(Reading):
    """the documents, and their splits"""

    data: Data = flag(None, "a file, a folder, or a named set such as gwsd (default: a sample, with small settings)")
    split_seed: int = flag(0, "seeds the train, validation and test split", least=0)
    split_by: Literal["text", "query"] = flag("text", "'query' tests on unseen queries")
    max_doc_words: int = flag(8000, "leave out longer documents", least=1)

    @property
    def source(self) -> str | None:
        """The data's name, for messages and records. The sample has none."""
        return self.data if isinstance(self.data, str | None) else IN_MEMORY


@dataclass(frozen=True, kw_only=True)
class Method(Flags):
    """the paper's method"""

    approach: Approach = flag(
        "multi", "baseline learns the majority label, multi and soft every vote; see docs/usage.md"
    )
    chunk: bool = flag(False, "read long documents in chunks instead of cutting them")
    model: str = flag("bert", f"{', '.join(MODELS)}, or a hub name or a folder")
    epochs: int = flag(4, "passes over the training set", least=1)
    batch_size: int = flag(32, "votes in one optimiser step, over all processes", least=1)
    lr: float = flag(4e-5, "peak learning rate")
    max_length: int = flag(512, "tokens in one input, the query included", least=16)
    max_steps: int | None = flag(None, "train exactly this many steps, validating --epochs times", least=1)
    break_ties: bool = flag(False, "baseline: train on a tied document with one top vote")
    overlap: float = flag(0.1, "share of a chunk that the next may repeat: at least 0, under 1")
    splitter: Literal["auto", "stanza", "rules"] = flag("auto", "what finds sentences")
    language: str = flag("en", "the documents' language, as stanza's code")
    seed: int = flag(42, "seeds the new head, the order of examples and dropout", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.lr < math.inf:
            raise InputError(f"--lr must be a number above 0, not {self.lr}")
        if not 0 <= self.overlap < 1:
            raise InputError(f"--overlap must be at least 0 and under 1, not {self.overlap}")


@dataclass(frozen=True, kw_only=True)
class Compute(Flags):
    """where and how to compute"""

    device: Literal["auto", "cuda", "mps", "cpu"] = flag("auto", "where to compute")
    precision: Literal["auto", "bf16", "fp16", "fp32"] = flag("auto", "number format of the matrix products")
    micro_batch_tokens: int | None = flag(None, "tokens in one forward pass; fewer need less memory", least=1)


Part = TypeVar("Part", bound=Flags)


def names_in(part: type[Flags]) -> list[str]:
    return [setting.name for setting in fields(part)]


def options_for(part: type[Flags], options: Options) -> dict[str, Any]:
    return {name: options[name] for name in names_in(part) if name in options}


def overridden(settings: Part, options: Options) -> Part:
    """The settings, with whichever of the options are theirs put in."""
    return replace(settings, **options_for(type(settings), options))


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelled(options: Options) -> str:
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
