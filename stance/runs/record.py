"""What run.json and study.json record, and whether work on record is the work that is asked for.

They hold ids and hashes, never a document's text. docs/stability.md describes each file of a run's folder.
"""

import json
import platform
from collections import Counter
from collections.abc import Collection, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from safetensors import SafetensorError, safe_open

from stance import __version__
from stance.console import InputError, warn
from stance.files import read_json
from stance.paper.documents import Document, Splits, digest, vote_counts
from stance.recipes.settings import Settings
from stance.settings import Compute, Options, dashed, names_in, options_for
from stance.tables.corpus import Corpus
from stance.tables.rows import is_named_set
from stance.typed import checked
from stance.upgrade import FORMAT, read_record

RUN, STATE, LOG, WEIGHTS = "run.json", "state.safetensors", "log.jsonl", "model.safetensors"
HEAD, ANNOTATORS = "head.safetensors", "annotators.json"
MODEL_FILES = [WEIGHTS, "config.json", "tokenizer.json"]
PACKAGES = ("torch", "tokenizers", "safetensors", "huggingface_hub", "numpy", "stanza")
# A run may resume on other hardware, and its data may have moved: the fingerprint vouches for that.
# So it does for which columns hold the votes. A recipe is only a name for other settings.
FREE_TO_CHANGE = ("recipe", "data", "join", "teacher", "encoding", "vote_columns", "ignore_columns", *names_in(Compute))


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
    learnt: list[str]  # more marks, which count as seen by a model that learns from this one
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


def recorded_settings(record: WorkRecord) -> Settings:
    return Settings(**checked(Settings, options_for(Settings, record["settings"] | {"splitter": record["splitter"]})))


def differences(earlier: WorkRecord, settings: Settings, corpus: Corpus, varying: Collection[str] = ()) -> list[str]:
    """In words, how the work that is asked for differs from the work on record."""
    found, data = [], earlier["data"]
    for name in names_in(Settings):
        before, now = earlier["settings"].get(name, getattr(Settings, name)), getattr(settings, name)
        if name not in (*FREE_TO_CHANGE, *varying) and before != now:
            found.append(f"{dashed(name)} was {before}, now {now}")
    source = data["source"] or "the sample"
    if data["fingerprint"] == corpus.fingerprint:
        if data["machines"] != corpus.machines:
            found.append("the machines' votes, or the teacher's, have changed")
        if settings.approach == "personal" and data.get("voters", corpus.voters) != corpus.voters:
            found.append("who gave which vote has changed")
    elif found or not data.get("may_be_misread") or earlier.get("finished") or earlier["labels"] != corpus.labels:
        found.append(f"the data differs from what was read from {source} then")
    else:
        warn(f"{source} has changed, or the release that began this work misread it. It goes on with today's reading")
    return found


def recorded_splits(record: WorkRecord, corpus: Corpus) -> Splits:
    """A document that the record does not know, or that was trained on under another id, is for training."""
    split_of = {id: split for split, ids in record["splits"].items() for id in ids}
    splits: Splits = {"train": [], "val": [], "test": []}
    trained_on = set(record["trained_on"])
    for document in corpus.documents:
        splits["train" if document.key in trained_on else split_of.get(document.id, "train")].append(document)
    return splits


def read_finished_run(folder: Path) -> RunRecord:
    if not (folder / RUN).is_file():
        raise InputError(f"{folder} is no checkpoint: it has no {RUN}. Give the folder that train's --out named")
    record: RunRecord = read_record(folder / RUN, RunRecord)
    if not record["finished"]:
        raise InputError(f"the run in {folder} is unfinished. Give the same train command again to resume it")
    if problems := damage(folder, record):
        raise InputError(f"{problems[0]}. Restore it from a copy, or train anew with train's --overwrite")
    return record


def damage(folder: Path, record: RunRecord) -> list[str]:
    """The first of the run's files that is missing, cut short, or at odds with run.json."""
    needed = MODEL_FILES + record["head_files"]
    if not record["finished"]:  # its other files are written again as it resumes; the log follows the first weights
        needed = [STATE, *([WEIGHTS] if (folder / LOG).exists() else [])] if (folder / STATE).exists() else []
    for path in (folder / name for name in needed):
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            else:
                safe_open(path, "numpy")  # checks the header against the file's length
        except (SafetensorError, ValueError, FileNotFoundError) as error:
            return [f"{path} is damaged ({error})"]
    if record["finished"] and list(read_json(folder / "config.json").get("id2label", {}).values()) != record["labels"]:
        return [f"the labels in {folder / RUN} disagree with id2label in config.json, so one of the two was edited"]
    return []
