"""What run.json and study.json record. They hold ids and hashes, never a document's text."""

import math
import platform
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeVar, cast, get_type_hints

from stance import __version__
from stance.console import InputError, listed
from stance.files import read_json
from stance.paper.documents import Document, Splits, digest, vote_counts
from stance.scoring.blending import Blend
from stance.settings import IN_MEMORY, SPLITS, Compute, Method, Recipe, Settings, dashed, mismatch, names_in, overridden
from stance.tables.corpus import Corpus
from stance.tables.rows import is_named_set
from stance.training.log import EpochLog

# Work has the oldest format whose releases would not misread it. Format 2 has settings beyond the paper's, or segment
# ids that are the tokenizer's and not BERT's. Each later format has settings that the one before lacks.
NEWEST_FORMAT = 4
FORMAT_OF_SETTING = (
    dict.fromkeys(set(names_in(Recipe)) - {"recipe", *names_in(Method)}, 2)
    | {"freeze_lower_half": 3}
    | dict.fromkeys(["words", "cross_fit", "machines", "teacher", "records", "text_columns"], 4)
)
PACKAGES = ("torch", "tokenizers", "safetensors", "huggingface_hub", "numpy", "stanza")
# A run may resume on other hardware, and its data may have moved: the fingerprint vouches for that.
# So it does for which columns hold the votes. A recipe is only a name for other settings.
FREE_TO_CHANGE = ("recipe", "data", "join", "teacher", "encoding", "vote_columns", "ignore_columns", *names_in(Compute))

FIRST_SETTINGS = (  # every release records these; a later one that is missing had its default
    "data approach chunk model epochs batch_size lr max_length max_steps break_ties overlap splitter language seed "
    "split_seed split_by max_doc_words device precision micro_batch_tokens query_column text_column vote_columns "
    "query encoding"
)

QueryVotes = dict[str, dict[str, int]]  # a query's hash -> its training votes for each label


class DataRecord(TypedDict):
    source: str | None
    fingerprint: str
    voters: NotRequired[str]
    machines: NotRequired[str]


class BaseModelRecord(TypedDict):
    name: str
    commit: str | None
    files: NotRequired[dict[str, str]]  # of a local folder: each one's SHA-256


class HardwareRecord(TypedDict):
    device: str
    precision: Any
    processes: int
    by_sequence: NotRequired[bool]


class WorkRecord(TypedDict):
    """All that the settings and the data decide."""

    format: int
    settings: dict[str, str | int | float | bool | list[str] | None]
    labels: list[str]
    data: DataRecord
    train_votes: list[int]
    has_queries: bool
    versions: dict[str, str]
    splits: dict[str, list[str]]
    trained_on: list[str]
    queries: NotRequired[list[str]]  # hashes, of those in the training split
    query_votes: NotRequired[QueryVotes]
    splitter: Any


class RunRecord(WorkRecord):
    finished: bool
    base_model: BaseModelRecord
    steps: int
    hardware: HardwareRecord
    best: NotRequired[EpochLog]  # once finished
    text_first: NotRequired[bool]  # release 1.0.0 wrote neither of these
    temperature: NotRequired[float]
    blend: NotRequired[Blend]  # once finished, under --words
    learnt: NotRequired[list[str]]  # under --cross-fit: marks of the texts that other folds than their own have seen
    seen: NotRequired[list[str]]  # marks of texts. Releases up to 1.2.0 wrote none
    seen_exactly: NotRequired[dict[str, list[str]]]  # such a mark -> its texts' exact marks, where all are intact


Stored = TypeVar("Stored", bound=WorkRecord)


def work_record(settings: Settings, corpus: Corpus, splits: Splits, splitter: str, format: int = 1) -> WorkRecord:
    settings = replace(settings, data=settings.source)
    source = settings.data
    if source is not None and source != IN_MEMORY and not is_named_set(source):
        source = str(Path(source).absolute())
    if settings.join is not None:
        settings = replace(settings, join=str(Path(settings.join).absolute()))
    learnt = corpus.documents if settings.cross_fit else splits["train"]
    if settings.cross_fit:  # every document is predicted by a layer that never saw it
        splits = {"train": [], "val": [], "test": corpus.documents}
    return WorkRecord(
        format=max(format, format_for(settings)),
        settings=asdict(settings),
        labels=corpus.labels,
        data=DataRecord(source=source, fingerprint=corpus.fingerprint, voters=corpus.voters, machines=corpus.machines),
        train_votes=vote_counts(learnt, corpus.labels).sum(0).astype(int).tolist(),
        has_queries=any(document.query for document in corpus.documents),
        versions=versions(),
        splits={split: [document.id for document in documents] for split, documents in splits.items()},
        trained_on=sorted(document.key for document in splits["train"]),
        queries=sorted({digest(document.query) for document in learnt}),
        query_votes=query_votes(learnt),
        splitter=splitter,
    )


def versions() -> dict[str, str]:
    packages = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
    return {"stance": __version__, "python": platform.python_version()} | packages


def query_votes(documents: list[Document]) -> QueryVotes:
    counts: dict[str, Counter[str]] = {}
    for document in documents:
        counts.setdefault(document.query, Counter()).update(document.labels)
    return {digest(query): dict(sorted(votes.items())) for query, votes in sorted(counts.items())}


def format_for(settings: Settings) -> int:
    needed = [
        format for name, format in FORMAT_OF_SETTING.items() if getattr(settings, name) != getattr(Settings, name)
    ]
    return max([2 if settings.fold else 1, *needed])


