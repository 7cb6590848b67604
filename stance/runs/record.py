"""What run.json and study.json record.

They hold ids and hashes, never a document's text. docs/stability.md describes each file of a run's folder.
"""

import platform
from collections import Counter
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from stance import __version__
from stance.paper.documents import Document, Splits, digest, vote_counts
from stance.recipes.settings import Settings
from stance.settings import Options, options_for
from stance.tables.corpus import Corpus
from stance.tables.rows import is_named_set
from stance.upgrade import FORMAT

RUN, STATE, LOG, WEIGHTS = "run.json", "state.safetensors", "log.jsonl", "model.safetensors"
HEAD, ANNOTATORS = "head.safetensors", "annotators.json"
MODEL_FILES = [WEIGHTS, "config.json", "tokenizer.json"]
PACKAGES = ("torch", "tokenizers", "safetensors", "huggingface_hub", "numpy", "stanza")


class DataRecord(TypedDict):
    source: str | None
    fingerprint: str
    voters: NotRequired[str]
    machines: str
    may_be_misread: NotRequired[bool]  # by the release that began the work


class BaseModel(TypedDict):
    name: str
    commit: str | None
    files: NotRequired[dict[str, str]]  # of a local folder: each one's SHA-256


class WorkRecord(TypedDict):
    """All that the settings and the data decide."""

    format: int
    settings: dict[str, Any]
    preset: dict[str, Any]  # what its recipe set
    labels: list[str]
    data: DataRecord
    train_votes: list[int]
    has_queries: bool
    versions: dict[str, str]
    splits: dict[str, list[str]]  # ids. Where every document is learnt from and also tested, all are under 'test'
    trained_on: list[str]  # keys
    queries: NotRequired[list[str]]  # hashes, of those that it learnt
    query_votes: NotRequired[dict[str, dict[str, int]]]  # such a hash -> its votes for each label
    splitter: str


class RunRecord(WorkRecord):
    finished: bool
    base_model: BaseModel
    steps: int
    hardware: dict[str, Any]
    text_first: NotRequired[bool]
    temperature: float
    head_files: list[str]
    seen: list[str]  # marks of the texts whose votes its predictions may echo
    seen_exactly: dict[str, list[str]]  # such a mark -> its texts' exact marks, where all are intact
    learnt: NotRequired[list[str]]  # of a run with folds: marks that count as seen by a model that learns from it
    best: NotRequired[dict[str, Any]]  # the line of its log that it holds, once finished
    sheet_queries: NotRequired[list[str]]  # of a sheet that it learnt from, which `label` takes if given none
    knows_seen: NotRequired[bool]  # if false, it knows only `trained_on`
    always_two_segments: NotRequired[bool]


def work_record(settings: Settings, preset: Options, corpus: Corpus, splits: Splits, splitter: str) -> WorkRecord:
    stored = options_for(Settings, vars(settings)) | {"data": settings.source}
    stored["join"] = settings.join and str(Path(settings.join).absolute())
    is_file = isinstance(settings.data, str) and not is_named_set(settings.data)
    source = str(Path(settings.data).absolute()) if is_file else settings.source
    learnt = splits["train"] or splits["test"]
    return WorkRecord(
        format=FORMAT,
        settings=stored,
        preset=dict(preset),
        labels=corpus.labels,
        data=DataRecord(source=source, fingerprint=corpus.fingerprint, voters=corpus.voters, machines=corpus.machines),
        train_votes=vote_counts(learnt, corpus.labels).sum(0).astype(int).tolist(),
        has_queries=any(document.query for document in corpus.documents),
        versions=versions(),
        splits={split: [document.id for document in documents] for split, documents in splits.items()},
        trained_on=sorted(document.key for document in splits["train"]),
        queries=sorted(query_votes(learnt)),
        query_votes=query_votes(learnt),
        splitter=splitter,
    )


def versions() -> dict[str, str]:
    packages = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
    return {"stance": __version__, "python": platform.python_version()} | packages


def query_votes(documents: list[Document]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = {}
    for document in documents:
        counts.setdefault(document.query, Counter()).update(document.labels)
    return {digest(query): dict(sorted(votes.items())) for query, votes in sorted(counts.items())}


def texts_learnt(record: Mapping[str, Any]) -> set[str]:
    """The marks of all the texts whose votes can reach a model that starts from this one, or is taught by it."""
    return {*record.get("seen", []), *record.get("learnt", [])}
