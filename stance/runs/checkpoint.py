"""The run folder: its files, and whose it is. docs/stability.md describes each file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from stance.console import InputError, listed, note
from stance.files import check_writable, contents, locked, read_json, write_json
from stance.runs.base_model import base_differences
from stance.runs.record import RunRecord, check_fits_corpus, differences, read_record, recorded_settings
from stance.scoring.personal import Departure
from stance.settings import Settings, mismatch
from stance.tables.corpus import Corpus

RUN, STATE, LOG, WEIGHTS = "run.json", "state.safetensors", "log.jsonl", "model.safetensors"
ANNOTATORS, FOLDS, WORDS_FILE = "annotators.json", "folds.safetensors", "words.safetensors"
RUN_FILES = (
    STATE,
    WEIGHTS,
    LOG,
    ANNOTATORS,
    FOLDS,
    WORDS_FILE,
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)


def read_finished_run(folder: Path) -> RunRecord:
    if not (folder / RUN).is_file():
        raise InputError(f"{folder} is no checkpoint: it has no {RUN}. Give the folder that train's --out named")
    record = read_record(folder / RUN, RunRecord)
    if not record["finished"]:
        raise InputError(f"the run in {folder} is unfinished. Give the same train command again to resume it")
    if problem := damage(folder, record):
        raise InputError(f"{problem}. Restore it from a copy, or train anew with train's --overwrite")
    return record


def damage(folder: Path, record: RunRecord) -> str | None:
    """The first of the run's files that is missing, cut short, or at odds with run.json."""
    needed = [WEIGHTS, "config.json", "tokenizer.json"]
    needed += [
        name for setting, name in [("cross_fit", FOLDS), ("words", WORDS_FILE)] if record["settings"].get(setting)
    ]
    if not record["finished"]:  # its other files are written again as it resumes; the log follows the first weights
        needed = [WEIGHTS] if (folder / LOG).exists() and (folder / STATE).exists() else []
        needed += [STATE] if (folder / STATE).exists() else []
    for path in (folder / name for name in needed):
        if not path.is_file():
            return f"{path} is missing"
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            else:
                safe_open(path, "numpy")  # checks the header against the file's length
        except (SafetensorError, ValueError, RecursionError) as error:
            return f"{path} is damaged ({error})"

    if record["finished"]:
        head = {str(number): label for number, label in enumerate(record["labels"])}
        if read_json(folder / "config.json").get("id2label") != head:
            return f"the labels in {folder / RUN} disagree with id2label in config.json, so one of the two was edited"
    return None


def check_ours(folder: Path, marker: str) -> None:
    """Refuse a folder that holds someone else's files, before anything is written there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Give a folder")
    names = contents(folder)
    if names and marker not in names:
        raise InputError(f"--out {folder} holds other files ({listed(names, 3)}). Give a new or empty folder")
    check_writable("--out", folder, folder)


def is_same_work(folder: Path, changes: list[str], overwrite: bool) -> bool:
    """Other work in the folder is refused with what differs, unless it may be overwritten."""
    if changes and not overwrite:
        raise InputError(f"{folder} holds a different run: {'; '.join(changes)}. Give another --out, or --overwrite")
    return not changes


@contextmanager
def claimed(out: Path, settings: Settings, corpus: Corpus, overwrite: bool) -> Iterator[RunRecord | None]:
    """Hold the folder for a run. Yields what it records, if that is this very run."""
    check_ours(out, RUN)
    with locked(out):
        if not (out / RUN).exists():
            yield None
            return
        earlier = read_record(out / RUN, RunRecord)
        changes = differences(earlier, settings, corpus)
        if settings.model == recorded_settings(earlier).model:
            changes += base_differences(settings.model, earlier["base_model"])
        if not is_same_work(out, changes, overwrite):
            yield None
        elif problem := damage(out, earlier):
            if not overwrite:
                raise InputError(f"{problem}. Restore it from a copy, or train anew with --overwrite")
            yield None
        else:
            check_fits_corpus(out / RUN, earlier, corpus)
            if earlier["finished"]:
                (out / STATE).unlink(missing_ok=True)  # where a kill came just before this, the last act of a run
            yield earlier


def read_departures(folder: Path, labels: list[str]) -> dict[str, Departure]:
    """None are there unless the approach was `personal`; the file may also be removed, to share the model."""
    if not (folder / ANNOTATORS).exists():
        return {}
    stored = read_json(folder / ANNOTATORS)
    problem = mismatch(stored, dict[str, Departure], "the file")
    for departure in [] if problem else stored.values():
        if len(departure["offset"]) != len(labels) or not np.isfinite([departure["scale"], *departure["offset"]]).all():
            problem = "an annotator's numbers do not fit the labels"
    if problem:
        raise InputError(f"{folder / ANNOTATORS} is damaged: {problem}. Restore it, or remove it for the shared model")
    return dict(stored)


def write_departures(folder: Path, departures: dict[str, Departure]) -> None:
    if departures:
        write_json(folder / ANNOTATORS, departures)
        note(f"{folder / ANNOTATORS} holds the ids and departures of {len(departures):,} annotators")


def read_folds(folder: Path, count: int, labels: int, width: int) -> dict[str, np.ndarray]:
    folds = load_file(folder / FOLDS)
    shapes = {"weight": (count, labels, width), "bias": (count, labels), "temperature": (count,)}
    if {name: tensor.shape for name, tensor in folds.items()} != shapes or not (folds["temperature"] > 0).all():
        raise InputError(f"{folder / FOLDS} is not this run's. Restore it, or train anew with train's --overwrite")
    return folds