def goes_beyond_the_paper(settings: Settings) -> bool:
    return any(
        getattr(settings, name) != getattr(Settings, name)
        for name in FORMAT_OF_SETTING
        if name in names_in(Recipe) and name != "teacher"
    )


def run_record(work: WorkRecord, base_model: BaseModelRecord, steps: int, hardware: HardwareRecord) -> RunRecord:
    """As a run begins."""
    return RunRecord(
        **work,
        finished=False,
        base_model=base_model,
        steps=steps,
        hardware=hardware,
        text_first=bool(work["settings"]["text_first"]),
        temperature=1.0,
    )


def read_record(path: Path, kind: type[Stored]) -> Stored:
    stored = read_json(path)
    if isinstance(stored.get("format"), int) and stored["format"] > NEWEST_FORMAT:
        raise InputError(
            f"{path} has format {stored['format']}; this release reads up to {NEWEST_FORMAT}. Upgrade stance"
        )
    record = cast(Stored, stored)
    if problem := mismatch(stored, kind, "the record") or inconsistency(record):
        raise InputError(
            f"{path} is damaged, or stance did not write it: {problem}. Restore it, or give another folder"
        )
    return record


def inconsistency(record: WorkRecord) -> str | None:
    """What is wrong with a record whose keys have the right types."""
    settings, labels, votes = record["settings"], record["labels"], record["train_votes"]
    for name, hint in get_type_hints(Settings).items():
        is_needed = name in FIRST_SETTINGS.split() or record["format"] >= FORMAT_OF_SETTING.get(name, math.inf)
        if is_needed and name not in settings:
            return f"its settings lack {name!r}"
        if name in settings and (problem := mismatch(settings[name], hint, f"the setting {name!r}")):
            return problem
    try:
        replace(recorded_settings(record), splitter=record["splitter"])
    except InputError as error:
        return f"a setting is impossible ({str(error).replace('--', '')})"
    if record["format"] < 1 or record["splits"].keys() != set(SPLITS):
        return "its format or its splits are none that we write"
    if not 2 <= len(set(labels)) == len(labels) == len(votes) or min(votes) < 0 or sum(votes) == 0:
        return "its labels and its train_votes do not fit each other"
    for counts in record.get("query_votes", {}).values():
        if min(counts.values(), default=0) < 1 or counts.keys() - set(labels):
            return "its labels and its query_votes do not fit each other"
    return run_inconsistency(cast(RunRecord, record)) if "finished" in record else None


def run_inconsistency(record: RunRecord) -> str | None:
    settings = recorded_settings(record)
    if record["finished"] and "best" not in record:
        return "it is finished, but lacks the key 'best'"
    if record.get("text_first", False) != settings.text_first:
        return "its text_first is not that of its settings"
    if not 0 < record.get("temperature", 0 if settings.calibrate else 1) < math.inf:
        return "it has no temperature above zero"
    if not settings.calibrate and record.get("temperature", 1) != 1:
        return "it has a temperature, but was not calibrated"
    return None


def recorded_settings(record: WorkRecord) -> Settings:
    return overridden(Settings(), record["settings"])


def differences(earlier: WorkRecord, settings: Settings, corpus: Corpus, varying: Collection[str] = ()) -> list[str]:
    """In words, how the work that is asked for differs from the work on record."""
    before, now = vars(recorded_settings(earlier)), vars(settings)
    found = [
        f"{dashed(name)} was {before[name]}, now {now[name]}"
        for name in now
        if before[name] != now[name] and name not in (*FREE_TO_CHANGE, *varying)
    ]
    if earlier["data"]["fingerprint"] != corpus.fingerprint:
        source = earlier["data"]["source"] or "the sample"
        found.append(f"the data differs from what was read from {source} then{reading_news(earlier, corpus)}")
    elif earlier["data"].get("machines", "") != corpus.machines:
        found.append("the machines' votes, or the teacher's, have changed")
    elif settings.learns_annotators and voters_differ(earlier, corpus):
        found.append("who gave which vote has changed")
    return found


def voters_differ(earlier: WorkRecord, corpus: Corpus) -> bool:
    return earlier["data"].get("voters", corpus.voters) != corpus.voters


def reading_news(earlier: WorkRecord, corpus: Corpus) -> str:
    """Why a file that nobody touched may give other documents than it gave release 1.0.0."""
    if earlier["versions"].get("stance") != "1.0.0":
        return ""
    news = []
    if corpus.ignored_votes:
        news.append("does not count " + ", ".join(f"{n:,} {reason}" for reason, n in corpus.ignored_votes.items()))
    news.append(f"finds the labels {listed(corpus.labels)}")
    if corpus.labels != earlier["labels"]:
        news[-1] += f" where that found {listed(earlier['labels'])}"
    return f" (if the file is unchanged, stance 1.0.0 misread it: this release {', '.join(news)})"


def check_fits_corpus(path: Path, record: WorkRecord, corpus: Corpus) -> None:
    """For a record whose fingerprint is the corpus's."""
    ids = sorted(id for split in SPLITS for id in record["splits"][split])
    if record["labels"] != corpus.labels or ids != sorted(document.id for document in corpus.documents):
        raise InputError(f"{path} is damaged: its labels or its splits are not those of its data. Restore it")


def texts_learnt(record: Mapping[str, Any]) -> list[str]:
    """The marks of all the texts whose votes can reach a model that starts from this one, or is taught by it."""
    return sorted({*record.get("seen", []), *record.get("learnt", [])})
