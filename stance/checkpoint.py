"""The run folder, format 1: whose it is, and what run.json records. docs/stability.md describes each file."""

import platform
from dataclasses import asdict, fields
from importlib import metadata
from pathlib import Path
from typing import Any

from stance import __version__
from stance.agreement import vote_counts
from stance.config import Settings, dashed
from stance.console import InputError, listed
from stance.data.cleaning import Corpus
from stance.data.named import NAMED_SETS
from stance.data.splits import Splits
from stance.files import contents, read_json

FORMAT = 1
RUN, STATE, LOG, WEIGHTS = "run.json", "state.safetensors", "log.jsonl", "model.safetensors"
RUN_FILES = (STATE, WEIGHTS, LOG, "config.json", "tokenizer.json", "tokenizer_config.json")
RUN_KEYS = {"finished", "settings", "data", "labels", "splits", "splitter", "trained_on", "has_queries", "steps"}
PACKAGES = ("torch", "tokenizers", "safetensors", "huggingface_hub", "numpy", "stanza")
# A run may resume on other hardware, and its data may have moved: the fingerprint vouches for that.
FREE_TO_CHANGE = ("data", "encoding", "device", "precision", "micro_batch_tokens")
Record = dict[str, Any]


def describe_run(settings: Settings, corpus: Corpus, splits: Splits) -> Record:
    """run.json, so far as the settings and the data decide it. It holds ids and hashes, never a document's text."""
    is_path = settings.data is not None and settings.data not in NAMED_SETS
    return {
        "format": FORMAT,
        "finished": False,
        "settings": asdict(settings),
        "labels": corpus.labels,
        "data": {
            "source": str(Path(str(settings.data)).absolute()) if is_path else settings.data,
            "fingerprint": corpus.fingerprint,
        },
        "train_votes": vote_counts(splits["train"], corpus.labels).sum(0).astype(int).tolist(),
        "has_queries": any(document.query for document in corpus.documents),
        "versions": {"stance": __version__, "python": platform.python_version()} | package_versions(),
        "splits": {split: [document.id for document in documents] for split, documents in splits.items()},
        "trained_on": sorted(document.key for document in splits["train"]),
    }


def package_versions() -> dict[str, str]:
    return {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}


def read_record(path: Path, keys: set[str]) -> Record:
    """run.json, or a study's study.json."""
    record = read_json(path)
    if isinstance(record.get("format"), int) and record["format"] > FORMAT:
        raise InputError(f"{path} has format {record['format']}; this release reads up to {FORMAT}. Upgrade stance")
    if record.get("format") != FORMAT or not keys <= record.keys() or not isinstance(record["settings"], dict):
        raise InputError(f"{path} is damaged, or stance did not write it. Restore it, or give another folder")
    return record


def read_finished_run(folder: Path) -> Record:
    if not (folder / RUN).is_file():
        raise InputError(f"{folder} is no checkpoint: it has no {RUN}. Give the folder that train's --out named")
    record = read_record(folder / RUN, RUN_KEYS)
    if not record["finished"]:
        raise InputError(f"the run in {folder} is unfinished. Give the same train command again to resume it")
    return record


def recorded_settings(record: Record) -> Settings:
    known = {setting.name for setting in fields(Settings)}
    return Settings(**{name: value for name, value in record["settings"].items() if name in known})


def check_ours(folder: Path, marker: str) -> None:
    """Refuse a folder that holds someone else's files, before anything is written there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Give a folder")
    if (names := contents(folder)) and marker not in names:
        raise InputError(f"--out {folder} holds other files ({listed(names, 3)}). Give a new or empty folder")


def same_work(folder: Path, old: Record, new: Record, overwrite: bool, varying: tuple[str, ...] = ()) -> bool:
    """Whether the folder holds the work that is asked for. Other work is refused with what differs."""
    before, now = asdict(recorded_settings(old)), new["settings"]
    changes = [
        f"{dashed(name)} was {before[name]}, now {now[name]}"
        for name in now
        if before[name] != now[name] and name not in FREE_TO_CHANGE + varying
    ]
    if old["data"]["fingerprint"] != new["data"]["fingerprint"]:
        changes.append(f"the data differs from what {old['data']['source'] or 'the sample'} held then")
    if changes and not overwrite:
        raise InputError(f"{folder} holds a different run: {'; '.join(changes)}. Give another --out, or --overwrite")
    return not changes
