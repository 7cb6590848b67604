"""The keywords of the public functions, typed so that an editor completes them. config.py says what each means."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, TypeVar, cast, get_args, get_origin, get_type_hints

from stance.console import silenced
from stance.errors import InputError
from stance.files import is_utf8
from stance.typecheck import mismatch


class DataFrame(Protocol):
    """All that we need of pandas', so that nothing imports it."""

    @property
    def columns(self) -> Any: ...

    def itertuples(self, index: Any, name: Any) -> Iterable[tuple[Any, ...]]: ...


AnyPath = str | os.PathLike[str]
Data = (
    AnyPath | Iterable[Mapping[str, Any] | str] | DataFrame | None
)  # a file, a folder, a named set, rows, or the sample
Approach = Literal["baseline", "multi", "soft", "disputed", "personal"]
Options = TypeVar("Options")


class ColumnOptions(TypedDict, total=False):
    query_column: str | None
    text_column: str | None
    text_columns: Sequence[str] | None
    records: str | None
    vote_columns: Sequence[str] | None
    count_columns: Sequence[str] | None
    id_column: str | None
    annotator_column: str | None
    columns_are_annotators: bool
    machines: Sequence[str] | None
    ignore_columns: Sequence[str] | None
    skip: Sequence[str] | Mapping[str, str] | None
    map_labels: Sequence[str] | Mapping[Any, Any] | None
    several_choices: Literal["each", "skip"] | None
    encoding: str
    quiet: bool


class ReadingOptions(ColumnOptions, total=False):
    join: AnyPath | None
    query: str | None


class SplittingOptions(ReadingOptions, total=False):
    max_length: int
    split_seed: int
    split_by: Literal["text", "query"]
    max_doc_words: int


class AuditOptions(SplittingOptions, total=False):
    documents: AnyPath | None
    report: AnyPath | None
    annotators: AnyPath | None
    group_by: str | None
    epsilon: float


class ComputingOptions(TypedDict, total=False):
    device: Literal["auto", "cuda", "mps", "cpu"]
    precision: Literal["auto", "bf16", "fp16", "fp32"]
    splitter: Literal["auto", "stanza", "rules"] | None
    chunk: bool | None
    micro_batch_tokens: int | None


class RunOptions(SplittingOptions, ComputingOptions, total=False):
    teacher: AnyPath | None
    approach: Approach
    model: AnyPath
    epochs: int
    batch_size: int
    lr: float
    max_steps: int | None
    break_ties: bool
    overlap: float
    language: str
    seed: int
    recipe: Literal["paper", "best", "quick"]
    chunk_size: int | None
    text_first: bool
    pool_logits: bool
    fit_head: bool
    soften_head: bool
    fine_tune: bool
    batch_by: Literal["votes", "examples", "chunks"]
    dropout: bool
    freeze_words: bool
    freeze_lower_half: bool
    calibrate: bool
    words: bool
    balance: bool
    overwrite: bool


class TrainOptions(RunOptions, total=False):
    fold: str | None
    cross_fit: int | None


class EvaluateOptions(ReadingOptions, ComputingOptions, total=False):
    pool: Literal["mean", "vote"]
    predictions: AnyPath | None
    report: AnyPath | None


class LabelOptions(ColumnOptions, ComputingOptions, total=False):
    join: AnyPath | None
    query: Sequence[str] | None
    pool: Literal["mean", "vote"]
    out: AnyPath | None
    overwrite: bool


class Grouping(TypedDict, total=False):
    by: Sequence[str] | None


class CheckingOptions(ColumnOptions, total=False):
    checked: Sequence[Data] | None
    date_format: str | None


class DrawOptions(CheckingOptions, total=False):
    by: Sequence[str] | None
    query: Sequence[str] | None
    labels: Sequence[str | int] | None
    join: AnyPath | None
    seed: int | None
    out: AnyPath | None


class FindingOptions(CheckingOptions, total=False):
    report: AnyPath | None
    figure: AnyPath | None
    predicted: str | None
    random_sample: bool


class SharesOptions(FindingOptions, total=False):
    draw: int | None
    out: AnyPath | None
    seed: int | None


class Question(TypedDict, total=False):
    label: str | int
    on: Sequence[str] | None


class RegressOptions(FindingOptions, total=False):
    cluster: str | None
    logistic: bool
    decimal: Literal[".", ","] | None
    table: AnyPath | None


class StudyOptions(RunOptions, total=False):
    folds: int | None
    models: Sequence[AnyPath] | None
    approaches: Sequence[Approach | Literal["baseline-matched"]] | None
    chunking: Sequence[Literal["no", "yes"] | bool] | None
    seeds: Sequence[int] | None
    lrs: Sequence[float] | None


def checked(options: Options, kind: type[Options]) -> Options:
    """The options as the command line would have parsed them, without those that are None."""
    hints, parsed = get_type_hints(kind), dict[str, object]()
    for name, value in cast(Mapping[str, object], options).items():
        if name not in hints:
            close = get_close_matches(name, hints, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(sorted(hints))}"
            raise InputError(f"there is no option {name!r}. {advice}")
        if name == "checked" and value is not None:
            parsed[name] = as_sheets(value)
        elif value is not None:
            parsed[name] = as_parsed(value, hints[name])
            if problem := mismatch(parsed[name], hints[name], name):
                raise InputError(problem)
    return cast(Options, parsed)


def as_parsed(value: Any, hint: Any) -> object:
    """A path as text, NumPy's numbers as Python's, 1 as 1.0 for a rate, and one value as a list where one belongs."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping) and any(get_origin(option) is Mapping for option in get_args(hint)):
        return [f"{key}={'' if item is None else item}" for key, item in value.items()]
    for option in get_args(hint):
        if get_origin(option) is Sequence:
            is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            return [as_parsed(item, get_args(option)[0]) for item in (value if is_several else [value])]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return float(value) if hint is float and type(value) is int else value


def as_sheets(value: Any) -> list[object]:
    """One sheet or several, of which each is a file, a DataFrame or a list of dicts."""
    if (
        isinstance(value, str | os.PathLike | Mapping)
        or hasattr(value, "itertuples")
        or not isinstance(value, Iterable)
    ):
        return [value]
    items = list(value)
    return [items] if items and isinstance(items[0], Mapping) else items


def as_path(value: object, name: str) -> Path:
    """Of a folder for weights, which safetensors opens only by a UTF-8 name."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {repr(value)[:60]}")
    if not is_utf8(os.fspath(value)):
        raise InputError(f"the name {os.fspath(value)!r} is not UTF-8, as a model's folder must be. Rename it")
    return Path(value)


@contextmanager
def library_call(quiet: bool) -> Iterator[None]:
    """Around each public function: it is as quiet as was asked, and leaves the environment as it found it."""
    variables = set(os.environ)
    try:
        with silenced(quiet):
            yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
    except InputError as error:
        if "--" in str(error) and not hasattr(error, "__notes__"):
            error.add_note("In Python, a flag such as --max-length is the keyword max_length.")
        raise
    finally:
        for name in set(os.environ) - variables:  # torch sets some when its optimisers are first imported
            if name.startswith(("TORCH", "KMP_", "TRITON_")):
                del os.environ[name]


def path_of(data: Data) -> str | None:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else None
