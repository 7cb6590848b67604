"""The settings. Each is declared once: its field gives the flag, the help, the keyword and the entry in run.json.

The defaults are the paper's.
"""

import math
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict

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
    """where it has its votes"""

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

    data: Data = flag(None, "a file, a folder of split files, or a named set such as gwsd (default: a sample)")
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

    approach: Approach = flag("multi", "how votes become training examples")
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

    @property
    def shared_approach(self) -> str:
        return shared_approach(self.approach)

    @property
    def learns_annotators(self) -> bool:
        return learns_annotators(self.approach)


@dataclass(frozen=True, kw_only=True)
class Recipe(Method):
    """beyond the paper"""

    recipe: Literal["paper", "best", "quick"] = flag("paper", "sets other flags; quick does no fine-tuning")
    teacher: AnyPath | None = flag(None, "also learn from this file, which label wrote", "FILE")
    chunk_size: int | None = flag(None, "tokens of text in one chunk (default: all that the query leaves)", least=8)
    text_first: bool = flag(False, "put the text before the query, as an entailment model expects")
    pool_logits: bool = flag(False, "judge a document by its chunks' mean logits, and train on that")
    fit_head: bool = flag(False, "first fit the last layer alone, by logistic regression")
    soften_head: bool = flag(False, "scale a steep last layer down before fine-tuning")
    fine_tune: bool = flag(True, "train the encoder too")
    batch_by: Literal["votes", "examples", "chunks"] = flag("votes", "what --batch-size counts")
    dropout: bool = flag(True, "train with the model's own dropout")
    freeze_words: bool = flag(False, "leave the table of words as it is")
    freeze_lower_half: bool = flag(False, "leave the lower half of the layers as they are")
    calibrate: bool = flag(False, "fit one temperature to the validation votes")
    words: bool = flag(False, "blend in a bag of words and letters, with weights that validation chooses")
    balance: bool = flag(False, "weigh labels against their frequency: for macro F1, not for true probabilities")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.fine_tune and not self.fit_head:
            raise InputError("with --no-fine-tune, nothing would be trained. Give --fit-head too")


@dataclass(frozen=True, kw_only=True)
class Compute(Flags):
    """where and how to compute"""

    device: Literal["auto", "cuda", "mps", "cpu"] = flag("auto", "where to compute")
    precision: Literal["auto", "bf16", "fp16", "fp32"] = flag("auto", "number format of the matrix products")
    micro_batch_tokens: int | None = flag(None, "tokens in one forward pass; fewer need less memory", least=1)


@dataclass(frozen=True, kw_only=True)
class Settings(Compute, Recipe, Dataset):
    """folds"""

    fold: str | None = flag(None, "test on fold K of N, as a study with folds does", "K/N")
    cross_fit: int | None = flag(None, "with a frozen encoder: fit N last layers, none on its own texts", least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_both("fold", "cross_fit")
        if self.fold is not None:
            fold_numbers(self.fold)
        if self.cross_fit and self.cross_fit > MAX_FOLDS:
            raise InputError(f"--cross-fit makes at most {MAX_FOLDS} folds")
        if self.cross_fit and self.fine_tune:
            raise InputError("--cross-fit is for a frozen encoder. Give --recipe quick, or --fit-head --no-fine-tune")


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


def checked(part: type[Flags], options: Options) -> dict[str, Any]:
    """Keywords, or a record's settings, as the command line would have parsed them. None is as if not given."""
    hints = {setting.name: setting.type for setting in fields(part)}
    for name in options:
        if name not in hints:
            close = get_close_matches(name, hints, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(sorted(hints))}"
            raise InputError(f"there is no option {name!r}. {advice}")
    return {name: conformed(value, hints[name], name) for name, value in options.items() if value is not None}


KINDS_IN_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    os.PathLike: "a path",
    list: "a list",
    dict: "an object",
}


def conformed(value: Any, hint: Any, name: str) -> Any:
    """A keyword's value, or a stored record, as the type that is declared for it. A record may have further keys."""
    kind, arguments = dict if is_typeddict(hint) else get_origin(hint) or hint, get_args(hint)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    if kind is Any:
        return list(value) if isinstance(value, Iterator) else value
    if kind in (Union, UnionType):
        mistakes = []
        for option in [NoneType] if value is None and NoneType in arguments else arguments:
            try:
                return conformed(value, option, name)
            except InputError as mistake:
                mistakes.append(mistake)
        raise mistakes[0]
    if kind is Sequence:  # a flag's values: a dict stands for rules such as OLD=NEW, and one value for a list of it
        if isinstance(value, Mapping):
            value = [f"{key}={'' if item is None else item}" for key, item in value.items()]
        kind, value = list, list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if kind is float and type(value) is int:
        return float(value)
    if kind is Literal:
        if value not in arguments:
            raise InputError(f"{name} must be one of {', '.join(arguments)}, not {value!r}")
    elif not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InputError(f"{name} must be {KINDS_IN_WORDS.get(kind, 'nothing')}, not {repr(value)[:60]}")

    if kind is list:
        return [conformed(item, arguments[0], f"{name}[{number}]") for number, item in enumerate(value)]
    if kind is dict:
        hints = dict.fromkeys(value, arguments[1]) if arguments else get_type_hints(hint)
        if missing := sorted(getattr(hint, "__required_keys__", set()) - value.keys()):
            raise InputError(f"{name} lacks the key {missing[0]!r}")
        return {key: conformed(item, hints.get(key, Any), f"{name}[{key!r}]") for key, item in value.items()}
    return value


def mismatch(value: Any, hint: Any, name: str) -> str | None:
    try:
        conformed(value, hint, name)
    except InputError as mistake:
        return str(mistake)
    return None
