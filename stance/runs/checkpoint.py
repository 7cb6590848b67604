"""The run folder: its files, and whose it is. docs/stability.md describes each file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stance.config import Settings
from stance.data.cleaning import Corpus
from stance.errors import InputError, listed
from stance.files import contents, locked
from stance.runs.record import RunRecord, differences, read_record

RUN, STATE, LOG, WEIGHTS = "run.json", "state.safetensors", "log.jsonl", "model.safetensors"
RUN_FILES = (STATE, WEIGHTS, LOG, "config.json", "tokenizer.json", "tokenizer_config.json")


def read_finished_run(folder: Path) -> RunRecord:
    if not (folder / RUN).is_file():
        raise InputError(f"{folder} is no checkpoint: it has no {RUN}. Give the folder that train's --out named")
    record = read_record(folder / RUN, RunRecord)
    if not record["finished"]:
        raise InputError(f"the run in {folder} is unfinished. Give the same train command again to resume it")
    return record


def check_ours(folder: Path, marker: str) -> None:
    """Refuse a folder that holds someone else's files, before anything is written there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Give a folder")
    names = contents(folder)
    if names and marker not in names:
        raise InputError(f"--out {folder} holds other files ({listed(names, 3)}). Give a new or empty folder")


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
        if earlier["finished"]:
            (out / STATE).unlink(missing_ok=True)  # where a kill came just before this, the last act of a run
        yield earlier if is_same_work(out, differences(earlier, settings, corpus), overwrite) else None
