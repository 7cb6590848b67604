"""What run.json and study.json record. They hold ids and hashes, never a document's text."""

import platform
from collections.abc import Collection
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import NotRequired, TypedDict, TypeVar, cast

from stance import __version__
from stance.config import IN_MEMORY, Settings, dashed, overridden
from stance.data.cleaning import Corpus
from stance.data.documents import vote_counts
from stance.data.named import NAMED_SETS
from stance.data.splits import Splits
from stance.errors import InputError
from stance.files import read_json
from stance.training.log import EpochLog
from stance.typecheck import mismatch

FORMAT = 1
PACKAGES = ("torch", "tokenizers", "safetensors", "huggingface_hub", "numpy", "stanza")
# A run may resume on other hardware, and its data may have moved: the fingerprint vouches for that.
FREE_TO_CHANGE = ("data", "encoding", "device", "precision", "micro_batch_tokens")


class DataRecord(TypedDict):
    source: str | None
    fingerprint: str


class BaseModelRecord(TypedDict):
    name: str
    commit: str | None


class HardwareRecord(TypedDict):
    device: str
    precision: str
    processes: int


class WorkRecord(TypedDict):
    """All that the settings and the data decide. It is the whole of study.json."""

    format: int
    settings: dict[str, str | int | float | bool | list[str] | None]
    labels: list[str]
    data: DataRecord
    train_votes: list[int]
    has_queries: bool
    versions: dict[str, str]
    splits: dict[str, list[str]]
    trained_on: list[str]
    splitter: str


class RunRecord(WorkRecord):
    finished: bool
    base_model: BaseModelRecord
    steps: int
    hardware: HardwareRecord
    best: NotRequired[EpochLog]  # once finished


Stored = TypeVar("Stored", bound=WorkRecord)


def work_record(settings: Settings, corpus: Corpus, splits: Splits, splitter: str) -> WorkRecord:
    source = settings.data
    if source is not None and source not in (IN_MEMORY, *NAMED_SETS):
        source = str(Path(source).absolute())
    packages = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
    return WorkRecord(
        format=FORMAT,
        settings=asdict(settings),
        labels=corpus.labels,
        data=DataRecord(source=source, fingerprint=corpus.fingerprint),
        train_votes=vote_counts(splits["train"], corpus.labels).sum(0).astype(int).tolist(),
        has_queries=any(document.query for document in corpus.documents),
        versions={"stance": __version__, "python": platform.python_version()} | packages,
        splits={split: [document.id for document in documents] for split, documents in splits.items()},
        trained_on=sorted(document.key for document in splits["train"]),
        splitter=splitter,
    )


def run_record(
    work: WorkRecord, base_model: BaseModelRecord, steps: int, hardware: HardwareRecord, best: EpochLog | None = None
) -> RunRecord:
    """With its best epoch, a run is finished."""
    record = RunRecord(**work, finished=best is not None, base_model=base_model, steps=steps, hardware=hardware)
    if best is not None:
        record["best"] = best
    return record


def read_record(path: Path, kind: type[Stored]) -> Stored:
    record = read_json(path)
    if isinstance(record.get("format"), int) and record["format"] > FORMAT:
        raise InputError(f"{path} has format {record['format']}; this release reads up to {FORMAT}. Upgrade stance")
    if record.get("format") != FORMAT or mismatch(record, kind, path.name):
        raise InputError(f"{path} is damaged, or stance did not write it. Restore it, or give another folder")
    return cast(Stored, record)


def recorded_settings(record: WorkRecord) -> Settings:
    return overridden(Settings(), record["settings"])


def differences(earlier: WorkRecord, settings: Settings, corpus: Corpus, varying: Collection[str] = ()) -> list[str]:
    """In words, how the work that is asked for differs from the work on record."""
    before, now = asdict(recorded_settings(earlier)), asdict(settings)
    found = [
        f"{dashed(name)} was {before[name]}, now {now[name]}"
        for name in now
        if before[name] != now[name] and name not in (*FREE_TO_CHANGE, *varying)
    ]
    if earlier["data"]["fingerprint"] != corpus.fingerprint:
        found.append(f"the data differs from what {earlier['data']['source'] or 'the sample'} held then")
    return found
